package helmrelease_test

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/keelsontest"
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

// movable has a ClusterRole that every release of it shares, a claim if the value claim is set, and a hook that
// fails at the event which the value fail names.
const movable = `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: NAMESPACE, labels: {for: "{{ .Release.Name }}.{{ .Release.Namespace }}"}}
{{- if .Values.claim }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: "{{ .Release.Name }}"}
spec: {storageClassName: NAMESPACE, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
{{- end }}
{{- with .Values.fail }}
---
apiVersion: v1
kind: Pod
metadata: {name: hook, labels: {sandbox.keelson.dev/simulate: fail}, annotations: {helm.sh/hook: {{ . }}}}
spec: {restartPolicy: Never, containers: [{name: main, image: example.test/hook}]}
{{- end }}`

// addMovable publishes that chart as 2.0.0, and returns its ClusterRole.
func (w *world) addMovable() keelsontest.Object {
	w.repo.Add(chart(w.T, "app", "2.0.0", map[string]string{"templates/more.yaml": w.Expand(movable)}))
	return w.Object("rbac.authorization.k8s.io/v1", "ClusterRole", "NAMESPACE")
}

// replacementFails has the release that the fields name fail, takes that back, and then lets it succeed.
func replacementFails(fields, back, config, label string) func(*testing.T, *world) {
	return func(_ *testing.T, w *world) {
		role := w.addMovable()
		app := w.install(fromRepository("2.0.0"), "releaseName: app", "install: {createNamespace: true, remediation: {remediateLastFailure: true}}")
		app.Await(ready, installed)
		roleUID, configUID := role.UID(), w.config("app").UID()

		app.Patch(`{"spec":{` + fields + `,"values":{"fail":"post-install"}}}`)
		app.Await(says("Stalled"), "True RetriesExceeded")
		w.config("app").Expect("{.metadata.uid}", configUID)
		role.Expect("{.metadata.uid} {.metadata.labels.for}", roleUID+" "+label)

		app.Patch(`{"spec":{` + back + `,"values":null}}`)
		w.config(config).AwaitAbsent()
		w.config("app").Expect("{.metadata.uid}", configUID)
		role.Expect("{.metadata.uid} {.metadata.labels.for}", roleUID+" app.NAMESPACE")

		app.Patch(`{"spec":{` + fields + `}}`)
		w.config("app").AwaitAbsent()
		app.Await(ready, installed)
		role.Expect("{.metadata.uid} {.metadata.labels.for}", roleUID+" "+label)

		app.Delete()
		app.AwaitAbsent()
		role.ExpectAbsent()
		if left, err := w.Cluster.Client.CoreV1().Secrets(w.Namespace).List(w.T.Context(), metav1.ListOptions{}); err != nil || len(left.Items) > 0 {
			w.T.Errorf("%d Secrets are left; %v", len(left.Items), err)
		}
	}
}

func testPlannedReplacement(t *testing.T, w *world) {
	w.addMovable()
	w.Create("{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: NAMESPACE}, provisioner: example.test, volumeBindingMode: WaitForFirstConsumer}")
	fields := []string{fromRepository("2.0.0"), "values: {claim: true}", "install: {disableWait: true}"}
	w.install(fields...)
	w.release("app").Await(ready, installed)
	w.Write("all.yaml", w.repository()+helmRelease("app", append(fields, "releaseName: next")...))
	plan := w.OK("plan", "-f", ".").Stdout
	for _, want := range []string{"Helm release NAMESPACE/app is uninstalled", "- ConfigMap NAMESPACE/app", "PersistentVolumeClaim NAMESPACE/app would lose its volume"} {
		if !strings.Contains(plan, w.Expand(want)) || strings.Contains(plan, "- ClusterRole") {
			t.Errorf("the plan lacks %q, or deletes what both have:\n%s", want, plan)
		}
	}
	w.release("app").Patch(`{"spec":{"releaseName":"next"}}`)
	w.release("app").AwaitContains(readyMessage, "nothing was changed, because Helm release NAMESPACE/app would be uninstalled")
	w.ExpectHistory("next", "")
	w.release("app").Patch(`{"metadata":{"annotations":{"keelson.dev/allow-data-loss":"true"}}}`)
	w.config("app").AwaitAbsent()
	w.ExpectHistory("next", "1 deployed")
}

func testRemediesSpareWhatWasAdopted(_ *testing.T, w *world) {
	role := w.addMovable()
	w.Create("apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: NAMESPACE}")
	uid := role.UID()
	app := w.install("upgrade: {remediation: {retries: 1}}")
	app.Await(ready, installed)
	app.Patch(`{"spec":{"chart":{"spec":{"version":"2.0.0"}},"values":{"pod":"fine","fail":"post-upgrade"}}}`)
	app.Await(says("Stalled"), "True RetriesExceeded")
	w.Object("apps/v1", "Deployment", "app").AwaitAbsent()
	settle(app, "again")
	role.Expect("{.metadata.uid}", uid)
}
