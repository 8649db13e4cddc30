package source

import (
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// Access is what it takes to reach a server. The zero value is anonymous,
// trusts the system's roots and uses the environment's proxy.
type Access struct {
	// Username and Password are for basic authentication or a registry login.
	// Over SSH, Password is the passphrase of SSHIdentity.
	Username, Password string
	// BearerToken is used instead of them where it is set.
	BearerToken string
	// Login, if set, gives those three for a registry, or for a Git server over HTTPS.
	Login Login `json:",omitempty"`
	// ClientCert, ClientKey and CA are PEM. CA adds to the system's roots.
	ClientCert, ClientKey, CA []byte
	// DockerConfig is a config.json. Only its "auths" are read; no credential helper runs.
	DockerConfig []byte
	// SSHIdentity is a private key, and KnownHosts a known_hosts file. SSH needs both.
	SSHIdentity, KnownHosts []byte
	// Proxy is an http, https or socks5 URL, with credentials if it needs any.
	Proxy string
	// PassCredentials sends the password or token also to other hosts that an
	// index names. No login follows a redirect to another host.
	PassCredentials       bool
	InsecureSkipTLSVerify bool
	// PlainHTTP reaches an OCI registry without TLS.
	PlainHTTP bool
	// LocalLogin is set by a Fetcher for a request that may use a login of helm or docker. Cache keys hold
	// it in place of that login, so they outlast its renewal, need no credential helper, and serve no other Fetcher.
	LocalLogin bool `json:",omitempty"`
	// Unread names what the cluster would sign in with, and this command lacks. It is only for messages.
	Unread string `json:"-"`
}

// NoteUnread adds to Unread.
func (a *Access) NoteUnread(what string) {
	if a.Unread == "" {
		a.Unread = what
	} else if !slices.Contains(strings.Split(a.Unread, " and "), what) {
		a.Unread += " and " + what
	}
}

// String keeps credentials out of anything that prints an Access.
func (Access) String() string { return "(access settings)" }

// GoString is String for the %#v verb.
func (a Access) GoString() string { return a.String() }

// parseURL parses a URL that may hold credentials, so errors never quote it.
func parseURL(raw string, schemes ...string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(raw))
	if err != nil {
		return nil, fail(permanent, "the URL is malformed; check it, and percent-encode special characters")
	}
	if !slices.Contains(schemes, u.Scheme) || u.Hostname() == "" {
		return nil, fail(permanent, "the URL must start with %s:// and a host", strings.Join(schemes, ":// or "))
	}
	return u, nil
}

// takeUserinfo moves credentials out of u. Those already in a win.
func (a Access) takeUserinfo(u *url.URL) Access {
	if a.Username == "" {
		a.Username = u.User.Username()
	}
	if a.Password == "" {
		a.Password, _ = u.User.Password()
	}
	u.User = nil
	return a
}

// withoutLogin is what may be used with a server that the credentials were not given for.
func (a Access) withoutLogin() Access {
	a.Username, a.Password, a.BearerToken, a.Login = "", "", "", nil
	return a
}

func (a Access) authorize(req *http.Request) {
	switch {
	case a.BearerToken != "":
		req.Header.Set("Authorization", "Bearer "+strings.TrimSpace(a.BearerToken))
	case a.Username != "" || a.Password != "":
		req.SetBasicAuth(a.Username, a.Password)
	}
}

func (a Access) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: a.InsecureSkipTLSVerify} //nolint:gosec // The user's choice.
	if len(a.CA) > 0 {
		roots, err := x509.SystemCertPool()
		if err != nil {
			roots = x509.NewCertPool()
		}
		if !roots.AppendCertsFromPEM(withoutBOM(a.CA)) {
			return nil, fail(permanent, "the CA bundle holds no PEM certificate")
		}
		config.RootCAs = roots
	}
	if len(a.ClientCert) > 0 || len(a.ClientKey) > 0 {
		pair, err := tls.X509KeyPair(withoutBOM(a.ClientCert), withoutBOM(a.ClientKey))
		if err != nil {
			return nil, fail(permanent, "the client certificate and key are not a PEM pair: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// sameServer reports whether credentials meant for home may go to u: the same
// scheme, host and port, or the usual step up from HTTP to HTTPS.
func sameServer(home, u *url.URL) bool {
	if home.Scheme == "http" && u.Scheme == "https" && home.Port() == "" && u.Port() == "" {
		return strings.EqualFold(home.Hostname(), u.Hostname())
	}
	return home.Scheme == u.Scheme && strings.EqualFold(hostPort(home), hostPort(u))
}

func hostPort(u *url.URL) string {
	port := u.Port()
	if port == "" {
		port = map[string]string{"http": "80", "https": "443", "ssh": "22"}[u.Scheme]
	}
	return net.JoinHostPort(u.Hostname(), port)
}
