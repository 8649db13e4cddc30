package helmrelease_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

func TestLockdown(t *testing.T) {
	cluster := sandboxtest.New(t) // The flags outlast the operator.
	keelsontest.On(t, cluster).Operator("--no-cross-namespace-refs", "--default-service-account", "tenant", "--helm3-defaults")
	together(t, cluster, cases{
		"sources": testForeignSource, "default account": testDefaultAccount, "lookup": testLookup, "objects": testForeignObjects,
		"records": testForeignRecords, "dependencies": testForeignDependencies, "drift": testTenantDrift,
	})
}

const denied = `User "system:serviceaccount:NAMESPACE:tenant" cannot `

// neighbours gives the world's account its namespace, and returns another such world with a release.
func neighbours(t *testing.T, w *world) (other *world) {
	other = worldOn(t, w.Cluster)
	w.Create(tenant + tenantRights)
	other.Create(tenant + tenantRights)
	other.install("values: {message: hunter2}").Await(ready, installed)
	return other
}

func (w *world) expectNotTold(name, text string) {
	w.T.Helper()
	if status := w.release(name).Field("{.status}"); strings.Contains(status, text) {
		w.T.Fatalf("the status tells of %q: %s", text, status)
	}
}

func testForeignSource(_ *testing.T, w *world) {
	w.Create(tenant + tenantRights + helmRelease("chart", "chart: {spec: {chart: app, sourceRef: {kind: HelmRepository, name: charts, namespace: default}}}") +
		helmRelease("ref", "chartRef: {kind: OCIRepository, name: oci, namespace: default}"))
	for _, name := range []string{"chart", "ref"} {
		w.release(name).Await(ready+" "+says("Stalled"), "False AccessDenied True AccessDenied")
	}
}

func testDefaultAccount(t *testing.T, w *world) {
	app := w.install()
	app.AwaitContains(readyMessage, denied)
	w.Create(tenant + tenantRights)
	app.Await(ready, installed)
	if method := w.appliedBy("app"); method != "Update" {
		t.Errorf("the release was applied by %s, want Update", method)
	}
}

func testLookup(t *testing.T, w *world) {
	other := neighbours(t, w)
	w.repo.Add(chart(t, "app", "1.0.0", map[string]string{
		"templates/found.yaml": configMap("found", `message: {{ (lookup "v1" "ConfigMap" .Values.from "app").data.message | quote }} `),
	}))
	w.install("values: {from: "+other.Namespace+"}").AwaitContains(readyMessage, denied+`get resource "configmaps"`)
	w.expectNotTold("app", "hunter2")
	w.config("found").ExpectAbsent()
}

// testForeignObjects has a chart name another tenant's object, and call itself the cluster's network.
func testForeignObjects(t *testing.T, w *world) {
	other := neighbours(t, w)
	w.repo.Add(chart(t, "app", "1.0.0", map[string]string{"templates/beyond.yaml": configMap("app, namespace: "+other.Namespace, "message: changed")}))
	app := w.install()
	app.Patch(`{"metadata":{"annotations":{"keelson.dev/network":"true"}}}`)
	settle(app, "annotated")
	app.AwaitContains(readyMessage, denied)
	other.config("app").Expect("{.data.message}", "hunter2")

	other.release("app").Patch(`{"spec":{"values":{"pod":"ready"}}}`)
	other.release("app").Await(ready, upgraded)
	other.release("app").Delete()
	other.config("app").AwaitAbsent()
}

func testForeignRecords(t *testing.T, w *world) {
	other := neighbours(t, w)
	app := w.install("releaseName: app", "targetNamespace: "+other.Namespace, "storageNamespace: "+other.Namespace)
	app.Await(ready, "False AccessDenied")
	app.AwaitContains(readyMessage, denied+`list resource "secrets"`)
	app.Expect("{.status.history}{.status.inventory}", "")

	// The release is neither held back by the wish, nor lost with it.
	w.Create(helmRelease("second", "releaseName: app", "storageNamespace: "+other.Namespace))
	w.release("second").Await(ready, "False AccessDenied")
	app.Delete()
	app.AwaitAbsent()
	other.ExpectHistory("app", "1 deployed")
	other.release("app").Delete()
	other.release("app").AwaitAbsent()
	other.ExpectHistory("app", "")
}

func testForeignDependencies(t *testing.T, w *world) {
	other := neighbours(t, w)
	other.release("app").Patch(`{"spec":{"chart":{"spec":{"chart":"confidential"}}}}`)
	other.release("app").AwaitContains(readyMessage, "confidential")
	app := w.install("dependsOn: [{name: app, namespace: " + other.Namespace + "}]")
	app.Await(ready, "False DependencyNotReady")
	w.expectNotTold("app", "confidential")

	app.Patch(fmt.Sprintf(`{"metadata":{"annotations":{"keelson.dev/depends-on":"ConfigMap/%s/app"}},"spec":{"dependsOn":null}}`, other.Namespace))
	app.AwaitContains(readyMessage, denied+`get resource "configmaps"`)
	w.ExpectHistory("app", "")
}

func testTenantDrift(_ *testing.T, w *world) {
	role := func(verbs string) string {
		return "---\napiVersion: rbac.authorization.k8s.io/v1\nkind: Role\nmetadata: {name: own}\nrules:\n" +
			"- {apiGroups: [''], resources: [secrets], verbs: ['*']}\n- {apiGroups: [''], resources: [configmaps], verbs: [" + verbs + "]}\n"
	}
	w.Create(tenant + role("'*'") + strings.Replace(tenantRights, "kind: ClusterRole, name: cluster-admin", "kind: Role, name: own", 1))
	app := w.install("driftDetection: {mode: enabled}")
	app.Await(ready, installed)

	w.Create(role("get"))
	sandboxtest.Eventually(w.T, func() error { // The server takes a moment to see the role.
		w.config("app").Patch(`{"data":{"message":"edited"}}`)
		if got := app.Field(ready); got != "False DriftCorrectionFailed" {
			return fmt.Errorf("Ready is %s", got)
		}
		return nil
	})
	app.AwaitContains(readyMessage, denied+`patch resource "configmaps"`)
	w.config("app").Expect("{.data.message}", "edited")
	w.Create(role("'*'"))
	w.config("app").Await("{.data.message}", "default")
}
