package source

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	"oras.land/oras-go/v2/registry/remote"
)

// Cosign requires an OCI artifact to be signed with one of the given keys.
// No transparency log is consulted.
type Cosign struct {
	// Provider is "cosign" or empty. Any other is refused as not checkable.
	Provider string
	// PublicKeys are PEM. None at all would mean keyless signing, which is refused too.
	PublicKeys [][]byte
}

const (
	signatureAnnotation = "dev.cosignproject.cosign/signature"
	bundleMediaType     = "application/vnd.dev.sigstore.bundle" // followed by a version
	signingPredicate    = "https://sigstore.dev/cosign/sign/v1"

	maxSignatures    = 100
	maxSignatureSize = 1 << 20
)

type publicKeys []crypto.PublicKey

func (c *Cosign) keys() (publicKeys, error) {
	if c == nil {
		return nil, nil
	}
	if c.Provider != "" && c.Provider != "cosign" {
		return nil, fail(permanent|unverified, "%s signatures cannot be checked; sign with a cosign key", c.Provider)
	}
	if len(c.PublicKeys) == 0 {
		return nil, fail(permanent|unverified, "keyless signatures cannot be checked; sign with a cosign key and supply its public half")
	}
	var keys publicKeys
	for i, text := range c.PublicKeys {
		block, rest := pem.Decode(withoutBOM(text))
		if block == nil {
			return nil, fail(permanent|unverified, "public key %d is not PEM", i+1)
		}
		for ; block != nil; block, rest = pem.Decode(rest) {
			key, err := x509.ParsePKIXPublicKey(block.Bytes)
			if err != nil {
				return nil, fail(permanent|unverified, "public key %d is not a public key; supply cosign.pub", i+1)
			}
			keys = append(keys, key)
		}
	}
	return keys, nil
}

// signed reports whether one of the keys made the signature. Cosign hashes with
// SHA-256, or with the hash that matches a larger curve. It uses Ed25519 with and without SHA-512.
func (keys publicKeys) signed(message, signature []byte) bool {
	sum256, sum384, sum512 := sha256.Sum256(message), sha512.Sum384(message), sha512.Sum512(message)
	return slices.ContainsFunc(keys, func(key crypto.PublicKey) bool {
		switch key := key.(type) {
		case *ecdsa.PublicKey:
			return slices.ContainsFunc([][]byte{sum256[:], sum384[:], sum512[:]}, func(sum []byte) bool {
				return ecdsa.VerifyASN1(key, sum, signature)
			})
		case *rsa.PublicKey:
			return rsa.VerifyPKCS1v15(key, crypto.SHA256, sum256[:], signature) == nil
		case ed25519.PublicKey:
			return ed25519.Verify(key, message, signature) || ed25519.VerifyWithOptions(key, sum512[:], signature, &ed25519.Options{Hash: crypto.SHA512}) == nil
		}
		return false
	})
}

// verifyCosign accepts a signature in either of cosign's formats. A nil policy asks for none.
func (f *Fetcher) verifyCosign(ctx context.Context, r registryRepo, subject digest.Digest, policy *Cosign) error {
	keys, err := policy.keys()
	if policy == nil || err != nil {
		return err
	}
	ok, err := askRegistry(ctx, f, r, func(ctx context.Context, client *remote.Repository) (bool, error) {
		if ok, err := keys.signedByTag(ctx, client, subject); ok || err != nil {
			return ok, err
		}
		return keys.signedByReferrer(ctx, client, subject)
	})
	if err != nil {
		return fmt.Errorf("signatures of %s: %w", subject, err)
	}
	if !ok {
		return fail(refused|unverified, "%s has no signature by any of the given keys; check the keys, and that it was signed after it was pushed", subject)
	}
	return nil
}

// signedByTag reads the tag sha256-<digest>.sig.
func (keys publicKeys) signedByTag(ctx context.Context, client *remote.Repository, subject digest.Digest) (bool, error) {
	return keys.signedIn(ctx, client, referrersTag(subject)+".sig", subject)
}

// signedByReferrer reads the manifests that refer to the subject.
func (keys publicKeys) signedByReferrer(ctx context.Context, client *remote.Repository, subject digest.Digest) (bool, error) {
	found, err := referrers(ctx, client, subject, maxSignatures)
	if err != nil {
		return false, err
	}
	for _, at := range found {
		if err := checkDigest(at.Digest.String()); err != nil {
			return false, err
		}
		if ok, err := keys.signedIn(ctx, client, at.Digest.String(), subject); ok || err != nil {
			return ok, err
		}
	}
	return false, nil
}

// signedIn looks through a manifest's layers for a signed claim or a Sigstore bundle about the subject.
func (keys publicKeys) signedIn(ctx context.Context, client *remote.Repository, reference string, subject digest.Digest) (bool, error) {
	manifest, err := pullManifest(ctx, client, reference)
	if is(err, missing) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	for _, l := range manifest.Layers[:min(len(manifest.Layers), maxSignatures)] {
		isBundle, signature := strings.HasPrefix(l.MediaType, bundleMediaType), l.Annotations[signatureAnnotation]
		if (!isBundle && signature == "") || l.Size > maxSignatureSize {
			continue
		}
		data, err := pullBlob(ctx, client, l, maxSignatureSize, "the signature")
		if err != nil {
			return false, err
		}
		if (isBundle && keys.bundleSigns(data, subject.String())) || (!isBundle && keys.claimSigns(data, signature, subject.String())) {
			return true, nil
		}
	}
	return false, nil
}

// claimSigns checks cosign's classic format: a claim about a digest, and its signature in base64.
func (keys publicKeys) claimSigns(data []byte, encoded, digest string) bool {
	var claim struct {
		Critical struct {
			Image struct {
				Digest string `json:"docker-manifest-digest"`
			} `json:"image"`
		} `json:"critical"`
	}
	signature, err := base64.StdEncoding.DecodeString(encoded)
	return err == nil && keys.signed(data, signature) && json.Unmarshal(data, &claim) == nil && claim.Critical.Image.Digest == digest
}

// bundleSigns checks a DSSE envelope around an in-toto statement. An attestation is not a signature.
func (keys publicKeys) bundleSigns(data []byte, digest string) bool {
	type signature struct {
		Sig []byte `json:"sig"`
	}
	var bundle struct {
		Envelope struct {
			Payload     []byte      `json:"payload"`
			PayloadType string      `json:"payloadType"`
			Signatures  []signature `json:"signatures"`
		} `json:"dsseEnvelope"`
	}
	type subject struct {
		Digest map[string]string `json:"digest"`
	}
	var statement struct {
		Subjects      []subject `json:"subject"`
		PredicateType string    `json:"predicateType"`
	}
	envelope := &bundle.Envelope
	if json.Unmarshal(data, &bundle) != nil || json.Unmarshal(envelope.Payload, &statement) != nil || len(envelope.Signatures) != 1 {
		return false
	}
	message := fmt.Appendf(nil, "DSSEv1 %d %s %d %s", len(envelope.PayloadType), envelope.PayloadType, len(envelope.Payload), envelope.Payload)
	return keys.signed(message, envelope.Signatures[0].Sig) &&
		envelope.PayloadType == "application/vnd.in-toto+json" && statement.PredicateType == signingPredicate &&
		slices.ContainsFunc(statement.Subjects, func(s subject) bool { return s.Digest["sha256"] == hexOf(digest) })
}
