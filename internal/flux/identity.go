package flux

import (
	"cmp"
	"context"
	"net/url"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/cloud"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/source"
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

// IsCloud reports whether a source's provider is one that Login serves.
func IsCloud(provider string) bool {
	return provider == sourcev1.AmazonOCIProvider || provider == sourcev1.AzureOCIProvider || provider == sourcev1.GoogleOCIProvider
}

// Login returns how a source signs in to a cloud. account is the service account that it names, if any.
func (in Inputs) Login(ctx context.Context, lockdown Lockdown, provider, account string) (source.Login, error) {
	if addon.UsesLocalLogins(in.Env) {
		return noLogin{provider}, nil
	}
	identity, err := in.Identity(ctx, lockdown, cmp.Or(account, lockdown.DefaultSourceAccount))
	_, checking := in.Env.(addon.PreflightEnv)
	login := cloud.Login{Provider: provider, Identity: identity, Trial: checking}
	return login, fault.AtField(fault.WithReason(sourcev1.AuthenticationFailedReason, err), "spec", "provider")
}

// RegistryLogin gives access the Login to a cloud's registry, unless a local login is to stand in for it.
func (in Inputs) RegistryLogin(ctx context.Context, lockdown Lockdown, provider, account string, access *source.Access) (err error) {
	if addon.UsesLocalLogins(in.Env) {
		access.NoteUnread("its identity at " + provider)
		return nil
	}
	access.Login, err = in.Login(ctx, lockdown, provider, account)
	return err
}

// noLogin keeps the commands that work from files alone from asking a cloud.
type noLogin struct{ Provider string }

func (noLogin) Provisional() bool { return true }

func (n noLogin) Registry(context.Context, string, *url.URL) (_, _ string, _ error) {
	return "", "", n.notFetched()
}

func (n noLogin) Git(context.Context, *url.URL, *url.URL) (_, _, _ string, _ error) {
	return "", "", "", n.notFetched()
}

func (n noLogin) notFetched() error {
	return fault.Waitf("%w, since no command signs in to %s without a cluster", addon.ErrNotFetched, n.Provider)
}

// Identity returns who an object is to a cloud. named is the service account that the object names, or
// else the default of Lockdown for the purpose, if either is set. No cloud is asked. An account that is
// only a manifest can have no token, and is waited for.
func (in Inputs) Identity(ctx context.Context, lockdown Lockdown, named string) (cloud.Identity, error) {
	identity, err := in.readIdentity(ctx, lockdown, named)
	if err != nil || identity.Name == "" {
		return identity, err
	}
	ref := object.Ref{Kind: "ServiceAccount", Namespace: identity.Namespace, Name: identity.Name}
	live, err := in.Env.Live(ctx, ref)
	if live == nil && err == nil {
		err = fault.WithCause(fault.Missing(ref), fault.Waitf("waits for %s to be applied", ref))
	}
	return identity, err
}

// readIdentity is Identity for a token that Build itself does not need.
func (in Inputs) readIdentity(ctx context.Context, lockdown Lockdown, named string) (cloud.Identity, error) {
	identity := cloud.Identity{Name: lockdown.cloudAccount(in.Namespace, named), Issuer: in.Env.TokenIssuer()}
	identity.Server, _ = in.Env.APIServer()
	if identity.Name == "" {
		return identity, nil
	}
	var account corev1.ServiceAccount
	err := in.Require(ctx, "ServiceAccount", identity.Name, &account)
	identity.Namespace, identity.Annotations = in.Namespace, cloud.Annotations(account.Annotations)
	return identity, err
}
