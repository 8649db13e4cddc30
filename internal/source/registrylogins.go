package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"time"

	helmcli "helm.sh/helm/v4/pkg/cli"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"
)

const (
	// helperTimeout leaves a person the time to unlock a keychain.
	helperTimeout = 30 * time.Second
	// keepRegistryLogin is shorter than the life of a cloud's token.
	keepRegistryLogin = 10 * time.Minute
)

// registryLogins are what `helm registry login` and `docker login` have saved, or a credential helper gives.
type registryLogins struct {
	byHost shared[registryLogin]
}

// A registryLogin holds its error, so that a broken helper runs only once too.
type registryLogin struct {
	credential auth.Credential
	err        error
}

func newRegistryLogins() *registryLogins {
	return &registryLogins{byHost: shared[registryLogin]{keep: keepRegistryLogin}}
}

// find returns the empty credential if there is none that may be sent. Its error quotes neither a
// config nor a helper, since either may hold a password.
func (l *registryLogins) find(ctx context.Context, r registryRepo) (auth.Credential, error) {
	host := r.ref.Registry
	switch {
	case r.access.Proxy != "":
		return auth.EmptyCredential, errManifestProxy
	case (r.access.PlainHTTP || r.access.InsecureSkipTLSVerify) && !IsLoopback(host):
		return auth.EmptyCredential, errors.New("the manifest turns TLS or its verification off")
	}
	login, err := l.byHost.do(ctx, host, func(ctx context.Context) (registryLogin, error) { return readRegistryLogin(ctx, host), nil })
	return login.credential, cmp.Or(err, login.err)
}

// IsLoopback reports whether a host, with or without a port, can only be this machine.
func IsLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	address, err := netip.ParseAddr(host)
	return host == "localhost" || (err == nil && address.IsLoopback())
}

// readRegistryLogin asks helm's config and then Docker's, also if the first is broken.
func readRegistryLogin(ctx context.Context, host string) (login registryLogin) {
	if slices.Contains(dockerHubHosts, host) {
		host = credentials.ServerAddressFromRegistry("docker.io")
	}
	helm, helmErr := credentials.NewStore(helmcli.New().RegistryConfig, credentials.StoreOptions{})
	docker, dockerErr := credentials.NewStoreFromDocker(credentials.StoreOptions{})
	for _, config := range []struct {
		name  string
		store *credentials.DynamicStore
		err   error
	}{{"helm's registry config", helm, helmErr}, {"Docker's config", docker, dockerErr}} {
		if config.err != nil {
			login.err = cmp.Or(login.err, fmt.Errorf("%s cannot be read", config.name))
			continue
		}
		ctx, cancel := context.WithTimeout(ctx, helperTimeout)
		credential, err := config.store.Get(ctx, host)
		cancel()
		if err != nil {
			login.err = cmp.Or(login.err, fmt.Errorf("the entry or the credential helper in %s does not work", config.store.ConfigPath()))
		} else if credential != auth.EmptyCredential {
			return registryLogin{credential: credential}
		}
	}
	return login
}
