// Package pki issues, checks, bundles and rotates X.509 certificates.
//
// It reads neither a cluster nor a clock: callers pass in what is stored and the time.
package pki

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"net/url"
	"slices"
	"time"
)

const (
	keyBits = 2048
	// backdate lets a peer whose clock is behind accept a new certificate.
	backdate = 5 * time.Minute
)

// A Pair is a certificate chain, leaf first, and the leaf's key, both in PEM as they are stored.
// It may be empty or malformed; Check says so.
type Pair struct {
	Cert, Key []byte
}

// Format keeps the key out of logs and errors, whatever the verb.
func (Pair) Format(f fmt.State, _ rune) { fmt.Fprint(f, "pki.Pair{redacted}") }

// Leaf returns the first certificate of the chain, or nil if the chain is unreadable.
func (p Pair) Leaf() *x509.Certificate {
	chain, err := ParseBundle(p.Cert)
	if err != nil {
		return nil
	}
	return chain[0]
}

// A Profile says what a certificate is for. The same value issues one and checks one.
type Profile struct {
	// CommonName and URI name the holder. Where both are set, a certificate passes with either.
	CommonName, URI string
	DNSNames        []string
	// IPs are issued, and not checked.
	IPs    []net.IP
	Usages []x509.ExtKeyUsage
	// CA is set for a certificate that signs others.
	CA bool

	Lifetime time.Duration
	// RenewBefore is how long before its expiry a certificate counts as Expiring.
	RenewBefore time.Duration
}

// RenewAt returns the time from which cert counts as Expiring.
func (p Profile) RenewAt(cert *x509.Certificate) time.Time {
	return cert.NotAfter.Add(-p.RenewBefore)
}

// SelfSign makes a new key and a certificate signed by it.
func SelfSign(profile Profile, now time.Time) (Pair, error) {
	return issue(profile, nil, nil, now)
}

// Issue makes a new key and a certificate signed by signer, whose chain follows it.
// The certificate never outlasts its signer.
func Issue(signer Pair, profile Profile, now time.Time) (Pair, error) {
	if problem := Check(signer, Profile{CA: true}, nil, now); problem != nil {
		return Pair{}, fmt.Errorf("the signer cannot issue %s: %w", profile.CommonName, problem)
	}
	chain, err := ParseBundle(signer.Cert)
	if err != nil {
		return Pair{}, err
	}
	loaded, err := tls.X509KeyPair(signer.Cert, signer.Key)
	if err != nil {
		return Pair{}, err
	}
	return issue(profile, chain, loaded.PrivateKey, now)
}

func issue(profile Profile, chain Bundle, signingKey crypto.PrivateKey, now time.Time) (Pair, error) {
	template, err := profile.template(now)
	if err != nil {
		return Pair{}, err
	}
	key, err := rsa.GenerateKey(rand.Reader, keyBits)
	if err != nil {
		return Pair{}, fmt.Errorf("generate a key for %s: %w", profile.CommonName, err)
	}
	parent := template
	if len(chain) == 0 {
		signingKey = key
	} else {
		parent = chain[0]
		if parent.NotAfter.Before(template.NotAfter) {
			template.NotAfter = parent.NotAfter
		}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signingKey)
	if err != nil {
		return Pair{}, fmt.Errorf("sign %s: %w", profile.CommonName, err)
	}
	return Pair{
		Cert: slices.Concat(encodeCertificate(der), chain.PEM()),
		Key:  pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}),
	}, nil
}

func (p Profile) template(now time.Time) (*x509.Certificate, error) {
	if p.Lifetime <= p.RenewBefore {
		return nil, fmt.Errorf("%s would need renewing at once: its lifetime is %s and it is renewed %s before expiry",
			p.CommonName, p.Lifetime, p.RenewBefore)
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: p.CommonName},
		DNSNames:              p.DNSNames,
		IPAddresses:           p.IPs,
		NotBefore:             now.Add(-backdate),
		NotAfter:              now.Add(p.Lifetime),
		KeyUsage:              x509.KeyUsageDigitalSignature | x509.KeyUsageKeyEncipherment,
		ExtKeyUsage:           p.Usages,
		IsCA:                  p.CA,
		BasicConstraintsValid: true,
	}
	if p.CA {
		template.KeyUsage |= x509.KeyUsageCertSign
	}
	if p.URI != "" {
		uri, err := url.Parse(p.URI)
		if err != nil {
			return nil, err
		}
		template.URIs = []*url.URL{uri}
	}
	return template, nil
}
