package source

import (
	"bytes"
	"crypto"
	"crypto/ed25519"
	"encoding/hex"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/testing/data"
	sigstore "github.com/sigstore/sigstore/pkg/signature"
	"github.com/theupdateframework/go-tuf/v2/metadata"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

const publisher = "release@example.com"

var publishers = []Identity{{"^https://other", ".*"}, {`^https://issuer\.example\.com$`, `^release@example\.com$`}}

func TestKeyless(t *testing.T) {
	authority, stranger := sourcetest.NewSigstore(t), sourcetest.NewSigstore(t)
	other := digestOf([]byte("another manifest"))
	type sign = func(digest string) sourcetest.Layer
	classic := func(d string) sourcetest.Layer { return authority.Signature(publisher, d) }
	bundled := func(d string) sourcetest.Layer { return authority.Bundle(publisher, d, sourcetest.SigningPredicate) }
	without := func(annotations ...string) sign {
		return func(d string) sourcetest.Layer {
			l := classic(d)
			for _, name := range annotations {
				delete(l.Annotations, name)
			}
			return l
		}
	}
	borrowing := func(annotation string) sign {
		return func(d string) sourcetest.Layer {
			l := classic(d)
			l.Annotations[annotation] = classic(d).Annotations[annotation]
			return l
		}
	}
	noLog := func(trust *sourcetest.Trust) { trust.Logs = nil }
	otherAuthority := func(trust *sourcetest.Trust) { trust.Authorities = stranger.Trust().Authorities }
	otherLog := func(trust *sourcetest.Trust) { trust.Logs = stranger.Trust().Logs }
	onlyRoot := func(trust *sourcetest.Trust) {
		bare := *trust.Authorities[0].(*root.FulcioCertificateAuthority)
		bare.Intermediates = nil
		trust.Authorities = []root.CertificateAuthority{&bare}
	}
	for name, test := range map[string]struct {
		sign       sign
		trust      func(*sourcetest.Trust)
		identities []Identity
		complaint  string
	}{
		"classic":                   {sign: classic},
		"bundle":                    {sign: bundled},
		"log alone":                 {sign: without(timestampAnnotation, chainAnnotation)},
		"timestamp for root no log": {sign: without(rekorAnnotation), trust: noLog},
		"chain to the root":         {sign: classic, trust: onlyRoot},
		"no chain to the root":      {sign: without(chainAnnotation), trust: onlyRoot, complaint: "leaf certificate"},
		"not logged":                {sign: without(rekorAnnotation), complaint: "not enough verified log entries"},
		"no time":                   {sign: without(rekorAnnotation, timestampAnnotation), trust: noLog, complaint: "timestamps"},
		"another's log entry":       {sign: borrowing(rekorAnnotation), complaint: "does not match"},
		"another's timestamp":       {sign: borrowing(timestampAnnotation), trust: noLog, complaint: "timestamps"},
		"another's certificate":     {sign: borrowing(certificateAnnotation), trust: noLog, complaint: "verify signature"},
		"other authority":           {sign: classic, trust: otherAuthority, complaint: "leaf certificate"},
		"bundle of other authority": {sign: bundled, trust: otherAuthority, complaint: "leaf certificate"},
		"other log":                 {sign: classic, trust: otherLog, complaint: "not enough verified log entries"},
		"bundle in other log":       {sign: bundled, trust: otherLog, complaint: "not enough verified log entries"},
		"not in the CT log":         {sign: classic, trust: func(trust *sourcetest.Trust) { trust.CTLogs = authority.CTLogs() }, complaint: "SCT"},
		"other subject":             {sign: classic, identities: []Identity{{".*", "^admin@"}}, complaint: `claims issuer "https://issuer.example.com" and subject "release@example.com"`},
		"other issuer":              {sign: bundled, identities: []Identity{{"^https://other", ".*"}}, complaint: "any of the given identities"},
		"halves of two identities":  {sign: classic, identities: []Identity{{"issuer", "admin"}, {"other", "release"}}, complaint: "any of the given identities"},
		"no identity":               {sign: classic, identities: []Identity{}, complaint: "anybody can make"},
		"by a key":                  {sign: sourcetest.NewCosignKey(t).Signature, complaint: "no signature that is keyless"},
		"for another":               {sign: func(string) sourcetest.Layer { return classic(other) }, complaint: "no signature"},
		"bundle for another":        {sign: func(string) sourcetest.Layer { return bundled(other) }, complaint: "does not match any digest"},
		"attestation":               {sign: func(d string) sourcetest.Layer { return authority.Bundle(publisher, d, "sbom") }, complaint: "no signature"},
		"claim of another kind": {complaint: "no signature", sign: func(d string) sourcetest.Layer {
			return authority.SignClaim(publisher, bytes.Replace(sourcetest.Claim(d), []byte(signingClaim), []byte("scan"), 1), time.Now())
		}},
		"claim rewritten": {complaint: "no valid signature", sign: func(d string) sourcetest.Layer {
			l := classic(other)
			l.Data = sourcetest.Claim(d)
			return l
		}},
		"logged after the certificate expired": {complaint: "outside certificate validity", sign: func(d string) sourcetest.Layer {
			return authority.SignClaim(publisher, sourcetest.Claim(d), time.Now().Add(30*time.Minute))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			registry, f := sourcetest.NewRegistry(t, sourcetest.Options{}), newFetcher(t)
			digest := registry.PushChart("", sourcetest.Chart(t, "app", "1.0.0", nil))
			if l := test.sign(digest); l.Annotations == nil {
				registry.Attach("app", digest, l)
			} else {
				registry.Push("app", sourcetest.SignatureTag(digest), nil, l)
			}
			trust := authority.Trust()
			chart := ChartRef{Repo: registry.URL, Chart: "app", Version: "1.0.0", Access: Access{PlainHTTP: true}}
			tree := OCIRef{URL: registry.URL + "/app", Digest: digest, Access: chart.Access}
			// What is cached under other identities or another root must not count as verified.
			chart.Verify = &Cosign{Identities: publishers, TrustedRoot: trust.JSON(t)}
			tree.Verify = chart.Verify
			_, _ = f.Chart(t.Context(), chart)
			_, _ = f.OCI(t.Context(), tree)

			if test.trust != nil {
				test.trust(&trust)
			}
			policy := &Cosign{Identities: publishers, TrustedRoot: trust.JSON(t)}
			if test.identities != nil {
				policy.Identities = test.identities
			}
			chart.Verify, tree.Verify = policy, policy
			for _, err := range []error{errorOf(f.Chart(t.Context(), chart)), errorOf(f.OCI(t.Context(), tree))} {
				if test.complaint != "" {
					wantFailure(t, err, refused|unverified, digest, test.complaint)
				} else if err != nil {
					t.Error(err)
				}
			}
			if _, cached := f.CachedOCI(tree); cached != (test.complaint == "") {
				t.Errorf("cached as verified: %t", cached)
			}
		})
	}
}

func TestBadSignaturesHideNoGoodOne(t *testing.T) {
	authority, registry := sourcetest.NewSigstore(t), sourcetest.NewRegistry(t, sourcetest.Options{})
	digest := registry.PushFiles("app", "latest", stamp("signed"))
	damaged := authority.Signature(publisher, digest)
	damaged.Annotations[rekorAnnotation] = `{"Payload": {"body": "e30="}}`
	registry.Push("app", sourcetest.SignatureTag(digest), nil, damaged, sourcetest.NewSigstore(t).Signature(publisher, digest), authority.Signature("other@example.com", digest))
	registry.Attach("app", digest, sourcetest.Layer{MediaType: bundleMediaType, Data: []byte("{")})
	ref := OCIRef{URL: registry.URL + "/app", Access: Access{PlainHTTP: true}, Verify: &Cosign{Identities: publishers, TrustedRoot: authority.Trust().JSON(t)}}
	wantFailure(t, errorOf(newFetcher(t).OCI(t.Context(), ref)), refused|unverified, "no valid signature")
	registry.Attach("app", digest, authority.Bundle(publisher, digest, sourcetest.SigningPredicate))
	must.Get(newFetcher(t).OCI(t.Context(), ref))
}

// The library has a recording of the public instance, whose certificates are also in a CT log.
func TestRecordingOfThePublicInstance(t *testing.T) {
	verifier := must.Get(keylessVerifier(must.Get(data.TrustedRoot(t, "public-good.json").MarshalJSON())))
	s := signature{Bundle: data.Bundle(t, "sigstore.js@2.0.0-provenance.sigstore.json")}
	about := must.Get(must.Get(s.Envelope()).Statement()).GetSubject()[0].GetDigest()["sha512"]
	s.manifest.Algorithm, s.manifest.Digest = "sha512", must.Get(hex.DecodeString(about))
	k := must.Get(parseKeyless([]Identity{{`^https://token\.actions\.githubusercontent\.com$`, `^https://github\.com/sigstore/sigstore-js/`}}, nil))
	k.own = verifier
	must.Get(0, k.verify(t.Context(), nil, "", []signature{s}))
}

// publishTUF returns the files of a TUF repository with one trusted root, and the first of its two root.json.
func publishTUF(trustedRoot []byte, expires time.Time) (fstest.MapFS, []byte) {
	public, private, _ := ed25519.GenerateKey(nil)
	signer, site := must.Get(sigstore.LoadSigner(private, crypto.Hash(0))), fstest.MapFS{}
	put := func(name string, role interface {
		ClearSignatures()
		Sign(sigstore.Signer) (*metadata.Signature, error)
		ToBytes(bool) ([]byte, error)
	},
	) {
		role.ClearSignatures()
		must.Get(role.Sign(signer))
		site[name] = &fstest.MapFile{Data: must.Get(role.ToBytes(false))}
	}
	later := time.Now().Add(time.Hour)
	keys, targets := metadata.Root(later), metadata.Targets(later)
	for _, role := range metadata.TOP_LEVEL_ROLE_NAMES {
		must.Get(0, keys.Signed.AddKey(must.Get(metadata.KeyFromPublicKey(public)), role))
	}
	put("1.root.json", keys)
	keys.Signed.Version++
	put("2.root.json", keys)
	target := must.Get(metadata.TargetFile().FromBytes("trusted_root.json", trustedRoot, "sha256"))
	targets.Signed.Targets[target.Path] = target
	site["targets/"+hex.EncodeToString(target.Hashes["sha256"])+".trusted_root.json"] = &fstest.MapFile{Data: trustedRoot}
	put("1.targets.json", targets)
	put("1.snapshot.json", metadata.Snapshot(later))
	put("timestamp.json", metadata.Timestamp(expires))
	return site, site["1.root.json"].Data
}

func TestPublicRoot(t *testing.T) {
	authority, key, registry := sourcetest.NewSigstore(t), sourcetest.NewCosignKey(t), sourcetest.NewRegistry(t, sourcetest.Options{})
	digest := registry.PushFiles("app", "latest", stamp("signed"))
	registry.Push("app", sourcetest.SignatureTag(digest), nil, authority.Signature(publisher, digest), key.Signature(digest))
	trustedRoot := authority.Trust().JSON(t)
	current, first := publishTUF(trustedRoot, time.Now().Add(time.Hour))
	var site atomic.Pointer[fstest.MapFS]
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		if files := site.Load(); files != nil {
			http.FileServerFS(*files).ServeHTTP(w, r)
		} else {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer server.Close()
	fetcher := func(dir string) *Fetcher {
		f := fetcherAt(dir)
		f.sigstore = tufRepository{server.URL, func() []byte { return first }}
		return f
	}
	verify := func(f *Fetcher, policy Cosign) error {
		return errorOf(f.OCI(t.Context(), OCIRef{URL: registry.URL + "/app", Access: Access{PlainHTTP: true}, Verify: &policy}))
	}
	dir, public := t.TempDir(), Cosign{Identities: publishers}
	f := fetcher(dir)

	must.Get(0, verify(f, Cosign{PublicKeys: [][]byte{key.Public}}))
	must.Get(0, verify(f, Cosign{Identities: publishers, TrustedRoot: trustedRoot}))
	wantFailure(t, verify(f, Cosign{}), refused|unverified, "no identity")
	if requests.Load() != 0 {
		t.Error("the root was asked for without need")
	}
	err := verify(f, public)
	if wantFailure(t, err, unverified, "trusted root", "503"); !IsUnreachable(err) {
		t.Errorf("not taken for an outage: %v", err)
	}

	site.Store(&current)
	must.Get(0, verify(f, public))
	before := requests.Load()
	if err := verify(f, public); err != nil || requests.Load() != before {
		t.Errorf("the root was not kept in memory: %v", err)
	}
	unwritable := filepath.Join(t.TempDir(), "file")
	must.Get(0, os.WriteFile(unwritable, nil, 0o600))
	must.Get(0, verify(fetcher(unwritable), public))

	// A server that answers wrongly is no outage, and spoils no cache.
	foreign, _ := publishTUF(trustedRoot, time.Now().Add(time.Hour))
	site.Store(&foreign)
	wantFailure(t, verify(fetcher(dir), public), unverified, "trusted root", "not enough signatures")
	site.Store(nil)
	must.Get(0, verify(fetcher(dir), public))

	expired, itsFirst := publishTUF(trustedRoot, time.Now().Add(-time.Minute))
	first = itsFirst
	site.Store(&expired)
	wantFailure(t, verify(fetcher(t.TempDir()), public), unverified, "expired")
}

func TestKeylessByCosign(t *testing.T) {
	p, registry := sourcetest.NewPrograms(t, "cosign", "cosign2"), sourcetest.NewRegistry(t, sourcetest.Options{})
	server := sourcetest.NewSigstore(t).Serve(publisher)
	trustedRoot := server.Trust.JSON(t)
	// cosign asks for a trusted root even where it needs none.
	p.Env = append(p.Env, "TUF_MIRROR="+server.URL)
	for _, command := range []string{"cosign2 sign", "cosign2 sign --new-bundle-format", "cosign sign", "cosign sign --new-bundle-format=false"} {
		digest, words := registry.PushFiles("fleet", "latest", stamp(command)), strings.Fields(command)
		p.Run(words[0], append(words[1:], "--yes", "--use-signing-config=false", "--insecure-skip-verify", "--identity-token", server.Token,
			"--fulcio-url", server.URL, "--rekor-url", server.URL, registry.Host+"/fleet@"+digest)...)
		ref := OCIRef{URL: registry.URL + "/fleet", Access: Access{PlainHTTP: true}, Verify: &Cosign{Identities: publishers, TrustedRoot: trustedRoot}}
		if _, err := newFetcher(t).OCI(t.Context(), ref); err != nil {
			t.Errorf("%s: %v", command, err)
		}
		ref.Verify.Identities = publishers[:1]
		wantFailure(t, errorOf(newFetcher(t).OCI(t.Context(), ref)), refused|unverified, publisher)
	}
}
