package pki

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// RotateAnnotation on a Secret asks for its pair to be replaced. The value is the Fingerprint of
// the certificate to replace, so a request is served once and nobody has to clear it.
const RotateAnnotation = "keelson.dev/rotate"

// FromSecret returns the pair under tls.crt and tls.key. A nil Secret gives an empty pair.
func FromSecret(secret *corev1.Secret) Pair {
	if secret == nil {
		return Pair{}
	}
	return Pair{Cert: secret.Data[corev1.TLSCertKey], Key: secret.Data[corev1.TLSPrivateKeyKey]}
}

// RotationRequested reports whether the Secret's RotateAnnotation names cert. Either may be nil.
func RotationRequested(secret *corev1.Secret, cert *x509.Certificate) bool {
	return secret != nil && cert != nil && secret.Annotations[RotateAnnotation] == Fingerprint(cert)
}

// Fingerprint returns the SHA-256 of the certificate, in hexadecimal.
func Fingerprint(cert *x509.Certificate) string {
	sum := sha256.Sum256(cert.Raw)
	return hex.EncodeToString(sum[:])
}

// Info describes a stored certificate for a listing.
type Info struct {
	Namespace   string    `json:"namespace"`
	Name        string    `json:"name"`
	Subject     string    `json:"subject"`
	Issuer      string    `json:"issuer"`
	NotAfter    time.Time `json:"notAfter"`
	Fingerprint string    `json:"fingerprint"`
	// Managed is set if Keelson renews the certificate, and unset if its user does.
	Managed bool `json:"managed"`
}

// Describe lists cert as kept in the named object.
func Describe(namespace, name string, cert *x509.Certificate, managed bool) Info {
	return Info{
		Namespace:   namespace,
		Name:        name,
		Subject:     cert.Subject.CommonName,
		Issuer:      cert.Issuer.CommonName,
		NotAfter:    cert.NotAfter,
		Fingerprint: Fingerprint(cert),
		Managed:     managed,
	}
}
