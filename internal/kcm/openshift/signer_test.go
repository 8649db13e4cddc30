package openshift

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/pki"
)

func TestWhenTheSignerIsPromoted(t *testing.T) {
	const second = time.Second
	old, fresh, ripe := newSigner("old", -day, day), newSigner("new", 0, day), newSigner("new", -time.Hour, day)
	for _, c := range []struct {
		name           string
		source, target pki.Pair
		// clock is the time since the epoch.
		clock  time.Duration
		want   string
		delay  time.Duration
		failed []object.Ref
	}{
		{name: "no source", target: old, want: "old"},
		{name: "a source without a certificate", source: pki.Pair{Key: ripe.Key}, target: old, want: "old"},
		{name: "a source without a key", source: pki.Pair{Cert: ripe.Cert}, target: old, want: "old", failed: []object.Ref{signerCARef}},
		{name: "an unparsable source", source: pki.Pair{Cert: []byte("x"), Key: ripe.Key}, target: old, want: "old", failed: []object.Ref{signerCARef, TargetSigner}},
		{name: "a mismatched source", source: pki.Pair{Cert: ripe.Cert, Key: old.Key}, target: old, want: "old", failed: []object.Ref{signerCARef, TargetSigner}},

		{name: "no target", source: fresh, want: "new"},
		{name: "an empty target", source: fresh, target: pki.Pair{Cert: []byte{}}, want: "new"},
		{name: "an unparsable target", source: fresh, target: pki.Pair{Cert: []byte("x"), Key: old.Key}, want: "new"},
		{name: "a target with another's key", source: fresh, target: pki.Pair{Cert: old.Cert, Key: ripe.Key}, want: "new"},
		{name: "a target in its last instant", source: fresh, target: newSigner("old", -day, 0), want: "old", delay: 10 * second},
		{name: "a target just expired", source: fresh, target: newSigner("old", -day, 0), clock: 1, want: "new"},
		{name: "an expired target, and a source not yet valid", source: newSigner("new", time.Hour, day), target: newSigner("old", -day, -second), want: "new"},
		{name: "a target that expires during the wait", source: fresh, target: newSigner("old", -day, time.Minute), want: "old", delay: 70 * second},

		{name: "valid from now", source: fresh, target: old, want: "old", delay: 310 * second},
		{name: "valid for two minutes", source: fresh, target: old, clock: 2 * time.Minute, want: "old", delay: 190 * second},
		{name: "valid in an hour", source: newSigner("new", time.Hour, day), target: old, want: "old", delay: 3910 * second},
		{name: "valid for exactly five minutes", source: fresh, target: old, clock: 5 * time.Minute, want: "old", delay: 10 * second},
		{name: "valid for just over five minutes", source: fresh, target: old, clock: 5*time.Minute + 1, want: "new"},
		{name: "only the first certificate's age counts", source: chain(fresh, old), target: old, want: "old", delay: 310 * second},
		{name: "only the first certificate is copied", source: chain(ripe, old), target: old, want: "new"},

		{name: "a source in its last instant", source: newSigner("new", -day, 0), target: old, clock: -1, want: "new"},
		{name: "an expired source", source: newSigner("new", -day, 0), target: old, want: "old", failed: []object.Ref{TargetSigner}},
		{name: "both expired", source: newSigner("new", -day, -second), target: newSigner("old", -day, -second), want: "new"},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := newWorld(t)
			w.now = epoch.Add(c.clock)
			for ref, pair := range map[object.Ref]pki.Pair{SourceSigner: c.source, TargetSigner: c.target} {
				if pair.Cert != nil || pair.Key != nil {
					w.putPair(ref, pair)
				}
			}
			result := w.settle()
			w.expect("the signer", w.names(TargetSigner), c.want)
			w.expectFailures(result, c.failed...)
			if c.delay == 0 {
				w.expect("the time at which a signer is due", result.SignerDue, time.Time{})
				return
			}
			w.expect("the delay", result.SignerDue.Sub(w.now), c.delay)
			w.now = result.WakeAt
			w.settle()
			w.expect("the signer after the delay", w.names(TargetSigner), "new")
		})
	}
}

func TestThePromotedSecret(t *testing.T) {
	w, source := newWorld(t), newSigner("new", -day, day)
	w.putPair(SourceSigner, source)
	w.put(SourceSigner, "metadata: {annotations: {auth.openshift.io/certificate-issuer: root}}")
	w.put(TargetSigner, "{type: Opaque, data: {stray: eA==}}")
	w.settle()
	target := must.Get(read[corev1.Secret](&w.Facts, TargetSigner))
	w.expect("the type", target.Type, corev1.SecretTypeTLS)
	w.expect("the number of keys", len(target.Data), 2)
	w.expect("whether it has the key", slices.Equal(target.Data[corev1.TLSPrivateKeyKey], source.Key), true)
	w.expect("the annotation", target.Annotations["auth.openshift.io/certificate-issuer"], "root")
}

func TestTrustIsStoredBeforeTheSigner(t *testing.T) {
	w := newWorld(t)
	w.settle()
	w.putPair(SourceSigner, newSigner("new", -day, day))
	for _, want := range [][]object.Ref{{signerCARef, controllerCARef}, {TargetSigner}} {
		if _, changed := w.pass(); !slices.Equal(changed, want) {
			t.Fatalf("a pass wrote %v, want %v", changed, want)
		}
	}
}

func TestNoSignerIsPromotedWithoutItsTrust(t *testing.T) {
	malform := func(w *world, ref object.Ref) { w.put(ref, "data: {ca-bundle.crt: garbage}") }
	hide := func(w *world, ref object.Ref) { w.Unreadable[ref] = errors.New("forbidden") }
	for _, ref := range []object.Ref{signerCARef, signerIssuersRef} {
		for _, spoil := range []func(*world, object.Ref){malform, hide} {
			w := newWorld(t)
			w.putPair(SourceSigner, newSigner("new", -day, day))
			spoil(w, ref)
			result := w.settle()
			w.expect("the signer", w.names(TargetSigner), "absent")
			if err := errors.Join(result.Failures...); err == nil || !strings.Contains(err.Error(), ref.String()) || !strings.Contains(err.Error(), "could not be published") {
				t.Errorf("%s is spoiled, and the failures are: %v", ref, err)
			}
			w.expect("whether a later step ran", w.Objects[podRef] != nil, true)
		}
	}
}

func TestWhatTheBundlesKeep(t *testing.T) {
	s0, s1, s2, r1 := newSigner("S0", -day, 0), newSigner("S1", -day, day), newSigner("S2", -day, day), newSigner("R1", -day, 2*day)
	for _, c := range []struct {
		name                string
		stored              []pki.Pair
		source              pki.Pair
		clock               time.Duration
		signers, controller string
	}{
		{"expired at this instant", []pki.Pair{s1, r1, s0}, chain(s2, r1), 0, "S1 R1 S2", "S1 R1 S2 R0"},
		{"about to expire", []pki.Pair{s1, r1, s0}, chain(s2, r1), -1, "S1 R1 S0 S2", "S1 R1 S0 S2 R0"},
		{"not yet valid", []pki.Pair{s1}, newSigner("S3", day, 2*day), 0, "S1 S3", "S1 S3 R0 R1"},
		{"repeats", []pki.Pair{r1, s1, r1}, chain(s1, r1), 0, "R1 S1", "R1 S1 R0"},
		{"nothing is pruned without a source", []pki.Pair{s0, s1}, pki.Pair{}, 0, "S0 S1", "S1 R0 R1"},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := newWorld(t)
			w.now = epoch.Add(c.clock)
			w.putBundle(signerCARef, c.stored...)
			w.putBundle(signerIssuersRef, newSigner("R0", -day, day), r1)
			w.putBundle(controllerCARef, newSigner("stray", -day, day))
			w.putPair(SourceSigner, c.source)
			w.expectFailures(w.settle())
			w.expect("csr-signer-ca", w.names(signerCARef), c.signers)
			w.expect("csr-controller-ca", w.names(controllerCARef), c.controller)
		})
	}
}

func TestACertificateLeavesTheBundlesWhenItExpires(t *testing.T) {
	w := newWorld(t)
	w.putBundle(signerCARef, newSigner("S1", -day, time.Hour))
	w.putPair(SourceSigner, newSigner("S2", -day, day))
	w.now = w.settle().WakeAt
	w.expect("the time of the next pass", w.now.Sub(epoch), time.Hour)
	w.settle()
	w.expect("csr-controller-ca", w.names(controllerCARef), "S2")
}

func TestWhatElseTheBundlesHold(t *testing.T) {
	w := newWorld(t)
	w.settle()
	w.expect("csr-signer-ca without a source", w.names(signerCARef), "absent")
	w.expect("the keys of csr-controller-ca without inputs", w.keys(controllerCARef), bundleKey)

	w.putPair(SourceSigner, newSigner("S1", -day, day))
	w.settle()
	w.expect("the owner at creation", w.metadata(signerCARef).Annotations[componentAnnotation], component)
	for _, ref := range []object.Ref{signerCARef, controllerCARef} {
		w.put(ref, "{metadata: {annotations: {openshift.io/owning-component: other, theirs: kept}}, data: {extra: x}}")
	}
	w.settle()
	w.expect("the keys of csr-signer-ca", w.keys(signerCARef), bundleKey+" extra")
	w.expect("the keys of csr-controller-ca", w.keys(controllerCARef), bundleKey)
	w.expect("the owner of csr-signer-ca", w.metadata(signerCARef).Annotations[componentAnnotation], "other")
	w.expect("the owner of csr-controller-ca", w.metadata(controllerCARef).Annotations[componentAnnotation], component)
	w.expect("another's annotation", w.metadata(controllerCARef).Annotations["theirs"], "kept")
}

func TestADamagedCertificateIsNotDroppedFromABundle(t *testing.T) {
	w, damaged := newWorld(t), newSigner("S0", -day, day)
	damaged.Cert[40] = '!'
	w.putBundle(signerCARef, damaged, newSigner("S1", -day, day))
	w.putPair(SourceSigner, newSigner("S2", -day, day))
	w.expectFailures(w.settle(), signerCARef, controllerCARef, TargetSigner)
	w.expect("whether it is still there", strings.HasPrefix(w.text(signerCARef, bundleKey), string(damaged.Cert)), true)
}

func TestPodsDoNotTrustTheSigner(t *testing.T) {
	w := newWorld(t)
	w.putPair(SourceSigner, newSigner("signer", -day, day))
	w.putBundle(apiServerCARef, newSigner("server", -day, day), newSigner("expired", -day, 0))
	w.putBundle(ingressCARef, newSigner("ingress", -day, day))
	w.settle()
	w.expect("serviceaccount-ca", w.names(accountCARef), "server ingress")
}
