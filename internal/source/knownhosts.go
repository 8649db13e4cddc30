package source

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha1" //nolint:gosec // The hash of known_hosts.
	"encoding/base64"
	"net"
	"path"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// A knownHost is what a known_hosts file says of one host. The library's own
// checker reads only from files, and an operator may have nowhere to write one.
type knownHost struct {
	name                       string // host, or [host]:port
	keys, authorities, revoked []ssh.PublicKey
}

func findKnownHost(text []byte, address string) (*knownHost, error) {
	host := &knownHost{name: strings.ToLower(knownhosts.Normalize(address))}
	for line := range bytes.Lines(withoutBOM(text)) {
		// As in OpenSSH, a line that cannot be read spoils no other.
		marker, patterns, key, _, _, err := ssh.ParseKnownHosts(line)
		if err != nil || !host.matches(patterns) {
			continue
		}
		switch marker {
		case "":
			host.keys = append(host.keys, key)
		case "cert-authority":
			host.authorities = append(host.authorities, key)
		case "revoked":
			host.revoked = append(host.revoked, key)
		}
	}
	if len(host.keys)+len(host.authorities) == 0 {
		return nil, fail(refused|untrusted, "known_hosts has no valid entry for %s; add its key, which `ssh-keyscan` prints", host.name)
	}
	return host, nil
}

func (h *knownHost) matches(patterns []string) (found bool) {
	for _, pattern := range patterns {
		pattern, negated := strings.CutPrefix(pattern, "!")
		if h.matchesOne(pattern) {
			if negated {
				return false
			}
			found = true
		}
	}
	return found
}

func (h *knownHost) matchesOne(pattern string) bool {
	if hashed, ok := strings.CutPrefix(pattern, "|1|"); ok {
		encodedSalt, sum, _ := strings.Cut(hashed, "|")
		salt, _ := base64.StdEncoding.DecodeString(encodedSalt)
		mac := hmac.New(sha1.New, salt)
		mac.Write([]byte(h.name))
		return base64.StdEncoding.EncodeToString(mac.Sum(nil)) == sum
	}
	// Only * and ? are special, and port 22 may be spelt out.
	glob := strings.NewReplacer("[", `\[`, "]", `\]`).Replace(strings.ToLower(pattern))
	plain, _ := path.Match(glob, h.name)
	withPort, _ := path.Match(glob, "["+h.name+"]:22")
	return plain || withPort && !strings.HasPrefix(h.name, "[")
}

// algorithms makes the server present a kind of key that is known, whichever it prefers.
func (h *knownHost) algorithms() (algorithms []string) {
	if len(h.authorities) > 0 {
		algorithms = slices.DeleteFunc(ssh.SupportedAlgorithms().HostKeys, func(name string) bool { return !strings.Contains(name, "-cert-") })
	}
	for _, key := range h.keys {
		if key.Type() == ssh.KeyAlgoRSA {
			algorithms = append(algorithms, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256)
		}
		algorithms = append(algorithms, key.Type())
	}
	return algorithms
}

func (h *knownHost) check(address string, remote net.Addr, key ssh.PublicKey) error {
	checker := ssh.CertChecker{
		IsHostAuthority: func(authority ssh.PublicKey, _ string) bool { return h.trusts(h.authorities, authority) },
		IsRevoked:       func(cert *ssh.Certificate) bool { return hasKey(h.revoked, cert.Key) },
	}
	if !h.trusts(h.keys, key) && checker.CheckHostKey(address, remote, key) != nil {
		return fail(refused|untrusted, "%s presented the %s host key %s, which known_hosts does not allow; if the server's key really changed, update known_hosts",
			h.name, key.Type(), ssh.FingerprintSHA256(key))
	}
	return nil
}

func (h *knownHost) trusts(keys []ssh.PublicKey, key ssh.PublicKey) bool {
	return hasKey(keys, key) && !hasKey(h.revoked, key)
}

func hasKey(keys []ssh.PublicKey, key ssh.PublicKey) bool {
	return slices.ContainsFunc(keys, func(k ssh.PublicKey) bool { return bytes.Equal(k.Marshal(), key.Marshal()) })
}
