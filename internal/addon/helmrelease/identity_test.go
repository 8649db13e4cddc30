package helmrelease_test

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func testMovedRecords(t *testing.T, w *world) {
	app := w.install("releaseName: app")
	app.Await(ready, installed)
	uid := w.config("app").UID()

	// Nothing is uninstalled while the new release has nowhere to go.
	app.Patch(`{"spec":{"targetNamespace":"NAMESPACE-mistyped"}}`)
	app.AwaitContains(readyMessage, "Namespace NAMESPACE-mistyped")
	w.ExpectHistory("app", "1 deployed")

	elsewhere, secrets := w.Cluster.Namespace(t), w.Cluster.Client.CoreV1().Secrets
	record, err := secrets(w.Namespace).Get(t.Context(), "sh.helm.release.v1.app.v1", metav1.GetOptions{})
	if err == nil {
		record.ObjectMeta = metav1.ObjectMeta{Name: record.Name, Labels: record.Labels, Annotations: record.Annotations}
		_, err = secrets(elsewhere).Create(t.Context(), record, metav1.CreateOptions{})
	}
	if err != nil {
		t.Fatal(err)
	}
	app.Patch(`{"spec":{"targetNamespace":null,"storageNamespace":"` + elsewhere + `"}}`)
	w.Object("v1", "Secret", record.Name).AwaitAbsent()
	app.Await("{.status.storageNamespace}", elsewhere)
	w.config("app").Expect("{.metadata.uid}", uid)
}

func testRenamedObject(_ *testing.T, w *world) {
	old := w.install("releaseName: app")
	old.Await(ready, installed)
	uid := w.config("app").UID()
	w.Create(helmRelease("renamed", "releaseName: app"))
	renamed := w.release("renamed")
	renamed.AwaitContains(readyMessage, "HelmRelease NAMESPACE/app")
	old.Delete()
	old.AwaitAbsent()
	renamed.Await(`{.status.conditions[?(@.type=="Ready")].status}`, "True")
	// The objects are labelled with their HelmRelease's name, which takes an upgrade.
	w.ExpectHistory("app", "1 superseded, 2 deployed")
	w.config("app").Expect(`{.metadata.uid} {.metadata.labels.helm\.toolkit\.fluxcd\.io/name}`, uid+" renamed")
	renamed.Delete()
	renamed.AwaitAbsent()
	w.ExpectHistory("app", "")
}

func testRollbackOfADroppedObject(_ *testing.T, w *world) {
	app := w.install("install: {serverSideApply: false}", "values: {pod: fine}", "test: {enable: true}", "upgrade: {remediation: {remediateLastFailure: true}}")
	app.Await(`{.status.conditions[?(@.type=="Ready")].status}`, "True")
	web := w.Object("apps/v1", "Deployment", "app")
	web.PatchAs("tuner", `{"spec":{"minReadySeconds":0,"revisionHistoryLimit":3},"metadata":{"annotations":{"tuned":"yes"}}}`)
	uid := web.UID()
	app.Patch(`{"spec":{"values":{"pod":null,"test":"fail"}}}`)
	app.Await(ready, "False RollbackSucceeded")
	web.Expect("{.metadata.uid} {.metadata.annotations.tuned} {.spec.revisionHistoryLimit}", uid+" yes 3")
}
