package source

import (
	"bytes"
	"testing"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

func TestOCIReferences(t *testing.T) {
	registry, dir := sourcetest.NewRegistry(t, sourcetest.Options{Username: "ann", Password: secret, BearerToken: secret, TLS: true}), t.TempDir()
	digests := map[string]string{}
	for _, tag := range []string{"latest", "v1.0.0", "1.1.0_build", "2.0.0-rc.1", "2.0.0-test.1"} {
		digests[tag] = registry.PushFiles("fleet", tag, map[string]string{"tag": tag})
	}
	f, access := fetcherAt(dir), Access{DockerConfig: registry.DockerConfig, CA: registry.CA}
	get := func(ref OCIRef) (*Artifact, error) {
		ref.URL, ref.Access = registry.URL+"/fleet", access
		return f.OCI(t.Context(), ref)
	}
	for tag, ref := range map[string]OCIRef{
		"latest":      {},
		"v1.0.0":      {Tag: "v1.0.0"},
		"1.1.0_build": {Tag: "v1.0.0", SemVer: "*"},
		"2.0.0-rc.1":  {SemVer: ">=1.0.0-0", SemVerFilter: "-rc"},
	} {
		together(10, func(int) {
			if a, err := get(ref); err != nil || a.Revision != tag+"@"+digests[tag] || filesOf(a)["tag"] != tag {
				t.Errorf("%s: got %+v, error %v", tag, a, err)
			}
		})
	}
	if n := registry.Requests("/blobs/"); n != 4 {
		t.Errorf("four revisions took %d downloads", n)
	}
	wantFailure(t, errorOf(get(OCIRef{Tag: "absent"})), refused, "absent", "404")
	wantFailure(t, errorOf(get(OCIRef{SemVer: "3.x"})), refused, "no version matches")
	pinned := OCIRef{URL: registry.URL + "/fleet", Digest: digests["v1.0.0"], SemVer: "*", Access: Access{CA: registry.CA}}
	wantFailure(t, errorOf(f.OCI(t.Context(), pinned)), refused, "401")

	registry.Close()
	f = fetcherAt(dir)
	if a, err := get(pinned); err != nil || a.Revision != pinned.Digest || filesOf(a)["tag"] != "v1.0.0" {
		t.Errorf("a cached digest, offline: got %+v, error %v", a, err)
	}
	wantFailure(t, errorOf(get(OCIRef{})), 0, "check the address")
	for tag, want := range map[string]bool{"v1.0.0": true, "latest": false} {
		ref := OCIRef{URL: registry.URL + "/fleet", Tag: tag, Access: access}
		if a, cached := f.CachedOCI(ref); cached != want || (cached && a.Revision != tag+"@"+digests[tag]) {
			t.Errorf("the cache gives %+v for the tag %s", a, tag)
		}
		ref.Verify = &Cosign{PublicKeys: [][]byte{sourcetest.NewCosignKey(t).Public}}
		if _, cached := f.CachedOCI(ref); cached {
			t.Errorf("the tag %s counts as verified", tag)
		}
	}
}

func TestMalformedOCIReferences(t *testing.T) {
	const address = "oci://127.0.0.1:1/fleet"
	for want, ref := range map[string]OCIRef{
		"must start with oci": {URL: "https://127.0.0.1:1/fleet"},
		"may not have a tag":  {URL: address + ":v1"},
		"not a digest":        {URL: address, Digest: "abc"},
		"not a valid tag":     {URL: address, Tag: "../x"},
		"nor a range":         {URL: address, SemVer: "newest"},
		"semver filter":       {URL: address, SemVer: "*", SemVerFilter: "("},
		"neither extract":     {URL: address, LayerSelector: LayerSelector{Operation: "move"}},
	} {
		wantFailure(t, ref.Validate(), permanent, want)
	}
}

func TestLayerSelector(t *testing.T) {
	registry, dir := sourcetest.NewRegistry(t, sourcetest.Options{}), t.TempDir()
	archive := sourcetest.Chart(t, "app", "1.0.0", map[string]string{"logo.png": ""})
	registry.Push("app", "latest", map[string]string{"origin": "main"},
		sourcetest.Layer{MediaType: "text/plain", Data: []byte("provenance")},
		sourcetest.Layer{MediaType: sourcetest.ChartMediaType, Data: archive})
	get := func(mediaType, operation string) (*Artifact, error) {
		return fetcherAt(dir).OCI(t.Context(), OCIRef{URL: registry.URL + "/app", LayerSelector: LayerSelector{mediaType, operation}, Access: Access{PlainHTTP: true}})
	}
	for range 2 { // The second round is from the cache.
		copied, extracted := must.Get(get(sourcetest.ChartMediaType, "copy")), must.Get(get(sourcetest.ChartMediaType, ""))
		wantFiles(t, copied, "app/Chart.yaml app/logo.png")
		wantFiles(t, extracted, "app/Chart.yaml")
		if !bytes.Equal(copied.Archive(), archive) || copied.Metadata["origin"] != "main" {
			t.Errorf("the copy is %+v", copied)
		}
		if must.Get(ChartFromArtifact(copied)).Name != "app" || must.Get(ChartFromArtifact(extracted)).Name != "app" {
			t.Error("the artifacts are not the chart")
		}
	}
	wantFailure(t, errorOf(get("", "")), permanent, "not a gzipped tar")
	wantFailure(t, errorOf(get("other/type", "")), permanent, "other/type", "text/plain")
}
