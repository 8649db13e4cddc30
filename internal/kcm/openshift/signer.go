package openshift

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/pki"
)

const (
	// trustDelay is the time, from a signer's NotBefore, in which the API servers come to trust it.
	trustDelay = 5 * time.Minute
	// wakeMargin puts the next look safely past a boundary.
	wakeMargin = 10 * time.Second
)

type signer struct {
	secret *corev1.Secret
	chain  pki.Bundle
}

// source returns nil while OpenShift has issued no signer.
func (p *planner) source() (*signer, error) {
	secret, err := read[corev1.Secret](p.Facts, SourceSigner)
	pair := pki.FromSecret(secret)
	if err != nil || len(pair.Cert) == 0 {
		return nil, err
	}
	chain, err := pki.ParseBundle(pair.Cert)
	if err != nil {
		return nil, fault.Stallf("tls.crt of %s is malformed: %w", SourceSigner, err)
	} else if !matches(pair) {
		return nil, fault.Stallf("tls.key of %s is empty, or is not the key of its certificate", SourceSigner)
	}
	return &signer{secret, chain}, nil
}

func matches(pair pki.Pair) bool {
	_, err := tls.X509KeyPair(pair.Cert, pair.Key)
	return err == nil
}

// signer copies the source to where the controller manager signs with it, once that is safe.
func (p *planner) signer() error {
	if secret, err := read[corev1.Secret](p.Facts, SourceSigner); len(pki.FromSecret(secret).Key) == 0 {
		return err
	}
	source, err := p.source()
	if source == nil {
		return err
	}
	target, err := read[corev1.Secret](p.Facts, TargetSigner)
	if err != nil {
		return err
	}
	next, current := source.chain[0], pki.FromSecret(target).Leaf()
	if !matches(pki.FromSecret(target)) {
		current = nil
	}
	if !next.Equal(current) {
		if due, err := p.mayPromote(next, current); !due {
			return err
		}
	}

	change := newPatch(TargetSigner)
	change.Object["type"] = string(corev1.SecretTypeTLS)
	change.SetAnnotations(source.secret.Annotations)
	change.setData(map[string]string{
		// Given a chain, the controller manager signs nothing.
		corev1.TLSCertKey:       base64.StdEncoding.EncodeToString(pki.Bundle{next}.PEM()),
		corev1.TLSPrivateKeyKey: base64.StdEncoding.EncodeToString(source.secret.Data[corev1.TLSPrivateKeyKey]),
	}, p.Objects[TargetSigner])
	p.add(change)
	return nil
}

// mayPromote decides whether next replaces current, which is nil if it cannot sign.
func (p *planner) mayPromote(next, current *x509.Certificate) (bool, error) {
	working := current != nil && !current.NotAfter.Before(p.now)
	expired := !next.NotAfter.After(p.now)
	if working && expired {
		p.wakeAt(current.NotAfter.Add(wakeMargin))
		return false, fault.Waitf("keeps its current signer, because the one in %s has expired", SourceSigner)
	}
	for _, ref := range []object.Ref{signerCARef, controllerCARef} {
		if p.planned[ref] == nil {
			return false, fault.Waitf("keeps its signer, because the new one could not be published in %s", ref)
		}
		// No bundle holds an expired signer, but the controller manager needs some file in order to start.
		if bundle, err := p.storedBundle(ref); err != nil || (!expired && !slices.ContainsFunc(bundle, next.Equal)) {
			return false, err
		}
	}
	ready := next.NotBefore.Add(trustDelay)
	if !working || p.now.After(ready) {
		return true, nil
	}
	p.SignerDue = slices.MinFunc([]time.Time{ready, current.NotAfter}, time.Time.Compare).Add(wakeMargin)
	p.wakeAt(p.SignerDue)
	return false, nil
}
