package helmrelease_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

const tenant = `---
apiVersion: v1
kind: ServiceAccount
metadata: {name: tenant}
`

const tenantRights = `---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: tenant}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: tenant, namespace: NAMESPACE}]
`

func testServiceAccount(_ *testing.T, w *world) {
	w.Create(tenant)
	app := w.install("serviceAccountName: tenant")
	app.AwaitContains(readyMessage, `User "system:serviceaccount:NAMESPACE:tenant" cannot`)
	w.config("app").ExpectAbsent()
	w.Create(tenantRights)
	request(app, "now")
	app.Await(ready, installed)

	w.Object("v1", "ServiceAccount", "tenant").Delete()
	settle(app, "without the account")
	app.Delete()
	app.AwaitAbsent()
	w.awaitEvent("Abandoned", "ServiceAccount NAMESPACE/tenant no longer exists")
	w.ExpectHistory("app", "1 deployed")
}

func testKubeconfig(t *testing.T, w *world) {
	remote := worldOn(t, sandboxtest.New(t))
	kubeconfig, err := os.ReadFile(remote.Cluster.Kubeconfig)
	if err != nil {
		t.Fatal(err)
	}
	fields := []string{"kubeConfig: {secretRef: {name: remote}}", "releaseName: app", "targetNamespace: " + remote.Namespace, "storageNamespace: " + remote.Namespace}
	app := w.install(fields...)
	app.Await(ready, "False RESTClientError")
	app.Expect(readyMessage, "waits for Secret NAMESPACE/remote, which does not exist")
	w.Create(secret("remote", fmt.Sprintf("value.yaml: %q", kubeconfig)))
	app.Await(ready, installed)
	uid := remote.config("app").UID()
	remote.ExpectHistory("app", "1 deployed")
	w.config(remote.Namespace + "/app").ExpectAbsent()

	// Under a new name, it keeps its release there as it would here.
	w.Create(helmRelease("renamed", fields...))
	renamed := w.release("renamed")
	renamed.AwaitContains(readyMessage, "is also part of HelmRelease NAMESPACE/app")
	app.Delete()
	app.AwaitAbsent()
	renamed.AwaitContains(ready, "True")
	remote.config("app").Expect("{.metadata.uid}", uid)
	remote.ExpectHistory("app", "1 superseded, 2 deployed") // Its objects are labelled with the new name.

	renamed.Delete()
	renamed.AwaitAbsent()
	remote.config("app").ExpectAbsent()
}

// testSetWithAccount has the account's rights come and go with the release that needs them.
func testSetWithAccount(_ *testing.T, w *world) {
	w.Write("all.yaml", w.repository()+helmRelease("app", "serviceAccountName: tenant")+tenant+tenantRights)
	w.Apply("-n", "NAMESPACE")
	w.release("app").Await(ready, installed)
	w.OK("delete", "-f", ".", "-n", "NAMESPACE", "--timeout", "1m")
	w.config("app").ExpectAbsent()
	w.ExpectHistory("app", "")
}
