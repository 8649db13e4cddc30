package source

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	protobundle "github.com/sigstore/protobuf-specs/gen/pb-go/bundle/v1"
	protocommon "github.com/sigstore/protobuf-specs/gen/pb-go/common/v1"
	protorekor "github.com/sigstore/protobuf-specs/gen/pb-go/rekor/v1"
	"github.com/sigstore/sigstore-go/pkg/bundle"
	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/verify"
	"github.com/sigstore/sigstore/pkg/cryptoutils"
	"oras.land/oras-go/v2/registry/remote"
)

const (
	// The annotations of a layer in cosign's classic format.
	signatureAnnotation   = "dev.cosignproject.cosign/signature"
	certificateAnnotation = "dev.sigstore.cosign/certificate"
	chainAnnotation       = "dev.sigstore.cosign/chain"
	rekorAnnotation       = "dev.sigstore.cosign/bundle"
	timestampAnnotation   = "dev.sigstore.cosign/rfc3161timestamp"

	bundleMediaType = "application/vnd.dev.sigstore.bundle" // followed by a version

	// What `cosign sign` calls its statement in each format. Attestations and signed blobs have other types.
	signingClaim     = "cosign container image signature"
	signingPredicate = "https://sigstore.dev/cosign/sign/v1"

	maxSignatures    = 100
	maxSignatureSize = 1 << 20
)

// A signature is a statement of `cosign sign` about one manifest, in either format. Nothing of it is verified yet.
type signature struct {
	*bundle.Bundle
	// claim is what a classic signature signs. A bundle holds its own statement, which must name the manifest.
	claim    []byte
	manifest verify.ArtifactDigest
	// chain may lead from the certificate to a trusted root, and is not trusted itself.
	chain []*x509.Certificate
}

type chainedCertificate struct {
	verify.VerificationContent
	chain []*x509.Certificate
}

func (c chainedCertificate) Intermediates() []*x509.Certificate { return c.chain }

// VerificationContent implements verify.SignedEntity.
func (s signature) VerificationContent() (verify.VerificationContent, error) {
	content, err := s.Bundle.VerificationContent()
	return chainedCertificate{content, s.chain}, err
}

// certificate returns nil for a signature that has none.
func (s signature) certificate() *x509.Certificate {
	content, err := s.Bundle.VerificationContent()
	if err != nil {
		return nil
	}
	return content.Certificate()
}

// binding is what the signature must cover.
func (s signature) binding() verify.ArtifactPolicyOption {
	if s.claim != nil {
		return verify.WithArtifact(bytes.NewReader(s.claim))
	}
	return verify.WithArtifactDigest(s.manifest.Algorithm, s.manifest.Digest)
}

// isByKey goes by the key alone, whatever certificate comes with the signature.
func (s signature) isByKey(key root.TrustedMaterial) bool {
	content, err := s.SignatureContent()
	switch {
	case err != nil:
		return false
	case s.claim != nil:
		return verify.VerifySignatureWithArtifacts(content, &bundle.PublicKey{}, key, []io.Reader{bytes.NewReader(s.claim)}) == nil
	}
	return verify.VerifySignatureWithArtifactDigests(content, &bundle.PublicKey{}, key, []verify.ArtifactDigest{s.manifest}) == nil
}

// A signaturePlace lists the manifests that may hold signatures of the subject.
type signaturePlace func(ctx context.Context, client *remote.Repository, subject digest.Digest) ([]string, error)

func signatureTag(_ context.Context, _ *remote.Repository, subject digest.Digest) ([]string, error) {
	return []string{referrersTag(subject) + ".sig"}, nil
}

func signatureReferrers(ctx context.Context, client *remote.Repository, subject digest.Digest) (references []string, err error) {
	found, err := referrers(ctx, client, subject, maxSignatures)
	for _, at := range found {
		if err := checkDigest(at.Digest.String()); err != nil {
			return nil, err
		}
		references = append(references, at.Digest.String())
	}
	return references, err
}

// signatures downloads those in one place, up to the limit. What is malformed, of another kind or about
// another manifest is passed over, since it must not hide a good signature.
func (f *Fetcher) signatures(ctx context.Context, r registryRepo, subject digest.Digest, place signaturePlace) ([]signature, error) {
	found, err := askRegistry(ctx, f, r, func(ctx context.Context, client *remote.Repository) (found []signature, err error) {
		references, err := place(ctx, client, subject)
		if err != nil {
			return nil, err
		}
		left := maxSignatures
		for _, reference := range references {
			manifest, err := pullManifest(ctx, client, reference)
			if err != nil && !is(err, missing) {
				return nil, err
			}
			for _, l := range manifest.Layers {
				parse := signatureParser(l)
				if parse == nil || left == 0 {
					continue
				}
				left--
				data, err := pullBlob(ctx, client, l, maxSignatureSize, "the signature")
				if err != nil {
					return nil, err
				}
				if s, ok := parse(data, subject); ok {
					found = append(found, s)
				}
			}
		}
		return found, nil
	})
	if err != nil {
		return nil, fmt.Errorf("signatures of %s: %w", subject, err)
	}
	return found, nil
}

// signatureParser returns nil for a layer that holds no signature.
func signatureParser(l ocispec.Descriptor) func(data []byte, subject digest.Digest) (signature, bool) {
	switch {
	case l.Size > maxSignatureSize:
	case strings.HasPrefix(l.MediaType, bundleMediaType):
		return parseBundle
	case l.Annotations[signatureAnnotation] != "":
		return classicAnnotations(l.Annotations).parse
	}
	return nil
}

func parseBundle(data []byte, subject digest.Digest) (signature, bool) {
	sum, err := hex.DecodeString(subject.Encoded())
	s := signature{Bundle: &bundle.Bundle{}, manifest: verify.ArtifactDigest{Algorithm: subject.Algorithm().String(), Digest: sum}}
	if err != nil || s.UnmarshalJSON(data) != nil {
		return s, false
	}
	envelope, err := s.Envelope()
	if err != nil {
		return s, false
	}
	statement, err := envelope.Statement()
	return s, err == nil && statement.GetPredicateType() == signingPredicate
}

type classicAnnotations map[string]string

// parse puts a classic signature into a bundle of version 0.1, which like it has a log's promise and no proof.
func (a classicAnnotations) parse(data []byte, subject digest.Digest) (signature, bool) {
	var claim struct {
		Critical struct {
			Type  string `json:"type"`
			Image struct {
				Digest digest.Digest `json:"docker-manifest-digest"`
			} `json:"image"`
		} `json:"critical"`
	}
	signed, err := base64.StdEncoding.DecodeString(a[signatureAnnotation])
	if err != nil || json.Unmarshal(data, &claim) != nil || claim.Critical.Type != signingClaim || claim.Critical.Image.Digest != subject {
		return signature{}, false
	}
	material := &protobundle.VerificationMaterial{
		Content:     &protobundle.VerificationMaterial_PublicKey{PublicKey: &protocommon.PublicKeyIdentifier{}},
		TlogEntries: a.logEntries(), TimestampVerificationData: a.timestamps(),
	}
	if leaf := a.certificates(certificateAnnotation); len(leaf) > 0 {
		material.Content = &protobundle.VerificationMaterial_Certificate{Certificate: &protocommon.X509Certificate{RawBytes: leaf[0].Raw}}
	}
	sum := sha256.Sum256(data)
	// The constructor would refuse a log entry that it cannot read, of which a check by key needs none.
	packed := &bundle.Bundle{Bundle: &protobundle.Bundle{
		MediaType: bundleMediaType + "+json;version=0.1", VerificationMaterial: material,
		Content: &protobundle.Bundle_MessageSignature{MessageSignature: &protocommon.MessageSignature{
			Signature: signed, MessageDigest: &protocommon.HashOutput{Algorithm: protocommon.HashAlgorithm_SHA2_256, Digest: sum[:]},
		}},
	}}
	return signature{Bundle: packed, claim: data, chain: a.certificates(chainAnnotation)}, true
}

// certificates, like logEntries and timestamps, takes a malformed annotation for an absent one. The
// verifier then says what it lacks.
func (a classicAnnotations) certificates(annotation string) []*x509.Certificate {
	certificates, _ := cryptoutils.UnmarshalCertificatesFromPEM([]byte(a[annotation]))
	return certificates
}

func (a classicAnnotations) logEntries() []*protorekor.TransparencyLogEntry {
	var entry struct {
		SignedEntryTimestamp []byte
		Payload              struct {
			Body           []byte `json:"body"`
			IntegratedTime int64  `json:"integratedTime"`
			LogIndex       int64  `json:"logIndex"`
			LogID          string `json:"logID"`
		}
	}
	var body struct {
		Kind       string `json:"kind"`
		APIVersion string `json:"apiVersion"`
	}
	if json.Unmarshal([]byte(a[rekorAnnotation]), &entry) != nil || json.Unmarshal(entry.Payload.Body, &body) != nil {
		return nil
	}
	log, err := hex.DecodeString(entry.Payload.LogID)
	if err != nil {
		return nil
	}
	return []*protorekor.TransparencyLogEntry{{
		LogId: &protocommon.LogId{KeyId: log}, LogIndex: entry.Payload.LogIndex, IntegratedTime: entry.Payload.IntegratedTime,
		KindVersion: &protorekor.KindVersion{Kind: body.Kind, Version: body.APIVersion}, CanonicalizedBody: entry.Payload.Body,
		InclusionPromise: &protorekor.InclusionPromise{SignedEntryTimestamp: entry.SignedEntryTimestamp},
	}}
}

func (a classicAnnotations) timestamps() *protobundle.TimestampVerificationData {
	var stamp struct{ SignedRFC3161Timestamp []byte }
	if json.Unmarshal([]byte(a[timestampAnnotation]), &stamp) != nil {
		return nil
	}
	return &protobundle.TimestampVerificationData{Rfc3161Timestamps: []*protocommon.RFC3161SignedTimestamp{{SignedTimestamp: stamp.SignedRFC3161Timestamp}}}
}
