package source

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"strings"
	"sync"

	helmcli "helm.sh/helm/v4/pkg/cli"
	helmrepo "helm.sh/helm/v4/pkg/repo/v1"
)

var errManifestProxy = errors.New("the manifest names a proxy")

// repositoryLogins are what `helm repo add` has saved. Their errors quote no file's content.
type repositoryLogins struct {
	entries func() ([]*helmrepo.Entry, error)
}

func newRepositoryLogins() *repositoryLogins {
	return &repositoryLogins{sync.OnceValues(func() ([]*helmrepo.Entry, error) {
		path := helmcli.New().RepositoryConfig
		file, err := helmrepo.LoadFile(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("%s cannot be read", path)
		}
		return file.Repositories, nil
	})}
}

// find returns the access that helm has for a site. The manifest has no say in whom that trusts, or
// where the password is passed on to, since it may be a stranger's.
func (l *repositoryLogins) find(home site) (access Access, found bool, err error) {
	entries, err := l.entries()
	var best *helmrepo.Entry
	for _, entry := range entries {
		if entry == nil {
			continue
		}
		saved, err := parseSite(entry.URL, Access{Username: entry.Username, Password: entry.Password})
		hasSettings := saved.access.hasPassword() || entry.CertFile != "" || entry.CAFile != ""
		if err == nil && hasSettings && savedFor(saved.url, home) && (best == nil || len(entry.URL) > len(best.URL)) {
			best, access = entry, saved.access
		}
	}
	switch {
	case best == nil:
		return Access{}, false, err
	case home.access.Proxy != "":
		return Access{}, false, errManifestProxy
	}
	access.PassCredentials, access.InsecureSkipTLSVerify = best.PassCredentialsAll && !home.isArchive, best.InsecureSkipTLSVerify
	var caErr, certErr, keyErr error
	access.CA, caErr = readIfNamed(best.CAFile)
	access.ClientCert, certErr = readIfNamed(best.CertFile)
	access.ClientKey, keyErr = readIfNamed(best.KeyFile)
	_, pemErr := access.tlsConfig()
	if err := cmp.Or(caErr, certErr, keyErr, pemErr); err != nil {
		return Access{}, false, fmt.Errorf("helm's repository %q is broken: %w", best.Name, err)
	}
	if best.CertFile == "" {
		access.ClientCert, access.ClientKey = home.access.ClientCert, home.access.ClientKey
	}
	return access, true, nil
}

// savedFor reports whether a site is the saved repository, or an archive below it. A repository below
// it is another one, whose index somebody else may write.
func savedFor(saved *url.URL, home site) bool {
	if saved.Scheme != home.url.Scheme || !sameServer(saved, home.url) {
		return false
	}
	folder := strings.TrimRight(saved.EscapedPath(), "/")
	if home.isArchive {
		return strings.HasPrefix(home.url.EscapedPath(), folder+"/") && !strings.Contains(home.url.Path, "..")
	}
	return strings.TrimRight(home.url.EscapedPath(), "/") == folder && home.url.RawQuery == saved.RawQuery
}

func readIfNamed(path string) ([]byte, error) {
	if path == "" {
		return nil, nil
	}
	return os.ReadFile(path)
}

// signIn returns the site with helm's access for a request to target, if it has one.
func (l *repositoryLogins) signIn(home site, target *url.URL) site {
	access, found, _ := l.find(home) // loginRequest reports the error if the server then refuses.
	if !found {
		return home
	}
	if !access.PassCredentials && !sameServer(home.url, target) {
		access.ClientCert, access.ClientKey = home.access.ClientCert, home.access.ClientKey
	}
	home.access = access
	return home
}
