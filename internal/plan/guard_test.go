package plan_test

import (
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
)

// expectSaid checks what apply, status and plan each say.
func expectSaid(t *testing.T, e *keelsontest.Env, parts ...string) {
	t.Helper()
	status := e.OK("status", "AddonSet/NAMESPACE", "HelmChart/NAMESPACE/app")
	for _, said := range []string{e.Apply().Stderr, status.Stdout + status.Stderr, textOf(e)} {
		expectText(t, said, parts...)
	}
}

func TestWhatIsNewIsSetAndWhatControllersChangeShows(t *testing.T) {
	e := keelsontest.New(t)
	settings := func(a, b string) string {
		return "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings, namespace: NAMESPACE}\ndata: {a: " + a + ", b: " + b + ", ca: ''}"
	}
	live, web := e.Object("v1", "ConfigMap", "settings"), e.Object("apps/v1", "Deployment", "web")
	e.Create(settings("one", "one"))
	live.PatchAs("Terraform", `{"data": {"a": "old"}}`)
	e.ChartOf("app", deployment("web", ""), configMap("chart", "one"))
	e.Write("all.yaml", stream(settings("one", "one"), helmChart("app", "")))
	expectText(t, textOf(e), "data.a: old -> one")
	e.Apply()
	live.Expect("{.data.a}", "one")

	live.PatchAs("tuner", `{"data": {"a": "tuned"}}`)
	live.PatchAs("injector", `{"data": {"ca": "injected"}}`)
	e.Object("v1", "ConfigMap", "chart").PatchAs("script", `{"data": {"key": "edited"}}`)
	web.PatchAs("kube-controller-manager", `{"spec": {"replicas": 2}}`, "scale")
	e.ChartOf("app", strings.Replace(deployment("web", ""), "app:1", "app:2", 1), configMap("chart", "one"))
	e.Write("all.yaml", stream(settings("one", "two"), helmChart("app", "")))
	expectText(t, textOf(e), "data.b: one -> two", "NOT tuned ->", "NOT spec.replicas", "NOT will fail")
	e.Apply()
	live.Expect("{.data.a} {.data.b} {.data.ca}", "tuned two injected")
	web.Expect("{.spec.replicas} {..image}", "2 registry.example.com/app:2")
	expectSaid(t, e, "tuner changed: data.a", "script changed: data.key", "NOT injector", "NOT replicas")

	e.Write("all.yaml", stream(settings("three", "two"), helmChart("app", "")))
	expectText(t, textOf(e), "data.a: tuned -> three")
	e.Apply()
	live.Expect("{.data.a}", "three")
	expectSaid(t, e, "NOT tuner")
}

func TestWhatExistedBeforeIsOnlyWithdrawnFrom(t *testing.T) {
	e := keelsontest.New(t)
	secret := func(name, more string) string {
		return "apiVersion: v1\nkind: Secret\nmetadata: {name: " + name + ", namespace: NAMESPACE" + more
	}
	const content, label = "}\nstringData: {key: x}", ", labels: {backup: 'yes'}}"
	e.Create(stream(secret("by-set", content), secret("by-chart", content), secret("whole", content)))
	e.ChartOf("app", secret("by-chart", label))
	e.Write("stays.yaml", configMap("stays", "1"))
	e.Write("goes.yaml", stream(secret("by-set", label), secret("whole", content), helmChart("app", "", "takeOwnership: true")))
	e.Apply()

	e.Remove("goes.yaml")
	expectText(t, textOf(e, "--prune"), "~ Secret NAMESPACE/by-set", "~ Secret NAMESPACE/by-chart", "- Secret NAMESPACE/whole", "NOT - Secret NAMESPACE/by-", "NOT eA==")
	e.Apply("--prune")
	for _, name := range []string{"by-set", "by-chart"} {
		e.Object("v1", "Secret", name).Expect("{.data.key} {.metadata.labels}{.metadata.annotations}", "eA== ")
	}
	e.Object("v1", "Secret", "whole").ExpectAbsent()
	expectText(t, textOf(e, "--prune", "--exit-code"), "No changes")

	e.Write("stays.yaml", stream(configMap("stays", "1"), secret("by-set", label)))
	e.Apply()
	result := e.OK("delete", "-f", ".", "--timeout", "1m")
	expectText(t, result.Stdout+result.Stderr, "deleted 1 object", "by-set was adopted")
	e.Object("v1", "Secret", "by-set").Expect("{.data.key} {.metadata.labels}", "eA== ")
}

func TestACRDDropsAStoredFieldOnlyWithConsent(t *testing.T) {
	e := keelsontest.New(t)
	e.Write("crd.yaml", keelsontest.WidgetCRD)
	e.Apply()
	e.Create(widget("mine") + "\nspec: {size: 1}")
	e.Write("crd.yaml", strings.Replace(keelsontest.WidgetCRD, "x-kubernetes-preserve-unknown-fields: true", "properties: {spec: {type: object}}", 1))
	const loss = "would drop the field spec.size from Widget NAMESPACE/mine"
	expectText(t, textOf(e), loss, "--allow-data-loss", "NOT ~ CustomResourceDefinition")
	e.Fails([]string{"apply", "-f", ".", "--timeout", "1m"}, loss)
	crd := e.Object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.NAMESPACE.example.com")
	crd.Expect("{..x-kubernetes-preserve-unknown-fields}", "true")

	expectText(t, textOf(e, "--allow-data-loss"), loss, "~ CustomResourceDefinition")
	e.Apply("--allow-data-loss")
	crd.Expect("{..x-kubernetes-preserve-unknown-fields}", "")
}

func TestThePodNetworkStaysWholeWhileItIsUsed(t *testing.T) {
	e := keelsontest.New(t)
	const cni = `apiVersion: apps/v1
kind: DaemonSet
metadata: {name: cni, namespace: NAMESPACE}
spec:
  selector: {matchLabels: {app: cni}}
  template:
    metadata: {labels: {app: cni}}
    spec: {hostNetwork: true, containers: [{name: main, image: cni}], volumes: [{name: conf, hostPath: {path: /etc/cni/net.d}}]}`
	e.Write("web.yaml", deployment("web", ""))
	e.Write("cni.yaml", stream(cni, configMap("cni", "1")))
	e.Apply()

	e.Remove("cni.yaml")
	expectText(t, textOf(e, "--prune"), "would remove the pod network", "NOT - DaemonSet", "NOT - ConfigMap")
	e.Fails([]string{"apply", "-f", ".", "--prune", "--timeout", "1m"}, "would remove the pod network")
	e.Object("v1", "ConfigMap", "cni").UID()

	expectText(t, textOf(e, "--prune", "--allow-data-loss"), "would remove the pod network", "- DaemonSet", "- ConfigMap")
	e.Apply("--prune", "--allow-data-loss")
	e.Object("apps/v1", "DaemonSet", "cni").ExpectAbsent()
	e.Object("v1", "ConfigMap", "cni").ExpectAbsent()
}

func TestScalingAwayAClaimNeedsConsent(t *testing.T) {
	e := keelsontest.New(t)
	const database = `apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, namespace: NAMESPACE}
spec:
  replicas: 1
  persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}
  selector: {matchLabels: {app: db}}
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: registry.example.com/db:1}]}}
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]`
	e.Write("db.yaml", database)
	e.Apply("--no-wait")
	e.Object("v1", "PersistentVolumeClaim", "data-db-0").Await("{.metadata.name}", "data-db-0")

	const loss = "scaling StatefulSet NAMESPACE/db down would delete PersistentVolumeClaim NAMESPACE/data-db-0"
	e.Write("db.yaml", strings.Replace(database, "replicas: 1", "replicas: 0", 1))
	expectText(t, textOf(e), loss)
	e.Fails([]string{"apply", "-f", ".", "--timeout", "1m"}, loss)
	e.Object("apps/v1", "StatefulSet", "db").Expect("{.spec.replicas}", "1")
	e.Apply("--allow-data-loss")
	e.Object("apps/v1", "StatefulSet", "db").Expect("{.spec.replicas}", "0")
}

func TestWhatAChartTakesAsAHookOrInItsCRDsFolderStays(t *testing.T) {
	e := keelsontest.New(t)
	e.ChartOf("app", configMap("stays", "1"))
	e.Write("all.yaml", stream(helmChart("app", ""), configMap("hook", "1"), keelsontest.WidgetCRD))
	e.Apply()
	crd := e.Object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.NAMESPACE.example.com")
	uid := crd.UID()

	e.ChartOf("app", configMap("stays", "1"), strings.Replace(configMap("hook", "2"), "metadata: {", "metadata: {annotations: {helm.sh/hook: pre-upgrade}, ", 1))
	e.Write("charts/app/crds/widget.yaml", keelsontest.WidgetCRD)
	e.Write("all.yaml", helmChart("app", "", "forceConflicts: true"))
	expectText(t, textOf(e, "--prune"), "NOT - ConfigMap", "NOT - CustomResourceDefinition")
	e.Apply("--prune")
	crd.Expect("{.metadata.uid}{.metadata.deletionTimestamp}", uid)
	e.Object("v1", "ConfigMap", "hook").Expect("{.data.key}", "2")
	e.ExpectNoWrites(func() { e.Apply("--prune") })
}

func TestNoConsentDeletesTheNamespaceOfAWantedObject(t *testing.T) {
	e := keelsontest.New(t)
	e.Write("wanted.yaml", strings.Replace(configMap("wanted", "1"), "NAMESPACE", "NAMESPACE-inner", 1))
	e.Write("namespace.yaml", "apiVersion: v1\nkind: Namespace\nmetadata: {name: NAMESPACE-inner}")
	e.Apply()
	e.Remove("namespace.yaml")
	e.Fails([]string{"apply", "-f", ".", "--prune", "--allow-data-loss", "--timeout", "1m"}, "ConfigMap NAMESPACE-inner/wanted, which is part of AddonSet NAMESPACE")
	e.Object("v1", "Namespace", "NAMESPACE-inner").Expect("{.status.phase}", "Active")
}

func TestANewNamespaceThatWouldLoseDataIsNotStored(t *testing.T) {
	e := keelsontest.New(t)
	e.ChartOf("app", `apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}`)
	e.Write("all.yaml", helmChart("app", ""))
	e.Apply("--no-wait")

	e.Write("all.yaml", helmChart("app", "", "targetNamespace: NAMESPACE-new", "createNamespace: true"))
	expectText(t, textOf(e), "~ upgrade HelmChart NAMESPACE/app", "would lose its volume")
	e.ExpectNoWrites(func() { e.Fails([]string{"apply", "-f", "."}, "would lose its volume") })
}

func TestAPlanNamesThePVCThatGoesWithANamespace(t *testing.T) {
	e := keelsontest.New(t)
	e.Write("all.yaml", stream("apiVersion: v1\nkind: Namespace\nmetadata: {name: NAMESPACE-data}", configMap("stays", "1")))
	e.Apply()
	e.Create(`apiVersion: v1
kind: ConfigMap
metadata: {name: harmless, namespace: NAMESPACE-data}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data, namespace: NAMESPACE-data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}`)
	e.Write("all.yaml", configMap("stays", "1"))
	expectText(t, textOf(e, "--prune", "--allow-data-loss"), "would also delete PersistentVolumeClaim NAMESPACE-data/data")
}
