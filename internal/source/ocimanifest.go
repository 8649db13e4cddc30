package source

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
)

const (
	maxManifestSize = 4 << 20
	// maxIndexed bounds the manifests that are read in search of a layer.
	maxIndexed = 32
)

// manifestTypes are those that Helm accepts.
var manifestTypes = []string{
	"application/vnd.docker.distribution.manifest.v2+json", "application/vnd.docker.distribution.manifest.list.v2+json",
	ocispec.MediaTypeImageManifest, ocispec.MediaTypeImageIndex, "application/vnd.oci.artifact.manifest.v1+json",
}

// An ociManifest is an image manifest, which has layers, or an image index, which has manifests.
type ociManifest struct {
	Layers      []ocispec.Descriptor `json:"layers"`
	Manifests   []ocispec.Descriptor `json:"manifests"`
	Annotations map[string]string    `json:"annotations"`

	digest digest.Digest
}

// resolve returns the digest of the manifest of a tag or digest. It tries HEAD first, which registries
// do not count as a pull. Some refuse that, or leave the digest out.
func (f *Fetcher) resolve(ctx context.Context, r registryRepo, reference string) (digest.Digest, error) {
	resolved, err := askRegistry(ctx, f, r, func(ctx context.Context, client *remote.Repository) (digest.Digest, error) {
		head, err := client.Resolve(ctx, reference)
		if err == nil || !worthAnotherWay(err) {
			return head.Digest, err
		}
		manifest, err := pullManifest(ctx, client, reference)
		return manifest.digest, err
	})
	if err != nil {
		return "", fmt.Errorf("%s: %w", reference, err)
	}
	return resolved, nil
}

// worthAnotherWay reports whether a server that failed one request might answer another kind at once.
func worthAnotherWay(err error) bool {
	f, explained := errors.AsType[*failure](err)
	return !explained || (f.traits&fleeting != 0 && f.status != http.StatusTooManyRequests && f.retryAfter == 0)
}

// pullManifest goes by the content alone, where the library needs headers that not every registry sends.
func pullManifest(ctx context.Context, client *remote.Repository, reference string) (manifest ociManifest, err error) {
	isDigest := strings.Contains(reference, ":")
	if isDigest {
		if err := checkDigest(reference); err != nil {
			return manifest, err
		}
	}
	address := url.URL{Scheme: "https", Host: client.Reference.Host(), Path: path.Join("/v2", client.Reference.Repository, "manifests", reference)}
	if client.PlainHTTP {
		address.Scheme = "http"
	}
	req, err := http.NewRequestWithContext(auth.AppendRepositoryScope(ctx, client.Reference, auth.ActionPull), http.MethodGet, address.String(), nil)
	if err != nil {
		return manifest, err
	}
	req.Header.Set("Accept", strings.Join(manifestTypes, ", "))
	resp, err := client.Client.Do(req)
	if err != nil {
		return manifest, err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK {
		return manifest, statusFailure(resp.StatusCode, resp.Header)
	}
	data, err := readAtMost(resp.Body, resp.ContentLength, maxManifestSize, "the manifest")
	if err != nil {
		return manifest, err
	}
	if manifest.digest = digest.FromBytes(data); isDigest && manifest.digest.String() != reference {
		return manifest, damagedInRegistry("the manifest", reference)
	}
	if err := json.Unmarshal(data, &manifest); err != nil {
		return manifest, fail(permanent, "the manifest is malformed: %w", err)
	}
	return manifest, nil
}

// A layer is one layer's bytes, with the annotations of its manifest.
type layer struct {
	data        []byte
	annotations map[string]string
}

// pullLayer downloads the first layer with one of the media types, or the very first if none is given.
// In an image index it takes the first manifest that has one.
func (f *Fetcher) pullLayer(ctx context.Context, r registryRepo, at digest.Digest, limit int64, mediaTypes ...string) (layer, error) {
	return askRegistry(ctx, f, r, func(ctx context.Context, client *remote.Repository) (layer, error) {
		var present []string
		for read, pending := 0, []digest.Digest{at}; len(pending) > 0; read++ {
			if read > maxIndexed {
				return layer{}, fail(permanent, "the image index has more manifests than the limit of %d; name one by its digest", maxIndexed)
			}
			if err := checkDigest(pending[0].String()); err != nil {
				return layer{}, err
			}
			manifest, err := pullManifest(ctx, client, pending[0].String())
			if err != nil {
				return layer{}, err
			}
			for _, candidate := range manifest.Layers {
				if len(mediaTypes) == 0 || slices.Contains(mediaTypes, candidate.MediaType) {
					data, err := pullBlob(ctx, client, candidate, limit, "the layer")
					return layer{data, manifest.Annotations}, err
				}
				present = append(present, candidate.MediaType)
			}
			pending = append(manifest.children(), pending[1:]...)
		}
		if len(present) == 0 {
			return layer{}, fail(permanent, "the manifest has no layers; check that the artifact was pushed whole")
		}
		return layer{}, fail(permanent, "no layer has the media type %s; the manifest has %.300s", mediaTypes[0], strings.Join(present, ", "))
	})
}

// children lists an index's manifests. Those for no platform or for linux/amd64 come first, as Flux takes those.
func (m ociManifest) children() []digest.Digest {
	var preferred, others []digest.Digest
	for _, child := range m.Manifests {
		if p := child.Platform; p == nil || (p.OS == "linux" && p.Architecture == "amd64") {
			preferred = append(preferred, child.Digest)
		} else {
			others = append(others, child.Digest)
		}
	}
	return append(preferred, others...)
}

// referrers lists up to limit manifests that refer to the subject. Where the registry's API gives none,
// they are in an index under the subject's referrers tag.
func referrers(ctx context.Context, client *remote.Repository, subject digest.Digest, limit int) (found []ocispec.Descriptor, err error) {
	_ = client.SetReferrersCapability(true) // It fails only if set otherwise. The library's own fallback knows only 404.
	// Registries disagree on a referrer's artifact type, so none is asked for.
	err = client.Referrers(ctx, ocispec.Descriptor{Digest: subject}, "", func(page []ocispec.Descriptor) error {
		found = append(found, page[:min(len(page), limit-len(found))]...)
		return nil
	})
	f, explained := errors.AsType[*failure](err)
	if len(found) > 0 || (explained && f.status != http.StatusNotImplemented) {
		return found, err
	}
	index, err := pullManifest(ctx, client, referrersTag(subject))
	if is(err, missing) {
		return nil, nil
	}
	return index.Manifests[:min(len(index.Manifests), limit)], err
}

func referrersTag(subject digest.Digest) string {
	return strings.Replace(subject.String(), ":", "-", 1)
}
