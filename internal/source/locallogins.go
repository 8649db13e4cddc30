package source

import (
	"context"
	"fmt"
	"net/url"
	"strings"

	"oras.land/oras-go/v2/registry/remote/auth"

	"github.com/keelson-dev/keelson/internal/fault"
)

// UseLocalLogins lets a request for a chart or an OCI artifact that has no login use one that helm or
// docker has saved. It must come before the first request, and reads nothing yet.
func (f *Fetcher) UseLocalLogins() {
	f.repositoryLogins, f.registryLogins = newRepositoryLogins(), newRegistryLogins()
}

func (f *Fetcher) usesLocalLogins() bool { return f.repositoryLogins != nil }

func (a Access) withLocalLogin() Access {
	a.LocalLogin = true
	return a
}

// cachedAccesses returns the accesses under which the cache may have an answer to a request.
func (f *Fetcher) cachedAccesses(access Access) []Access {
	if f.usesLocalLogins() {
		return []Access{access.withLocalLogin(), access}
	}
	return []Access{access}
}

// A loginRequest is a fetch for which a local login may stand in.
type loginRequest[T any] struct {
	// address is that of a chart repository, an archive or a registry's repository.
	address   string
	isArchive bool
	access    Access
	// key names the cache's record of the answer.
	key   func(Access) string
	fetch func(Access) (T, error)
}

// run asks without a local login first, so that a public chart needs no credential helper, survives an
// expired login, and is cached for plan and apply too. What needed a login before is asked for with it at once.
func (r loginRequest[T]) run(ctx context.Context, f *Fetcher) (result T, err error) {
	if !f.usesLocalLogins() || r.access.hasLoginFor(ctx, r.address) {
		result, err = r.fetch(r.access)
		return result, r.access.excuseUnread(err)
	}
	local := r.access.withLocalLogin()
	_, neededLogin := f.cache.record(r.key(local))
	if neededLogin {
		if result, err = r.fetch(local); IsRefused(err) {
			if public, publicErr := r.fetch(r.access); publicErr == nil {
				return public, nil
			}
		}
	} else {
		result, err = r.fetch(r.access)
	}
	if err == nil || IsPermanent(err) || IsUnverified(err) {
		return result, err
	}
	found, unusable := r.findLogin(ctx, f)
	// A denial may come from a registry that the index names, which has a login of its own.
	if !neededLogin && (found || IsDenied(err)) {
		result, err = r.fetch(local)
	}
	// Some servers answer 404 to anybody who has no login.
	if is(err, denied) || (IsRefused(err) && !IsUnverified(err) && !found && (r.access.Unread != "" || unusable != nil)) {
		err = fmt.Errorf("%w; %s", err, loginAdvice(r.address, found, unusable))
	}
	return result, r.access.excuseUnread(err)
}

// findLogin reports whether a local login serves the request, and otherwise what is in the way, if anything.
func (r loginRequest[T]) findLogin(ctx context.Context, f *Fetcher) (found bool, unusable error) {
	if repo, _, _, err := parseRegistryURL(r.address, r.access); err == nil {
		credential, err := f.registryLogins.find(ctx, repo)
		return credential != auth.EmptyCredential, err
	}
	home, err := parseSite(r.address, r.access)
	if err != nil {
		return false, err
	}
	home.isArchive = r.isArchive
	_, found, err = f.repositoryLogins.find(home)
	return found, err
}

// hasLoginFor reports whether the manifests give a login, which a local one never replaces.
func (a Access) hasLoginFor(ctx context.Context, address string) bool {
	if repo, _, _, err := parseRegistryURL(address, a); err == nil {
		credential, err := repo.credential(ctx)
		return err != nil || credential != auth.EmptyCredential || a.Login != nil
	}
	home, err := parseSite(address, a)
	return err != nil || home.access.hasPassword()
}

func (a Access) hasPassword() bool {
	return a.Username != "" || a.Password != "" || a.BearerToken != ""
}

// loginAdvice says how to get a local login for an address that parses.
func loginAdvice(address string, found bool, unusable error) string {
	u, _ := url.Parse(strings.TrimSpace(address))
	advice := "run `helm repo add` with the repository's URL and your login"
	if u.Scheme == "oci" {
		advice = fmt.Sprintf("run `helm registry login %[1]s` or `docker login %[1]s`", u.Host)
	}
	switch {
	case unusable != nil:
		return fmt.Sprintf("no local login was sent, because %v; fix that, and %s", unusable, advice)
	case found:
		return "the local login was refused too; " + advice + " again"
	}
	return "to use a local login, " + advice
}

// excuseUnread turns a failure into a wait if the cluster has a login that this command lacks, since
// the real fetch may then succeed.
func (a Access) excuseUnread(err error) error {
	if a.Unread == "" || !is(err, refused|unreachable) || IsUnverified(err) {
		return err
	}
	return fault.Waitf("is not fetched, and only the cluster has %s: %w", a.Unread, err)
}
