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
	// Provisional reports that the real fetch may be by somebody with other rights, so a refusal proves nothing.
	Provisional() bool
}

// signInToRegistry returns the access with the present credentials of its Login, if it has one.
func (a Access) signInToRegistry(ctx context.Context, host string) (Access, error) {
	err := a.signIn(ctx, func(proxy *url.URL) (err error) {
		a.Username, a.Password, err = a.Login.Registry(ctx, host, proxy)
		return err
	})
	return a, err
}

// signInToGit is signInToRegistry for a Git repository.
func (a Access) signInToGit(ctx context.Context, repository *url.URL) (Access, error) {
	err := a.signIn(ctx, func(proxy *url.URL) (err error) {
		a.Username, a.Password, a.BearerToken, err = a.Login.Git(ctx, repository, proxy)
		return err
	})
	return a, err
}

// signIn does not count a cloud's refusal as lasting, since a new grant takes minutes to reach its servers.
func (a Access) signIn(ctx context.Context, ask func(proxy *url.URL) error) error {
	switch {
	case a.Login == nil:
		return nil
	case a.PlainHTTP || a.InsecureSkipTLSVerify:
		return fail(permanent, "a cloud's token is sent only over verified TLS; remove insecure, or the provider")
	case a.Proxy != "" && len(a.CA) > 0:
		return fail(permanent, "a proxy with a CA of its own could read the cloud's token; remove one of the two, or the provider")
	}
	proxy, err := a.proxyURL()
	if err != nil {
		return err
	}
	err = ask(proxy)
	_, unanswered := errors.AsType[*url.Error](err)
	switch {
	case err == nil, fault.IsWait(err):
		return err
	case ctx.Err() != nil:
		return interrupted(ctx)
	case fault.IsStall(err):
		return fail(refused|denied, "%w", err)
	case unanswered && !a.Login.Provisional():
		return fail(unreachable, "%w", err)
	}
	return a.excuse(fail(denied, "%w", err))
}

// excuse turns the refusal of a provisional Login into a wait.
func (a Access) excuse(err error) error {
	if a.Login == nil || !a.Login.Provisional() || !is(err, denied) {
		return err
	}
	return fault.Waitf("is not checked, because this command lacks access that the operator may have: %s", err.Error())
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
