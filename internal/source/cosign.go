package source

import (
	"context"
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/sigstore/sigstore-go/pkg/root"
	sigstore "github.com/sigstore/sigstore/pkg/signature"
	"github.com/sigstore/sigstore/pkg/signature/options"
)

// Cosign requires an OCI artifact to be signed with one of the keys or, if there are none, keyless by one of the identities.
type Cosign struct {
	// Provider is "cosign" or empty. Any other is refused as not checkable.
	Provider string
	// PublicKeys are PEM. No transparency log is consulted for them.
	PublicKeys [][]byte
	// Identities may sign keyless. With none, nobody may.
	Identities []Identity `json:",omitempty"`
	// TrustedRoot is a trusted_root.json, in place of that of Sigstore's public instance.
	TrustedRoot []byte `json:",omitempty"`
}

// An Identity holds regular expressions for the OIDC issuer and the subject of a signing certificate.
type Identity struct{ Issuer, Subject string }

// A cosignVerifier is a checked Cosign.
type cosignVerifier interface {
	// verify returns nil if it trusts one of the signatures of the subject.
	verify(ctx context.Context, f *Fetcher, subject digest.Digest, signatures []signature) error
}

// verifier returns nil for a nil policy, which asks for nothing.
func (c *Cosign) verifier() (cosignVerifier, error) {
	switch {
	case c == nil:
		return nil, nil
	case c.Provider != "" && c.Provider != "cosign":
		return nil, fail(permanent|unverified, "%s signatures cannot be checked; sign with cosign", c.Provider)
	case len(c.PublicKeys) == 0:
		return parseKeyless(c.Identities, c.TrustedRoot)
	case len(c.Identities) > 0 || c.TrustedRoot != nil:
		return nil, fail(permanent|unverified, "matchOIDCIdentity and trustedRootSecretRef are for keyless signatures, and secretRef for those by a key; remove one or the other")
	}
	return parsePublicKeys(c.PublicKeys)
}

// verifyCosign accepts a signature in either of cosign's formats.
func (f *Fetcher) verifyCosign(ctx context.Context, r registryRepo, subject digest.Digest, policy *Cosign) error {
	verifier, err := policy.verifier()
	if policy == nil || err != nil {
		return err
	}
	// The referrers are asked for only if the tag does not settle it, since not every registry has them.
	signatures, err := f.signatures(ctx, r, subject, signatureTag)
	if err != nil {
		return err
	}
	if err := verifier.verify(ctx, f, subject, signatures); !IsRefused(err) {
		return err
	}
	attached, err := f.signatures(ctx, r, subject, signatureReferrers)
	if err != nil {
		return err
	}
	return verifier.verify(ctx, f, subject, append(signatures, attached...))
}

// publicKeys holds each key once for every algorithm that cosign has used with it.
type publicKeys []root.TrustedMaterial

func parsePublicKeys(texts [][]byte) (keys publicKeys, err error) {
	for i, text := range texts {
		block, rest := pem.Decode(withoutBOM(text))
		if block == nil {
			return nil, fail(permanent|unverified, "public key %d is not PEM", i+1)
		}
		for ; block != nil; block, rest = pem.Decode(rest) {
			verifiers, err := verifiersOf(block.Bytes)
			if err != nil {
				return nil, fail(permanent|unverified, "public key %d is not a public key; supply cosign.pub", i+1)
			}
			for _, verifier := range verifiers {
				keys = append(keys, root.NewTrustedPublicKeyMaterialFromMapping(map[string]*root.ExpiringKey{"": root.NewExpiringKey(verifier, time.Time{}, time.Time{})}))
			}
		}
	}
	return keys, nil
}

// verifiersOf covers SHA-256 with any key, and what later versions of cosign choose: the hash that
// matches a larger curve, and Ed25519ph.
func verifiersOf(der []byte) ([]sigstore.Verifier, error) {
	key, err := x509.ParsePKIXPublicKey(der)
	if err != nil {
		return nil, err
	}
	plain, err := sigstore.LoadVerifier(key, crypto.SHA256)
	if matched, matchErr := sigstore.LoadDefaultVerifier(key, options.WithED25519ph()); matchErr == nil {
		return []sigstore.Verifier{plain, matched}, err
	}
	return []sigstore.Verifier{plain}, err
}

func (keys publicKeys) verify(_ context.Context, _ *Fetcher, subject digest.Digest, signatures []signature) error {
	for _, s := range signatures {
		if slices.ContainsFunc(keys, s.isByKey) {
			return nil
		}
	}
	return fail(refused|unverified, "%s has no signature by any of the given keys; check the keys, and that it was signed after it was pushed", subject)
}
