package helmrelease_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/plan"
	"github.com/keelson-dev/keelson/internal/workflow"
)

// observedDrift returns, as JSON, the drift that an engine which only observes finds in the namespace's add-ons.
func (w *world) observedDrift() string {
	w.T.Helper()
	session := workflow.NewSession(workflow.Settings{}, nil)
	must.Succeed(w.T, session.Connect(w.T.Context(), w.Cluster.Config))
	var snapshot engine.Snapshot
	w.ExpectNoWrites(func() { snapshot = must.Get(session.Snapshot(w.T.Context())) })
	var drifts []plan.Drift
	for _, row := range snapshot.Rows {
		if row.Ref.Namespace == w.Namespace || row.Ref.Name == w.Namespace {
			drifts = append(drifts, must.Get(plan.DriftOf(w.T.Context(), row, snapshot.Rows))...)
		}
	}
	return string(must.Get(json.Marshal(drifts)))
}

func (w *world) expectText(text string, parts ...string) {
	w.T.Helper()
	for _, part := range parts {
		if absent, negated := strings.CutPrefix(w.Expand(part), "NOT "); strings.Contains(text, absent) == negated {
			w.T.Errorf("want %q in:\n%s", part, text)
		}
	}
}

func (w *world) expectPlan(code int, parts ...string) {
	w.T.Helper()
	result := w.Run("plan", "-f", ".", "--exit-code")
	if result.Code != code {
		w.T.Errorf("want exit code %d: %s", code, result)
	}
	w.expectText(result.Stdout, parts...)
}

func TestDriftThatIsNotRepairedIsShownAndFailsApply(t *testing.T) {
	w := newWorld(t)
	w.repo.Add(chart(t, "app", "1.0.0", map[string]string{
		"templates/derived.yaml": "{{ with .Values.login }}\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: derived}\ndata: {word: {{ upper . }} }\n{{ end }}",
	}))
	write := func(fields ...string) {
		w.Write("all.yaml", w.repository()+helmRelease("app", append(fields, "valuesFrom: [{kind: Secret, name: values}]")...)+helmRelease("user", "dependsOn: [{name: app}]")+
			"---\napiVersion: v1\nkind: Secret\nmetadata: {name: values, namespace: NAMESPACE}\nstringData: {values.yaml: 'login: hunter2'}\n")
	}
	apply := []string{"apply", "-f", ".", "--timeout", "1m"}
	write()
	w.Apply()
	w.expectText(w.observedDrift(), "null")
	conditions := w.release("app").Field("{.status.conditions}")

	w.config("app").PatchAs("tuner", `{"data": {"version": "tuned"}}`)
	w.expectPlan(0, "keeps fields that tuner changed", "data.version: tuned -> 1.0.0")
	w.expectText(w.observedDrift(), `{"path":"data.version","before":"tuned","after":"1.0.0"}`)
	w.Apply()

	w.config("app").Patch(`{"data": {"message": "edited"}}`)
	w.config("derived").Patch(`{"data": {"word": "HUNTER3"}}`)
	w.expectPlan(2, "differs from its manifests", "data.message: edited -> default", "data.word: ***", "NOT HUNTER")
	w.expectText(w.observedDrift(), `{"path":"data.message","before":"edited","after":"default"}`, `{"path":"data.word","before":"***","after":"***"}`, "NOT HUNTER")
	w.ExpectNoWrites(func() { w.Fails(apply, "ConfigMap NAMESPACE/app has drifted", "driftDetection.mode: enabled") })
	w.release("app").Expect("{.status.conditions}", conditions)
	request(w.release("user"), "now", "forceAt")
	w.Fails(apply, "has drifted")
	w.ExpectHistory("user", "1 superseded, 2 deployed")

	write("driftDetection: {ignore: [{paths: [/data/message]}]}")
	w.config("derived").Patch(`{"metadata": {"labels": {"helm.toolkit.fluxcd.io/driftDetection": "disabled"}}}`)
	w.Apply()
	w.expectPlan(0, "NOT data.message")

	write("driftDetection: {mode: enabled}")
	w.expectPlan(2, "~ ConfigMap NAMESPACE/app", "NOT apply will fail")
	w.Apply()
	w.config("app").Expect("{.data.message} {.data.version}", "default tuned")
	w.ExpectHistory("app", "1 deployed")

	w.config("app").Patch(`{"data": {"message": "edited"}}`)
	w.Object("v1", "Secret", "values").Patch(`{"metadata": {"labels": {"a": "b"}}, "stringData": {"values.yaml": "login: hunter2 "}}`)
	w.expectText(w.observedDrift(), `"before":"edited"`, `"kind":"Secret"`, "keelson apply or the operator restores it", "NOT hunter2")
	w.Object("v1", "Secret", "values").Delete()
	w.expectText(w.observedDrift(), `"name":"values","missing":true`)
	w.Apply()
	w.OK("delete", "-f", ".", "--timeout", "1m")
}
