package sourcetest

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// Media types of layers.
const (
	ChartMediaType = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
	FluxMediaType  = "application/vnd.cncf.flux.content.v1.tar+gzip"
)

// A Registry is an OCI registry. Without TLS, clients need plain HTTP turned on.
type Registry struct {
	*Server
	// URL is oci://127.0.0.1:port.
	URL string
	// DockerConfig is a config.json with the login of the Options.
	DockerConfig []byte

	t     testing.TB
	store http.Handler
}

// A Layer is one layer of an artifact.
type Layer struct {
	MediaType   string
	Data        []byte
	Annotations map[string]string
}

// NewRegistry starts an empty registry. Its push helpers do not count as requests.
func NewRegistry(t testing.TB, options Options) *Registry {
	t.Helper()
	r := &Registry{t: t, store: registry.New(registry.Logger(log.New(io.Discard, "", 0)), registry.WithReferrersSupport(true))}
	login := Options{Username: options.Username, Password: options.Password}
	mux := http.NewServeMux()
	mux.Handle("/v2/", options.guard(r.store))
	mux.Handle("/token", login.guard(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(map[string]string{"token": options.BearerToken})
	})))
	r.Server = serve(t, options, mux)
	r.URL = "oci://" + r.Host
	r.DockerConfig = fmt.Appendf(nil, `{"auths":{%q:{"auth":%q}}}`, r.Host,
		base64.StdEncoding.EncodeToString([]byte(options.Username+":"+options.Password)))
	return r
}

// PushChart pushes as `helm push` does, to <prefix>/<name>:<version>, and returns the manifest's digest.
func (r *Registry) PushChart(prefix string, archive []byte) string {
	r.t.Helper()
	metadata := metadataOf(r.t, archive)
	repo := strings.TrimPrefix(prefix+"/"+metadata.Name, "/")
	config := Layer{MediaType: "application/vnd.cncf.helm.config.v1+json", Data: r.json(metadata)}
	return r.push(repo, strings.ReplaceAll(metadata.Version, "+", "_"), ocispec.Manifest{}, config, Layer{MediaType: ChartMediaType, Data: archive})
}

// PushFiles pushes as `flux push artifact` does, and returns the manifest's digest.
func (r *Registry) PushFiles(repo, tag string, files map[string]string) string {
	r.t.Helper()
	return r.Push(repo, tag, nil, Layer{MediaType: FluxMediaType, Data: Tarball(r.t, files)})
}

// Push pushes an artifact with any layers, and returns the manifest's digest.
func (r *Registry) Push(repo, tag string, annotations map[string]string, layers ...Layer) string {
	r.t.Helper()
	return r.push(repo, tag, ocispec.Manifest{Annotations: annotations}, emptyConfig(), layers...)
}

// PushIndex pushes an image index of manifests that are there, and returns its digest. Each needs only its digest.
func (r *Registry) PushIndex(repo, tag string, manifests ...ocispec.Descriptor) string {
	r.t.Helper()
	index := ocispec.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageIndex}
	for _, manifest := range manifests {
		stored := r.call(http.MethodGet, "/v2/"+repo+"/manifests/"+manifest.Digest.String(), "", nil)
		manifest.MediaType, manifest.Size = stored.Header().Get("Content-Type"), int64(stored.Body.Len())
		index.Manifests = append(index.Manifests, manifest)
	}
	data := r.json(index)
	r.call(http.MethodPut, "/v2/"+repo+"/manifests/"+tag, index.MediaType, data)
	return "sha256:" + hexDigest(data)
}

func emptyConfig() Layer { return Layer{MediaType: ocispec.MediaTypeEmptyJSON, Data: []byte("{}")} }

func (r *Registry) push(repo, tag string, manifest ocispec.Manifest, config Layer, layers ...Layer) string {
	r.t.Helper()
	manifest.Versioned = specs.Versioned{SchemaVersion: 2}
	manifest.MediaType = ocispec.MediaTypeImageManifest
	manifest.Config = r.pushBlob(repo, config)
	for _, layer := range layers {
		manifest.Layers = append(manifest.Layers, r.pushBlob(repo, layer))
	}
	data := r.json(manifest)
	name := "sha256:" + hexDigest(data)
	if tag == "" {
		tag = name
	}
	r.call(http.MethodPut, "/v2/"+repo+"/manifests/"+tag, manifest.MediaType, data)
	return name
}

func (r *Registry) pushBlob(repo string, layer Layer) ocispec.Descriptor {
	r.t.Helper()
	name := digest.FromBytes(layer.Data)
	r.call(http.MethodPost, "/v2/"+repo+"/blobs/uploads/?digest="+name.String(), "application/octet-stream", layer.Data)
	return ocispec.Descriptor{MediaType: layer.MediaType, Digest: name, Size: int64(len(layer.Data)), Annotations: layer.Annotations}
}

func (r *Registry) call(method, path, contentType string, body []byte) *httptest.ResponseRecorder {
	r.t.Helper()
	req := httptest.NewRequest(method, path, bytes.NewReader(body))
	req.Header.Set("Content-Type", contentType)
	answer := httptest.NewRecorder()
	r.store.ServeHTTP(answer, req)
	if answer.Code >= http.StatusMultipleChoices {
		r.t.Fatalf("%s %s: %d %s", method, path, answer.Code, answer.Body)
	}
	return answer
}

func (r *Registry) json(value any) []byte {
	r.t.Helper()
	data, err := json.Marshal(value)
	check(r.t, err)
	return data
}
