package source

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	"github.com/keelson-dev/keelson/internal/fault"
)

// A Login gives short-lived credentials, and is asked before each exchange with a server. Its JSON form
// says whose they are and holds none of them, so what is cached stays one identity's and outlasts their renewal.
type Login interface {
	Registry(ctx context.Context, host string, proxy *url.URL) (username, password string, err error)
	Git(ctx context.Context, repository, proxy *url.URL) (username, password, bearerToken string, err error)
}

// signInToRegistry returns the access with the present credentials of its Login, if it has one.
func (a Access) signInToRegistry(ctx context.Context, host string) (Access, error) {
	if a.Login == nil {
		return a, nil
	}
	proxy, err := a.proxyURL()
	if err == nil {
		a.Username, a.Password, err = a.Login.Registry(ctx, host, proxy)
	}
	return a, loginFailure(ctx, err)
}

// signInToGit is signInToRegistry for a Git repository.
func (a Access) signInToGit(ctx context.Context, repository *url.URL) (Access, error) {
	if a.Login == nil {
		return a, nil
	}
	proxy, err := a.proxyURL()
	if err == nil {
		a.Username, a.Password, a.BearerToken, err = a.Login.Git(ctx, repository, proxy)
	}
	return a, loginFailure(ctx, err)
}

// loginFailure does not count a cloud's refusal as lasting, since a new grant takes minutes to reach its servers.
func loginFailure(ctx context.Context, err error) error {
	_, unanswered := errors.AsType[*url.Error](err)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return interrupted(ctx)
	case fault.IsStall(err):
		return fail(refused|denied, "%w", err)
	case unanswered:
		return fail(unreachable, "%w", err)
	}
	return fail(denied, "%w", err)
}

// proxyURL is nil for the environment's proxy.
func (a Access) proxyURL() (*url.URL, error) {
	if a.Proxy == "" {
		return nil, nil
	}
	proxy, err := parseURL(a.Proxy, "https", "http", "socks5", "socks5h")
	if err != nil {
		return nil, fmt.Errorf("proxy: %w", err)
	}
	return proxy, nil
}
