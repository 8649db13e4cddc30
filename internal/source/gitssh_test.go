package source

import (
	"crypto/rand"
	"encoding/pem"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

func newSigner(t *testing.T) ssh.Signer {
	return must.Get(ssh.ParsePrivateKey(sourcetest.NewIdentity(t)))
}

func hostLine(hosts string, key ssh.PublicKey) string {
	return hosts + " " + string(ssh.MarshalAuthorizedKey(key))
}

func TestSSHAccess(t *testing.T) {
	server, f := sourcetest.NewGitServer(t, sourcetest.Options{}), newFetcher(t)
	repo := server.NewRepo("fleet")
	commit := repo.Commit("main", stamp("one"))
	host, known, wrong := knownhosts.Normalize(server.SSHHost), string(server.KnownHosts), newSigner(t).PublicKey()
	locked := pem.EncodeToMemory(must.Get(ssh.MarshalPrivateKeyWithPassphrase(must.Get(ssh.ParseRawPrivateKey(server.Identity)), "", []byte(secret))))
	for name, test := range map[string]struct {
		knownHosts, password string
		identity             []byte
		class                trait
		want                 string
	}{
		"only ECDSA known": {knownHosts: hostLine(host, server.HostKeys[1])},
		"only RSA known":   {knownHosts: hostLine(host, server.HostKeys[2])},
		"hashed":           {knownHosts: hostLine(knownhosts.HashHostname(host), server.HostKeys[0])},
		"untidy file":      {knownHosts: "\ufeff" + strings.ReplaceAll(hostLine(host, wrong)+"# note\nnot an entry\n\n"+known, "\n", "\r\n")},
		"passphrase":       {knownHosts: known, identity: locked, password: secret},
		"wrong passphrase": {knownHosts: known, identity: locked, password: secret + "!", class: permanent, want: "does not decrypt it"},
		"not a key":        {knownHosts: known, identity: []byte(secret), class: permanent, want: "not a private key"},
		"wrong identity":   {knownHosts: known, identity: sourcetest.NewIdentity(t), class: refused, want: "did not accept the SSH identity"},
		"no known_hosts":   {class: permanent, want: "known_hosts"},
		"other port":       {knownHosts: hostLine("127.0.0.1", server.HostKeys[0]), class: refused, want: "no valid entry for " + host},
		"changed host key": {knownHosts: hostLine(host, wrong), class: refused, want: ssh.FingerprintSHA256(server.HostKeys[0])},
		"revoked host key": {knownHosts: known + hostLine("@revoked *", server.HostKeys[0]), class: refused, want: "does not allow"},
	} {
		t.Run(name, func(t *testing.T) {
			if test.identity == nil {
				test.identity = server.Identity
			}
			_, err := f.Git(t.Context(), GitRef{URL: repo.SSHURL, Commit: commit, Access: Access{SSHIdentity: test.identity, Password: test.password, KnownHosts: []byte(test.knownHosts)}})
			if test.want != "" {
				wantFailure(t, err, test.class, test.want)
			} else if err != nil {
				t.Error(err)
			}
		})
	}
}

func TestKnownHostPatterns(t *testing.T) {
	key := newSigner(t).PublicKey()
	for _, test := range []struct {
		patterns, address string
		want              bool
	}{
		{"git.example", "GIT.example:22", true},
		{"[git.example]:22", "git.example:22", true},
		{"a.example,git.example", "git.example:22", true},
		{"*.example", "git.example:22", true},
		{"[*.example]:2222", "git.example:2222", true},
		{"[::1]:2222", "[::1]:2222", true},
		{"git.example", "git.example:2222", false},
		{"[git.example]:2222", "git.example:22", false},
		{"*.example,!git.example", "git.example:22", false},
		{"git.example", "git.example.org:22", false},
		{knownhosts.HashHostname("other.example"), "git.example:22", false},
	} {
		if _, err := findKnownHost([]byte(hostLine(test.patterns, key)), test.address); (err == nil) != test.want {
			t.Errorf("%s for %s: %v", test.patterns, test.address, err)
		}
	}
}

func TestHostCertificates(t *testing.T) {
	authority := newSigner(t)
	host := must.Get(findKnownHost([]byte(hostLine("@cert-authority *.example", authority.PublicKey())), "git.example:22"))
	for _, test := range []struct {
		principal string
		signer    ssh.Signer
		want      bool
	}{{"git.example", authority, true}, {"other.example", authority, false}, {"git.example", newSigner(t), false}} {
		cert := &ssh.Certificate{Key: newSigner(t).PublicKey(), CertType: ssh.HostCert, ValidPrincipals: []string{test.principal}, ValidBefore: ssh.CertTimeInfinity}
		must.Get(0, cert.SignCert(rand.Reader, test.signer))
		if err := host.check("git.example:22", nil, cert); (err == nil) != test.want {
			t.Errorf("certificate for %s, want %t: %v", test.principal, test.want, err)
		}
	}
}

func TestSSHPaths(t *testing.T) {
	for address, want := range map[string]string{
		"ssh://git@git.example/team/fleet.git": `'/team/fleet.git'`,
		"ssh://git@git.example/~ann/fleet":     `'~ann/fleet'`,
		"git@git.example:team/fleet.git":       `'team/fleet.git'`,
		"git@git.example:/srv/fleet":           `'/srv/fleet'`,
		"git@git.example:%2Dx":                 `'./-x'`,
		"ssh://git.example/ann's%20$fleet":     `'/ann'\''s $fleet'`,
	} {
		if got := must.Get(parseGitURL(address, Access{})).quotedPath(); got != want {
			t.Errorf("%s: got %s, want %s", address, got, want)
		}
	}
}

// listen serves each connection on loopback until the test ends.
func listen(t *testing.T, serve func(net.Conn)) string {
	listener := must.Get(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				serve(conn)
				_ = conn.Close()
			}()
		}
	}()
	return listener.Addr().String()
}

func TestSilentSSHServerEnds(t *testing.T) {
	address := listen(t, func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) })
	f := newFetcher(t)
	f.patience.stall = 100 * time.Millisecond
	access := Access{SSHIdentity: sourcetest.NewIdentity(t), KnownHosts: []byte(hostLine("*", newSigner(t).PublicKey()))}
	wantFailure(t, errorOf(f.Git(t.Context(), GitRef{URL: "ssh://" + address + "/fleet", Access: access})), 0, "little or nothing")
}

func TestSSHThroughSOCKS(t *testing.T) {
	server := sourcetest.NewGitServer(t, sourcetest.Options{})
	server.NewRepo("fleet").Commit("master", stamp("one"))
	// It leads to the server whatever address is asked for, so nothing works without it.
	proxy := listen(t, func(conn net.Conn) {
		_, _ = io.ReadFull(conn, make([]byte, 3))
		_, _ = conn.Write([]byte{5, 0})
		_, _ = io.ReadFull(conn, make([]byte, 10))
		_, _ = conn.Write([]byte{5, 0, 0, 1, 0, 0, 0, 0, 0, 0})
		if target, err := new(net.Dialer).DialContext(t.Context(), "tcp", server.SSHHost); err == nil {
			go func() { _, _ = io.Copy(conn, target) }()
			_, _ = io.Copy(target, conn)
			_ = target.Close()
		}
	})
	ref := GitRef{URL: "ssh://127.0.0.1:1/fleet.git", Access: Access{
		SSHIdentity: server.Identity, KnownHosts: []byte(hostLine("[127.0.0.1]:1", server.HostKeys[0])), Proxy: "socks5://" + proxy,
	}}
	wantFiles(t, must.Get(newFetcher(t).Git(t.Context(), ref)), "stamp")
	ref.Access.Proxy = "http://" + proxy
	wantFailure(t, errorOf(newFetcher(t).Git(t.Context(), ref)), permanent, "proxy for SSH", "socks5")
}
