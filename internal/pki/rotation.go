package pki

import (
	"bytes"
	"crypto/x509"
	"slices"
	"time"
)

// A Stage says how far a change of signer has come.
type Stage string

// The stages of a rotation, in order.
const (
	// Trusting: peers are learning to trust the new signer, and still hold pairs from the old one.
	Trusting Stage = "Trusting"
	// Reissuing: peers are picking up pairs from the new signer, and still trust the old one.
	Reissuing Stage = "Reissuing"
	// Settled: only the signer is trusted.
	Settled Stage = "Settled"
)

// A Holder is one user of a pair. Pair and Former must be stored together, in one write.
type Holder struct {
	Profile Profile
	Pair    Pair
	// Former vouches for the pairs that this one replaced, which a peer may still present.
	Former Bundle
	// Requested asks for a new pair even if this one is sound.
	Requested bool
	// Reissued is set by Advance when it replaces Pair.
	Reissued *Problem
}

// A Rotation keeps the pairs of peers that verify each other issued by one signer.
//
// To rotate, replace Signer: the old key is not needed again. The stage follows from the pairs
// themselves, so work resumes after a crash, and also when somebody else swapped the signer.
type Rotation struct {
	Signer  Pair
	Holders []Holder
}

// Outgoing returns what peers must trust besides the signer, in a stable order.
func (r Rotation) Outgoing(now time.Time) Bundle {
	var anchors []Bundle
	for _, h := range r.Holders {
		anchors = append(anchors, h.Former, r.foreignAnchors(h, now))
	}
	outgoing := slices.DeleteFunc(Merge(now, anchors...), r.Signer.Leaf().Equal)
	slices.SortFunc(outgoing, func(a, b *x509.Certificate) int { return bytes.Compare(a.Raw, b.Raw) })
	return outgoing
}

// Stage names the state of the stored pairs.
func (r Rotation) Stage(now time.Time) Stage {
	switch {
	case slices.ContainsFunc(r.Holders, func(h Holder) bool { return r.foreignAnchors(h, now) != nil }):
		return Trusting
	case len(r.Outgoing(now)) > 0:
		return Reissuing
	}
	return Settled
}

// Advance takes the one step that is safe now and returns the state to store. Delivered says
// that every peer has loaded r's pairs and trusts both its signer and Outgoing.
func (r Rotation) Advance(delivered bool, now time.Time) (Rotation, error) {
	next := Rotation{Signer: r.Signer, Holders: slices.Clone(r.Holders)}
	retire := delivered
	for i, h := range r.Holders {
		problem := r.due(h, delivered, now)
		if problem == nil {
			continue
		}
		pair, err := Issue(r.Signer, h.Profile, now)
		if err != nil {
			return Rotation{}, err
		}
		next.Holders[i] = Holder{Profile: h.Profile, Pair: pair, Former: Merge(now, h.Former, r.foreignAnchors(h, now)), Reissued: problem}
		retire = false
	}
	if retire {
		for i := range next.Holders {
			next.Holders[i].Former = nil
		}
	}
	return next, nil
}

// WakeAt returns when the passing of time alone next gives Advance work, or zero for never.
func (r Rotation) WakeAt(now time.Time) time.Time {
	var times []time.Time
	for _, h := range r.Holders {
		if leaf := h.Pair.Leaf(); leaf != nil {
			times = append(times, h.Profile.RenewAt(leaf), h.Profile.lastCall(leaf), leaf.NotAfter)
		}
	}
	for _, cert := range r.Outgoing(now) {
		times = append(times, cert.NotAfter)
	}
	return Soonest(now, times...)
}

// Soonest returns the earliest of times that is after now, or zero if there is none.
func Soonest(now time.Time, times ...time.Time) time.Time {
	var soonest time.Time
	for _, t := range times {
		if t.After(now) && (soonest.IsZero() || t.Before(soonest)) {
			soonest = t
		}
	}
	return soonest
}

// due returns why h is to be reissued now, or nil.
func (r Rotation) due(h Holder, delivered bool, now time.Time) *Problem {
	signer, leaf := r.Signer.Leaf(), h.Pair.Leaf()
	problem := Check(h.Pair, h.Profile, Bundle{signer}, now)
	switch {
	case problem == nil:
	case problem.Reason == Expiring && !signer.NotAfter.After(leaf.NotAfter):
		// A new certificate would expire no later.
	case problem.Reason == WrongSigner && !delivered && r.foreignAnchors(h, now) != nil && now.Before(h.Profile.lastCall(leaf)):
		// The pair works, and a new one would be refused by peers that lack the signer.
		return nil
	default:
		return problem
	}
	if h.Requested {
		return &Problem{Requested, "a new certificate was requested"}
	}
	return nil
}

// lastCall is when a pair stops waiting for a stuck peer, since its expiry would cut off all of them.
func (p Profile) lastCall(cert *x509.Certificate) time.Time {
	return cert.NotAfter.Add(-p.RenewBefore / 10)
}

// foreignAnchors returns what vouches for h's certificate if that is valid but not from the signer:
// the rest of its chain or, lacking one, the certificate itself.
func (r Rotation) foreignAnchors(h Holder, now time.Time) Bundle {
	chain, err := ParseBundle(h.Pair.Cert)
	if err != nil {
		return nil
	}
	leadsTo := func(roots Bundle) bool {
		return candidate{leaf: chain[0], intermediates: chain[1:], roots: roots, now: now}.wrongSigner() == ""
	}
	anchors := chain[min(1, len(chain)-1):]
	if leadsTo(Bundle{r.Signer.Leaf()}) || !leadsTo(anchors) {
		return nil
	}
	return anchors
}
