package kustomization

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"strings"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	corev1 "k8s.io/api/core/v1"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/secret"
	"github.com/keelson-dev/keelson/internal/sops"
)

// ofFlag returns where to read the object that a flag names, as "namespace/name" or a name in Keelson's namespace.
func (b *build) ofFlag(value string) (in flux.Inputs, name string) {
	namespace, name := path.Split(value)
	in = b.Inputs
	in.Namespace = cmp.Or(strings.TrimSuffix(namespace, "/"), keelsonv1.SystemNamespace)
	return in, name
}

// readKeys fills in the recipe from spec.decryption.
func (b *build) readKeys(ctx context.Context, r *recipe) error {
	spec := b.ks.Spec.Decryption
	in, ref := b.Inputs, spec.SecretRef
	if ref == nil && b.options.AgeSecret != "" {
		ref = &fluxmeta.LocalObjectReference{}
		in, ref.Name = b.ofFlag(b.options.AgeSecret)
	}
	data, err := in.Secret(ctx, ref)
	r.Keys, r.Account = new(sops.KeysOf(data)), cmp.Or(spec.ServiceAccountName, b.options.DefaultDecryptionAccount)
	r.Keys.Ambient = ref == nil || !b.Env.HasCluster()
	if spec.SecretRef != nil { // A login in the flag's Secret would go to any address that a tenant's file names.
		r.Logins = sops.CredentialsOf(data)
	}
	if err != nil && (b.preflight != nil || errors.Is(err, flux.ErrMissing)) {
		r.KeysMissing, r.KeysCause, err = err.Error(), fault.CauseOf(err), nil // It matters only if something is encrypted.
	}
	return err
}

// decryptionStandIn is nil outside a rehearsal.
func (b *build) decryptionStandIn() func() {
	assume := addon.StandInsOf(b.Env).Assume
	if assume == nil {
		return nil
	}
	return func() { assume(b.object.Ref(), "has stand-ins for the values that no available key decrypts") }
}

// keyServices reads who the Kustomization is to a key service.
func (b *build) keyServices(ctx context.Context, r recipe) *sops.Services {
	access := sops.Access{Credentials: r.Logins, Confined: b.options.Confines(b.object.Namespace) || b.options.DefaultDecryptionAccount != ""}
	access.Identity, access.NoIdentity = b.Identity(ctx, b.options.Lockdown, r.Account)
	if b.options.VaultConfigMap != "" {
		access.VaultLogins, access.NoVaultLogins = b.readVaultLogins(ctx)
	}
	return sops.NewServices(ctx, access)
}

func (b *build) readVaultLogins(ctx context.Context) (map[string]string, error) {
	in, name := b.ofFlag(b.options.VaultConfigMap)
	var config corev1.ConfigMap
	if err := in.Require(ctx, object.ConfigMap.Kind, name, &config); err != nil {
		return nil, err
	}
	logins, err := sops.VaultLoginsOf(config.Data)
	if err != nil {
		return nil, fault.Stallf("ConfigMap %s/%s: %w", in.Namespace, name, err)
	}
	return logins, nil
}

// opener decrypts the inputs and the objects of one build.
type opener struct {
	build *build
	*kustomized
	recipe    recipe
	source    *flux.Files
	decrypter *sops.Decrypter
	// closedInput is set once an input has stayed encrypted.
	closedInput bool
	// fromInputs holds the decrypted values that kustomize may have put into any object.
	fromInputs []string
	// services is called only once a document needs a key service, so that no other build depends on an identity.
	services func() *sops.Services
	// failure is why the first such document stayed encrypted. The build is then not kept, so that a retry asks again.
	failure error
}

// open decrypts with the local keys, and if that takes a key service, again with those.
func (o *opener) open(decrypt func() error) error {
	err, env := decrypt(), o.build.Env
	if !errors.Is(err, sops.ErrNotAsked) || !env.HasCluster() || env.Observing() || o.recipe.KeysMissing != "" {
		return err
	}
	o.decrypter.Services = o.services()
	return decrypt()
}

func (o *opener) file(at manifest.Position, formatName string, data []byte) ([]byte, error) {
	if o.decrypter == nil {
		return data, nil
	}
	var plain []byte
	err := o.open(func() (err error) {
		plain, err = o.decrypter.File(formatName, data)
		return err
	})
	if err != nil {
		o.closedInput = true
		o.refuse(at, "the file", err)
		return data, nil
	}
	return plain, nil
}

func (o *opener) object(built manifest.Object) addon.Previewed {
	member, name := addon.Previewed{Object: built}, object.RefOf(built.Unstructured).String()
	member.Tentative = o.closedInput && built.GroupVersionKind().GroupKind() == object.Secret
	switch {
	case flux.DecryptionDisabled(built.GetAnnotations()):
	case o.decrypter == nil && sops.HasMetadata(built.Unstructured):
		o.problems.Errorf(built.Position, "%s is encrypted with SOPS, and Kustomization %s has no spec.decryption", name, o.build.object.Name)
		member.Tentative = true
	case o.decrypter != nil && sops.IsEncrypted(built.Unstructured):
		encrypted := built.DeepCopy()
		if err := o.open(func() error { return o.decrypter.Object(built.Unstructured) }); err == nil {
			member.Confidential = true
			secret.Mark(built.Unstructured, secret.Differences(built.Object, encrypted.Object))
		} else {
			member.Tentative = true
			if !o.closedInput {
				o.refuse(built.Position, name, err)
			}
		}
	}
	if fields := secret.Holding(built.Object, o.fromInputs); len(fields) > 0 {
		secret.Mark(built.Unstructured, fields)
	}
	return member
}

// refuse reports what stays encrypted. Before an apply, the key may be one that only the operator has.
func (o *opener) refuse(at manifest.Position, what string, err error) {
	noKey := errors.Is(err, sops.ErrNoKey)
	if keys := o.recipe.Keys; noKey && !keys.Ambient && o.recipe.KeysMissing == "" && len(keys.Age)+len(keys.PGP) == 0 && !errors.Is(err, sops.ErrService) && !errors.Is(err, sops.ErrNotAsked) {
		err = fmt.Errorf("%w; the Secret has no key whose name ends in .agekey or .asc", err)
	}
	o.lacksKeys = o.lacksKeys || (noKey && o.recipe.KeysMissing != "")
	switch services := o.decrypter.Services; {
	case noKey && o.build.preflight != nil:
		o.problems.Warnf(at, "%s stays encrypted: %v", what, err)
	case o.failure != nil:
	case o.lacksKeys || !noKey || (services == nil && !errors.Is(err, sops.ErrNotAsked)):
		o.problems.Errorf(at, "%s cannot be decrypted: %v", what, err)
	case services == nil:
		o.failure = addon.ErrNotFetched
	case errors.Is(err, services.NoIdentity):
		o.failure = services.NoIdentity
	case errors.Is(err, services.NoVaultLogins):
		o.failure = services.NoVaultLogins
	default:
		at.File = o.source.Locate(filepath.ToSlash(at.File)).Path
		o.failure = fmt.Errorf("%s: %s cannot be decrypted: %w", at, what, err)
	}
}
