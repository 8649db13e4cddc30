package kubeadm

import (
	"testing"
	"time"

	"github.com/keelson-dev/keelson/internal/pki"
)

const waitsForDelay = "will use the new CSR signer from"

// rotatingWorld has two nodes that sign with Keelson's first signer.
func rotatingWorld(t *testing.T) *world {
	w := newWorld(t, "ab")
	w.want.Settings.Signer = true
	w.expect("trust@b trust@a 1@b 1@a", waitsForDelay)
	w.expectAt(w.now.Add(defaultDelay), "sign@b sign@a 2@b! 2@a!", "")
	return w
}

func (w *world) requestRotation() {
	w.Signer.Annotations = map[string]string{pki.RotateAnnotation: pki.Fingerprint(w.signer().Leaf())}
}

func (w *world) expectTrusted(want int) {
	w.t.Helper()
	if got := len(w.step.Ledger.Signers.Certificates()); got != want {
		w.t.Fatalf("%d signers are trusted, want %d", got, want)
	}
}

func TestASignerIsReplacedHalfWayAndTrustedUntilItExpires(t *testing.T) {
	w := rotatingWorld(t)
	first := w.signer().Leaf()
	w.want.SignerLifetime *= 4
	w.expectAt(first.NotBefore.Add(first.NotAfter.Sub(first.NotBefore)/2), "trust@a trust@b", waitsForDelay)
	w.expectAt(w.now.Add(defaultDelay), "sign@a sign@b!", "")
	w.expectTrusted(2)
	w.expectAt(first.NotAfter, "trust@a trust@b", "")
	w.expectTrusted(1)
}

func TestNothingSignsUntilEveryAPIServerTrusts(t *testing.T) {
	for name, c := range map[string]struct {
		prepare       func(*world)
		jobs, verdict string
	}{
		"a lost node":        {func(w *world) { w.setReachable(0, false) }, "trust@b", "waits for Node a"},
		"a failed proof":     {func(w *world) { w.refuse = failOn("b", InstallerFailed, 0) }, "trust@a trust@b", "the installer on b failed"},
		"a rollback":         {func(w *world) { w.refuse = failOn("b", OperandFailedFallback, 0) }, "trust@a trust@b", "was rolled back on b"},
		"an unknown server":  {func(w *world) { w.APIServers = 3 }, "trust@a trust@b", "has 3 API servers"},
		"nothing in the way": {func(w *world) { w.APIServers = 2 }, "trust@a trust@b sign@a sign@b!", ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := rotatingWorld(t)
			w.want.SignerDelay = 0
			w.requestRotation()
			c.prepare(w)
			w.expect(c.jobs, c.verdict)
		})
	}
}

func TestTheDelayEndsWithTheOldSigner(t *testing.T) {
	w := rotatingWorld(t)
	expiry := w.signer().Leaf().NotAfter
	w.now = expiry.Add(-time.Minute)
	w.expect("trust@a trust@b", waitsForDelay)
	w.expectAt(expiry, "trust@a trust@b sign@a sign@b!", "")
}

func TestSignersStayTrustedWithoutTheirSecretOrTheAnnotation(t *testing.T) {
	w := rotatingWorld(t)
	w.want.SignerDelay, w.Signer = 0, nil
	w.expect("trust@a trust@b sign@a sign@b!", "")
	w.expectTrusted(2)

	w.want.Settings.Signer = false
	w.expect("3@a! 3@b!", "")
	w.restart(APIServer, "a", "/etc/kubernetes/pki/ca.crt")
	w.expect("", "rewritten manifest")
	w.expectAt(w.now.Add(settleRewrite), "trust@a", "")
	w.expectTrusted(2)
}

func TestANewNodeGetsTheSignerBeforeItsFlags(t *testing.T) {
	w := rotatingWorld(t)
	w.join("c")
	w.expect("trust@c sign@c 2@c!", "")
}
