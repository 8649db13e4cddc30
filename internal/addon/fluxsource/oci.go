package fluxsource

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/source"
)

func init() { builders[sourcev1.OCIRepositoryKind] = treeBuilder((*build).oci) }

func (b *build) oci(ctx context.Context) (treeRequest, error) {
	var repository sourcev1.OCIRepository
	if err := b.object.Decode(&repository); err != nil {
		return treeRequest{}, fault.Stall(err)
	}
	spec, at := repository.Spec, ptr.Deref(repository.Spec.Reference, sourcev1.OCIRepositoryRef{})
	ref := source.OCIRef{
		URL: spec.URL, Digest: at.Digest, SemVer: at.SemVer, SemVerFilter: at.SemverFilter, Tag: at.Tag, Ignore: ptr.Deref(spec.Ignore, ""),
		LayerSelector: source.LayerSelector{MediaType: repository.GetLayerMediaType(), Operation: repository.GetLayerOperation()},
	}
	var keysErr error
	if verify := spec.Verify; verify != nil {
		verify.Provider = cmp.Or(verify.Provider, "cosign") // A manifest lacks the default.
		ref.Verify, keysErr = b.Cosign(ctx, *verify)
	}
	request := treeRequest{origin: object.Digest(ref)}
	accessErr := b.ociAccess(ctx, spec, &ref.Access)
	if err := cmp.Or(fault.AtField(keysErr, "spec", "verify"), accessErr); err != nil {
		return request, err
	}
	request.means = object.Digest(ref.Access)
	request.fetch = func(ctx context.Context, revision string) (*source.Artifact, error) {
		ref := ref
		if revision != "" {
			ref.Digest = revision[strings.LastIndexByte(revision, '@')+1:]
		}
		return b.fetcher.OCI(ctx, ref)
	}
	request.address, request.cached = ref.URL, func() (*source.Artifact, bool) { return b.fetcher.CachedOCI(ref) }
	return request, invalid(ref.Validate())
}

func (b *build) ociAccess(ctx context.Context, spec sourcev1.OCIRepositorySpec, access *source.Access) (err error) {
	inCloud := b.usesProvider(spec.Provider, spec.SecretRef)
	if *access, err = b.Access(ctx, spec.SecretRef, spec.CertSecretRef, spec.ProxySecretRef); err == nil && spec.ServiceAccountName != "" && !inCloud {
		err = b.addPullSecrets(ctx, spec.ServiceAccountName, access)
	}
	if err != nil {
		return fault.AtField(err, "spec", "secretRef")
	}
	if inCloud {
		err = b.RegistryLogin(ctx, b.lockdown, spec.Provider, spec.ServiceAccountName, access)
	}
	access.PlainHTTP = spec.Insecure
	return err
}

// usesProvider reports whether a cloud gives the login to a registry. As in Flux, a Secret's comes first.
func (b *build) usesProvider(provider string, secret *fluxmeta.LocalObjectReference) bool {
	if flux.IsCloud(provider) && secret != nil {
		b.Warn("has no effect beside secretRef, as in Flux", "provider")
	}
	return flux.IsCloud(provider) && secret == nil
}

// addPullSecrets adds the logins of a service account's image pull secrets. Earlier ones win.
func (b *build) addPullSecrets(ctx context.Context, name string, access *source.Access) (err error) {
	if b.SkipsLogin(ctx, "ServiceAccount", name, access) {
		return nil
	}
	var account corev1.ServiceAccount
	if err := b.Require(ctx, "ServiceAccount", name, &account); err != nil {
		return fault.WithReason(sourcev1.AuthenticationFailedReason, err)
	}
	configs := [][]byte{access.DockerConfig}
	for _, secret := range account.ImagePullSecrets {
		data, err := b.LoginSecret(ctx, &fluxmeta.LocalObjectReference{Name: secret.Name}, access)
		if err != nil {
			return fault.WithReason(sourcev1.AuthenticationFailedReason, err)
		}
		configs = append(configs, data[corev1.DockerConfigJsonKey])
	}
	type config struct {
		Auths map[string]json.RawMessage `json:"auths"`
	}
	merged := config{Auths: map[string]json.RawMessage{}}
	for _, data := range slices.Backward(configs) {
		var each config
		if len(data) > 0 && json.Unmarshal(data, &each) != nil {
			return fault.WithReason(sourcev1.AuthenticationFailedReason, fault.Stallf("a pull secret of ServiceAccount %s is not a Docker config", name))
		}
		maps.Copy(merged.Auths, each.Auths)
	}
	access.DockerConfig, err = json.Marshal(merged)
	return err
}
