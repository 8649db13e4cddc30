package helmrelease_test

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func testUpgradeOptions(t *testing.T, w *world) {
	w.repo.Add(chart(t, "app", "1.0.0", map[string]string{
		"templates/gate.yaml": gate["templates/gate.yaml"], "values.schema.json": `{"required": ["absent"]}`,
	}))
	w.Create(configMap("app", "message: somebody else's"))
	app := w.install("maxHistory: 2", "values: {first: 1}",
		"install: {disableHooks: true, disableTakeOwnership: true, serverSideApply: false}",
		"upgrade: {disableHooks: true, disableSchemaValidation: true, preserveValues: true}")
	app.AwaitContains(ready+readyMessage, "missing property 'absent'")
	app.Patch(`{"spec":{"install":{"disableSchemaValidation":true}}}`)
	app.AwaitContains(readyMessage, "to adopt it, remove disableTakeOwnership")
	w.config("app").Expect("{.data.message}", "somebody else's")
	app.Patch(`{"spec":{"install":{"disableTakeOwnership":false}}}`)
	app.Await(ready, installed)

	app.Patch(`{"spec":{"values":{"first":null,"second":2}}}`)
	app.Await(ready, upgraded)
	w.config("app").Expect("{.data.values}", `{"first":1,"message":"default","second":2}`)
	app.Patch(`{"spec":{"values":{"second":3},"upgrade":{"preserveValues":false,"serverSideApply":"enabled"}}}`)
	app.Await(ready+" {.status.history[0].version}", upgraded+" 3")
	w.config("app").Expect("{.data.values}", `{"message":"default","second":3}`)
	w.ExpectHistory("app", "2 superseded, 3 deployed")
	const serverSide = "keelson.dev/server-side"
	if kept := w.Releases("app"); kept[0].Labels[serverSide] != "" || kept[1].Labels[serverSide] != "true" {
		t.Errorf("want only the second revision to be server-side: %v, %v", kept[0].Labels, kept[1].Labels)
	}
	if method := w.appliedBy("app"); method != "Apply" {
		t.Errorf("the last revision was written by %s, want Apply", method)
	}
}

func testUninstallOptions(_ *testing.T, w *world) {
	app := w.install("uninstall: {keepHistory: true, disableWait: true}")
	app.Await(ready, installed)
	w.config("app").Patch(`{"metadata":{"finalizers":["example.test/hold"]}}`)
	app.Delete()
	app.AwaitAbsent()
	w.ExpectHistory("app", "1 uninstalled")
	w.config("app").Patch(`{"metadata":{"finalizers":null}}`)
	w.config("app").AwaitAbsent()

	w.install().Await(ready, installed)
	w.ExpectHistory("app", "1 superseded, 2 deployed")
}

// testForeignRelease deletes a HelmRelease that never got to install, beside a release of its name.
func testForeignRelease(t *testing.T, w *world) {
	w.helmInstall("app", chart(t, "app", "1.0.0", nil), "", "message: by hand")
	app := w.install("dependsOn: [{name: absent}]")
	app.Await(ready, "False DependencyNotReady")
	app.Delete()
	app.AwaitAbsent()
	w.ExpectHistory("app", "1 deployed")
	w.config("app").Expect("{.data.message}", "by hand")
}

func testClientSideOptions(_ *testing.T, w *world) {
	app := w.install("install: {serverSideApply: false}", "upgrade: {force: true, cleanupOnFail: true}")
	app.Await(ready, installed)
	w.config("app").Patch(`{"data":{"extra":"by hand"}}`)
	app.Patch(`{"spec":{"values":{"message":"replaced"}}}`)
	app.Await(ready, upgraded)
	w.config("app").Expect("{.data.message}{.data.extra}", "replaced")

	app.Patch(`{"spec":{"upgrade":{"timeout":"1s"},"values":{"pod":"image-pull","message":"failed"}}}`)
	app.Await(says("Stalled"), "True RetriesExceeded")
	w.Object("apps/v1", "Deployment", "app").ExpectAbsent()
	w.config("app").Expect("{.data.message}", "failed")

	app.Patch(`{"spec":{"upgrade":{"remediation":{"remediateLastFailure":true}},"rollback":{"force":true}}}`)
	app.Await(ready+" "+says("Stalled"), "False RollbackSucceeded True RetriesExceeded")
	w.config("app").Expect("{.data.message}", "replaced")
}

func testOrphan(t *testing.T, w *world) {
	app := w.install("values: {pod: ready}", "uninstall: {deletionPropagation: orphan}")
	app.Await(ready, installed)
	app.Delete()
	app.AwaitAbsent()
	w.Object("apps/v1", "Deployment", "app").ExpectAbsent()
	left, err := w.Cluster.Client.AppsV1().ReplicaSets(w.Namespace).List(t.Context(), metav1.ListOptions{})
	if err != nil || len(left.Items) != 1 || len(left.Items[0].OwnerReferences) > 0 {
		t.Errorf("want one orphaned ReplicaSet, got %v, %v", left, err)
	}
}

func testJobs(t *testing.T, w *world) {
	w.repo.Add(chart(t, "app", "1.0.0", map[string]string{"templates/job.yaml": `
apiVersion: batch/v1
kind: Job
metadata: {name: {{ .Release.Name }}}
spec:
  template:
    metadata: {labels: {sandbox.keelson.dev/simulate: image-pull}}
    spec: {restartPolicy: Never, containers: [{name: job, image: "example.test/job:1"}]}
`}))
	w.Create(helmRelease("hasty", "install: {disableWaitForJobs: true}") + helmRelease("user", "dependsOn: [{name: hasty}]"))
	w.install("timeout: 1s").AwaitContains(ready+" "+readyMessage, "timed out after 1s: Job NAMESPACE/app")
	w.release("hasty").Await(ready, installed)
	w.awaitHistory("user", "1 pending-install")
}

func testDriftOptOut(_ *testing.T, w *world) {
	app := w.install("values: {pod: ready}", "driftDetection: {mode: enabled}")
	app.Await(ready, installed)
	w.config("app").Patch(`{"metadata":{"annotations":{"helm.toolkit.fluxcd.io/driftDetection":"disabled"}},"data":{"message":"mine"}}`)
	web := w.Object("apps/v1", "Deployment", "app")
	web.Patch(`{"spec":{"replicas":2}}`)
	web.Await("{.spec.replicas}", "1")
	settle(app, "again")
	w.config("app").Expect("{.data.message}", "mine")
}
