package cloud

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/fluxcd/pkg/auth"
	"github.com/fluxcd/pkg/auth/utils"

	"github.com/keelson-dev/keelson/internal/fault"
)

// signInTimeout ends Azure's library, which would retry a metadata address for over a minute.
const signInTimeout = 20 * time.Second

// Login signs in to a provider's registries and Git hosts, and to no other server.
type Login struct {
	// Provider is aws, azure or gcp.
	Provider string
	Identity Identity
	// Trial marks the login of a command's checks, which the operator does not share.
	Trial bool `json:"-"`
}

// Provisional implements source.Login.
func (l Login) Provisional() bool { return l.Trial }

// Registry returns the credentials for a registry's host. The cloud is asked through proxy, unless that is nil.
func (l Login) Registry(ctx context.Context, host string, proxy *url.URL) (username, password string, err error) {
	provider, err := utils.ProviderByName[auth.ArtifactRegistryCredentialsProvider](l.Provider)
	if err == nil {
		_, err = provider.ParseArtifactRepository(host)
	}
	if err != nil {
		return "", "", fault.Stallf("provider %s cannot sign in to this registry: %w", l.Provider, err)
	}
	ctx, cancel := context.WithTimeout(ctx, signInTimeout)
	defer cancel()
	credentials, err := auth.GetArtifactRegistryCredentials(ctx, provider, host, l.options(host, proxy)...)
	if err != nil {
		return "", "", l.failure(err)
	}
	config, err := credentials.Authorization()
	if err != nil {
		return "", "", l.failure(err)
	}
	return config.Username, config.Password, nil
}

// Git returns a password or a bearer token for a repository. The cloud is asked through proxy, unless that is nil.
func (l Login) Git(ctx context.Context, repository, proxy *url.URL) (username, password, bearerToken string, err error) {
	provider, err := utils.ProviderByName[auth.GitCredentialsProvider](l.Provider)
	if err == nil {
		_, err = provider.ParseGitRepository(repository)
	}
	if err == nil {
		err = checkGitHost(l.Provider, repository)
	}
	if err != nil {
		return "", "", "", fault.Stallf("provider %s cannot sign in to this repository: %w", l.Provider, err)
	}
	ctx, cancel := context.WithTimeout(ctx, signInTimeout)
	defer cancel()
	credentials, err := auth.GetGitCredentials(ctx, provider, append(l.options(repository.String(), proxy), auth.WithGitURL(*repository))...)
	if err != nil {
		return "", "", "", l.failure(err)
	}
	return credentials.Username, credentials.Password, credentials.BearerToken, nil
}

func (l Login) options(server string, proxy *url.URL) []auth.Option {
	if proxy == nil {
		return l.Identity.options(l.Provider, server)
	}
	return append(l.Identity.options(l.Provider, server, proxy.String()), auth.WithProxyURL(*proxy))
}

func (l Login) failure(err error) error { return &signInError{l, err} }

type signInError struct {
	login Login
	cause error
}

// Error is one line, which those of Azure's libraries are not.
func (e *signInError) Error() string {
	cause := strings.Join(strings.Fields(e.cause.Error()), " ")
	if strings.Contains(cause, "unable to add custom RootCAs") {
		cause = "Flux's auth library cannot use AWS_CA_BUNDLE or ca_bundle; unset it, and name the file in SSL_CERT_FILE"
	}
	return fmt.Sprintf("sign in to %s as %s: %s", e.login.Provider, e.login.Identity, cause)
}

func (e *signInError) Unwrap() error { return e.cause }
