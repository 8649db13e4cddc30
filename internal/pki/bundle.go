package pki

import (
	"crypto/x509"
	"encoding/pem"
	"slices"
	"time"

	certutil "k8s.io/client-go/util/cert"
)

// A Bundle is an ordered list of certificates: a chain, or a set of trusted signers.
type Bundle []*x509.Certificate

// ParseBundle reads the certificates in PEM text, of which there must be at least one.
func ParseBundle(text []byte) (Bundle, error) {
	return certutil.ParseCertsPEM(text)
}

// Merge joins bundles in order, keeping the first of any repeats and dropping what has expired.
// A certificate that is not yet valid stays, so that trust can be published ahead of use.
func Merge(now time.Time, bundles ...Bundle) Bundle {
	var merged Bundle
	for _, cert := range slices.Concat(bundles...) {
		if cert.NotAfter.After(now) && !slices.ContainsFunc(merged, cert.Equal) {
			merged = append(merged, cert)
		}
	}
	return merged
}

// PEM encodes the bundle in order.
func (b Bundle) PEM() []byte {
	var text []byte
	for _, cert := range b {
		text = append(text, encodeCertificate(cert.Raw)...)
	}
	return text
}

func (b Bundle) pool() *x509.CertPool {
	pool := x509.NewCertPool()
	for _, cert := range b {
		pool.AddCert(cert)
	}
	return pool
}

func encodeCertificate(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: certutil.CertificateBlockType, Bytes: der})
}
