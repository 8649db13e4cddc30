package source

import (
	"bytes"
	"testing"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

func TestCosign(t *testing.T) {
	key, stranger := sourcetest.NewCosignKey(t), sourcetest.NewCosignKey(t)
	other := digestOf([]byte("another manifest"))
	type layers = []sourcetest.Layer
	for name, test := range map[string]struct {
		byTag, attached func(digest string) layers
		valid           bool
	}{
		"unsigned":      {},
		"signed":        {valid: true, byTag: func(d string) layers { return layers{stranger.Signature(d), key.Signature(d)} }},
		"by a stranger": {byTag: func(d string) layers { return layers{stranger.Signature(d)} }},
		"for another":   {byTag: func(string) layers { return layers{key.Signature(other)} }},
		"claim rewritten": {byTag: func(d string) layers {
			l := key.Signature(other)
			l.Data = bytes.Replace(l.Data, []byte(other), []byte(d), 1)
			return layers{l}
		}},
		"bundle": {valid: true, attached: func(d string) layers {
			return layers{key.Bundle(d, "sbom"), key.Bundle(d, sourcetest.SigningPredicate)}
		}},
		"bundle by a stranger": {attached: func(d string) layers { return layers{stranger.Bundle(d, sourcetest.SigningPredicate)} }},
		"bundle for another":   {attached: func(string) layers { return layers{key.Bundle(other, sourcetest.SigningPredicate)} }},
		"attestation only":     {attached: func(d string) layers { return layers{key.Bundle(d, "sbom")} }},
	} {
		t.Run(name, func(t *testing.T) {
			registry, f := sourcetest.NewRegistry(t, sourcetest.Options{}), newFetcher(t)
			digest := registry.PushChart("", sourcetest.Chart(t, "app", "1.0.0", nil))
			if test.byTag != nil {
				registry.Push("app", sourcetest.SignatureTag(digest), nil, test.byTag(digest)...)
			}
			if test.attached != nil {
				for _, l := range test.attached(digest) {
					registry.Attach("app", digest, l)
				}
			}
			chart := ChartRef{Repo: registry.URL, Chart: "app", Version: "1.0.0", Access: Access{PlainHTTP: true}}
			tree := OCIRef{URL: registry.URL + "/app", Digest: digest, Access: chart.Access}
			// What is cached without verification must not count as verified.
			must.Get(f.Chart(t.Context(), chart))
			must.Get(f.OCI(t.Context(), tree))

			policy := &Cosign{PublicKeys: [][]byte{sourcetest.NewCosignKey(t).Public, key.Public}}
			chart.Verify, tree.Verify = policy, policy
			for _, err := range []error{errorOf(f.Chart(t.Context(), chart)), errorOf(f.OCI(t.Context(), tree))} {
				if !test.valid {
					wantFailure(t, err, refused|unverified, digest, "no signature")
				} else if err != nil {
					t.Error(err)
				}
			}
			if _, cached := f.CachedChart(chart); cached != test.valid {
				t.Errorf("cached as verified: %t", cached)
			}
			registry.Close()
			chart.Version = "1.x"
			if _, err := f.Chart(t.Context(), chart); err == nil {
				t.Error("a range that was never verified fell back to the cache")
			}
		})
	}
}

func TestUncheckableSignaturesAreRefused(t *testing.T) {
	public := [][]byte{sourcetest.NewCosignKey(t).Public}
	for want, policy := range map[string]*Cosign{
		"both issuer and subject":       {Identities: []Identity{{Issuer: "any"}}},
		"missing closing":               {Identities: []Identity{{Issuer: "any", Subject: "("}}},
		"not a valid trusted_root.json": {TrustedRoot: []byte(secret)},
		"no certificate authority":      {TrustedRoot: []byte(`{"mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1"}`)},
		"remove one or the other":       {PublicKeys: public, Identities: []Identity{{".*", ".*"}}},
		"notation":                      {Provider: "notation", PublicKeys: public},
		"not PEM":                       {PublicKeys: [][]byte{[]byte(secret)}},
	} {
		wantFailure(t, OCIRef{URL: "oci://127.0.0.1:1/app", Verify: policy}.Validate(), permanent|unverified, want)
		wantFailure(t, ChartRef{Chart: "oci://127.0.0.1:1/app", Verify: policy}.Validate(), permanent|unverified, want)
	}
	wantFailure(t, ChartRef{Repo: "http://127.0.0.1:1", Chart: "app", Verify: &Cosign{PublicKeys: public}}.Validate(), permanent|unverified, "only for charts in an OCI registry")
}
