package explain_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/explain"
	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

// views reads everything that tells of an add-on: commands, conditions, an operator's metrics and the page.
type views struct {
	*keelsontest.Env
	t             *testing.T
	operator      *keelsontest.Process
	metrics, page string
}

func startViews(t *testing.T, e *keelsontest.Env) views {
	v := views{Env: e, t: t, operator: e.Operator("--http-address", "127.0.0.1:0")}
	v.metrics = "http://" + regexp.MustCompile(`address=(\S+)`).FindStringSubmatch(v.operator.Stderr())[1] + "/metrics"
	page := e.Start("ui", "--listen", "127.0.0.1:0")
	page.AwaitOutput(t, "Serving")
	v.page = strings.TrimSpace(page.Stdout()) + "api/overview"
	return v
}

func (v views) get(url string) []byte {
	response, err := http.Get(url)
	must.Succeed(v.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must.Succeed(v.t, err)
	return body
}

type namedAccount struct {
	object.Ref
	explain.Account
}

func accountsIn(t *testing.T, result keelsontest.Result) map[string]namedAccount {
	var status struct{ Addons []namedAccount }
	must.Succeed(t, json.Unmarshal([]byte(result.Stdout), &status))
	byName := map[string]namedAccount{}
	for _, each := range status.Addons {
		byName[each.Name] = each
	}
	return byName
}

// expected is what all views must say of one add-on. root is the name of the add-on that has the cause.
type expected struct {
	state       addon.State
	cause, root string
}

var apiVersions = map[string]string{
	"HelmChart": "helm.cattle.io/v1", "HelmRelease": "helm.toolkit.fluxcd.io/v2",
	"Kustomization": "kustomize.toolkit.fluxcd.io/v1", "GitRepository": "source.toolkit.fluxcd.io/v1",
}

func (v views) awaitAgreement(want map[string]expected) {
	v.t.Helper()
	sandboxtest.Eventually(v.t, func() error {
		accounts := accountsIn(v.t, v.OK("status", "-n", "NAMESPACE", "-o", "json"))
		table, metrics := v.OK("status", "-n", "NAMESPACE").Stdout, string(v.get(v.metrics))
		var page struct {
			Overview struct{ Nodes []namedAccount }
		}
		must.Succeed(v.t, json.Unmarshal(v.get(v.page), &page))
		onPage := map[object.Ref]explain.Account{}
		for _, node := range page.Overview.Nodes {
			onPage[node.Ref] = node.Account
		}
		var problems []error
		for name, w := range want {
			a, root := accounts[name], accounts[w.root]
			row := regexp.MustCompile(fmt.Sprintf(`(?m)^%s +\S+ +%s +%s +%s`, name, a.Kind, w.state, regexp.QuoteMeta(a.Message)))
			switch {
			case a.State != w.state || a.Cause != w.cause || (w.root != "" && a.Root != root.ID()) || a.Ready != (w.root == ""):
				problems = append(problems, fmt.Errorf("status says of %s %+v, want %+v", name, a.Account, w))
			case !row.MatchString(table):
				problems = append(problems, fmt.Errorf("the table has no row %s", row))
			case onPage[a.Ref] != a.Account:
				problems = append(problems, fmt.Errorf("the page says of %s %+v, and status %+v", name, onPage[a.Ref], a.Account))
			default:
				problems = append(problems, checkMetrics(metrics, a, root.Ref), v.checkConditions(a))
			}
		}
		return errors.Join(problems...)
	})
}

func checkMetrics(metrics string, a namedAccount, root object.Ref) error {
	bit := map[bool]int{true: 1}
	own := fmt.Sprintf(`kind=%q,name=%q,namespace=%q`, a.GroupKind(), a.Name, a.Namespace)
	cause := fmt.Sprintf("keelson_addon_cause{cause=%q,%s} 1", a.Cause, own)
	blocked := fmt.Sprintf("keelson_addon_blocked{%s,root_kind=%q,root_name=%q,root_namespace=%q} 1", own, root.GroupKind(), root.Name, root.Namespace)
	for series, present := range map[string]bool{
		fmt.Sprintf("keelson_addon_ready{%s} %d", own, bit[a.Ready]):     true,
		fmt.Sprintf("keelson_addon_stalled{%s} %d", own, bit[a.Stalled]): true,
		fmt.Sprintf("keelson_addon_state{%s,state=%q} 1", own, a.State):  true,
		cause:   root == a.Ref,
		blocked: !a.Ready && root != a.Ref,
	} {
		if strings.Contains(metrics, series) != present {
			return fmt.Errorf("the metrics should have %s: %t; they have %q", series, present, regexp.MustCompile(".*"+regexp.QuoteMeta(own)+".*").FindAllString(metrics, -1))
		}
	}
	return nil
}

func (v views) checkConditions(a namedAccount) error {
	stored := v.Object(apiVersions[a.Kind], a.Kind, a.Name)
	ready, reason := stored.Field(keelsontest.Condition("Ready", "status")), stored.Field(keelsontest.Condition("Ready", "reason"))
	message := stored.Field(keelsontest.Condition("Ready", "message"))
	switch {
	case a.State == addon.Ignored: // Its status is left alone too.
	case a.Stored != "" && ready == "True" && strings.Contains(message, a.Message): // Flux's meaning, with the trouble beside it.
	case (ready == "True") != a.Ready, a.Kind == "HelmChart" && reason != string(a.State), a.Root == a.ID() && !strings.Contains(message, a.Message):
		return fmt.Errorf("the Ready condition of %s is %s, %s: %s; status says %+v", a.Name, ready, reason, message, a.Account)
	}
	return nil
}

func helmRelease(name, spec string) string {
	return fmt.Sprintf(`apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: %[1]s, namespace: NAMESPACE}
spec: {interval: 1h, chart: {spec: {chart: ./charts/%[1]s, reconcileStrategy: Revision, sourceRef: {kind: GitRepository, name: repo}}}, %[2]s}`, name, spec)
}

func kustomization(name, source, spec string) string {
	return fmt.Sprintf(`apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: %[1]s, namespace: NAMESPACE}
spec: {interval: 1h, prune: true, path: ./%[1]s, sourceRef: {kind: GitRepository, name: %[2]s}, %[3]s}`, name, source, spec)
}

func gitRepository(name, url string) string {
	return fmt.Sprintf("apiVersion: source.toolkit.fluxcd.io/v1\nkind: GitRepository\nmetadata: {name: %s, namespace: NAMESPACE}\nspec: {interval: 1h, url: %q}", name, url)
}

var fromCheckout = []string{"apply", "-f", "all.yaml", "--name", "NAMESPACE", "--source", "repo=."}

// TestWhyLeadsToEachSortOfCause does the same for the causes.
func TestAllViewsAgreeOnEachState(t *testing.T) {
	e := keelsontest.On(t, sandboxtest.New(t))
	v := startViews(t, e)
	for name, objects := range map[string]string{
		"healthy": configMap("healthy", ""), "starting": deployment("starting", "hold"), "paused": configMap("paused", ""), "unmanaged": configMap("unmanaged", ""),
		"hooked": strings.Replace(failingHook, ": fail}", ": hold}", 1), "held-up": configMap("held-up", ""),
		"leaving": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: leaving, finalizers: [example.com/slow]}", "far": configMap("far", ""),
		"waited": deployment("waited", "crash-loop"), "unwaited": deployment("unwaited", "image-pull"), "after-waited": configMap("after-waited", ""),
	} {
		e.ChartOf(name, objects)
	}
	e.Write("checked/all.yaml", deployment("checked", "crash-loop"))
	e.Write("unchecked/all.yaml", deployment("unchecked", "crash-loop"))
	e.Write("leaving.yaml", helmChart("leaving", ""))
	e.Write("paused.yaml", stream(helmChart("paused", ""), helmChart("unmanaged", "")))
	e.OK("apply", "-f", "leaving.yaml", "--name", "first")
	e.OK("apply", "-f", "paused.yaml", "--name", "second")
	e.OK("suspend", "paused")
	e.Start("delete", "leaving", "--yes")
	e.Create(stream(gitRepository("down", "http://"+closedPort(t)+"/repo"), kustomization("unfetched", "down", "")))
	e.Object("helm.cattle.io/v1", "HelmChart", "unmanaged").Patch(`{"metadata": {"annotations": {"helmcharts.helm.cattle.io/unmanaged": "true"}}}`)
	e.ChartOf("valueless", configMap("valueless", ""))
	e.Write("secretless/all.yaml", configMap("secretless", ""))
	e.Write("behind/all.yaml", configMap("behind", ""))
	e.Write("all.yaml", stream(
		helmChart("healthy", ""), helmChart("starting", ""), helmChart("hooked", ""), helmChart("held-up", "waited"), helmChart("far", "held-up"),
		gitRepository("repo", "https://git.example.com/repo"), helmRelease("waited", ""), helmRelease("unwaited", "install: {disableWait: true}"),
		helmRelease("after-waited", "dependsOn: [{name: waited}]"), kustomization("checked", "repo", "wait: true"), kustomization("unchecked", "repo", ""),
		kustomization("behind", "repo", "dependsOn: [{name: checked}]"),
		kustomization("secretless", "repo", "postBuild: {substituteFrom: [{kind: Secret, name: absent-too}]}"), helmRelease("valueless", "valuesFrom: [{kind: Secret, name: absent}]"),
	))
	apply := e.Start(fromCheckout...)

	v.awaitAgreement(map[string]expected{
		"healthy":      {state: addon.Ready},
		"repo":         {state: addon.Ready},
		"unmanaged":    {state: addon.Ignored},
		"paused":       {state: addon.Suspended},
		"starting":     {addon.Progressing, "Progressing", "starting"},
		"hooked":       {addon.Applying, "Hook", "hooked"},
		"leaving":      {addon.Removing, "Finalizer", "leaving"},
		"down":         {addon.Failed, "SourceUnreachable", "down"},
		"unfetched":    {addon.Waiting, "SourceUnreachable", "down"},
		"waited":       {addon.Degraded, "CrashLoop", "waited"},
		"after-waited": {addon.Waiting, "CrashLoop", "waited"},
		"held-up":      {addon.Waiting, "CrashLoop", "waited"},
		"far":          {addon.Waiting, "CrashLoop", "waited"},
		"unwaited":     {addon.Degraded, "ImagePull", "unwaited"},
		"behind":       {addon.Waiting, "CrashLoop", "checked"},
		"secretless":   {addon.Waiting, "MissingSecret", "secretless"},
		"valueless":    {addon.Waiting, "MissingSecret", "valueless"},
		"checked":      {addon.Degraded, "CrashLoop", "checked"},
		"unchecked":    {addon.Degraded, "CrashLoop", "unchecked"},
	})

	status := e.Run("status", "--exit-code", "-n", "NAMESPACE")
	if status.Code != 1 || strings.Count(status.Stdout, "pod waited-") != 1 || !strings.Contains(status.Stdout, "waits for held-up; the cause is in waited") ||
		!strings.Contains(status.Stderr, "next: waited: Read why the container exits: kubectl logs") {
		t.Errorf("status must fail, and give the cause once: %s", status)
	}
	order := regexp.MustCompile(`(?m)^(repo|waited|held-up|far) `).FindAllString(status.Stdout, -1)
	if got := strings.Join(order, ""); got != "repo waited held-up far " {
		t.Errorf("status has the order %s", got)
	}
	e.OK("status", "--exit-code", "healthy", "paused")
	if alone := e.Run("status", "far"); !strings.Contains(alone.Stdout, "is in a crash loop") {
		t.Errorf("with no row to point to, status must give the cause: %s", alone)
	}
	if result := apply.Interrupt(); strings.Contains(result.Stderr, "next: behind") || !strings.Contains(result.Stderr, "next: checked") {
		t.Errorf("apply must advise on the cause alone: %s", result)
	}

	v.operator.Interrupt()
	e.Create("apiVersion: v1\nkind: Secret\nmetadata: {name: absent, namespace: NAMESPACE}\nstringData: {values.yaml: 'a: 1'}")
	e.Create("apiVersion: v1\nkind: Secret\nmetadata: {name: absent-too, namespace: NAMESPACE}")
	if result := e.OK("status", "secretless", "valueless"); strings.Contains(result.Stdout, "absent") || !strings.Contains(result.Stderr, "Run keelson apply again") {
		t.Errorf("status still misses the Secret: %s", result)
	}
}
