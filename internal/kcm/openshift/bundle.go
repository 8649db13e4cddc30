package openshift

import (
	"maps"
	"strings"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/pki"
)

const (
	bundleKey             = "ca-bundle.crt"
	componentAnnotation   = "openshift.io/owning-component"
	descriptionAnnotation = "openshift.io/description"
	component             = "kube-controller-manager"
)

// signerBundle adds the source signer's chain to the signers before it. Only expiry removes one.
func (p *planner) signerBundle() error {
	source, err := p.source()
	if source == nil {
		return err
	}
	old, err := p.data(signerCARef)
	if err != nil {
		return err
	}
	earlier, err := parseBundle(signerCARef, old[bundleKey])
	if err != nil {
		return err
	}
	data := map[string]string{}
	maps.Copy(data, old)
	data[bundleKey] = p.encode(earlier, source.chain)
	var annotations map[string]string
	if p.Objects[signerCARef] == nil {
		annotations = map[string]string{componentAnnotation: component}
	}
	p.write(signerCARef, data, annotations)
	return nil
}

// controllerBundle is what the API server's operator is told to trust.
func (p *planner) controllerBundle() error {
	return p.combine(controllerCARef, map[string]string{
		componentAnnotation:   component,
		descriptionAnnotation: "The signers of the client and serving certificates that kube-controller-manager issues.",
	}, signerCARef, signerIssuersRef)
}

// accountBundle is what pods verify servers with. A CSR signer in it could pose as the API server.
func (p *planner) accountBundle() error {
	return p.combine(accountCARef, map[string]string{componentAnnotation: component}, apiServerCARef, ingressCARef)
}

// combine writes the certificates of those inputs that exist. It takes one that an earlier step writes
// as planned: trust may run ahead, and a bundle that lagged would for a moment lack a signer in use.
func (p *planner) combine(ref object.Ref, annotations map[string]string, inputs ...object.Ref) error {
	var bundles []pki.Bundle
	for _, input := range inputs {
		data, err := p.data(input)
		if err != nil {
			return err
		} else if p.planned[input] != nil {
			data = p.planned[input]
		}
		bundle, err := parseBundle(input, data[bundleKey])
		if err != nil {
			return err
		}
		bundles = append(bundles, bundle)
	}
	p.write(ref, map[string]string{bundleKey: p.encode(bundles...)}, annotations)
	return nil
}

// encode joins bundles, and asks to be woken when the first certificate has to go.
func (p *planner) encode(bundles ...pki.Bundle) string {
	merged := pki.Merge(p.now, bundles...)
	for _, cert := range merged {
		p.wakeAt(cert.NotAfter)
	}
	return string(merged.PEM())
}

func (p *planner) storedBundle(ref object.Ref) (pki.Bundle, error) {
	text, err := p.stored(ref, bundleKey)
	if err != nil {
		return nil, err
	}
	return parseBundle(ref, text)
}

func parseBundle(ref object.Ref, text string) (pki.Bundle, error) {
	if text == "" {
		return nil, nil
	}
	bundle, err := pki.ParseBundle([]byte(text))
	if err != nil {
		return nil, fault.Stallf("%s of %s is malformed: %w", bundleKey, ref, err)
	}
	// The decoder passes over a damaged block, and writing the rest back would withdraw that trust.
	if strings.Count(text, "-----BEGIN CERTIFICATE-----") != len(bundle) {
		return nil, fault.Stallf("%s of %s is malformed: one of its certificates is not valid PEM", bundleKey, ref)
	}
	return bundle, nil
}
