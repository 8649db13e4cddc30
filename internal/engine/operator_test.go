package engine_test

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

func TestTheOperatorKeepsAFolderApplied(t *testing.T) {
	e := keelsontest.On(t, sandboxtest.New(t))
	chartOf(e, "app", deployment("from-chart", ""))
	e.Write("all.yaml", stream(helmChart("app", ""), deployment("plain", ""), configMap("settings", "1")))
	operator := e.Operator()
	if result := e.Apply(); !strings.Contains(result.Stderr, "the operator on") || strings.Contains(result.Stderr, "nothing watches") {
		t.Fatal(result)
	}

	for _, name := range []string{"plain", "from-chart"} {
		workload := e.Object("apps/v1", "Deployment", name)
		workload.Delete()
		workload.Await("{.status.readyReplicas}", "1")
		workload.Patch(`{"spec":{"replicas":4}}`, "scale")
		workload.Await("{.spec.replicas}", "1")

		// A controller's field stays while a person's edit beside it is undone.
		workload.PatchAs("autoscaler", `{"spec":{"replicas":2}}`, "scale")
		workload.Patch(`{"spec":{"template":{"spec":{"containers":[{"name":"main","image":"other"}]}}}}`)
		workload.Await("{.spec.template.spec.containers[0].image}", "registry.example.com/app:1")
		workload.Await("{.spec.replicas} {.status.updatedReplicas} {.status.replicas} {.status.readyReplicas}", "2 2 2 2")
	}
	e.Object("v1", "ConfigMap", "settings").Patch(`{"metadata":{"labels":null},"data":null}`)
	e.Object("v1", "ConfigMap", "settings").Await("{.data.key}", "1")
	e.ExpectHistory("app", "1 deployed")

	// A deleted add-on is uninstalled, and installed again from the stored chart.
	uid := e.Object("apps/v1", "Deployment", "from-chart").UID()
	e.Object("helm.cattle.io/v1", "HelmChart", "app").Delete()
	sandboxtest.Eventually(t, func() error {
		if now := e.Object("apps/v1", "Deployment", "from-chart").Field("{.metadata.uid}"); now == "" || now == uid {
			return fmt.Errorf("the Deployment's UID is %q", now)
		}
		return nil
	})
	set := e.Object("keelson.dev/v1alpha1", "AddonSet", e.Namespace)
	e.Object("helm.cattle.io/v1", "HelmChart", "app").Await(readyStatus, "True")
	set.Await(readyStatus, "True")

	// A successor on the same machine takes over from a killed operator, and finds nothing to do.
	operator.Kill()
	e.ExpectNoWrites(func() {
		e.Operator()
		e.Apply()
	})

	e.Write("bad.yaml", strings.Replace(deployment("bad", ""), "{matchLabels: {app: bad}}", "{matchLabels: {app: other}}", 1))
	e.Fails(applyAll, "Deployment NAMESPACE/bad", "does not match template")
	e.Remove("bad.yaml")
	e.Apply("--prune")
	set.Delete()
	set.AwaitAbsent()
	e.Object("apps/v1", "Deployment", "plain").ExpectAbsent()
	e.ExpectHistory("app", "")
}

// A HelmChart's status has no generation, and the failure may be that of values which are kept elsewhere.
func TestAFailureIsReportedOnlyForTheInputsThatHadIt(t *testing.T) {
	const config = "apiVersion: helm.cattle.io/v1\nkind: HelmChartConfig\nmetadata: {name: app, namespace: NAMESPACE}\nspec: {valuesContent: 'key: good'}"
	for name, mend := range map[string]func(*keelsontest.Env){
		"in its spec": func(e *keelsontest.Env) {
			e.Object("helm.cattle.io/v1", "HelmChart", "app").Patch(`{"spec":{"set":{"key":"good"}}}`)
		},
		"in its HelmChartConfig": func(e *keelsontest.Env) { e.Create(config) },
	} {
		t.Run(name, func(t *testing.T) {
			e := keelsontest.New(t)
			chartOf(e, "app", strings.Replace(configMap("app", "1"), "{key:", `{ {{ .Values.key | default "not a key" }}:`, 1))
			e.Write("app.yaml", helmChart("app", ""))
			e.Fails(applyAll, "not a key")
			status := []string{"status", "-n", "NAMESPACE"}
			if shown := e.OK(status...).Stdout; !strings.Contains(shown, "not a key") {
				t.Fatalf("status lacks the failure:\n%s", shown)
			}
			mend(e)
			if shown := e.OK(status...).Stdout; strings.Contains(shown, "not a key") {
				t.Fatalf("status has the failure of earlier values:\n%s", shown)
			}
		})
	}
}

func TestBesideAnOperatorApplyEndsOnAStallAndNotOnAnEarlierOne(t *testing.T) {
	e := keelsontest.On(t, sandboxtest.New(t))
	e.Operator()
	chartOf(e, "base", configMap("base", "1"))
	chartOf(e, "app", configMap("app", "1"))
	e.Write("all.yaml", stream(helmChart("base", ""), helmChart("app", "base")))
	e.Apply()

	chartOf(e, "base", strings.Replace(configMap("base", "2"), "{key:", "{not a key:", 1))
	chartOf(e, "app", configMap("app", "2"))
	e.Fails(applyAll, "not a key", "nothing more can happen")
	chartOf(e, "base", configMap("base", "2"))
	e.Apply()
	e.Object("v1", "ConfigMap", "app").Expect("{.data.key}", "2")
}

func TestStatusJudgesLiveObjects(t *testing.T) {
	e := keelsontest.New(t)
	chartOf(e, "app", deployment("app", ""))
	e.Write("app.yaml", helmChart("app", ""))
	e.Apply()
	e.Object("apps/v1", "Deployment", "app").Delete()

	var status struct {
		Ready  bool
		Addons []struct{ Name, State, Message string }
	}
	e.ExpectNoWrites(func() {
		if err := json.Unmarshal([]byte(e.OK("status", "-n", "NAMESPACE", "-o", "json").Stdout), &status); err != nil {
			t.Fatal(err)
		}
	})
	if got, want := fmt.Sprint(status), e.Expand("{false [{app Progressing Deployment NAMESPACE/app does not exist}]}"); got != want {
		t.Fatalf("status is %s, want %s", got, want)
	}
	e.Apply()
	e.Object("apps/v1", "Deployment", "app").Expect("{.status.readyReplicas}", "1")
	e.ExpectHistory("app", "1 deployed")
}

func TestSuspendStopsChangesAndRepairs(t *testing.T) {
	e := keelsontest.New(t)
	chartOf(e, "app", configMap("app", "1"))
	e.Write("app.yaml", helmChart("app", ""))
	e.Apply()
	e.OK("suspend", "app", "-n", "NAMESPACE")
	e.Object("v1", "ConfigMap", "app").Patch(`{"data":{"key":"by hand"}}`)
	e.Fails(applyAll, "is not restored while suspended")
	e.Object("v1", "ConfigMap", "app").Expect("{.data.key}", "by hand")
	e.OK("resume", "app", "-n", "NAMESPACE")
	e.Object("v1", "ConfigMap", "app").Expect("{.data.key}", "1")

	e.OK("suspend", "app", "-n", "NAMESPACE")
	chartOf(e, "app", configMap("app", "2"))
	e.Fails(applyAll, "keelson resume app")
	e.ExpectHistory("app", "1 deployed")
	e.OK("resume", "app", "-n", "NAMESPACE")
	e.Object("v1", "ConfigMap", "app").Expect("{.data.key}", "2")
}

func TestAWaitEndsWithItsCause(t *testing.T) {
	e := keelsontest.New(t)
	e.Create("apiVersion: v1\nkind: Namespace\nmetadata: {name: NAMESPACE-strict, labels: {pod-security.kubernetes.io/enforce: restricted}}")
	chartOf(e, "pull", deployment("pull", sandbox.SimulateImagePull))
	e.Write("all.yaml", stream(
		helmChart("pull", ""), deployment("crash", sandbox.SimulateCrashLoop),
		strings.Replace(deployment("huge", ""), "cpu: 0.1", "cpu: 100000", 1),
		strings.ReplaceAll(deployment("forbidden", ""), "NAMESPACE", "NAMESPACE-strict"), widget("kindless"),
	))
	apply := e.Start(applyAll...)
	causes := []string{
		"HelmChart NAMESPACE/pull: Deployment NAMESPACE/pull has 0 of 1 ready: pod pull-", "image pull failed",
		"container main is in a crash loop", "cannot be scheduled", "violates PodSecurity", "no known add-on installs it",
	}
	apply.AwaitOutput(t, "image pull failed")
	report := apply.Interrupt()
	for _, cause := range causes {
		if _, ending, _ := strings.Cut(report.Stderr, "Not ready:"); report.Code != 1 || !strings.Contains(ending, e.Expand(cause)) {
			t.Fatalf("the report lacks %q: %s", cause, report)
		}
	}
}

func TestTwoCommandsTakeTurns(t *testing.T) {
	first, second := keelsontest.New(t), keelsontest.New(t)
	first.Write("a.yaml", deployment("slow", sandbox.SimulateHold))
	chartOf(second, "app", configMap("second", "x"))
	second.Write("a.yaml", helmChart("app", ""))
	holder := first.Start(applyAll...)
	holder.AwaitOutput(t, "has 0 of 1 ready")
	waiter := second.Start(applyAll...)
	waiter.AwaitOutput(t, "a keelson command on")
	second.Object("v1", "ConfigMap", "second").ExpectAbsent()

	releasePods(t, first)
	for _, result := range []keelsontest.Result{holder.Wait(), waiter.Wait()} {
		if result.Code != 0 || !strings.Contains(result.Stderr, "nothing watches") || strings.Contains(result.Stderr, "Removed") {
			t.Fatal(result)
		}
	}
	second.Object("coordination.k8s.io/v1", "Lease", "keelson-system/keelson").Expect("{.spec.holderIdentity}", "")
}

func TestContentIsChunkedAndSwept(t *testing.T) {
	e := keelsontest.New(t)
	chunks := func() int {
		list, err := e.Cluster.Client.CoreV1().Secrets("keelson-system").List(t.Context(), metav1.ListOptions{})
		if err != nil {
			t.Fatal(err)
		}
		count := 0
		for _, secret := range list.Items {
			if secret.OwnerReferences[0].Name == e.Namespace {
				count++
			}
		}
		return count
	}
	for i := range 3 {
		var noise strings.Builder
		for noise.Len() < 600<<10 {
			noise.WriteString(rand.Text())
		}
		e.Write(fmt.Sprint(i, ".yaml"), configMap(fmt.Sprint("big-", i), noise.String()))
	}
	e.Apply()
	if got := chunks(); got != 2 {
		t.Fatalf("1.8 MB of noise is stored in %d chunks, want 2", got)
	}
	e.Remove("0.yaml")
	e.Remove("1.yaml")
	e.Apply("--prune")
	if got := chunks(); got != 1 {
		t.Fatalf("%d chunks are left, want 1", got)
	}
}

func TestASecretsValueStaysOutOfItsError(t *testing.T) {
	e := keelsontest.New(t)
	secret := func(immutable bool, data string) string {
		return fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata: {name: s, namespace: NAMESPACE}\nimmutable: %t\nstringData: {%s}", immutable, data)
	}
	e.Write("s.yaml", secret(false, "a: hunter2, b: dropped"))
	e.Apply()
	e.Write("s.yaml", secret(true, "a: hunter2"))
	e.Apply()
	e.Object("v1", "Secret", "s").Expect("{.data}", `{"a":"aHVudGVyMg=="}`)
	e.Write("s.yaml", secret(true, "a: hunter3"))
	if result := e.Fails(applyAll, "immutable"); strings.Contains(result.String(), "hunter") || strings.Contains(result.String(), "aHVudGVy") {
		t.Fatal(result)
	}
}
