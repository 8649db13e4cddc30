package helmrelease_test

import (
	"strings"
	"testing"
)

func testRollbackCommand(t *testing.T, w *world) {
	w.Create(secret("values", `values.yaml: "password: first-hunter2"`))
	app := w.install(fromRepository("1.x"), "values: {pod: ready}", "valuesFrom: [{kind: Secret, name: values}]")
	app.Await(ready, installed)
	w.repo.Add(chart(t, "app", "1.1.0", nil))
	app.Patch(`{"spec":{"values":{"pod":"hold"}}}`)
	request(w.Object(sourceAPI, "HelmRepository", "charts"), "now")
	app.AwaitContains(readyMessage+" {.status.lastAttemptedRevision}", "upgrading: Deployment")

	// It ends the upgrade's wait, and needs neither the chart nor the values.
	w.Object("v1", "Secret", "values").Delete()
	result := w.OK("rollback", "HelmRelease/app", "-n", w.Namespace)
	if output := result.String(); strings.Contains(output, "hunter2") || !strings.Contains(output, "~ Deployment") {
		t.Errorf("want a plan without the password: %s", result)
	}
	app.Expect(ready+" {.status.history[0].action} {.status.history[0].chartVersion}", "False RolledBack rollback 1.0.0")
	w.config("app").Expect("{.data.version}", "1.0.0")

	// A new version in the range and new values in a Secret are no change of the spec.
	held := w.History("app")
	w.repo.Add(chart(t, "app", "1.2.0", nil))
	settle(w.Object(sourceAPI, "HelmRepository", "charts"), "again")
	w.Create(secret("values", `values.yaml: "password: second"`))
	settle(app, "now")
	app.Expect(ready, "False RolledBack")
	w.ExpectHistory("app", held)

	app.Patch(`{"spec":{"values":{"pod":"ready"}}}`)
	app.Await(ready, upgraded)
	w.config("app").Expect("{.data.version}", "1.2.0")
	app.Expect(`{.metadata.annotations.keelson\.dev/rollback}`, "")
}
