package kubeadm

import (
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	"github.com/keelson-dev/keelson/internal/pki"
)

// renewAt is half-way through the signer's own life, whatever is asked of the next one.
func renewAt(signer *x509.Certificate) time.Time {
	return signer.NotBefore.Add(signer.NotAfter.Sub(signer.NotBefore) / 2)
}

// keepSigner replaces the signer when that is due, and adds it to the bundle once it is stored. After
// rotation is turned off, the signers stay trusted for as long as the Secret holds a valid one.
func (p *planner) keepSigner() error {
	pair := pki.FromSecret(p.facts.Signer)
	signer, usable := pair.Leaf(), pki.Check(pair, pki.Profile{CA: true}, nil, p.now) == nil
	if p.want.Settings.Signer && (!usable || !p.now.Before(renewAt(signer)) || pki.RotationRequested(p.facts.Signer, signer)) {
		return p.issueSigner()
	}
	if !usable {
		p.Signers = nil
		for i := range p.Nodes {
			p.Nodes[i].Trusts, p.Nodes[i].Signs = "", ""
		}
		return nil
	}
	if p.Signers == nil {
		p.Signers = &Signers{}
	}
	if newest := pki.Fingerprint(signer); p.Signers.Newest != newest {
		p.Signers.Newest, p.Signers.Published, p.Signers.Failure = newest, p.time(), ""
	}
	bundle := pki.Merge(p.now, p.Signers.Certificates(), pki.Bundle{signer})
	p.Signers.Bundle = string(bundle.PEM())
	for _, cert := range bundle {
		p.wakeAt(cert.NotAfter)
	}
	p.wakeAt(renewAt(signer))
	return nil
}

// Certificates returns the signers, the oldest first.
func (s *Signers) Certificates() pki.Bundle {
	bundle, _ := pki.ParseBundle([]byte(s.Bundle)) // The nodes keep what a damaged bundle has lost.
	return bundle
}

func (p *planner) issueSigner() error {
	p.wait("makes a new CSR signer")
	if p.Job != nil && p.Job.Task != Install && p.facts.Signer != nil {
		return nil // Its installer reads the Secret.
	}
	var pair pki.Pair
	var err error
	if !p.facts.Preview {
		pair, err = pki.SelfSign(pki.Profile{CommonName: fmt.Sprintf("keelson-csr-signer@%d", p.now.Unix()), CA: true, Lifetime: p.want.SignerLifetime}, p.now)
	}
	p.step.NewSigner = &pair
	return err
}

func (p *planner) rotating() bool { return p.Signers != nil && p.Signers.Failure == "" }

func (p *planner) distrusts(node *Node) bool { return node.Trusts != shortDigest(p.Signers.Bundle) }

// needsTrust is false for a signer that was turned off before any node had it, which has issued nothing.
func (p *planner) needsTrust() bool {
	return p.want.Settings.Signer || slices.ContainsFunc(p.Nodes, func(n Node) bool { return n.Signs != "" })
}

func (p *planner) nextTrust() {
	if !p.rotating() || !p.needsTrust() {
		return
	}
	if due := p.inOrder(p.distrusts); len(due) > 0 {
		p.start(due[0], Order{Task: Trust, Signer: p.Signers.Newest, Bundle: p.Signers.Bundle})
	}
}

// nextSign hands the newest signer out, once every API server has been seen to accept it.
func (p *planner) nextSign() {
	if !p.rotating() || !p.want.Settings.Signer || slices.ContainsFunc(p.Nodes, func(n Node) bool { return p.distrusts(&n) }) {
		return
	}
	due := p.inOrder(func(node *Node) bool { return node.Signs != p.Signers.Newest })
	if len(due) == 0 {
		return
	}
	if p.facts.APIServers > len(p.Nodes) {
		p.wait("does not use the new CSR signer: the cluster has %d API servers, and only those on the %d nodes labelled %s trust it",
			p.facts.APIServers, len(p.Nodes), ControlPlaneLabel)
		return
	}
	if ready := p.signerReadyAt(due[0]); p.now.Before(ready) {
		p.wakeAt(ready)
		p.wait("will use the new CSR signer from %s, so that aggregated API servers have time to trust it", ready.UTC().Format(time.RFC3339))
		return
	}
	// Only the leader signs, so the proof has to wait until it has the signer, whichever node it is on.
	prove := len(due) == 1 && !slices.ContainsFunc(p.Nodes, func(n Node) bool {
		current := p.revision(n.CurrentRevision)
		return current == nil || !current.Settings.Signer || n.Rewritten
	})
	p.start(due[0], Order{Task: Sign, Signer: p.Signers.Newest, Prove: prove})
}

// signerReadyAt ends the delay early if the node's signer expires before it would.
func (p *planner) signerReadyAt(node *Node) time.Time {
	ready, signers := p.Signers.Published.Add(p.want.SignerDelay), p.Signers.Certificates()
	switch at := slices.IndexFunc(signers, func(cert *x509.Certificate) bool { return pki.Fingerprint(cert) == node.Signs }); {
	case node.Signs == "":
	case at < 0:
		return p.now
	case signers[at].NotAfter.Before(ready):
		return signers[at].NotAfter
	}
	return ready
}
