package sourcetest

import (
	"bytes"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	chart "helm.sh/helm/v4/pkg/chart/v2"
	"sigs.k8s.io/yaml"
)

// A Repository is a classic chart repository.
type Repository struct {
	*Server
	// URL is the repository's, without a slash at the end.
	URL string

	t       testing.TB
	mu      sync.Mutex
	files   map[string][]byte
	entries map[string]map[string]indexEntry // by name, then version
}

type indexEntry struct {
	*chart.Metadata
	URLs   []string `json:"urls"`
	Digest string   `json:"digest"`
}

// NewRepository starts an empty repository.
func NewRepository(t testing.TB, options Options) *Repository {
	t.Helper()
	r := &Repository{t: t, files: map[string][]byte{}, entries: map[string]map[string]indexEntry{}}
	r.Server = serve(t, options, options.guard(http.HandlerFunc(r.serveFile)))
	r.URL = r.http.URL
	return r
}

// Add publishes a packed chart, in place of any of the same version, and returns its URL.
func (r *Repository) Add(archive []byte) string {
	r.t.Helper()
	metadata := metadataOf(r.t, archive)
	name := "charts/" + metadata.Name + "-" + metadata.Version + ".tgz"
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.entries[metadata.Name] == nil {
		r.entries[metadata.Name] = map[string]indexEntry{}
	}
	r.entries[metadata.Name][metadata.Version] = indexEntry{metadata, []string{name}, hexDigest(archive)}
	r.files[name] = archive
	delete(r.files, "index.yaml")
	return r.URL + "/" + name
}

// Put serves data at a path, and returns its URL. An index.yaml put here holds until the next Add.
func (r *Repository) Put(path string, data []byte) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.files[path] = data
	return r.URL + "/" + path
}

func (r *Repository) serveFile(w http.ResponseWriter, req *http.Request) {
	data, ok := r.file(strings.TrimPrefix(req.URL.Path, "/"))
	if !ok {
		http.NotFound(w, req)
		return
	}
	w.Header().Set("ETag", `"`+hexDigest(data)+`"`)
	http.ServeContent(w, req, "", time.Time{}, bytes.NewReader(data))
}

func (r *Repository) file(path string) ([]byte, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, ok := r.files[path]; !ok && path == "index.yaml" {
		r.files[path] = r.index()
	}
	data, ok := r.files[path]
	return data, ok
}

func (r *Repository) index() []byte {
	entries := map[string][]indexEntry{}
	for name, versions := range r.entries {
		for _, version := range slices.Sorted(maps.Keys(versions)) {
			entries[name] = append(entries[name], versions[version])
		}
	}
	data, err := yaml.Marshal(map[string]any{"apiVersion": "v1", "entries": entries})
	if err != nil {
		r.t.Error(err)
	}
	return data
}
