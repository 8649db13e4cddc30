package flux

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/source"
)

// Flux's names for the keys of the Secrets that verify.
const (
	cosignKeySuffix = ".pub"
	sshKeySuffix    = ".sshpub"
	trustedRootKey  = "trusted_root.json"
)

// byKeySuffix splits the values of a Secret by whether their keys end in suffix, in the order of those keys.
func byKeySuffix(data map[string][]byte, suffix string) (with, without [][]byte) {
	for _, name := range slices.Sorted(maps.Keys(data)) {
		if strings.HasSuffix(name, suffix) {
			with = append(with, data[name])
		} else {
			without = append(without, data[name])
		}
	}
	return with, without
}

// GitSigners reads the keys that a commit or a tag must be signed with.
func (in Inputs) GitSigners(ctx context.Context, verify *sourcev1.GitRepositoryVerification) (*source.GitSigners, error) {
	data, err := in.Secret(ctx, &verify.SecretRef)
	if err == nil && len(data) == 0 {
		err = fault.Stallf("Secret %s has no key to verify with", verify.SecretRef.Name)
	}
	signers := &source.GitSigners{Mode: string(verify.GetMode())}
	signers.AuthorizedKeys, signers.KeyRings = byKeySuffix(data, sshKeySuffix)
	return signers, fault.WithReason(sourcev1.VerificationError, err)
}

// Cosign reads who may sign an OCI artifact. Even with an error, the result asks for a signature.
func (in Inputs) Cosign(ctx context.Context, verify sourcev1.OCIRepositoryVerification) (*source.Cosign, error) {
	policy := &source.Cosign{Provider: verify.Provider}
	if verify.Provider != "" && verify.Provider != "cosign" {
		return policy, nil // Its Secret holds no such keys, and the provider is refused anyway.
	}
	for _, identity := range verify.MatchOIDCIdentity {
		policy.Identities = append(policy.Identities, source.Identity{Issuer: identity.Issuer, Subject: identity.Subject})
	}
	keys, keysErr := in.Secret(ctx, verify.SecretRef)
	root, rootErr := in.Secret(ctx, verify.TrustedRootSecretRef)
	policy.PublicKeys, _ = byKeySuffix(keys, cosignKeySuffix)
	policy.TrustedRoot = root[trustedRootKey]
	err := cmp.Or(keysErr, rootErr)
	switch {
	case err != nil:
	case verify.SecretRef != nil && len(policy.PublicKeys) == 0:
		err = fault.Stallf("Secret %s has no key named *%s to verify with", verify.SecretRef.Name, cosignKeySuffix)
	case verify.TrustedRootSecretRef != nil && len(policy.TrustedRoot) == 0:
		err = fault.Stallf("Secret %s has no key named %s to verify with", verify.TrustedRootSecretRef.Name, trustedRootKey)
	}
	return policy, fault.WithReason(sourcev1.VerificationError, err)
}
