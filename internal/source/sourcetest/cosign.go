package sourcetest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// SigningPredicate is the predicate type of `cosign sign`; attestations have others.
const SigningPredicate = "https://sigstore.dev/cosign/sign/v1"

// A CosignKey is a key pair as `cosign generate-key-pair` makes it.
type CosignKey struct {
	// Public is the PEM of cosign.pub.
	Public []byte

	t       testing.TB
	private *ecdsa.PrivateKey
}

// NewCosignKey generates a key pair.
func NewCosignKey(t testing.TB) *CosignKey {
	t.Helper()
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	public, err := x509.MarshalPKIXPublicKey(private.Public())
	check(t, err)
	return &CosignKey{Public: pemOf("PUBLIC KEY", public), t: t, private: private}
}

func (k *CosignKey) sign(message []byte) string {
	k.t.Helper()
	sum := sha256.Sum256(message)
	signature, err := ecdsa.SignASN1(rand.Reader, k.private, sum[:])
	check(k.t, err)
	return base64.StdEncoding.EncodeToString(signature)
}

// Signature is a layer of a .sig tag, which vouches for the manifest with that digest.
func (k *CosignKey) Signature(manifestDigest string) Layer {
	k.t.Helper()
	claim := Claim(manifestDigest)
	return classicLayer(claim, k.sign(claim))
}

// Claim is what a classic signature signs.
func Claim(manifestDigest string) []byte {
	return fmt.Appendf(nil, `{"critical":{"identity":{"docker-reference":""},"image":{"docker-manifest-digest":%q},"type":"cosign container image signature"},"optional":null}`, manifestDigest)
}

func classicLayer(claim []byte, signature string) Layer {
	return Layer{
		MediaType:   "application/vnd.dev.cosign.simplesigning.v1+json",
		Data:        claim,
		Annotations: map[string]string{"dev.cosignproject.cosign/signature": signature},
	}
}

const (
	payloadType     = "application/vnd.in-toto+json"
	bundleMediaType = "application/vnd.dev.sigstore.bundle.v0.3+json"
)

func statement(manifestDigest, predicateType string) []byte {
	return fmt.Appendf(nil, `{"_type":"https://in-toto.io/Statement/v1","subject":[{"digest":{"sha256":%q}}],"predicateType":%q,"predicate":{}}`,
		strings.TrimPrefix(manifestDigest, "sha256:"), predicateType)
}

// Bundle is a Sigstore bundle with a statement about the manifest with that digest.
func (k *CosignKey) Bundle(manifestDigest, predicateType string) Layer {
	k.t.Helper()
	statement := statement(manifestDigest, predicateType)
	signature := k.sign(fmt.Appendf(nil, "DSSEv1 %d %s %d %s", len(payloadType), payloadType, len(statement), statement))
	return Layer{MediaType: bundleMediaType, Data: fmt.Appendf(nil, `{"mediaType":%q,"verificationMaterial":{"publicKey":{}},"dsseEnvelope":{"payload":%q,"payloadType":%q,"signatures":[{"sig":%q}]}}`,
		bundleMediaType, base64.StdEncoding.EncodeToString(statement), payloadType, signature)}
}

// Sign signs a manifest in cosign's classic format, in place of earlier signatures.
func (r *Registry) Sign(repo, manifestDigest string, key *CosignKey) {
	r.t.Helper()
	r.Push(repo, SignatureTag(manifestDigest), nil, key.Signature(manifestDigest))
}

// SignatureTag is where cosign's classic format keeps a manifest's signatures.
func SignatureTag(manifestDigest string) string {
	return strings.Replace(manifestDigest, ":", "-", 1) + ".sig"
}

// Attach pushes a layer, such as a Bundle, as a referrer of a manifest.
func (r *Registry) Attach(repo, manifestDigest string, layer Layer) {
	r.t.Helper()
	size := r.call(http.MethodGet, "/v2/"+repo+"/manifests/"+manifestDigest, "", nil).Body.Len()
	subject := &ocispec.Descriptor{MediaType: ocispec.MediaTypeImageManifest, Digest: digest.Digest(manifestDigest), Size: int64(size)}
	r.push(repo, "", ocispec.Manifest{ArtifactType: layer.MediaType, Subject: subject}, emptyConfig(), layer)
}
