package calico_test

import (
	"crypto/x509"
	"encoding/base64"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-dev/keelson/internal/calico"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/pki"
)

// A process has the files that it read when its pod started.
type process struct {
	template string
	leaf     *x509.Certificate
	roots    []byte
}

// mounts are the Secret and the trust bundle of each workload.
var mounts = map[string][2]string{
	nodeID: {"node-certs", "tigera-ca-bundle"}, typhaID: {"typha-certs", "tigera-ca-bundle"},
	goldmaneID: {"goldmane-key-pair", "goldmane-ca-bundle"}, whiskerID: {"whisker-backend-key-pair", "whisker-ca-bundle"},
	apiServerID: {"calico-apiserver-certs", "tigera-ca-bundle"},
}

// A stack runs the Installation and its companions, each at its own pace.
type stack struct {
	*world
	random  *rand.Rand
	running map[string]process
	started []string
	// stuck names a workload whose pod is not replaced.
	stuck string
}

func (s *stack) restart(workload string) bool {
	stored := s.stored[workload]
	if stored == nil || workload == s.stuck {
		return false
	}
	template := at(stored, "spec.template")
	replicas := stored.Object["spec"].(map[string]any)["replicas"]
	status := map[string]any{"replicas": replicas, "readyReplicas": replicas, "availableReplicas": replicas, "updatedReplicas": replicas}
	changed := at(stored, "status.updatedReplicas") == "" && workload != nodeID
	stored.Object["status"] = status
	if workload == nodeID {
		s.setRollout(nodeID, 3)
	}
	if s.running[workload].template == template {
		return changed
	}
	s.running[workload], s.started = process{
		template: template,
		leaf:     pki.FromSecret(as[corev1.Secret](s.T, s.stored["Secret calico-system/"+mounts[workload][0]])).Leaf(),
		roots:    []byte(as[corev1.ConfigMap](s.T, s.stored["ConfigMap calico-system/"+mounts[workload][1]]).Data["tigera-ca-bundle.crt"]),
	}, append(s.started, workload)
	return true
}

// converge takes steps in random order until none changes anything. After each, all peers must trust each other.
func (s *stack) converge() {
	s.Helper()
	steps := []func() bool{func() bool {
		_, rendered := s.plan()
		changed := s.store(rendered)
		if s.running[nodeID].template != at(s.stored[nodeID], "spec.template") {
			s.setRollout(nodeID, 0)
		}
		return changed
	}}
	for _, kind := range calico.Companions() {
		steps = append(steps, func() bool {
			rendered, err := s.renderCompanion(kind, false)
			must.Succeed(s.T, err)
			return s.store(rendered)
		})
	}
	for _, workload := range slices.Sorted(maps.Keys(mounts)) {
		steps = append(steps, func() bool { return s.restart(workload) })
	}
	s.started = nil
	for idle, taken := map[int]bool{}, 0; len(idle) < len(steps); taken++ {
		if taken > 2000 {
			s.Fatal("the rotation does not end")
		}
		i := s.random.IntN(len(steps))
		if idle[i] {
			continue
		}
		if idle[i] = true; steps[i]() {
			clear(idle)
			s.expectTrust()
		}
	}
}

func (s *stack) expectTrust() {
	s.Helper()
	running := maps.Clone(s.running)
	anchors, err := base64.StdEncoding.DecodeString(at(s.stored[apiServiceID], "spec.caBundle"))
	must.Succeed(s.T, err)
	running[apiServiceID] = process{roots: anchors}
	for _, link := range [][2]string{{apiServiceID, apiServerID}, {nodeID, goldmaneID}, {goldmaneID, nodeID}, {whiskerID, goldmaneID}, {goldmaneID, whiskerID}} {
		verifier, presenter, roots := running[link[0]], running[link[1]], x509.NewCertPool()
		if !roots.AppendCertsFromPEM(verifier.roots) || presenter.leaf == nil {
			continue
		}
		if _, err := presenter.leaf.Verify(x509.VerifyOptions{Roots: roots, CurrentTime: s.now}); err != nil {
			s.Fatalf("%s does not trust %s: %v", link[0], link[1], err)
		}
	}
}

func TestCompanionsKeepTrustingEachOther(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3) {
		s := &stack{world: quickstart(t), random: rand.New(rand.NewPCG(seed, 0)), running: map[string]process{}}
		s.converge()
		wantFields(t, s.stored, goldmaneID+" spec.template.metadata.annotations=", whiskerID+" spec.template.metadata.annotations=")

		for name, workload := range map[string]string{"goldmane-key-pair": goldmaneID, "whisker-backend-key-pair": whiskerID, "calico-apiserver-certs": apiServerID} {
			s.requestRotation(name)
			s.converge()
			if !slices.Equal(s.started, []string{workload}) {
				t.Errorf("a new %s restarted %v", name, s.started)
			}
		}

		s.requestRotation("tigera-ca-private")
		s.converge()
		ca := s.pair("tigera-ca-private").Leaf()
		for workload, p := range s.running {
			if roots, _ := pki.ParseBundle(p.roots); p.leaf.CheckSignatureFrom(ca) != nil || (workload != apiServerID && (len(roots) != 1 || !roots[0].Equal(ca))) {
				t.Errorf("seed %d: %s still runs with the old CA", seed, workload)
			}
		}
	}
}

func TestAStuckCompanionHoldsARotationAndNothingElse(t *testing.T) {
	t.Parallel()
	s := &stack{world: quickstart(t), random: rand.New(rand.NewPCG(1, 0)), running: map[string]process{}}
	s.converge()
	s.stuck = whiskerID
	s.requestRotation("tigera-ca-private")
	s.converge()

	certificates, _ := s.plan()
	if rest := calico.Unfinished(s.computed(), s.facts(), certificates); rest != "" || len(certificates.Warnings) != 1 {
		t.Errorf("the Installation %q, with the warnings %v", rest, certificates.Warnings)
	}
	facts := s.factsFor((*calico.Facts).CompanionInputs)
	for kind, want := range map[calico.Companion]string{calico.Goldmane: "", calico.Whisker: "is rotating its CA, at stage Trusting, and waits for whisker"} {
		computed, _, _ := s.computeCompanion(s.stored[string(kind)+" default"], facts)
		if got := calico.Unfinished(computed, facts, must.Get(kind.Certificates(facts, s.now))); got != want {
			t.Errorf("%s: got %q, want %q", kind, got, want)
		}
	}
}
