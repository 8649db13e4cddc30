package source

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"
	"github.com/sigstore/sigstore-go/pkg/fulcio/certificate"
	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/verify"
)

// keyless trusts the certificates that a Sigstore instance has given to some identities.
type keyless struct {
	identities verify.CertificateIdentities
	// own is nil for the public instance.
	own *verify.Verifier
}

func parseKeyless(identities []Identity, trustedRoot []byte) (k keyless, err error) {
	for i, identity := range identities {
		parsed, err := verify.NewShortCertificateIdentity("", identity.Issuer, "", identity.Subject)
		if err != nil {
			return k, fail(permanent|unverified, "matchOIDCIdentity[%d] needs a regular expression for both issuer and subject: %w", i, err)
		}
		k.identities = append(k.identities, parsed)
	}
	if trustedRoot != nil {
		if k.own, err = keylessVerifier(withoutBOM(trustedRoot)); err != nil {
			return k, fail(permanent|unverified, "the trusted root cannot be used: %w; make it with `cosign trusted-root create`", err)
		}
	}
	return k, nil
}

// keylessVerifier requires a record in each kind of log that a trusted_root.json lists. A certificate
// lasts for minutes, so a log or a timestamp authority must also vouch for the time of signing.
func keylessVerifier(trustedRoot []byte) (*verify.Verifier, error) {
	trusted, err := root.NewTrustedRootFromJSON(trustedRoot)
	switch {
	case err != nil:
		return nil, errors.New("it is not a valid trusted_root.json") // The parser quotes its input, which may be the wrong Secret.
	case len(trusted.FulcioCertificateAuthorities()) == 0:
		return nil, errors.New("it has no certificate authority")
	case len(trusted.RekorLogs())+len(trusted.TimestampingAuthorities()) == 0:
		return nil, errors.New("it has neither a transparency log nor a timestamp authority")
	}
	required := []verify.VerifierOption{verify.WithObserverTimestamps(1)}
	if len(trusted.RekorLogs()) > 0 {
		required = append(required, verify.WithTransparencyLog(1))
	}
	if len(trusted.CTLogs()) > 0 {
		required = append(required, verify.WithSignedCertificateTimestamps(1))
	}
	return verify.NewVerifier(trusted, required...)
}

func (k keyless) verify(ctx context.Context, f *Fetcher, subject digest.Digest, signatures []signature) error {
	var others []string
	var invalid error
	for _, s := range signatures {
		leaf := s.certificate()
		if leaf == nil {
			continue
		}
		signer, err := certificate.SummarizeCertificate(leaf)
		if err != nil {
			continue
		}
		identity, err := k.identities.Verify(signer)
		if err != nil {
			others = append(others, fmt.Sprintf("issuer %.200q and subject %.300q", signer.Issuer, signer.SubjectAlternativeName))
			continue
		}
		verifier := k.own
		if verifier == nil {
			if verifier, err = f.publicVerifier(ctx); err != nil {
				return err
			}
		}
		if _, invalid = verifier.Verify(s, verify.NewPolicy(s.binding(), verify.WithCertificateIdentity(*identity))); invalid == nil {
			return nil
		}
	}
	switch {
	case invalid != nil:
		return fail(refused|unverified, "%s has no valid signature: %w; check the trusted root, and how it was signed", subject, invalid)
	case len(others) == 0:
		return fail(refused|unverified, "%s has no signature that is keyless; check that it was signed after it was pushed, or supply a public key", subject)
	case len(k.identities) == 0:
		return fail(refused|unverified, "anybody can make a keyless signature, and no identity is given; %s has one that claims %s; if that is its publisher, name it in matchOIDCIdentity", subject, slices.Min(others))
	}
	return fail(refused|unverified, "%s has no signature by any of the given identities, but one that claims %s; check matchOIDCIdentity", subject, slices.Min(others))
}
