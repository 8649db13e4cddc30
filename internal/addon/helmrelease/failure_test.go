package helmrelease_test

import (
	"errors"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

// gate makes a release fail, through a hook, until the ConfigMap "open" exists. It stands for an outage.
var gate = map[string]string{"templates/gate.yaml": `
apiVersion: batch/v1
kind: Job
metadata: {name: gate, annotations: {helm.sh/hook: "post-install,post-upgrade"}}
spec:
  backoffLimit: 0
  template:
    metadata: {labels: {sandbox.keelson.dev/simulate: {{ if lookup "v1" "ConfigMap" .Release.Namespace "open" }}succeed{{ else }}fail{{ end }}}}
    spec: {restartPolicy: Never, containers: [{name: gate, image: "example.test/gate:1"}]}
`}

func testStall(t *testing.T, w *world) {
	w.repo.Add(chart(t, "app", "1.0.0", gate))
	app := w.install()
	app.Await(says("Stalled"), "True RetriesExceeded")
	app.Expect(ready+" "+says("Released")+" {.status.installFailures} {.status.observedGeneration}", "False InstallFailed False InstallFailed 1 1")
	app.AwaitContains(readyMessage, "keelson retry app")
	settle(app, "no reset")
	w.ExpectHistory("app", "1 failed")

	request(app, "reset", "resetAt")
	app.Await("{.status.lastHandledResetAt} {.status.history[0].version} "+says("Stalled"), "reset 2 True RetriesExceeded")

	w.Create(configMap("open", ""))
	w.OK("retry", "NAMESPACE/app")
	app.Await(ready+" {.status.failures}|"+says("Stalled"), installed+" | ")
}

func testInstallRemediation(t *testing.T, w *world) {
	w.repo.Add(chart(t, "app", "1.0.0", gate))
	app := w.install("install: {remediation: {retries: 1, remediateLastFailure: true}}")
	app.Await(says("Stalled"), "True RetriesExceeded")
	app.Expect(ready+" "+says("Remediated")+" {.status.installFailures}", "False UninstallSucceeded True UninstallSucceeded 2")
	app.Expect(history, "1 uninstalled uninstall-remediation;")
	w.config("app").ExpectAbsent()

	w.Create(configMap("open", ""))
	request(app, "force", "forceAt")
	app.Await(ready+" "+history+says("Remediated"), installed+" 1 deployed install; ")
}

func testRollback(_ *testing.T, w *world) {
	app := w.install("values: {message: good}", "upgrade: {timeout: 1s, remediation: {retries: 1}}")
	app.Await(ready, installed)
	good := app.Field("{.status.history[0].configDigest}")
	app.Patch(`{"spec":{"values":{"message":"bad","pod":"image-pull"}}}`)
	app.Await(says("Stalled"), "True RetriesExceeded")
	app.Expect(ready+" "+says("Released")+" {.status.upgradeFailures}", "False RollbackSucceeded False UpgradeFailed 2")
	app.Expect("{.status.history[0].version} {.status.history[0].action} {.status.history[0].configDigest}", "5 rollback "+good)
	app.AwaitContains(keelsontest.Condition("Released", "message"), "timed out after 1s: Deployment NAMESPACE/app")
	w.config("app").Expect("{.data.message}", "good")
	w.Object("apps/v1", "Deployment", "app").AwaitAbsent()

	app.Patch(`{"spec":{"values":{"message":"better","pod":null}}}`)
	app.Await(ready+says("Remediated"), upgraded+" ")
}

// The failures of one request must not use up the attempts of the next.
func testNewRequestDuringRemediation(t *testing.T, w *world) {
	w.repo.Add(chart(t, "app", "1.0.0", map[string]string{"templates/slow.yaml": `
apiVersion: v1
kind: ConfigMap
metadata: {name: slow{{ if .Values.pod }}, finalizers: [example.test/slow]{{ end }}}
`}))
	app := w.install("values: {pod: image-pull}", "install: {timeout: 1s, remediation: {remediateLastFailure: true}}")
	app.AwaitContains(keelsontest.Condition("Reconciling", "message"), "uninstalling")
	app.Expect("{.status.installFailures}", "1")

	app.Patch(`{"spec":{"values":{"message":"better","pod":null},"install":{"timeout":"1m"}}}`)
	app.Await("{.status.lastAttemptedGeneration}", "2")
	app.Expect("{.status.installFailures}", "")
	w.config("slow").Patch(`{"metadata":{"finalizers":null}}`)
	app.Await(ready, installed)
	w.config("app").Expect("{.data.message}", "better")
}

func testRetryOnFailure(t *testing.T, w *world) {
	w.repo.Add(chart(t, "app", "1.0.0", gate))
	app := w.install("install: {strategy: {name: RetryOnFailure, retryInterval: 500ms}}")
	sandboxtest.Eventually(t, func() error {
		if failures := app.Field("{.status.installFailures}"); failures == "" || failures == "1" || failures == "2" {
			return errors.New("it has failed only " + failures + " times")
		}
		return nil
	})
	app.Await(ready+" "+says("Reconciling")+says("Stalled"), "False InstallFailed True ProgressingWithRetry ")
	uid := w.config("app").UID()
	w.Create(configMap("open", ""))
	app.Await(ready, installed)
	w.config("app").Expect("{.metadata.uid}", uid)
}

func testTests(_ *testing.T, w *world) {
	app := w.install("values: {test: succeed}", "test: {enable: true}", "upgrade: {remediation: {remediateLastFailure: true}}")
	app.Await(ready, "True TestSucceeded")
	app.Expect("{.status.history[0].testHooks.app-test.phase}", "Succeeded")
	job := w.Object("batch/v1", "Job", "app-test").UID()
	settle(app, "again")
	w.Object("batch/v1", "Job", "app-test").Expect("{.metadata.uid}", job)

	app.Patch(`{"spec":{"values":{"test":"fail","message":"untested"}}}`)
	app.Await(says("Stalled"), "True RetriesExceeded")
	app.Expect(ready+" "+says("TestSuccess"), "False RollbackSucceeded False TestFailed")
	w.config("app").Expect("{.data.message}", "default")
}

func testIgnoredTests(_ *testing.T, w *world) {
	app := w.install("values: {test: fail}", "test: {enable: true, ignoreFailures: true}")
	w.Create(helmRelease("filtered", "values: {test: fail}", "test: {enable: true, filters: [{name: filtered-test, exclude: true}]}"))
	app.Await(ready+" "+says("TestSuccess"), installed+" False TestFailed")
	w.release("filtered").Await(ready, "True TestSucceeded")
}

func testUninstallRemediation(_ *testing.T, w *world) {
	app := w.install("test: {enable: true}", "upgrade: {remediation: {strategy: uninstall, remediateLastFailure: true}}")
	app.Await(ready, "True TestSucceeded")
	uid := w.config("app").UID()
	app.Patch(`{"spec":{"values":{"test":"fail"}}}`)
	app.Await(says("Stalled"), "True RetriesExceeded")
	app.Expect(ready+" {.status.upgradeFailures} {.status.history[0].status}", "False TestFailed 1 deployed")
	w.config("app").Expect("{.metadata.uid}", uid)

	app.Patch(`{"metadata":{"annotations":{"keelson.dev/allow-data-loss":"true"}}}`)
	app.Await(ready+" {.status.upgradeFailures} {.status.history[0].status}", "False UninstallSucceeded 1 uninstalled")
	w.config("app").ExpectAbsent()

	app.Patch(`{"spec":{"values":null}}`)
	app.Await(ready+" "+history, "True TestSucceeded 1 deployed install;")
}

// Tests that are turned on later count against the install, whose remedy is an uninstall.
func testLateTestsUninstallNothing(_ *testing.T, w *world) {
	app := w.install("values: {test: fail}", "install: {remediation: {remediateLastFailure: true}}")
	app.Await(ready, installed)
	uid := w.config("app").UID()
	app.Patch(`{"spec":{"test":{"enable":true}}}`)
	app.Await(ready+" "+says("Stalled"), "False TestFailed True RetriesExceeded")
	w.config("app").Expect("{.metadata.uid}", uid)
}

func testMissingRollbackTarget(_ *testing.T, w *world) {
	app := w.install("values: {test: fail}", "test: {enable: true}", "upgrade: {remediation: {retries: 1}}")
	app.Await(ready+" "+says("Stalled"), "False TestFailed True RetriesExceeded")
	app.Patch(`{"spec":{"values":{"message":"still failing"}}}`)
	app.Await(says("Stalled"), "True MissingRollbackTarget")
	w.ExpectHistory("app", "1 superseded, 2 deployed")
}
