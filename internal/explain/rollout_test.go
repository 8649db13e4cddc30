package explain_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/explain"
	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/sandbox"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
	"github.com/keelson-dev/keelson/internal/workflow"
)

// timelineOf returns the last rollout, as a process that only reads works them out.
func timelineOf(e *keelsontest.Env) []explain.Span {
	ctx, cancel := context.WithCancel(e.T.Context())
	defer cancel()
	s := workflow.NewSession(workflow.Settings{}, nil)
	must.Succeed(e.T, s.Connect(ctx, e.Cluster.Config))
	snapshot, err := s.Snapshot(ctx)
	must.Succeed(e.T, err)
	return explain.Of(snapshot).Timeline(snapshot.Rows)
}

func TestAFinishedRolloutStaysAsItWas(t *testing.T) {
	e := keelsontest.On(t, sandboxtest.New(t))
	e.ChartOf("first", deployment("first", ""))
	e.ChartOf("second", deployment("second", ""))
	e.ChartOf("aside", deployment("aside", ""))
	e.Write("all.yaml", stream(helmChart("first", ""), helmChart("second", "first"), helmChart("aside", "")))
	e.Write(".plain/all.yaml", stream(deployment("plain", ""), configMap("settings", "1")))
	operator := e.Operator()
	e.OK("apply", "-f", ".plain", "--name", "plain", "--timeout", "1m")
	e.Apply()

	finished := timelineOf(e)
	if !slices.ContainsFunc(finished, func(s explain.Span) bool { return strings.HasSuffix(s.ID, "/second") }) ||
		slices.ContainsFunc(finished, func(s explain.Span) bool { return s.End.IsZero() || s.Estimated }) {
		t.Fatalf("the rollout is %+v", finished)
	}
	expectUnchanged := func(when string) {
		t.Helper()
		if got, want := must.Get(json.Marshal(timelineOf(e))), must.Get(json.Marshal(finished)); string(got) != string(want) {
			t.Fatalf("%s the rollout is\n%s\nand it was\n%s", when, got, want)
		}
	}
	simulate := func(trouble, ready string) {
		for _, pod := range must.Get(e.Cluster.Client.CoreV1().Pods(e.Namespace).List(t.Context(), metav1.ListOptions{LabelSelector: "app in (aside, plain)"})).Items {
			e.Object("v1", "Pod", pod.Name).Patch(fmt.Sprintf(`{"metadata":{"labels":{%q:%q}}}`, sandbox.SimulateLabel, trouble))
		}
		e.Object("helm.cattle.io/v1", "HelmChart", "aside").Await(keelsontest.Condition("Ready", "status"), ready)
		e.Object("keelson.dev/v1alpha1", "AddonSet", "plain").Await(keelsontest.Condition("Ready", "status"), ready)
		e.Object("keelson.dev/v1alpha1", "AddonSet", e.Namespace).Await(keelsontest.Condition("Ready", "status"), ready)
	}
	simulate("crash-loop", "False")
	expectUnchanged("while pods restart")
	operator.Kill()
	operator = e.Operator()
	simulate("", "True")
	expectUnchanged("after the operator and the pods have restarted")

	settings := e.Object("v1", "ConfigMap", "settings")
	settings.Patch(`{"data":{"key":"edited"}}`)
	settings.Await("{.data.key}", "1")
	settings.Delete()
	settings.Await("{.data.key}", "1")
	expectUnchanged("after drift was repaired")

	// A new revision of a release and of a set each get a new span.
	e.ChartOf("aside", deployment("aside", ""), configMap("more", ""))
	e.Write(".plain/all.yaml", stream(deployment("plain", ""), configMap("settings", "2")))
	last := slices.MaxFunc(finished, func(a, b explain.Span) int { return a.End.Compare(b.End) }).End
	for name, args := range map[string][]string{"aside": {"-f", "."}, "plain": {"-f", ".plain", "--name", "plain"}} {
		e.OK(append([]string{"apply", "--timeout", "1m"}, args...)...)
		spans := timelineOf(e)
		if s := spans[len(spans)-1]; !strings.HasSuffix(s.ID, "/"+name) || !s.Start.After(last) || !s.End.After(s.Start) || s.Estimated || !s.Critical {
			t.Errorf("after a change of %s the rollout is %+v", name, spans)
		}
	}

	// An add-on with no record has an estimated span, and its status is not written to give it one.
	operator.Interrupt()
	e.Object("helm.cattle.io/v1", "HelmChart", "aside").Patch(fmt.Sprintf(
		`{"status":{"conditions":[{"type":"Ready","status":"True","reason":"Ready","message":%q},{"type":"Failed","status":"False"}]}}`,
		e.Object("helm.cattle.io/v1", "HelmChart", "aside").Field(keelsontest.Condition("Ready", "message"))), "status")
	e.ExpectNoWrites(func() { e.Apply() })
	spans := timelineOf(e)
	if at := slices.IndexFunc(spans, func(s explain.Span) bool { return s.Estimated }); at < 0 || !strings.HasSuffix(spans[at].ID, "/aside") || !spans[at].End.After(spans[at].Start) {
		t.Errorf("without a record the rollout is %+v", spans)
	}
}
