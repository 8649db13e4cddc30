package explain_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/explain"
	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/sandbox"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

// simulate changes what the pods of a Deployment do, and leaves its template as it is.
func simulate(t *testing.T, e *keelsontest.Env, app, trouble string) {
	pods := e.Cluster.Client.CoreV1().Pods(e.Namespace)
	found, err := pods.List(t.Context(), metav1.ListOptions{LabelSelector: "app=" + app})
	must.Succeed(t, err)
	for _, pod := range found.Items {
		_, err := pods.Patch(t.Context(), pod.Name, types.MergePatchType, fmt.Appendf(nil, `{"metadata": {"labels": {%q: %q}}}`, sandbox.SimulateLabel, trouble), metav1.PatchOptions{})
		must.Succeed(t, err)
	}
}

func TestAWaitThatHasEndedIsNotQuoted(t *testing.T) {
	e := keelsontest.On(t, sandboxtest.New(t))
	for _, name := range []string{"after-chart", "after-release"} {
		e.ChartOf(name, configMap(name, ""))
	}
	e.ChartOf("chart", deployment("chart", "image-pull"))
	e.ChartOf("release", deployment("release", "image-pull"))
	plain := "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: plain, namespace: NAMESPACE, annotations: {keelson.dev/depends-on: chart}}"
	e.Write("all.yaml", stream(helmChart("chart", ""), helmChart("after-chart", "chart"), plain,
		gitRepository("repo", "https://git.example.com/repo"), helmRelease("release", ""), helmRelease("after-release", "dependsOn: [{name: release}]")))
	apply := e.Start(fromCheckout...)
	e.Object("helm.cattle.io/v1", "HelmChart", "after-chart").AwaitContains(keelsontest.Condition("Ready", "message"), "image pull failed")
	e.Object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "after-release").AwaitContains(keelsontest.Condition("Ready", "message"), "image pull failed")
	apply.AwaitOutput(t, "Degraded     chart  Deployment")
	result := apply.Interrupt()
	for line := range strings.Lines(result.Stderr) {
		if strings.Contains(line, "after-") && strings.Contains(line, "image pull") {
			t.Errorf("a dependant repeats the cause: %s", line)
		}
	}
	if !strings.Contains(result.Stderr, "next: chart") {
		t.Errorf("apply gives no next step: %s", result)
	}

	simulate(t, e, "chart", "")
	simulate(t, e, "release", "")
	sandboxtest.Eventually(t, func() error {
		result := e.OK("status", "-o", "json")
		accounts := accountsIn(t, result)
		if strings.Contains(result.Stdout, "image pull") || !accounts["chart"].Ready || !strings.Contains(accounts["chart"].Stored, "kubectl shows it as not ready") {
			return fmt.Errorf("status is out of date: %s", result)
		}
		for _, name := range []string{"after-chart", "release", "after-release", e.Namespace} {
			if a := accounts[name]; a.Ready || !strings.HasPrefix(a.Next, "Run keelson apply again") {
				return fmt.Errorf("status says of %s: %+v", name, a)
			}
		}
		return nil
	})
	e.OK(fromCheckout...)
	e.OK("status", "--exit-code")
	e.Object("v1", "ConfigMap", "after-release").Patch(`{"data": {"key": "edited"}}`)
	e.Fails([]string{"status", "--exit-code"}, "drift: after-release: ConfigMap NAMESPACE/after-release")
	if result := e.OK("why", "after-release"); !strings.Contains(result.Stderr, "has drifted") {
		t.Errorf("why hides the drift: %s", result)
	}

	e.Write("plain.yaml", deployment("broken", "crash-loop"))
	e.Start("apply", "-f", "plain.yaml", "--name", "plain")
	sandboxtest.Eventually(t, func() error {
		status, why := e.OK("status", "-n", "NAMESPACE"), e.Run("why", "broken")
		if !strings.Contains(status.Stdout, "crash loop") || !strings.Contains(why.Stdout, "crash loop") {
			return fmt.Errorf("a plain object's trouble is hidden: %s\n%s", status, why)
		}
		return nil
	})
}

func TestStatusJudgesLiveObjectsWithoutTheirSource(t *testing.T) {
	e := keelsontest.On(t, sandboxtest.New(t))
	repo := sourcetest.NewGitServer(t, sourcetest.Options{}).NewRepo("repo")
	commit := repo.Commit("master", map[string]string{
		"plain/all.yaml":                   e.Expand(deployment("plain", "")),
		"charts/packed/Chart.yaml":         "{apiVersion: v2, name: packed, version: 1.0.0}",
		"charts/packed/templates/all.yaml": e.Expand(deployment("packed", "")),
	})
	e.Write("all.yaml", stream(gitRepository("repo", repo.URL), kustomization("plain", "repo", "wait: true"), helmRelease("packed", "")))
	e.Apply()
	expect := func(state addon.State) {
		t.Helper()
		e.Vars = append(e.Vars, "KEELSON_CACHE_DIR="+t.TempDir())
		sandboxtest.Eventually(t, func() error {
			accounts := accountsIn(t, e.OK("status", "-o", "json"))
			if accounts["plain"].State != state || accounts["packed"].State != state || !strings.Contains(accounts["repo"].Message, commit) {
				return fmt.Errorf("want %s and the revision %s, got %+v", state, commit, accounts)
			}
			return nil
		})
	}
	simulate(t, e, "plain", "crash-loop")
	simulate(t, e, "packed", "crash-loop")
	expect(addon.Degraded)

	operator := e.Operator()
	e.Object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "plain").AwaitContains(keelsontest.Condition("Ready", "message"), "crash loop")
	e.Object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "packed").AwaitContains(keelsontest.Condition("Ready", "message"), "crash loop")
	operator.Interrupt()
	simulate(t, e, "plain", "")
	simulate(t, e, "packed", "")
	expect(addon.Ready)
}

func TestARollbackIsToldWithoutItsPods(t *testing.T) {
	e := keelsontest.On(t, sandboxtest.New(t))
	e.Write("all.yaml", stream(gitRepository("repo", "https://git.example.com/repo"),
		helmRelease("app", "upgrade: {timeout: 8s, remediation: {remediateLastFailure: true}}, rollback: {timeout: 5m}")))
	e.ChartOf("app", deployment("app", ""))
	e.OK(fromCheckout...)
	e.ChartOf("app", deployment("app", "crash-loop"))
	for range 2 { // The second process has only Helm's record to go by.
		e.Fails(fromCheckout, "was rolled back to app", "is in a crash loop")
		result := e.OK("why", "app", "-o", "json")
		var answer explain.Answer
		must.Succeed(t, json.Unmarshal([]byte(result.Stdout), &answer))
		if answer.Cause != "CrashLoop" || !strings.Contains(answer.Summary, "was rolled back") || !strings.Contains(answer.Next, "keelson retry app") ||
			strings.Contains(result.Stdout, "pod app-") || strings.Contains(result.Stdout, "kubectl logs") {
			t.Errorf("why says: %s", result)
		}
	}
}

func TestAnUninstallKeepsItsCause(t *testing.T) {
	e := keelsontest.On(t, sandboxtest.New(t))
	e.Write("all.yaml", stream(gitRepository("repo", "https://git.example.com/repo"),
		helmRelease("app", "install: {timeout: 8s, remediation: {remediateLastFailure: true}}")))
	e.ChartOf("app", deployment("app", "image-pull"))
	for range 2 { // The second process has only the status to go by.
		e.Fails(fromCheckout, "was uninstalled, after: ", "image pull failed")
		if result := e.OK("why", "app", "-o", "json"); !strings.Contains(result.Stdout, `"ImagePull"`) || strings.Contains(result.Stdout, "pod app-") {
			t.Errorf("why says: %s", result)
		}
	}
}
