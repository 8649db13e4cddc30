package explain

import (
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/object"
)

func chartRef(name string) object.Ref {
	return object.Ref{Kind: "HelmChart", Namespace: "web", Name: name}
}

func accountOf(viewer Viewer, outcome addon.Outcome) Account {
	return Of(engine.Snapshot{Rows: []engine.Row{{Ref: chartRef("app"), Outcome: outcome}}}).For(viewer).Account(chartRef("app"))
}

// causeTypes reads the constants, so that a new one cannot be left out.
func causeTypes(t *testing.T) (types []fault.CauseType) {
	text, err := os.ReadFile("../fault/cause.go")
	must.Succeed(t, err)
	for _, match := range regexp.MustCompile(`CauseType = "(\w+)"`).FindAllSubmatch(text, -1) {
		types = append(types, fault.CauseType(match[1]))
	}
	if len(types) == 0 {
		t.Fatal("found no cause")
	}
	return types
}

func TestEachStateAndCauseSurvivesItsConditions(t *testing.T) {
	pod, workload := object.NewRef(object.Pod, "web", "app-0"), object.Ref{Group: "apps", Kind: "StatefulSet", Namespace: "web", Name: "app"}
	degrading := "ImagePull OutOfMemory CrashLoop ContainerFailed Unschedulable PodSecurity Quota MissingSecret MissingConfigMap PodsRefused "
	for _, state := range []addon.State{addon.Waiting, addon.Applying, addon.Progressing, addon.Failed, addon.Suspended, addon.Removing} {
		for _, sort := range causeTypes(t) {
			written := addon.Outcome{Status: addon.Status{State: state, Message: "is so", Cause: fault.Cause{Type: sort, Object: pod, Detail: "main", In: workload}}}
			want := state
			if (state == addon.Applying || state == addon.Progressing) && strings.Contains(degrading, string(sort)+" ") {
				want = addon.Degraded
			} else if state == addon.Suspended && sort == fault.RolledBack {
				want = addon.RolledBack
			}
			var status struct {
				Conditions []metav1.Condition `json:"conditions"`
			}
			written.SetConditions(&status.Conditions, 0)
			fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&status)
			must.Succeed(t, err)
			var read addon.Outcome
			read.State, read.Message = addon.RecordedState(object.FromUnstructured(&unstructured.Unstructured{Object: map[string]any{"status": fields}}))
			read.Cause = addon.RecordedCause(map[string]string{addon.AnnotationCause: addon.CauseRecord{Cause: written.Cause}.Annotation()}, read.Message).Cause

			got := accountOf(Viewer{}, written)
			if got.State != want || status.Conditions[0].Reason != string(want) || got.Cause != string(sort) || got.Ready || got != accountOf(Viewer{}, read) {
				t.Errorf("%s with %s: want %s, got %+v, the condition %+v, and from that %+v", state, sort, want, got, status.Conditions[0], accountOf(Viewer{}, read))
			}
		}
	}
}

func TestCommandsInAdviceReachTheRightCluster(t *testing.T) {
	crash := fault.Cause{Type: fault.CrashLoop, Object: object.NewRef(object.Pod, "web", "app-0"), Detail: "main"}
	rollout := object.Ref{Kind: "Rollout", Name: "platform"}
	for _, c := range []struct {
		viewer Viewer
		remote string
		cause  fault.Cause
		want   string
	}{
		{Viewer{}, "", crash, "kubectl logs --previous --namespace web app-0 --container main\n"},
		{Viewer{Context: "prod"}, "", crash, "--container main --context prod\n"},
		{Viewer{Context: "a b;rm", Kubeconfig: "k"}, "", crash, "--kubeconfig k --context 'a b;rm'\n"},
		{Viewer{Context: "hub", Kubeconfig: "k"}, "edge", crash, "--container main --context edge\n"},
		{Viewer{Context: "hub"}, "edge", fault.Cause{}, "keelson retry app --context hub\n"},
		{Viewer{}, "", fault.Cause{Type: fault.AwaitingApproval, Object: rollout, Detail: "prod"}, "keelson fleet approve platform\n"},
		{Viewer{}, "", fault.Cause{Type: fault.Halted, Object: rollout}, "keelson fleet undo platform\n"},
		{Viewer{Context: "hub"}, "", fault.Cause{Type: fault.Halted, Object: rollout, Detail: "edge"}, "keelson status --context edge"},
	} {
		next := accountOf(c.viewer, addon.Outcome{Status: addon.Status{State: addon.Failed, Cause: c.cause}, Context: c.remote}).Next
		if !strings.Contains(next+"\n", c.want) {
			t.Errorf("%+v: got %q", c, next)
		}
	}
}

func TestEveryWaitLeadsToOneAddonThatHasACause(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		rows := make([]engine.Row, 1+random.IntN(12))
		for i := range rows {
			rows[i].Ref, rows[i].Status = chartRef(fmt.Sprint(i)), addon.Status{State: addon.Waiting}
			switch random.IntN(5) {
			case 0:
				rows[i].Status = addon.AllReady
			case 1:
				rows[i].State = addon.Failed
			default: // Cycles and add-ons that do not exist are among these.
				rows[i].WaitsFor = chartRef(fmt.Sprint(random.IntN(len(rows) + 1)))
			}
		}
		snapshot := engine.Snapshot{Rows: rows}
		c := Of(snapshot)
		for _, row := range rows {
			root, chain := c.Root(row.Ref), c.Why(row.Ref).Chain
			if c.Root(root) != root || snapshot.Find(root).Ready != row.Ready || chain[len(chain)-1].Ref != root || root != Of(snapshot).Root(row.Ref) {
				t.Fatalf("seed %d: %s has the root %s and the chain %v", seed, row.Ref, root, chain)
			}
		}
	}
}

func TestABrokenAddonHidesNoBrokenObjectOfItsSet(t *testing.T) {
	set, plain := object.Ref{Kind: "Kustomization", Namespace: "web", Name: "all"}, object.Ref{Kind: "Deployment", Namespace: "web", Name: "plain"}
	failed := addon.Status{State: addon.Failed, Message: "failed"}
	pulling := addon.Status{State: addon.Progressing, Message: "Deployment web/plain cannot pull", Cause: fault.Cause{Type: fault.ImagePull, In: plain}}
	got := Of(engine.Snapshot{Rows: []engine.Row{
		{Ref: chartRef("app"), Outcome: addon.Outcome{Status: failed}},
		{Ref: set, Outcome: addon.Outcome{Status: failed, WaitsFor: chartRef("app"), Set: &addon.SetOutcome{
			Members: []addon.Member{{Ref: chartRef("app"), Status: failed, Addon: true}, {Ref: plain, Status: pulling}},
		}}},
	}}).Account(set)
	if got.Root != set.ID() || got.Object != plain || got.Cause != "ImagePull" || got.Message != pulling.Message {
		t.Errorf("got %+v", got)
	}
}
