package workflow_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
)

const rollbackClaim = `apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}`

func rollbackHook(trouble string) string {
	return fmt.Sprintf(`apiVersion: batch/v1
kind: Job
metadata: {name: downgrade, annotations: {helm.sh/hook: pre-rollback}}
spec:
  backoffLimit: 0
  template:
    metadata: {labels: {sandbox.keelson.dev/simulate: %s}}
    spec: {restartPolicy: Never, containers: [{name: main, image: "registry.example.com/app:1"}]}`, trouble)
}

func TestARollbackHoldsUntilTheSpecChanges(t *testing.T) {
	aloneAndBesideAnOperator(t, keelsontest.New, func(_ *testing.T, e *keelsontest.Env) {
		run := func(args ...string) keelsontest.Result { return e.Run(append(args, "-n", e.Namespace)...) }
		config, added := e.Object("v1", "ConfigMap", "app"), e.Object("v1", "ConfigMap", "added")
		e.ChartOf("app", keelsontest.ConfigMap("app", "good"))
		e.Write("app.yaml", keelsontest.HelmChart("app", ""))
		e.Apply()
		expectExit(e, run("rollback", "app"), 1, "no earlier revision")
		e.ChartOf("app", keelsontest.ConfigMap("app", "bad"), keelsontest.ConfigMap("added", "bad"))
		e.Apply()

		expectExit(e, run("rollback", "app", "7"), 1, "has no revision 7")
		expectExit(e, run("rollback", "AddonSet/NAMESPACE"), 1, "has no Helm release")
		expectExit(e, run("rollback", "app", "--dry-run"), 0, "back to revision 1", "bad -> good", "- ConfigMap NAMESPACE/added")
		e.Object("helm.cattle.io/v1", "HelmChart", "app").Expect(`{.metadata.annotations.keelson\.dev/rollback}`, "")
		e.ExpectHistory("app", "1 superseded, 2 deployed")
		for range 2 { // The second time does not return to the revision that was undone.
			expectExit(e, run("rollback", "app"), 0, "is rolled back to revision 1")
			e.ExpectHistory("app", "1 superseded, 2 superseded, 3 deployed")
			config.Expect("{.data.key}", "good")
			added.ExpectAbsent()
		}
		expectExit(e, run("status", "app"), 0, "RolledBack", "revision 1", "keelson resume app")

		// Neither the same manifests nor a change of metadata ends it, and drift is repaired to the restored revision.
		config.PatchAs("kubectl-edit", `{"data":{"key":"edited"}}`)
		e.Write("app.yaml", keelsontest.Stream(keelsontest.HelmChart("app", "ConfigMap/other"), keelsontest.ConfigMap("other", "x")))
		expectUnapplied(e, "keelson resume app")
		config.Await("{.data.key}", "good")
		e.ExpectHistory("app", "1 superseded, 2 superseded, 3 deployed")

		expectExit(e, run("resume", "app"), 0)
		config.Expect("{.data.key}", "bad")
		expectExit(e, run("rollback", "app", "1"), 0)
		e.ChartOf("app", keelsontest.ConfigMap("app", "fixed"))
		expectExit(e, e.Run("plan", "-f", "."), 0, "its rollback ends", "good -> fixed")
		expectAsTheFolderSays(e)
		config.Expect("{.data.key}", "fixed")

		// The spec that was rolled back is a new request by now.
		e.ChartOf("app", keelsontest.ConfigMap("app", "bad"), keelsontest.ConfigMap("added", "bad"))
		expectAsTheFolderSays(e)
		config.Expect("{.data.key}", "bad")
	})
}

func TestARollbackSkipsWhatWasNeverReady(t *testing.T) {
	e := keelsontest.New(t)
	e.Write("app.yaml", keelsontest.HelmChart("app", ""))
	e.ChartOf("app", keelsontest.Deployment("app", ""))
	e.Apply()
	for _, attempt := range []string{"first", "second"} {
		e.ChartOf("app", keelsontest.Deployment("app", "image-pull"), keelsontest.ConfigMap("attempt", attempt))
		e.Apply("--no-wait")
	}
	// The upgrade is still waiting for its hook when it is given up.
	e.ChartOf("app", keelsontest.Deployment("app", "image-pull"), strings.Replace(rollbackHook("hold"), "pre-rollback", "pre-upgrade", 1))
	upgrade := e.Start("apply", "-f", ".")
	upgrade.AwaitOutput(t, "hook Job")
	upgrade.Interrupt()

	expectExit(e, e.Run("rollback", "app", "-n", e.Namespace), 0, "is rolled back to revision 1", "Job NAMESPACE/downgrade: this hook of revision 4 is still running")
	e.OK("delete", "AddonSet/"+e.Namespace, "--timeout", "1m")
}

func TestARollbackLosesAndTakesNothing(t *testing.T) {
	e := keelsontest.New(t)
	run := func(args ...string) keelsontest.Result { return e.Run(append(args, "-n", e.Namespace)...) }
	e.Write("app.yaml", keelsontest.HelmChart("app", ""))
	for _, objects := range [][]string{
		{keelsontest.ConfigMap("app", "1"), keelsontest.ConfigMap("moved", "app")},
		{keelsontest.ConfigMap("app", "2"), rollbackHook("fail")},
		{keelsontest.ConfigMap("app", "3")},
	} {
		e.ChartOf("app", objects...)
		e.Apply()
	}
	e.ChartOf("app", keelsontest.ConfigMap("app", "4"), rollbackClaim, keelsontest.ConfigMap("added", "4"))
	e.Write("moved.yaml", keelsontest.ConfigMap("moved", "set"))
	e.Apply("--no-wait") // No volume is provisioned.
	e.ExpectNoWrites(func() {
		expectExit(e, run("rollback", "app", "1"), 1, "nothing was changed", "ConfigMap NAMESPACE/moved")
	})

	expectExit(e, run("rollback", "app", "2"), 1, "Job NAMESPACE/downgrade", "NOT timed out")
	e.ExpectHistory("app", "1 superseded, 2 superseded, 3 superseded, 4 deployed, 5 failed")

	expectExit(e, run("suspend", "app"), 0)
	expectExit(e, run("rollback", "app", "3"), 0, "PersistentVolumeClaim NAMESPACE/data")
	e.Object("v1", "ConfigMap", "app").Expect("{.data.key}", "3")
	e.Object("v1", "ConfigMap", "added").ExpectAbsent()
	e.Object("v1", "PersistentVolumeClaim", "data").Expect("{.metadata.name}{.metadata.deletionTimestamp}", "data")
	e.OK("delete", "AddonSet/"+e.Namespace, "--timeout", "1m", "--allow-data-loss")
}
