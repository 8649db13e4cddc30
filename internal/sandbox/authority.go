package sandbox

import (
	"crypto/tls"
	"crypto/x509"
	"sync"
	"time"

	"github.com/keelson-dev/keelson/internal/pki"
)

const (
	authorityFile       = "stand-ins-ca.crt"
	certificateLifetime = 365 * 24 * time.Hour
)

// authority issues the certificates of stand-in backends. Only the sandbox's API server trusts it.
type authority struct {
	signer pki.Pair

	mu sync.Mutex
	// issued is kept by hostname, because making a key for each connection is slow.
	issued map[string]tls.Certificate
}

// newAuthority writes the certificate of a new CA to authorityFile. Its key stays in memory.
func newAuthority(dir *workDir) (*authority, error) {
	signer, err := pki.SelfSign(pki.Profile{CommonName: "keelson-sandbox-stand-ins", CA: true, Lifetime: certificateLifetime}, time.Now())
	if err != nil {
		return nil, err
	}
	return &authority{signer: signer, issued: map[string]tls.Certificate{}}, dir.write(authorityFile, signer.Cert)
}

func (a *authority) certificateFor(hostname string) (tls.Certificate, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if certificate, ok := a.issued[hostname]; ok {
		return certificate, nil
	}
	pair, err := pki.Issue(a.signer, pki.Profile{
		CommonName: "stand-in", DNSNames: []string{hostname},
		Usages: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}, Lifetime: certificateLifetime,
	}, time.Now())
	if err != nil {
		return tls.Certificate{}, err
	}
	certificate, err := tls.X509KeyPair(pair.Cert, pair.Key)
	if err == nil {
		a.issued[hostname] = certificate
	}
	return certificate, err
}
