package engine_test

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox"
)

func releasePods(t *testing.T, e *keelsontest.Env) {
	t.Helper()
	pods, err := e.Cluster.Client.CoreV1().Pods(e.Namespace).List(t.Context(), metav1.ListOptions{})
	if err != nil {
		t.Fatal(err)
	}
	for _, pod := range pods.Items {
		e.Object("v1", "Pod", pod.Name).Patch(`{"metadata":{"labels":{"` + sandbox.SimulateLabel + `":null}}}`)
	}
}

func TestOneOrderServesInstallUpgradeAndRemoval(t *testing.T) {
	e := keelsontest.New(t)
	write := func(version string) {
		// The names run against the order, which mixes add-ons and a plain object.
		chartOf(e, "z", configMap("first", version))
		chartOf(e, "a", configMap("third", version))
		e.Write("all.yaml", stream(
			helmChart("z", ""), helmChart("a", "ConfigMap/second"),
			strings.Replace(configMap("second", version), "NAMESPACE}", "NAMESPACE, annotations: {keelson.dev/depends-on: z}}", 1),
		))
	}
	write("1")
	expectOrder(t, e.Writes(func() { e.Apply() }), "patch", "first", "second", "third")
	write("2")
	expectOrder(t, e.Writes(func() { e.Apply() }), "patch", "first", "second", "third")
	e.ExpectNoWrites(func() { e.Apply() })

	expectOrder(t, e.Writes(func() { e.OK("delete", "-f", ".") }), "delete", "third", "second", "first")
	e.ExpectHistory("z", "")
	e.Object("keelson.dev/v1alpha1", "AddonSet", e.Namespace).ExpectAbsent()
}

func TestCRDsAndNamespacesAreInferred(t *testing.T) {
	e := keelsontest.New(t)
	chartOf(e, "operator", keelsontest.WidgetCRD)
	chartOf(e, "app", widget("from-chart"))
	e.Write("all.yaml", stream(
		helmChart("app", ""), widget("plain"), helmChart("operator", "", "targetNamespace: NAMESPACE-new", "createNamespace: true"),
		strings.ReplaceAll(configMap("inside", "x"), "NAMESPACE", "NAMESPACE-new"),
	))
	for _, write := range e.Writes(func() { e.Apply() }) {
		if write.Code >= 400 && write.Code != 409 {
			t.Errorf("%s %s was sent too early, and got %d", write.Verb, write.URI, write.Code)
		}
	}
	e.ExpectHistory("app", "1 deployed")
	// Removal in reverse leaves no Widget for the guard to protect.
	e.OK("delete", "-f", ".")
	e.Object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.NAMESPACE.example.com").ExpectAbsent()
}

func TestAStuckAddonDelaysOnlyItsDependants(t *testing.T) {
	e := keelsontest.New(t)
	chartOf(e, "stuck", deployment("stuck", sandbox.SimulateHold))
	chartOf(e, "after", configMap("after", "x"))
	chartOf(e, "free", configMap("free", "x"))
	e.Write("all.yaml", stream(helmChart("stuck", ""), helmChart("after", "stuck"), helmChart("free", "")))
	apply := e.Start(applyAll...)

	e.Object("helm.cattle.io/v1", "HelmChart", "free").Await(readyStatus, "True")
	e.Object("helm.cattle.io/v1", "HelmChart", "after").Await(readyMessage, "waits for stuck: Deployment NAMESPACE/stuck has 0 of 1 ready")
	e.ExpectHistory("after", "")
	releasePods(t, e)
	if result := apply.Wait(); result.Code != 0 {
		t.Fatal(result)
	}
	e.ExpectHistory("after", "1 deployed")
}

func TestTheNetworkAddonGoesFirst(t *testing.T) {
	e := keelsontest.New(t)
	chartOf(e, "network", deployment("network", sandbox.SimulateHold))
	chartOf(e, "app", deployment("app", ""))
	chartOf(e, "podless", configMap("podless", "x"))
	e.Write("all.yaml", stream(helmChart("network", "", "bootstrap: true"), helmChart("app", ""), helmChart("podless", "")))
	apply := e.Start(applyAll...)

	e.Object("helm.cattle.io/v1", "HelmChart", "podless").Await(readyStatus, "True")
	e.Object("helm.cattle.io/v1", "HelmChart", "app").Await(readyMessage, "waits for network (pod network): Deployment NAMESPACE/network has 0 of 1 ready")
	releasePods(t, e)
	if result := apply.Wait(); result.Code != 0 {
		t.Fatal(result)
	}
	e.OK("delete", "-f", ".")
}

func TestNoWaitKeepsOrderWithoutReadiness(t *testing.T) {
	e := keelsontest.New(t)
	chartOf(e, "z", deployment("never", sandbox.SimulateHold))
	chartOf(e, "a", configMap("after", "x"))
	e.Write("all.yaml", stream(helmChart("z", ""), helmChart("a", "z")))
	expectOrder(t, e.Writes(func() { e.Apply("--no-wait") }), "patch", "never", "after")
	e.Object("helm.cattle.io/v1", "HelmChart", "z").Expect(readyStatus, "False")
	e.Object("keelson.dev/v1alpha1", "AddonSet", e.Namespace).Expect(readyStatus, "False")
	e.Fails([]string{"status", "AddonSet/NAMESPACE", "--exit-code"})
	operator := e.Operator()
	chartOf(e, "a", configMap("after", "y"))
	e.Apply("--no-wait")
	e.Object("v1", "ConfigMap", "after").Expect("{.data.key}", "y")
	operator.Interrupt()
}

func TestADependencyMayBeAnObjectInsideARelease(t *testing.T) {
	e := keelsontest.New(t)
	chartOf(e, "z", deployment("wanted", ""), deployment("unwanted", sandbox.SimulateHold))
	chartOf(e, "a", configMap("after", "x"))
	e.Write("all.yaml", stream(helmChart("z", ""), helmChart("a", "Deployment/NAMESPACE/wanted")))
	e.Start(applyAll...)
	e.Object("helm.cattle.io/v1", "HelmChart", "a").Await(readyStatus, "True")
	e.Object("apps/v1", "Deployment", "wanted").Expect("{.status.readyReplicas}", "1")
}

func TestAChartAndItsInputsChangeAsOneRevision(t *testing.T) {
	e := keelsontest.New(t)
	chartOf(e, "app", configMap("app", "{{ .Values.a }}{{ .Values.b }}{{ .Values.c }}"))
	write := func(v string) {
		e.Write("chart.yaml", helmChart("app", "", "values: {a: a"+v+"}", "valuesSecrets: [{name: more, keys: [values]}]"))
		e.Write("secret.yaml", "apiVersion: v1\nkind: Secret\nmetadata: {name: more, namespace: NAMESPACE}\nstringData: {values: 'b: b"+v+"'}")
		e.Write("config.yaml", "apiVersion: helm.cattle.io/v1\nkind: HelmChartConfig\nmetadata: {name: app, namespace: NAMESPACE}\nspec: {values: {c: c"+v+"}}")
	}
	write("1")
	e.Apply()
	write("2")
	e.Apply()
	e.Object("v1", "ConfigMap", "app").Expect("{.data.key}", "a2b2c2")
	write("3")
	e.Remove("config.yaml")
	e.Apply("--prune")
	e.Object("v1", "ConfigMap", "app").Expect("{.data.key}", "a3b3")
	e.ExpectHistory("app", "1 superseded, 2 superseded, 3 deployed")
}

func TestACycleMadeInTheClusterIsNamed(t *testing.T) {
	e := keelsontest.New(t)
	chartOf(e, "a", configMap("a", "1"))
	chartOf(e, "b", configMap("b", "1"))
	e.Write("all.yaml", stream(helmChart("a", ""), helmChart("b", "a")))
	e.Apply()

	chartOf(e, "a", configMap("a", "2"))
	e.Write("all.yaml", helmChart("a", "b"))
	e.Fails(applyAll, "is in a dependency cycle: a -> b -> a")
	e.ExpectHistory("a", "1 deployed")
}
