package pki

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/url"
	"slices"
	"time"
)

// A Reason says why a pair should be replaced.
type Reason string

// The reasons, in the order in which Check looks for them.
const (
	Missing       Reason = "Missing"
	Unreadable    Reason = "Unreadable"
	KeyMismatch   Reason = "KeyMismatch"
	NotYetValid   Reason = "NotYetValid"
	Expired       Reason = "Expired"
	WrongIdentity Reason = "WrongIdentity"
	WrongUsage    Reason = "WrongUsage"
	WrongSigner   Reason = "WrongSigner"
	// Expiring comes last, so a pair with this reason still works.
	Expiring Reason = "Expiring"
	// Requested is never found by Check: somebody asked for a new pair.
	Requested Reason = "Requested"
)

// A Problem is a reason with the words for it. It holds no key material.
type Problem struct {
	Reason Reason
	Detail string
}

func (p *Problem) Error() string { return p.Detail }

// Check returns the first reason to replace pair, or nil. With nil roots, any signer will do.
func Check(pair Pair, profile Profile, roots Bundle, now time.Time) *Problem {
	switch {
	case len(pair.Cert) == 0:
		return &Problem{Missing, "there is no certificate"}
	case len(pair.Key) == 0:
		return &Problem{Missing, "there is no private key"}
	}
	chain, err := ParseBundle(pair.Cert)
	if err != nil {
		return &Problem{Unreadable, "the certificate cannot be read: " + err.Error()}
	}
	c := candidate{pair: pair, leaf: chain[0], intermediates: chain[1:], profile: profile, roots: roots, now: now}
	for _, check := range []struct {
		reason Reason
		find   func() string
	}{
		{KeyMismatch, c.keyMismatch},
		{NotYetValid, c.notYetValid},
		{Expired, c.expired},
		{WrongIdentity, c.wrongIdentity},
		{WrongUsage, c.wrongUsage},
		{WrongSigner, c.wrongSigner},
		{Expiring, c.expiring},
	} {
		if detail := check.find(); detail != "" {
			return &Problem{check.reason, detail}
		}
	}
	return nil
}

// A candidate is a pair under examination. Each method describes one fault, or returns "".
type candidate struct {
	pair          Pair
	leaf          *x509.Certificate
	intermediates Bundle
	profile       Profile
	roots         Bundle
	now           time.Time
}

func (c candidate) keyMismatch() string {
	// The library's error can quote the key's PEM header, so it is not passed on.
	if _, err := tls.X509KeyPair(c.pair.Cert, c.pair.Key); err != nil {
		return "the private key is not the certificate's, or is not an unencrypted PEM key"
	}
	return ""
}

func (c candidate) notYetValid() string {
	if c.now.Before(c.leaf.NotBefore) {
		return "the certificate is not valid until " + timestamp(c.leaf.NotBefore)
	}
	return ""
}

func (c candidate) expired() string {
	if !c.now.Before(c.leaf.NotAfter) {
		return "the certificate expired at " + timestamp(c.leaf.NotAfter)
	}
	return ""
}

func (c candidate) wrongIdentity() string {
	name, uri := c.profile.CommonName, c.profile.URI
	hasName := name != "" && c.leaf.Subject.CommonName == name
	hasURI := slices.ContainsFunc(c.leaf.URIs, func(u *url.URL) bool { return u.String() == uri })
	switch {
	case hasName || hasURI:
	case name != "":
		return fmt.Sprintf("the certificate's common name is %q, not %q", c.leaf.Subject.CommonName, name)
	case uri != "":
		return fmt.Sprintf("the certificate lacks the URI %q", uri)
	}
	for _, host := range c.profile.DNSNames {
		if !slices.Contains(c.leaf.DNSNames, host) {
			return fmt.Sprintf("the certificate lacks the DNS name %q", host)
		}
	}
	return ""
}

func (c candidate) wrongUsage() string {
	if c.profile.CA && (!c.leaf.IsCA || c.leaf.KeyUsage != 0 && c.leaf.KeyUsage&x509.KeyUsageCertSign == 0) {
		return "the certificate may not sign others"
	}
	unrestricted := len(c.leaf.ExtKeyUsage)+len(c.leaf.UnknownExtKeyUsage) == 0 ||
		slices.Contains(c.leaf.ExtKeyUsage, x509.ExtKeyUsageAny)
	for _, usage := range c.profile.Usages {
		if !unrestricted && !slices.Contains(c.leaf.ExtKeyUsage, usage) {
			return fmt.Sprintf("the certificate lacks the extended key usage %v", usage)
		}
	}
	return ""
}

func (c candidate) wrongSigner() string {
	if c.roots == nil {
		return ""
	}
	// Verify accepts a chain that allows any one of its usages, so each is asked for alone.
	for _, usage := range append([]x509.ExtKeyUsage{x509.ExtKeyUsageAny}, c.profile.Usages...) {
		if _, err := c.leaf.Verify(x509.VerifyOptions{
			Roots:         c.roots.pool(),
			Intermediates: c.intermediates.pool(),
			KeyUsages:     []x509.ExtKeyUsage{usage},
			CurrentTime:   c.now,
		}); err != nil {
			return fmt.Sprintf("the certificate, issued by %q, does not lead to a valid trusted signer", c.leaf.Issuer.CommonName)
		}
	}
	return ""
}

func (c candidate) expiring() string {
	if !c.now.Before(c.profile.RenewAt(c.leaf)) {
		return "the certificate expires at " + timestamp(c.leaf.NotAfter)
	}
	return ""
}

func timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
