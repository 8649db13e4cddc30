package fleet

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
)

// game is a Rollout over the clusters a to e, with a clock. Nothing but its status lasts between steps.
type game struct {
	rollout  keelsonv1.Rollout
	clusters []Cluster
	now      time.Time
}

func newGame(t *testing.T, waves string) *game {
	t.Helper()
	g := &game{now: time.Unix(1e9, 0)}
	if err := yaml.UnmarshalStrict([]byte(waves), &g.rollout.Spec.Waves); err != nil {
		t.Fatal(err)
	}
	for _, name := range strings.Split("abcde", "") {
		g.clusters = append(g.clusters, Cluster{Name: name})
	}
	return g
}

func (g *game) advance(findings map[string]Finding) {
	g.rollout.Status = NewPlan(&g.rollout, g.clusters).Advance(findings, g.now)
}

// step plays words such as "a:ready", "+10m" and "retry", and returns each cluster's state and the phase.
func (g *game) step(words string) string {
	findings := map[string]Finding{}
	for word := range strings.FieldsSeq(words) {
		name, detail, _ := strings.Cut(word, ":")
		switch later, err := time.ParseDuration(word); {
		case err == nil:
			g.now = g.now.Add(later)
		case name == "retry":
			g.rollout.Annotations = map[string]string{keelsonv1.AnnotationRetry: "now"}
		case name == "revision":
			g.rollout.Spec.Template.Content = detail
		case name == "approve":
			g.rollout.Spec.Approved = append(g.rollout.Spec.Approved, approval(RevisionOf(g.rollout.Spec.Template), detail))
		default:
			verdict := map[string]Verdict{"up": Reachable, "down": Unreachable, "unready": Unready, "ready": Ready, "failed": Failed}[detail]
			for _, cluster := range name {
				findings[string(cluster)] = Finding{Verdict: verdict, At: g.now}
			}
		}
	}
	g.advance(findings)
	var states string
	for _, c := range g.rollout.Status.Clusters {
		states += string(c.State[0])
	}
	return states + " " + string(g.rollout.Status.Phase)
}

func TestAdvance(t *testing.T) {
	for name, test := range map[string]struct {
		waves string
		// steps holds pairs of what happens, and of the initial of each cluster's state afterwards.
		steps []string
	}{
		"one canary by default": {"[]", []string{
			"", "APPPP Progressing", "a:ready", "RAAAA Progressing", "bcde:ready", "RRRRR Complete",
			"b:failed", "RDRRR Halted", "b:down", "RDRRR Halted", "b:ready", "RRRRR Complete", "b:down", "RURRR Incomplete", "b:ready", "RRRRR Complete",
		}},
		"limits": {"[{name: all, maxConcurrent: 2, maxFailures: 1}]", []string{
			"", "AAPPP Progressing", "a:failed", "FAAPP Progressing", "b:failed", "FFAPP Halted", "c:ready ab:ready", "FFRPP Halted",
			"retry", "AARPP Progressing", "a:ready b:failed", "RFRAA Progressing", "de:ready", "RFRRR Incomplete",
		}},
		"soak": {"[{name: canary, size: 1, soak: 10m}]", []string{
			"", "APPPP Progressing", "a:ready", "SPPPP Progressing", "+9m a:ready", "SPPPP Progressing",
			"+2m", "SPPPP Progressing", "a:ready", "RAAAA Progressing",
		}},
		"a canary that does not stay ready": {"[{name: canary, size: 1, soak: 10m}]", []string{
			"", "APPPP Progressing", "a:ready", "SPPPP Progressing", "+5m a:unready", "FPPPP Halted", "+1h a:ready", "FPPPP Halted",
			"revision:fix", "APPPP Progressing",
		}},
		"one cluster stands in for canaries that are down, and soaks for them": {"[{name: canary, size: 1, soak: 10m}]", []string{
			"a:down", "UAPPP Progressing", "b:ready", "USPPP Progressing", "+11m b:ready", "URAAA Progressing",
			"cde:ready", "URRRR Incomplete", "a:up", "ARRRR Progressing", "a:ready", "RRRRR Complete",
		}},
		"a stand-in may not fail": {"[{name: canary, clusters: [nobody]}, {name: all, maxFailures: 3}]", []string{
			"", "APPPP Progressing", "a:failed", "FPPPP Halted",
		}},
		"a cluster that comes back gets no halted revision": {"[{name: canary, size: 2}]", []string{
			"b:down", "AUPPP Progressing", "a:failed", "FUPPP Halted", "b:up", "FPPPP Halted",
		}},
		"a cluster lost under the revision": {"[]", []string{
			"", "APPPP Progressing", "a:unready", "APPPP Progressing", "a:down", "LPPPP Halted", "a:ready", "RAAAA Progressing",
			"b:down", "RUAAA Progressing",
		}},
		"an outage skips no approval": {"[{name: canary, size: 1}, {name: gated, size: 1, approval: true}]", []string{
			"b:down", "AUPPP Progressing", "a:ready", "RUPPP AwaitingApproval", "approve:gated", "RUAAA Progressing",
		}},
		"going back needs neither soak nor approval": {"[{name: canary, size: 1, soak: 1m}, {name: all, approval: true}]", []string{
			"revision:one approve:all", "APPPP Progressing", "a:ready", "SPPPP Progressing", "+2m a:ready", "RAAAA Progressing", "bcde:ready", "RRRRR Complete",
			"revision:two", "APPPP Progressing", "a:ready", "SPPPP Progressing", "+2m a:ready", "RPPPP AwaitingApproval",
			"revision:one", "APPPP Progressing", "a:ready", "RAAAA Progressing",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			g := newGame(t, test.waves)
			for i := 0; i < len(test.steps); i += 2 {
				if got := g.step(test.steps[i]); got != test.steps[i+1] {
					t.Fatalf("after step %d, %q: got %s, want %s", i/2+1, test.steps[i], got, test.steps[i+1])
				}
			}
		})
	}
}

// However clusters come and go, a revision that no cluster can take is tried on the canaries and on
// at most one cluster at a time beyond them, and a good one reaches all within the limit.
func TestOutagesBreakNoLimit(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		limit, bad := 1+random.IntN(3), seed%2 == 0
		g := newGame(t, fmt.Sprintf("[{name: canary, size: 1, soak: 1m}, {name: all, maxConcurrent: %d, maxFailures: 2}]", limit))
		for step := range 60 {
			findings := map[string]Finding{}
			for _, c := range g.rollout.Status.Clusters {
				verdict := Reachable
				switch {
				case step < 30 && random.IntN(4) == 0:
					verdict = Unreachable
				case c.Digest != "" && bad:
					verdict = Failed
				case c.Digest != "":
					verdict = Ready
				}
				findings[c.Name] = Finding{Verdict: verdict, At: g.now}
			}
			g.advance(findings)
			g.now = g.now.Add(30 * time.Second)
			rest := g.rollout.Status.Clusters[1:]
			if Count(rest, keelsonv1.ClusterApplying) > limit || (bad && Count(rest, keelsonv1.ClusterApplying, keelsonv1.ClusterFailed) > 1) {
				t.Fatalf("seed %d, step %d: %+v", seed, step, g.rollout.Status.Clusters)
			}
		}
		settled := *g.rollout.Status.DeepCopy()
		if want := map[bool]keelsonv1.RolloutPhase{true: keelsonv1.RolloutHalted, false: keelsonv1.RolloutComplete}[bad]; settled.Phase != want || (len(settled.History) == 0) != bad {
			t.Fatalf("seed %d ended as %+v", seed, settled)
		}
		g.step("+1h")
		if !reflect.DeepEqual(settled, g.rollout.Status) {
			t.Fatalf("seed %d: the status moved with time alone", seed)
		}
	}
}

func TestALabelGivesOnlyItsClusterANewTurn(t *testing.T) {
	g := newGame(t, "[{name: all}]")
	g.rollout.Spec.Template.VariablesFromLabels = map[string]string{"ZONE": "zone"}
	g.step("")
	g.step("abcde:ready")
	g.clusters[1].Labels, g.clusters[2].Labels = map[string]string{"zone": "north"}, map[string]string{"other": "label"}
	if got := g.step(""); got != "RARRR Progressing" {
		t.Errorf("got %s", got)
	}
}

func TestTheStatusOfALargeFleetCanBeStored(t *testing.T) {
	g := newGame(t, "[{name: production, maxConcurrent: 3500, maxFailures: 3500}]")
	g.clusters = slices.Repeat(g.clusters[:1], 3500)
	findings := map[string]Finding{}
	for i := range g.clusters {
		g.clusters[i].Name = fmt.Sprintf("edge-cluster-in-a-store-%05d", i)
		findings[g.clusters[i].Name] = Finding{Verdict: Failed, Message: strings.Repeat("long ", 400)}
	}
	g.advance(nil)
	g.advance(findings)
	const etcdLimit = 1500 << 10
	if data, _ := yaml.Marshal(g.rollout.Status); len(data) > etcdLimit/2 || Count(g.rollout.Status.Clusters, keelsonv1.ClusterFailed) != 3500 {
		t.Errorf("the status takes %d bytes", len(data))
	}
}
