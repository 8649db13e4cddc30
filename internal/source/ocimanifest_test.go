package source

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

// fetchSigned asks for app:1.0.0 as a chart and as a tree, which must have the digest and be signed by the key.
func fetchSigned(t *testing.T, registry *sourcetest.Registry, want string, key *sourcetest.CosignKey) {
	t.Helper()
	access, policy := Access{PlainHTTP: true}, &Cosign{PublicKeys: [][]byte{key.Public}}
	for _, suffix := range []string{":1.0.0", "@" + want} {
		if c, err := newFetcher(t).Chart(t.Context(), ChartRef{Chart: registry.URL + "/app" + suffix, Access: access, Verify: policy}); err != nil || c.Version != "1.0.0" {
			t.Errorf("chart app%s: got %+v, error %v", suffix, c, err)
		}
	}
	a, err := newFetcher(t).OCI(t.Context(), OCIRef{URL: registry.URL + "/app", Tag: "1.0.0", Access: access, Verify: policy})
	if err != nil || a.Revision != "1.0.0@"+want || filesOf(a)["app/Chart.yaml"] == "" {
		t.Errorf("tree: got %+v, error %v", a, err)
	}
}

func TestRegistriesThatAnswerHEADBadly(t *testing.T) {
	refuse := func(status int) func(http.Handler) http.Handler {
		return intercept(func(w http.ResponseWriter, r *http.Request) bool {
			if r.Method == http.MethodHead {
				w.WriteHeader(status)
			}
			return r.Method == http.MethodHead
		})
	}
	for name, wrap := range map[string]func(http.Handler) http.Handler{
		"400": refuse(400), "401": refuse(401), "403": refuse(403), "404": refuse(404), "405": refuse(405), "500": refuse(500), "501": refuse(501),
		"no digest, type or length": func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				answer := httptest.NewRecorder()
				next.ServeHTTP(answer, r)
				w.WriteHeader(answer.Code)
				w.(http.Flusher).Flush()
				_, _ = w.Write(answer.Body.Bytes())
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			registry, key := sourcetest.NewRegistry(t, sourcetest.Options{Wrap: wrap}), sourcetest.NewCosignKey(t)
			pushed := registry.PushChart("", sourcetest.Chart(t, "app", "1.0.0", nil))
			registry.Sign("app", pushed, key)
			fetchSigned(t, registry, pushed, key)
		})
	}
}

func TestAWrittenDigestIsBinding(t *testing.T) {
	wanted := digestOf([]byte("another manifest"))
	registry := sourcetest.NewRegistry(t, sourcetest.Options{Wrap: intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		r.URL.Path = strings.Replace(r.URL.Path, wanted, "1.0.0", 1)
		return false
	})})
	registry.PushChart("", sourcetest.Chart(t, "app", "1.0.0", nil))
	wantFailure(t, errorOf(newFetcher(t).Chart(t.Context(), ChartRef{Chart: registry.URL + "/app@" + wanted, Access: Access{PlainHTTP: true}})), 0, "does not have its digest")
}

func TestTagThatIsAnImageIndex(t *testing.T) {
	registry, key := sourcetest.NewRegistry(t, sourcetest.Options{}), sourcetest.NewCosignKey(t)
	on := func(architecture, pushed string) ocispec.Descriptor {
		return ocispec.Descriptor{Digest: digest.Digest(pushed), Platform: &ocispec.Platform{OS: "linux", Architecture: architecture}}
	}
	chart := ocispec.Descriptor{Digest: digest.Digest(registry.PushChart("", sourcetest.Chart(t, "app", "1.0.0", nil)))}
	arm, amd := registry.PushFiles("app", "arm", map[string]string{"for": "arm64"}), registry.PushFiles("app", "amd", map[string]string{"for": "amd64"})
	inner := ocispec.Descriptor{Digest: digest.Digest(registry.PushIndex("app", "inner", chart))}
	index := registry.PushIndex("app", "1.0.0", on("arm64", arm), inner)
	registry.Sign("app", index, key)
	fetchSigned(t, registry, index, key)

	access := Access{PlainHTTP: true}
	registry.PushIndex("app", "mixed", on("arm64", arm), on("amd64", amd), chart)
	must.Get(newFetcher(t).Chart(t.Context(), ChartRef{Chart: registry.URL + "/app:mixed", Access: access}))
	if got := filesOf(must.Get(newFetcher(t).OCI(t.Context(), OCIRef{URL: registry.URL + "/app", Tag: "mixed", Access: access})))["for"]; got != "amd64" {
		t.Errorf("got the tree for %q, want that for amd64, as Flux takes", got)
	}
	registry.PushIndex("app", "images", on("arm64", arm))
	wantFailure(t, errorOf(newFetcher(t).Chart(t.Context(), ChartRef{Chart: registry.URL + "/app:images", Access: access})), permanent, "no layer has the media type")
	registry.PushIndex("app", "empty")
	wantFailure(t, errorOf(newFetcher(t).OCI(t.Context(), OCIRef{URL: registry.URL + "/app", Tag: "empty", Access: access})), permanent, "no layers")
}

func TestReferrersTag(t *testing.T) {
	for _, status := range []int{200, 400, 404, 405, 406, 501} {
		t.Run(http.StatusText(status), func(t *testing.T) {
			registry, key := sourcetest.NewRegistry(t, sourcetest.Options{Wrap: intercept(func(w http.ResponseWriter, r *http.Request) bool {
				isAPI := strings.Contains(r.URL.Path, "/referrers/")
				if isAPI {
					w.Header().Set("Content-Type", ocispec.MediaTypeImageIndex)
					w.WriteHeader(status)
					_ = json.NewEncoder(w).Encode(ocispec.Index{})
				}
				return isAPI
			})}), sourcetest.NewCosignKey(t)
			pushed := registry.PushChart("", sourcetest.Chart(t, "app", "1.0.0", nil))
			ref := OCIRef{URL: registry.URL + "/app", Digest: pushed, Access: Access{PlainHTTP: true}, Verify: &Cosign{PublicKeys: [][]byte{key.Public}}}
			wantFailure(t, errorOf(newFetcher(t).OCI(t.Context(), ref)), refused|unverified, "no signature")
			bundle := registry.Push("app", "", nil, key.Bundle(pushed, sourcetest.SigningPredicate))
			registry.PushIndex("app", strings.Replace(pushed, ":", "-", 1), ocispec.Descriptor{Digest: digest.Digest(bundle)})
			fetchSigned(t, registry, pushed, key)
		})
	}
}
