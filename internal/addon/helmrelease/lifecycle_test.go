package helmrelease_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

// TestOperator runs its cases in parallel, under one operator.
func TestOperator(t *testing.T) {
	keelsontest.New(t).Operator()
	together(t, sandboxtest.Shared(t), cases{
		"install, upgrade and uninstall":       testLifecycle,
		"identity":                             testIdentity,
		"values are watched":                   testValuesAreWatched,
		"secret values":                        testSecretValues,
		"dependencies":                         testDependencies,
		"cycle":                                testCycle,
		"keelson rollback":                     testRollbackCommand,
		"suspend ends a wait":                  testSuspendEndsAWait,
		"resume leaves the own field":          testResumeLeavesTheOwnField,
		"helm 3 rolls back":                    helmRollsBack("helm3"),
		"helm 4 rolls back":                    helmRollsBack("helm"),
		"adoption from helm 3":                 adoptionFromHelm("helm3"),
		"adoption from helm 4":                 adoptionFromHelm("helm"),
		"adoption with common metadata":        testAdoptionWithCommonMetadata,
		"suspend":                              testSuspend,
		"records that were moved":              testMovedRecords,
		"a new name fails":                     replacementFails(`"releaseName":"next"`, `"releaseName":"app"`, "next", "next.NAMESPACE"),
		"a new namespace fails":                replacementFails(`"targetNamespace":"NAMESPACE-b"`, `"targetNamespace":null`, "NAMESPACE-b/app", "app.NAMESPACE-b"),
		"a replacement is planned and guarded": testPlannedReplacement,
		"remedies spare what was adopted":      testRemediesSpareWhatWasAdopted,
		"a renamed object":                     testRenamedObject,
		"a client-side rollback":               testRollbackOfADroppedObject,
		"force":                                testForce,
		"post-renderers":                       testPostRenderers,
		"drift":                                testDrift,
		"a port changed by hand":               testPortChangedByHand,
		"CRD policies":                         testCRDs,
		"service account":                      testServiceAccount,
		"kubeconfig":                           testKubeconfig,
		"disableWait":                          testDisableWait,
		"a failure stalls until reset":         testStall,
		"install remediation":                  testInstallRemediation,
		"rollback":                             testRollback,
		"a new request during remediation":     testNewRequestDuringRemediation,
		"retry on failure":                     testRetryOnFailure,
		"tests":                                testTests,
		"ignored test failures":                testIgnoredTests,
		"a range follows the index":            testRange,
		"a renamed chart":                      testRenamedChart,
		"one index for many releases":          testSharedIndex,
		"charts in Git":                        testGitCharts,
		"chartRef to an OCIRepository":         testOCIChart,
		"chartRef to a HelmChart":              testHelmChart,
		"a signed chart in an OCI registry":    testSignedChart,
		"uninstall after a failed upgrade":     testUninstallRemediation,
		"late tests uninstall nothing":         testLateTestsUninstallNothing,
		"no rollback target":                   testMissingRollbackTarget,
		"a release of somebody else's":         testForeignRelease,
		"uninstall options":                    testUninstallOptions,
		"upgrade options":                      testUpgradeOptions,
		"replacing and cleaning up":            testClientSideOptions,
		"orphaning":                            testOrphan,
		"waiting for Jobs":                     testJobs,
		"opting out of drift repair":           testDriftOptOut,
		"takeover":                             testTakeover,
		"takeover before its source":           testTakeoverBeforeItsSource,
		"takeover of rewritten versions":       testTakeoverOfVersions,
		"takeover of a stalled release":        testTakeoverOfFailure,
		"a set with its own account":           testSetWithAccount,
	})
}

// TestUpstreamCRDs shows that the status fits Flux's own schemas, and survives them.
func TestUpstreamCRDs(t *testing.T) {
	paths, _ := filepath.Glob(shared + "/crds/flux/*.yaml")
	if len(paths) == 0 {
		t.Skip("no ../shared/crds beside the checkout")
	}
	t.Parallel()
	cluster := sandboxtest.New(t)
	e := keelsontest.On(t, cluster)
	for _, path := range paths {
		crd, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		e.Create(string(crd))
	}
	e.Operator()
	together(t, cluster, cases{"lifecycle": testLifecycle, "tests": testTests, "OCI": testOCIChart, "HelmChart": testHelmChart, "Git": testGitCharts, "takeover": testTakeover})
	e.Object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "helmreleases.helm.toolkit.fluxcd.io").Expect("{.metadata.generation}", "1")
}

func testLifecycle(_ *testing.T, w *world) {
	app := w.install("values: {message: one, pod: ready}", "persistentClient: false")
	app.Await(ready, installed)
	app.Expect(readyMessage, "Helm install succeeded for release NAMESPACE/app.v1 with chart app@1.0.0")
	app.Expect("{.status.observedGeneration} {.status.storageNamespace} {.status.lastAttemptedRevision} {.metadata.finalizers[0]}", "1 NAMESPACE 1.0.0 finalizers.fluxcd.io")
	app.Expect("{.status.inventory.entries[*].id}", "NAMESPACE_app__ConfigMap NAMESPACE_app_apps_Deployment")
	app.Expect(says("Reconciling")+"|"+says("Warning"), " |True Warning")
	web := w.Object("apps/v1", "Deployment", "app")
	web.Expect(`{.metadata.labels.helm\.toolkit\.fluxcd\.io/name}|{.spec.template.metadata.labels.helm\.toolkit\.fluxcd\.io/name}`, "app|")
	web.Expect("{.status.readyReplicas} {.metadata.managedFields[0].manager}", "1 helm-controller")
	w.awaitEvent("InstallSucceeded", "app.v1")

	app.Patch(`{"spec":{"values":{"message":"two","pod":null}}}`)
	app.Await(ready, upgraded)
	app.Expect(history, "2 deployed upgrade;1 superseded install;")
	app.Expect("{.status.history[0].configDigest}", digestOfTwo)
	w.config("app").Expect("{.data.message}", "two")
	web.AwaitAbsent()

	app.Patch(`{"spec":{"interval":"2h"}}`)
	app.Await("{.status.observedGeneration}", "3")
	w.ExpectHistory("app", "1 superseded, 2 deployed")

	app.Delete()
	app.AwaitAbsent()
	w.config("app").ExpectAbsent()
	w.ExpectHistory("app", "")
}

func testIdentity(_ *testing.T, w *world) {
	app := w.install("targetNamespace: NAMESPACE-a", "install: {createNamespace: true}")
	app.Await(ready, installed)
	name := w.Namespace + "-a-app"
	w.config("NAMESPACE-a/" + name).UID()
	w.ExpectHistory(name, "1 deployed")

	// A new name costs nothing while the release cannot be made under it.
	app.Patch(`{"spec":{"releaseName":"fixed","values":{"pod":"[broken"}}}`)
	app.AwaitContains(readyMessage, "web.yaml")
	w.ExpectHistory(name, "1 deployed")

	app.Patch(`{"spec":{"values":null}}`)
	app.AwaitContains(readyMessage, "succeeded for release NAMESPACE-a/fixed.v1")
	w.Object("v1", "Secret", "sh.helm.release.v1."+name+".v1").AwaitAbsent()
	w.config("NAMESPACE-a/" + name).ExpectAbsent()

	// The record stays where it is, so the old release and the new one have one key.
	app.Patch(`{"spec":{"targetNamespace":"NAMESPACE-b"}}`)
	app.AwaitContains(readyMessage, "succeeded for release NAMESPACE-b/fixed.v1")
	w.config("NAMESPACE-a/fixed").AwaitAbsent()
	uid := w.config("NAMESPACE-b/fixed").UID()
	settle(app, "again")
	w.config("NAMESPACE-b/fixed").Expect("{.metadata.uid}", uid)
}

func testValuesAreWatched(_ *testing.T, w *world) {
	app := w.install("valuesFrom: [{kind: ConfigMap, name: settings}, {kind: Secret, name: absent, optional: true}]")
	app.Await(ready, "False ValuesError")
	app.Expect(readyMessage, "waits for ConfigMap NAMESPACE/settings, which does not exist")

	// A fix revives a release that has run out of retries, with no label and no interval.
	w.Create(configMap("settings", `values.yaml: "test: fail"`))
	app.Patch(`{"spec":{"test":{"enable":true}}}`)
	app.Await(says("Stalled"), "True RetriesExceeded")
	w.Create(configMap("settings", `values.yaml: "message: mended"`))
	app.Await(ready, "True TestSucceeded")

	w.Create(configMap("settings", `values.yaml: "message: edited"`))
	w.config("app").Await("{.data.message}", "edited")
}

func testSecretValues(t *testing.T, w *world) {
	const text = `["hunter2-a","hunter2-b"]`
	w.Create(secret("login", fmt.Sprintf("json: '%s'", text)))
	app := w.install("valuesFrom: [{kind: Secret, name: login, valuesKey: json, targetPath: message}]")
	app.Await(ready, "False ValuesError")
	if status := app.Field("{.status}"); strings.Contains(status, "hunter2") || !strings.Contains(status, "literal: true") {
		t.Fatalf("want advice and no content: %s", status)
	}
	app.Patch(`{"spec":{"valuesFrom":[{"kind":"Secret","name":"login","valuesKey":"json","targetPath":"message","literal":true}]}}`)
	app.Await(ready, installed)
	w.config("app").Expect("{.data.message}", text)
}

func testDependencies(_ *testing.T, w *world) {
	values := "valuesFrom: [{kind: ConfigMap, name: shared}]"
	w.Create(configMap("shared", `values.yaml: "message: one"`))
	app, base := w.install(values, "dependsOn: [{name: base}]", "values: {pod: null}"), w.release("base")
	app.Await(ready, "False DependencyNotReady")
	w.ExpectHistory("app", "")
	w.Create(helmRelease("base", values))
	app.Await(ready, installed)

	// One edit changes both, and the dependency's old Ready must not count.
	w.Create(configMap("shared", `values.yaml: "{message: two, pod: image-pull}"`))
	base.Await(ready, "Unknown Progressing")
	app.Await(ready, "False DependencyNotReady")
	w.config("app").Expect("{.data.message}", "one")
	w.Create(configMap("shared", `values.yaml: "message: three"`))
	w.config("app").Await("{.data.message}", "three")
	app.Await(ready, upgraded)

	// The dependency outlasts a dependant whose removal takes a while.
	w.config("app").Patch(`{"metadata":{"finalizers":["example.test/hold"]}}`)
	app.Delete()
	app.AwaitContains(readyMessage, "uninstalling")
	base.Delete()
	base.AwaitContains(readyMessage, "waits for app to be removed first")
	w.config("base").Expect("{.metadata.deletionTimestamp}|{.data.message}", "|three")
	w.config("app").Patch(`{"metadata":{"finalizers":null}}`)
	base.AwaitAbsent()
	w.config("base").ExpectAbsent()
}

func testCycle(_ *testing.T, w *world) {
	w.Create(helmRelease("other", "dependsOn: [{name: app}]") + helmRelease("free"))
	app := w.install("dependsOn: [{name: other}]")
	app.Await(says("Stalled"), "True DependencyNotReady")
	app.AwaitContains(readyMessage, "other")
	w.release("free").Await(ready, installed)
}

func testSuspend(_ *testing.T, w *world) {
	app := w.install()
	app.Await(ready, installed)
	app.Patch(`{"spec":{"suspend":true,"values":{"message":"held"}}}`)
	w.Create(helmRelease("later"))
	w.release("later").Await(ready, installed)
	app.Expect(ready+" {.status.observedGeneration}", installed+" 1")
	app.Delete()
	app.AwaitAbsent()
	w.config("app").Expect("{.data.message}", "default")
	w.ExpectHistory("app", "1 deployed")
}

func testForce(_ *testing.T, w *world) {
	app := w.install()
	app.Await(ready, installed)
	app.Patch(`{"metadata":{"annotations":{"reconcile.fluxcd.io/forceAt":"alone"}}}`)
	settle(app, "other")
	w.ExpectHistory("app", "1 deployed")
	request(app, "now", "forceAt")
	app.Await(ready+" {.status.lastHandledForceAt}", upgraded+" now")
	settle(app, "later")
	w.ExpectHistory("app", "1 superseded, 2 deployed")
}

func testPostRenderers(_ *testing.T, w *world) {
	app := w.install("values: {pod: ready, test: succeed}", "test: {enable: true}", "commonMetadata: {labels: {team: blue}, annotations: {owner: blue}}",
		`postRenderers: [{kustomize: {images: [{name: example.test/web, newTag: "2"}], patches: [
    {patch: '{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {message: merged}}'},
    {target: {kind: Deployment}, patch: '[{"op": "replace", "path": "/spec/replicas", "value": 2}]'}]}}]`)
	app.Await(ready, "True TestSucceeded")
	w.config("app").Expect("{.data.message} {.metadata.labels.team} {.metadata.annotations.owner}", "merged blue blue")
	w.Object("apps/v1", "Deployment", "app").Expect("{.spec.replicas} {.spec.template.spec.containers[0].image}", "2 example.test/web:2")
	w.Object("batch/v1", "Job", "app-test").Expect("{.metadata.labels.team}", "blue")

	app.Patch(`{"spec":{"postRenderers":[{"kustomize":{"patches":[{"patch":"{apiVersion: v1, kind: ConfigMap, metadata: {name: absent}}"}]}}]}}`)
	app.Await(ready, "False UpgradeFailed")
	app.AwaitContains(readyMessage, "postRenderers[0]: kustomize: no resource matches")
	app.Patch(`{"spec":{"postRenderers":null}}`)
	w.config("app").Await("{.data.message}", "default")
}

const widgets = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.%[1]s.test, labels: {edition: %[2]s}}
spec:
  group: %[1]s.test
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`

func testDrift(t *testing.T, w *world) {
	w.repo.Add(chart(t, "app", "1.0.0", map[string]string{
		"crds/widgets.yaml":     fmt.Sprintf(widgets, w.Namespace, "first"),
		"templates/widget.yaml": w.Expand("apiVersion: NAMESPACE.test/v1\nkind: Widget\nmetadata: {name: app}\nspec: {size: 1, colour: red}\n"),
	}))
	app, widget := w.install(), w.Object(w.Namespace+".test/v1", "Widget", "app")
	app.Await(ready, installed)
	widget.Patch(`{"spec":{"size":2,"colour":"blue"}}`)
	settle(app, "disabled")
	app.Expect(says("Drifted"), " ")

	app.Patch(`{"spec":{"driftDetection":{"mode":"warn","ignore":[{"paths":["/spec/size"],"target":{"kind":"Wid.*"}}]}}}`)
	app.Await(says("Drifted"), "True DriftDetected")
	widget.Expect("{.spec.size} {.spec.colour}", "2 blue")

	app.Patch(`{"spec":{"driftDetection":{"mode":"enabled"}}}`)
	widget.Await("{.spec.size} {.spec.colour}", "2 red")
	app.Await(says("Drifted"), "False NoDriftDetected")
	w.awaitEvent("DriftCorrected", "Widget")
	w.config("app").Delete()
	w.config("app").Await("{.data.message}", "default")
	w.ExpectHistory("app", "1 deployed")
}

func testPortChangedByHand(t *testing.T, w *world) {
	w.repo.Add(chart(t, "app", "1.0.0", map[string]string{
		"templates/service.yaml": "apiVersion: v1\nkind: Service\nmetadata: {name: edited}\nspec: {ports: [{name: http, port: 80}]}\n",
	}))
	const ports, edit = "{.spec.ports[*].port}", `{"spec": {"ports": [{"name": "http", "port": 83}]}}`
	app, service := w.install(), w.Object("v1", "Service", "edited")
	app.Await(ready, installed)
	service.Patch(edit)
	app.Patch(`{"spec":{"values":{"message":"next"}}}`)
	app.Await(ready, upgraded)
	service.Expect(ports, "80")

	app.Patch(`{"spec":{"driftDetection":{"mode":"enabled"}}}`)
	service.Patch(edit)
	service.Await(ports, "80")
	w.ExpectHistory("app", "1 superseded, 2 deployed")
}

func testCRDs(t *testing.T, w *world) {
	for version, edition := range map[string]string{"1.0.0": "first", "2.0.0": "second", "3.0.0": "third"} {
		w.repo.Add(chart(t, "app", version, map[string]string{"crds/widgets.yaml": fmt.Sprintf(widgets, w.Namespace, edition)}))
	}
	app := w.install("install: {crds: Skip}")
	crd := w.Object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.NAMESPACE.test")
	app.Await(ready, installed)
	crd.ExpectAbsent()
	for _, step := range []struct{ version, policy, want string }{{"2.0.0", "Create", "second"}, {"1.0.0", "Create", "second"}, {"3.0.0", "CreateReplace", "third"}} {
		app.Patch(fmt.Sprintf(`{"spec":{"chart":{"spec":{"version":%q}},"upgrade":{"crds":%q}}}`, step.version, step.policy))
		app.Await(ready+" {.status.history[0].chartVersion}", upgraded+" "+step.version)
		crd.Expect(`{.metadata.labels.edition} {.metadata.labels.helm\.toolkit\.fluxcd\.io/name}`, step.want+" app")
	}
}

func testDisableWait(_ *testing.T, w *world) {
	w.Create(helmRelease("user", "dependsOn: [{name: app}]"))
	w.install("install: {disableWait: true}", "values: {pod: image-pull}").Await(ready, installed)
	w.release("user").Await(ready, installed)
}
