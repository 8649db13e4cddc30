package engine_test

import (
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
)

const refused = "apiVersion: v1\nkind: Service\nmetadata: {name: bad}\nspec: {ports: [{port: 99999}]}"

func TestARefusedMoveChangesNothing(t *testing.T) {
	const marks = `{.metadata.uid} {.metadata.annotations.meta\.helm\.sh/release-name} {.metadata.annotations.keelson\.dev/owner}`
	e := keelsontest.New(t)
	moving := e.Object("v1", "ConfigMap", "moving")
	chartOf(e, "app", configMap("stays", "1"))
	e.Write("all.yaml", stream(helmChart("app", ""), configMap("moving", "1")))
	e.Apply()
	before := moving.Field(marks)

	chartOf(e, "app", configMap("stays", "1"), configMap("moving", "2"), refused)
	e.Write("all.yaml", helmChart("app", ""))
	e.Fails(append(applyAll, "--prune"), "Service NAMESPACE/bad")
	moving.Expect(marks+" {.data.key}", before+" 1")

	chartOf(e, "app", configMap("stays", "1"))
	e.Write("all.yaml", stream(helmChart("app", ""), configMap("moving", "3")))
	e.Apply("--prune")
	moving.Expect(marks+" {.data.key}", before+" 3")
}

// Earlier releases of Keelson could leave an object with the marks of a release that does not have it.
func TestAnObjectThatItsHeirNeverListedIsTakenBack(t *testing.T) {
	const release = `{.metadata.annotations.meta\.helm\.sh/release-name}`
	e := keelsontest.New(t)
	chartOf(e, "giver", configMap("of-chart", "1"))
	chartOf(e, "heir", configMap("stays", "1"))
	e.Write("all.yaml", stream(helmChart("giver", ""), helmChart("heir", ""), configMap("of-set", "1")))
	e.Apply()
	ofChart, ofSet := e.Object("v1", "ConfigMap", "of-chart"), e.Object("v1", "ConfigMap", "of-set")
	for _, o := range []keelsontest.Object{ofChart, ofSet} {
		o.PatchAs("helm", e.Expand(`{"data": {"key": "heir"}, "metadata": {"labels": {"app.kubernetes.io/managed-by": "Helm"}, "annotations": {
			"keelson.dev/owner": null, "meta.helm.sh/release-name": "heir", "meta.helm.sh/release-namespace": "NAMESPACE"}}}`))
	}
	e.Apply()
	ofChart.Expect(release+" {.data.key}", "giver 1")
	ofSet.Expect(release+" {.data.key}", " 1")
}

func TestApplyUndoesADeleteThatIsHeldUp(t *testing.T) {
	const hook = `apiVersion: batch/v1
kind: Job
metadata: {name: farewell, annotations: {helm.sh/hook: pre-delete}}
spec:
  backoffLimit: 0
  template:
    metadata: {labels: {sandbox.keelson.dev/simulate: TROUBLE}}
    spec: {restartPolicy: Never, containers: [{name: job, image: registry.example.com/job:1}]}`
	for _, trouble := range []string{"hold", "fail"} {
		t.Run(trouble, func(t *testing.T) {
			e := keelsontest.New(t)
			chartOf(e, "app", configMap("kept", "1"), strings.Replace(hook, "TROUBLE", trouble, 1))
			e.Write("all.yaml", stream(helmChart("app", ""), configMap("other", "1")))
			e.Apply()
			kept := e.Object("v1", "ConfigMap", "kept")
			uid := kept.UID()

			deletion := e.Start("delete", "app", "-n", e.Namespace, "--timeout", "1m")
			e.Object("batch/v1", "Job", "farewell").Await("{.metadata.name}", "farewell")
			deletion.Interrupt()
			e.Apply()
			kept.Expect("{.metadata.uid}", uid)
			e.Object("helm.cattle.io/v1", "HelmChart", "app").Expect("{.metadata.deletionTimestamp}"+readyStatus, "True")
		})
	}
}

// A client-side release patches its objects, and server-side apply removes only what was applied.
func TestASetRemovesWhatAReleaseHadPatchedIn(t *testing.T) {
	e := keelsontest.New(t)
	chartOf(e, "app", configMap("stays", "1"), configMap("moving", "1"))
	e.Write("all.yaml", helmChart("app", ""))
	e.Apply()
	moving := e.Object("v1", "ConfigMap", "moving")
	moving.PatchAs("helm", `{"data": {"extra": "patched"}}`)

	chartOf(e, "app", configMap("stays", "1"))
	e.Write("all.yaml", stream(helmChart("app", ""), configMap("moving", "2")))
	e.Apply()
	moving.Expect("{.data}", `{"key":"2"}`)
}

// A HelmRelease repairs no drift by default, so nothing else would restore the object.
func TestAReleaseWritesWhatIsHandedBackToIt(t *testing.T) {
	const addons = `apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: repo, namespace: NAMESPACE}
spec: {interval: 1h, url: "https://git.example.com/repo"}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: app, namespace: NAMESPACE}
spec: {interval: 1h, chart: {spec: {chart: ./charts/app, reconcileStrategy: Revision, sourceRef: {kind: GitRepository, name: repo}}}}`
	const seen = `{.metadata.annotations.meta\.helm\.sh/release-name} {.data.key} {.metadata.annotations.keelson\.dev/reclaiming}`
	e := keelsontest.New(t)
	moving, apply := e.Object("v1", "ConfigMap", "moving"), []string{"apply", "-f", "all.yaml", "--name", "NAMESPACE", "--source", "repo=.", "--prune"}
	chartOf(e, "app", configMap("moving", "chart"))
	e.Write("all.yaml", addons)
	e.OK(apply...)
	uid := moving.UID()

	chartOf(e, "app", refused)
	chartOf(e, "heir", configMap("moving", "heir"))
	e.Write("all.yaml", stream(addons, helmChart("heir", "")))
	e.Fails(apply, "Service NAMESPACE/bad")
	moving.Expect(seen, "heir heir ")

	// The heir goes while the release cannot come for the object.
	e.OK("suspend", "HelmRelease/app", "-n", e.Namespace)
	chartOf(e, "app", configMap("moving", "chart"))
	e.Remove("charts/heir")
	e.Write("all.yaml", addons)
	e.OK(apply...)
	e.OK("delete", "HelmChart/heir", "-n", e.Namespace)
	e.OK("resume", "HelmRelease/app", "-n", e.Namespace)
	e.OK(apply...)
	moving.Expect("{.metadata.uid} "+seen, uid+" app chart ")
	e.ExpectHistory("app", "1 deployed")
}
