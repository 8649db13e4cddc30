package explain_test

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/explain"
	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

// The tests share a cluster and so its lease, and run one at a time.
func TestMain(m *testing.M) { os.Exit(keelsontest.Main(m)) }

var stream, helmChart, configMap, deployment = keelsontest.Stream, keelsontest.HelmChart, keelsontest.ConfigMap, keelsontest.Deployment

const (
	failingHook = `apiVersion: batch/v1
kind: Job
metadata: {name: migrate, annotations: {helm.sh/hook: pre-install}}
spec:
  backoffLimit: 0
  template:
    metadata: {labels: {` + sandbox.SimulateLabel + `: fail}}
    spec: {restartPolicy: Never, containers: [{name: main, image: registry.example.com/migrate}]}`
	webhook = `apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: NAMESPACE}
webhooks:
- name: check.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {service: {namespace: NAMESPACE, name: nobody}}
  rules: [{apiGroups: [none.example.com], apiVersions: [v1], operations: [CREATE], resources: ["*"]}]`
	apiService = `apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.served.example.com}
spec: {group: served.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 100, service: {namespace: NAMESPACE, name: nobody}}`
	strictNamespace = "apiVersion: v1\nkind: Namespace\nmetadata: {name: NAMESPACE-strict, labels: {pod-security.kubernetes.io/enforce: restricted}}"
	fullNamespace   = "apiVersion: v1\nkind: Namespace\nmetadata: {name: NAMESPACE-full}\n---\n" +
		"apiVersion: v1\nkind: ResourceQuota\nmetadata: {name: none-left, namespace: NAMESPACE-full}\nspec: {hard: {pods: '0'}}"
)

func elsewhere(manifest, suffix string) string {
	return strings.ReplaceAll(manifest, "namespace: NAMESPACE", "namespace: NAMESPACE-"+suffix)
}

func closedPort(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}

func TestWhyLeadsToEachSortOfCause(t *testing.T) {
	e := keelsontest.New(t)
	v := startViews(t, e)
	e.ChartOf("conflict", configMap("contested", "{{ .Values.value }}"))
	e.Write("all.yaml", stream(helmChart("conflict", "", "set: {value: first}"), strictNamespace, fullNamespace))
	e.Apply()
	e.Object("v1", "ConfigMap", "contested").PatchAs("tuner", `{"data": {"key": "tuned"}}`)
	e.Create(fmt.Sprintf("apiVersion: helm.cattle.io/v1\nkind: HelmChart\nmetadata: {name: source, namespace: NAMESPACE}\nspec: {chart: app, repo: 'http://%s'}", closedPort(t)))

	cases := []struct {
		state                                addon.State
		name, chart, spec, cause, says, next string
	}{
		{addon.Degraded, "pull", deployment("pull", "image-pull"), "", "ImagePull", "Deployment NAMESPACE/pull has 0 of 1 ready: pod pull-", "image's name"},
		{addon.Degraded, "crash", deployment("crash", "crash-loop"), "", "CrashLoop", "container main is in a crash loop", "kubectl logs --previous --namespace NAMESPACE crash-"},
		{addon.Degraded, "large", strings.Replace(deployment("large", ""), "cpu: 0.1", "cpu: 9999", 1), "", "Unschedulable", "Insufficient cpu", "Add a node"},
		{addon.Degraded, "strict", elsewhere(deployment("strict", ""), "strict"), "", "PodSecurity", `violates PodSecurity "restricted`, "security context"},
		{addon.Degraded, "full", elsewhere(deployment("full", ""), "full"), "", "Quota", "exceeded quota: none-left", "Raise ResourceQuota none-left"},
		{addon.Failed, "hook", failingHook, "failurePolicy: abort", "Hook", "Job NAMESPACE/migrate failed", "kubectl logs --namespace NAMESPACE Job/migrate"},
		{addon.Progressing, "webhook", webhook, "", "Webhook", "no ready endpoints behind Service NAMESPACE/nobody", "webhook's Service"},
		{addon.Progressing, "served", apiService, "", "APIService", "v1.served.example.com is not available", "describe apiservice v1.served.example.com"},
		{addon.Waiting, "kind", keelsontest.Widget("first"), "", "MissingCRD", "waits for the CRD of Widget", "provides this kind"},
		{addon.Waiting, "secret", configMap("unused", ""), "valuesSecrets: [{name: absent, keys: [values]}]", "MissingSecret", "Secret NAMESPACE/absent", "Create Secret NAMESPACE/absent"},
		{addon.Failed, "conflict", configMap("contested", "{{ .Values.value }}"), "set: {value: second}, forceConflicts: false", "FieldConflict", `conflict with "tuner"`, "Stop tuner"},
		{addon.Failed, "source", "", "", "SourceUnreachable", "connection refused", "source's address"},
	}
	documents := []string{strictNamespace, fullNamespace}
	for _, c := range cases {
		if c.chart != "" {
			e.ChartOf(c.name, c.chart)
			documents = append(documents, strings.Replace(helmChart(c.name, "", c.spec), "{, ", "{", 1))
		}
		e.ChartOf("after-"+c.name, configMap("after-"+c.name, ""))
		documents = append(documents, helmChart("after-"+c.name, c.name))
	}
	e.ChartOf("last", configMap("last", ""))
	e.Write("all.yaml", stream(append(documents, helmChart("last", "after-pull"))...))
	e.Start("apply", "-f", ".")

	for _, c := range cases {
		e.Object("helm.cattle.io/v1", "HelmChart", c.name).AwaitContains(keelsontest.Condition("Ready", "message"), e.Expand(c.says))
		sandboxtest.Eventually(t, func() error {
			var answer explain.Answer
			if err := json.Unmarshal([]byte(e.OK("why", "after-"+c.name, "-o", "json").Stdout), &answer); err != nil {
				return err
			}
			if answer.Cause != c.cause || !strings.HasPrefix(answer.Summary, "after-"+c.name+" waits for "+c.name+": ") ||
				!strings.Contains(answer.Summary, e.Expand(c.says)) || !strings.Contains(answer.Next, e.Expand(c.next)) {
				return fmt.Errorf("want the cause %s, %q and %q, got %+v", c.cause, c.says, c.next, answer)
			}
			return nil
		})
	}
	want := map[string]expected{"last": {addon.Waiting, "ImagePull", "pull"}}
	for _, c := range cases {
		want[c.name], want["after-"+c.name] = expected{c.state, c.cause, c.name}, expected{addon.Waiting, c.cause, c.name}
	}
	v.awaitAgreement(want)
	// The command cannot work this one out itself, and so does not depend on the operator's words.
	source := e.Object("helm.cattle.io/v1", "HelmChart", "source")
	v.operator.Interrupt()
	source.Patch(`{"status": {"conditions": [{"type": "Ready", "status": "False", "reason": "Failed", "message": "in other words"}]}}`, "status")
	if answer := e.OK("why", "source", "-o", "json").Stdout; !strings.Contains(answer, "in other words") || !strings.Contains(answer, `"SourceUnreachable"`) {
		t.Errorf("after a rewording, why says:\n%s", answer)
	}
	text := e.OK("why", "last").Stdout
	if !strings.HasPrefix(text, "last waits for after-pull, which waits for pull: Deployment ") || !strings.Contains(text, "image pull failed") ||
		!strings.Contains(text, "waits for after-pull (depends-on)") || !strings.Contains(text, "\nNext: Check the image") {
		t.Errorf("why last says:\n%s", text)
	}
}

func TestGraphGivesTheReasonOfEachEdge(t *testing.T) {
	e := keelsontest.Offline(t)
	e.ChartOf("kinds", keelsontest.WidgetCRD)
	e.ChartOf("user", keelsontest.Widget("first"))
	e.ChartOf("last", configMap("last", ""))
	odd := `apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: 'a"<b>', annotations: {keelson.dev/depends-on: last}}`
	e.Write("all.yaml", stream(helmChart("kinds", ""), helmChart("user", ""), helmChart("last", "user, kinds"), odd, configMap("unrelated", "")))

	tree := strings.Join(strings.Fields(e.OK("graph", "-f", ".").Stdout), " ")
	if want := e.Expand(`ClusterRole a"<b> - └─ HelmChart NAMESPACE/last depends-on ├─ HelmChart NAMESPACE/kinds depends-on ` +
		`└─ HelmChart NAMESPACE/user depends-on └─ HelmChart NAMESPACE/kinds CRD Widget.NAMESPACE.example.com`); tree != want {
		t.Errorf("the tree is\n%s\nwant\n%s", tree, want)
	}
	for format, want := range map[string]string{
		"dot":     `"HelmChart.helm.cattle.io/NAMESPACE/last" -> "ClusterRole.rbac.authorization.k8s.io/a\"<b>" [label="depends-on"`,
		"mermaid": `n3["a#34;#60;b#62;<br>ClusterRole"]` + "\n" + `  n0 -->|"CRD Widget.NAMESPACE.example.com"| n1`,
	} {
		if got := e.OK("graph", "-f", ".", "-o", format).Stdout; !strings.Contains(got, e.Expand(want)) {
			t.Errorf("want %s in:\n%s", want, got)
		}
	}
}

func TestHistoryAndWatchFollowAnAddon(t *testing.T) {
	e := keelsontest.On(t, sandboxtest.New(t))
	watch := e.Start("status", "--watch")
	e.ChartOf("app", configMap("app", "{{ .Values.value }}"))
	for _, value := range []string{"one", "two"} {
		e.Write("all.yaml", helmChart("app", "", "set: {value: "+value+"}"))
		e.Apply()
	}
	var history explain.History
	if err := json.Unmarshal([]byte(e.OK("history", "app", "-o", "json").Stdout), &history); err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, revision := range history.Revisions {
		got = append(got, fmt.Sprint(revision.Number, " ", revision.Status))
	}
	for _, event := range history.Events {
		got = append(got, event.Reason)
	}
	if want := "1 superseded, 2 deployed, Installed, Upgraded"; strings.Join(got, ", ") != want {
		t.Errorf("the history is %v, want %s", got, want)
	}
	// The watch began before the cluster knew any of Keelson's kinds.
	sandboxtest.Eventually(t, func() error {
		if shown := watch.Stdout(); !strings.Contains(shown, "app  revision 2 of app 1.0.0") {
			return fmt.Errorf("the watch has shown:\n%s", shown)
		}
		return nil
	})
	if result := watch.Interrupt(); result.Code != 0 {
		t.Error(result)
	}
}
