package kubeadm

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	openshiftv1 "github.com/keelson-dev/keelson/api/openshift/v1"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/kcm"
	"github.com/keelson-dev/keelson/internal/must"
)

func TestTheOrderOfNodes(t *testing.T) {
	for name, c := range map[string]struct {
		nodes         string
		prepare       func(*world)
		jobs, verdict string
	}{
		"one node proves itself":             {"a", func(*world) {}, "1@a!", ""},
		"of two, the standby proves itself":  {"ab", func(*world) {}, "1@b! 1@a!", ""},
		"the proof comes before the leader":  {"abc", func(*world) {}, "1@b 1@c! 1@a!", ""},
		"whichever node leads":               {"abc", func(w *world) { w.Leader = "b.example.test_1" }, "1@a 1@c! 1@b!", ""},
		"a broken node comes first":          {"abc", func(w *world) { w.crash("c") }, "1@c 1@b! 1@a!", ""},
		"a lost node is no spare":            {"abc", func(w *world) { w.setReachable(2, false) }, "1@b! 1@a!", "waits for Node c"},
		"a failed trial goes no further":     {"abc", func(w *world) { w.refuse = failOn("b", OperandFailed, 1) }, "1@b", "revision 1 failed on b: the cause"},
		"a failed proof is taken back":       {"abc", func(w *world) { w.refuse = failOn("c", OperandFailedFallback, 1) }, "1@b 1@c! 2@b! 2@c 2@a", "revision 1 was rolled back on c"},
		"a failure on the last node as well": {"abc", func(w *world) { w.refuse = failOn("a", OperandFailedFallback, 1) }, "1@b 1@c! 1@a! 2@b 2@c! 2@a", "rolled back on a"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, c.nodes)
			w.ask("new")
			c.prepare(w)
			w.expect(c.jobs, c.verdict)
		})
	}
}

func TestAnUpdatedNodeThatFallsIllStopsTheRollout(t *testing.T) {
	w := newWorld(t, "abc")
	w.ask("new")
	w.finish(w.plan())
	w.crash("b")
	w.expect("", "leaves c as it is until the controller manager on b")
	w.ask("mended")
	w.expect("2@b 2@c! 2@a!", "")
}

func TestANodeLeftWithUnprovenSettingsIsNoSpare(t *testing.T) {
	w := newWorld(t, "abc")
	w.ask("first")
	w.finish(w.plan())
	w.Leader = "b_1"
	w.ask("second")
	w.expect("2@b 2@a! 2@c!", "")
}

func TestAFailedRevisionWaitsForAPerson(t *testing.T) {
	w := newWorld(t, "a")
	w.ask("new")
	w.refuse = failOn("a", OperandFailedFallback, 1)
	w.expect("1@a!", "keelson retry")
	w.now = w.now.Add(24 * time.Hour)
	w.expect("", "keelson retry")
	if !fault.IsStall(w.step.Unfinished) {
		t.Error("the verdict is no stall")
	}
	w.want.Retry = "now"
	w.expect("2@a!", "")
}

func TestAFailedInstallerIsRunAgainAfterAGrowingPause(t *testing.T) {
	w := newWorld(t, "a")
	w.ask("new")
	w.refuse = failOn("a", InstallerFailed, 1)
	w.expect("1@a!", "is run again")
	for _, seconds := range []time.Duration{10, 15, 22, 33, 50, 75, 113, 170, 256, 384, 576, 600, 600} {
		w.expectAt(w.now.Add(seconds*time.Second), "1@a!", "is run again")
	}
	w.ask("other")
	w.expect("2@a!", "")
}

func TestARewrittenManifestAndANewNodeGetTheSettings(t *testing.T) {
	w := newWorld(t, "ab")
	w.ask("new")
	w.run()
	w.restart(ControllerManager, "a", "")
	w.expect("", "rewritten manifest")
	w.expectAt(w.now.Add(settleRewrite), "1@a!", "")
	w.join("c")
	w.expect("1@c!", "")
}

func TestOnlyAnEditToOneOfKeelsonsFlagsIsUndone(t *testing.T) {
	w := newWorld(t, "a")
	w.ask("new")
	w.run()
	w.restart(ControllerManager, "a", w.runs("a"))
	w.setFlags("a", "--flag=new", "--other=edited")
	w.expect("", "")
	w.setFlags("a", "--flag=edited")
	w.expect("", "rewritten manifest")
	w.now = w.step.WakeAt
	if w.plan() == nil {
		t.Error("no installer is sent")
	}
}

func TestOldRevisionsAreForgotten(t *testing.T) {
	for limit, want := range map[int32]int{0: 5, 2: 2, -1: 8} {
		w := newWorld(t, "a")
		w.want.SucceededLimit = limit
		for _, value := range "12345678" {
			w.ask(string(value))
			w.run()
		}
		if got := len(w.step.Ledger.Revisions); got != want {
			t.Errorf("the limit %d keeps %d revisions, want %d", limit, got, want)
		}
	}
}

// Whatever happens in between, the last node with proven settings keeps them until others have led.
func TestRandomRolloutsKeepAGoodNodeAndConverge(t *testing.T) {
	for seed := range uint64(40) {
		random, w := rand.New(rand.NewPCG(seed, 0)), newWorld(t, "abc")
		proven := map[string]bool{"": true}
		for range 25 {
			switch random.IntN(8) {
			case 0, 1:
				w.ask([]string{"good", "fine", "bad"}[random.IntN(3)])
			case 2:
				w.Leader = string("abc"[random.IntN(3)]) + "_1"
			case 3:
				w.now = w.now.Add(time.Hour)
			}
			job := w.plan()
			if job == nil {
				continue
			}
			reason := map[bool]string{true: InstallerFailed}[random.IntN(8) == 0]
			if job.Prove && strings.Join(job.Settings.Flags["flag"], "") == "bad" {
				reason = OperandFailedFallback
			}
			spared := false
			for _, node := range w.Nodes {
				spared = spared || node.Name != job.Node && proven[w.runs(node.Name)]
			}
			if !spared && proven[w.runs(job.Node)] && !proven[job.Settings.Digest()] {
				t.Fatalf("seed %d: the last good node %s is given unproven settings:\n%s", seed, job.Node, w.Ledger)
			}
			w.refuse = func(Order) string { return reason }
			w.finish(job)
			if reason == "" && job.Prove {
				proven[job.Settings.Digest()] = true
			}
		}
		w.refuse = nil
		w.ask("last")
		w.run()
		for _, node := range w.Nodes {
			if w.step.Unfinished != nil || w.runs(node.Name) != w.want.Settings.Digest() {
				t.Fatalf("seed %d: %s lacks the last settings (%v):\n%s", seed, node.Name, w.step.Unfinished, w.Ledger)
			}
		}
	}
}

func TestWhatIsRefused(t *testing.T) {
	for _, c := range []struct{ flags, annotation, value, want string }{
		{flags: `{"--v": ["2"]}`, want: "extendedArguments.--v is not the name of a flag"},
		{flags: `{"v": [2]}`, want: "extendedArguments.v must be a list of strings"},
		{flags: `null`, want: "would drop every flag"},
		{flags: `{"leader_elect": ["false"]}`, want: "two controller managers"},
		{flags: `{"cluster-signing-kubelet-client-cert-file": ["x"]}`, annotation: openshiftv1.RotateSignerAnnotation, value: "true", want: "is set by Keelson"},
		{flags: "{}", annotation: openshiftv1.RotateSignerAnnotation, value: "yes", want: `must be "true" or "false"`},
		{flags: "{}", annotation: openshiftv1.SoakAnnotation, value: "15", want: "must be a duration"},
		{flags: "{}", annotation: openshiftv1.SignerLifetimeAnnotation, value: "59m", want: "at least 1h"},
		{flags: "{}", annotation: openshiftv1.KubernetesDirAnnotation, value: "/", want: "absolute path"},
	} {
		spec := kcm.Spec{Overrides: must.Get(kcm.ParseLayer("unsupportedConfigOverrides", []byte(`{"extendedArguments": `+c.flags+`}`)))}
		w := newWorld(t, "ab")
		w.want = Want(spec, map[string]string{c.annotation: c.value}, "keelson:1", 2)
		w.expect("", c.want)
	}
}
