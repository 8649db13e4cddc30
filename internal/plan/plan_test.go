package plan_test

import (
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/plan"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

const hookJob = `apiVersion: batch/v1
kind: Job
metadata: {name: migrate, annotations: {helm.sh/hook: "pre-install,pre-upgrade"}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: registry.example.com/migrate}]}}}`

func TestABareClusterIsPlannedWithWhatEarlierAddonsBring(t *testing.T) {
	e := keelsontest.On(t, sandboxtest.New(t))
	e.ChartOf("kinds", keelsontest.WidgetCRD)
	e.ChartOf("user", strings.ReplaceAll(widget("first"), "namespace: NAMESPACE", "namespace: fresh"), hookJob)
	e.WriteChart("late", map[string]string{"templates/all.yaml": `{{ if not (lookup "v1" "Secret" "fresh" "token") }}{{ fail "no token" }}{{ end }}`})
	e.Write("all.yaml", stream(helmChart("kinds", ""), helmChart("user", "", "targetNamespace: fresh", "createNamespace: true"), helmChart("late", "user")))

	planned := planOf(e)
	if planned.Summary[plan.Create] != 4 || risksOf(planned) != "" {
		t.Errorf("summary %v and risks %q, want four to create and no risk", planned.Summary, risksOf(planned))
	}
	expectText(t, textOf(e), "+ create HelmChart NAMESPACE/user (user 1.0.0)", "+ Namespace fresh", "+ Widget fresh/first", "* Job fresh/migrate (hook)",
		"? known after apply: its chart does not render yet")
	if code := e.Run("plan", "-f", ".", "--exit-code").Code; code != 2 {
		t.Errorf("exit code %d, want 2", code)
	}
}

func TestAnUpgradeShowsFieldsAndKeysButNoSecretAndNoRandomValue(t *testing.T) {
	e := keelsontest.New(t)
	web := strings.NewReplacer("replicas: 1", "replicas: {{ .Values.replicas }}", "app:1\",", `app:{{ .Values.tag }}", args: ["--token={{ .Values.token }}", "{{ .Values.pin }}"],`).Replace(deployment("web", ""))
	e.ChartOf("web", web, configMap("phase", "{{ .Release.IsUpgrade }} {{ .Release.Revision }}"),
		"apiVersion: v1\nkind: Secret\nmetadata: {name: login}\nstringData: {random: {{ randAlpha 20 }}, token: {{ .Values.token }} }")
	write := func(values, hidden string) {
		e.Write("all.yaml", stream(helmChart("web", "", "valuesContent: '"+values+"'", "valuesSecrets: [{name: hidden, keys: [values]}]"),
			"apiVersion: v1\nkind: Secret\nmetadata: {name: hidden, namespace: NAMESPACE}\nstringData: {values: '"+hidden+"'}"))
	}
	write("{replicas: 1, tag: old, unused: first-content}", "{token: old-token-text, pin: x7}")
	e.Apply()
	expectText(t, textOf(e, "--exit-code"), "No changes")

	write("{replicas: 2, tag: new, unused: second-content}", "{token: new-token-text, pin: y9}")
	expectText(t, textOf(e), "2 to upgrade", "! Deployment NAMESPACE/web: its pods will restart", "~ values: pin, replicas, tag, token, unused",
		"spec.replicas: 1 -> 2", "containers[name=main].image: registry.example.com/app:old -> registry.example.com/app:new",
		"spec.valuesContent.unused: ***", "data.key: false 1 -> true 2", "data.token: ***", "regenerated at each upgrade: data.random", "NOT ~ data.random")
	for _, format := range [][]string{nil, {"-o", "json"}, {"-o", "yaml"}, {"-o", "markdown"}} {
		expectText(t, textOf(e, format...), "NOT token-text", "NOT x7", "NOT y9", "NOT -content", "NOT b2xkLXRva2Vu", "NOT bmV3LXRva2Vu")
	}
}

func TestWhatHurtsIsFlagged(t *testing.T) {
	e := keelsontest.New(t)
	const claim = "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: data}\nspec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"
	e.ChartOf("app", deployment("selector", ""), configMap("shared", "chart"), claim)
	e.Write("all.yaml", stream(helmChart("app", "", "forceConflicts: false"), keelsontest.WidgetCRD))
	e.Apply("--no-wait")
	e.Object("v1", "ConfigMap", "shared").PatchAs("tuner", `{"data": {"key": "tuned"}}`)
	e.Create(configMap("theirs", "x"))

	e.ChartOf("app", strings.ReplaceAll(deployment("selector", ""), "{app: selector", "{app: other"), configMap("shared", "next"), configMap("theirs", "y"))
	e.Write("all.yaml", stream(helmChart("app", "", "forceConflicts: false"), strings.Replace(keelsontest.WidgetCRD, "name: v1", "name: v2", 1)))
	const want = "droppedVersion widgets.NAMESPACE.example.com, otherOwner shared, otherOwner theirs, immutable selector, dataLoss data"
	if got := risksOf(planOf(e)); got != e.Expand(want) {
		t.Errorf("risks: %s\nwant:  %s", got, e.Expand(want))
	}
	expectText(t, textOf(e), `data.key is in conflict with "tuner"`, "spec.selector cannot be changed", "NOT - PersistentVolumeClaim")
	expectText(t, textOf(e, "--allow-data-loss"), "would lose its volume", "- PersistentVolumeClaim NAMESPACE/data")
}

func TestANamespaceThatTheGuardKeepsIsNotShownAsDeleted(t *testing.T) {
	e := keelsontest.New(t)
	e.Write("stays.yaml", configMap("stays", "1"))
	e.Write("goes.yaml", stream("apiVersion: v1\nkind: Namespace\nmetadata: {name: NAMESPACE-data}",
		"apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: data, namespace: NAMESPACE-data}\n"+
			"spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"))
	e.Apply("--no-wait")
	e.Remove("goes.yaml")
	expectText(t, textOf(e, "--prune"), "NOT - Namespace", "NOT - PersistentVolumeClaim", "NOT No changes")
	if result := e.Run("plan", "-f", ".", "--prune", "--exit-code"); result.Code != 2 {
		t.Error(result)
	}
	expectText(t, textOf(e, "--prune", "--allow-data-loss"), "- Namespace NAMESPACE-data", "- PersistentVolumeClaim NAMESPACE-data/data")
}

func TestAMoveShowsTheFieldsThatItRemoves(t *testing.T) {
	e := keelsontest.New(t)
	more := func(name string) string {
		return strings.Replace(configMap(name, "1"), "{key:", "{more: x, key:", 1)
	}
	e.ChartOf("app", more("to-set"))
	e.Write("all.yaml", stream(helmChart("app", ""), more("to-chart")))
	e.Apply()
	e.ChartOf("app", configMap("to-chart", "1"))
	e.Write("all.yaml", stream(helmChart("app", ""), configMap("to-set", "1")))
	if text := textOf(e, "--prune"); strings.Count(text, "- data.more") != 2 {
		t.Errorf("want both to lose data.more in:\n%s", text)
	}
}

func TestMovesAdoptionsAndRemovals(t *testing.T) {
	e := keelsontest.New(t)
	e.ChartOf("old", configMap("moving", "1"), configMap("leaving", "1"))
	e.ChartOf("new", configMap("staying", "1"))
	e.Write("all.yaml", stream(helmChart("old", ""), helmChart("new", "")))
	e.Apply()
	e.Create(configMap("found", "1"))
	e.ChartOf("new", configMap("staying", "1"), configMap("moving", "1"))
	e.Write("all.yaml", stream(helmChart("new", ""), configMap("found", "1")))

	expectText(t, textOf(e, "--prune"), "1 to remove", "> ConfigMap NAMESPACE/moving, from HelmChart NAMESPACE/old", "= ConfigMap NAMESPACE/found",
		"- remove HelmChart NAMESPACE/old", "- ConfigMap NAMESPACE/leaving", "NOT - ConfigMap NAMESPACE/moving")
	expectText(t, textOf(e), "HelmChart NAMESPACE/old is no longer in the manifests, and is not pruned", "NOT remove")
}

func TestMarkdownKeepsTextAsText(t *testing.T) {
	e := keelsontest.New(t)
	e.Write("all.yaml", configMap("page", "plain"))
	e.Apply()
	e.Write("all.yaml", configMap("page", "one\n```\n<b>@all</b>\x1b[2J"))
	expectText(t, textOf(e, "-o", "markdown"), "````diff\n", "+         <b>@all</b> [2J\n````\n", "NOT \x1b")
}
