package flux

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/cloud"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// cloudAccount returns the service account that an object in a namespace is to a cloud, or "" for Keelson's
// own identity. Under the tenant flags only the administrator's namespaces get that: whoever can write
// there can act as a controller anyway.
func (l Lockdown) cloudAccount(namespace, named string) string {
	if named != "" || !l.Enabled() || namespace == keelsonv1.SystemNamespace || namespace == Namespaces[0] {
		return named
	}
	return cmp.Or(l.DefaultServiceAccount, "default")
}

// Identity returns who an object is to a cloud. named is the service account that the object names, or
// else the default of Lockdown for the purpose, if either is set. No cloud is asked.
func (in Inputs) Identity(ctx context.Context, lockdown Lockdown, named string) (cloud.Identity, error) {
	identity := cloud.Identity{Issuer: in.Env.TokenIssuer()}
	identity.Server, _ = in.Env.APIServer()
	ref := object.Ref{Kind: "ServiceAccount", Namespace: in.Namespace, Name: lockdown.cloudAccount(in.Namespace, named)}
	if ref.Name == "" {
		return identity, nil
	}
	var account corev1.ServiceAccount
	err := in.Require(ctx, ref.Kind, ref.Name, &account)
	identity.Namespace, identity.Name, identity.Annotations = ref.Namespace, ref.Name, cloud.Annotations(account.Annotations)
	if err != nil {
		return identity, err
	}
	live, err := in.Env.Live(ctx, ref)
	if live == nil && err == nil { // No token is issued for a manifest.
		err = fault.WithCause(fault.Missing(ref), fault.Waitf("waits for %s to be applied", ref))
	}
	return identity, err
}
