package addonslayer_test

import (
	"strings"

	"github.com/keelson-dev/keelson/internal/keelsontest"
)

// These scenarios are the ways in which kraan has failed its users.

func renameToEarlierLayer(w *world) {
	const shared = "values: {name: shared}"
	w.begin(files{"one/.gitkeep": "", "two/all.yaml": release("old", shared)}, layer("one"), layer("two", after("one"), "interval: 1h"))
	w.awaitDeployed("one", "two")
	uid, renamed := w.config("shared").UID(), release("new", shared, "install: {disableTakeOwnership: true}")
	w.push(files{"one/all.yaml": renamed, "two/all.yaml": release("old", shared)})
	w.release("new").AwaitContains(keelsontest.Condition("Ready", "message"), "is also part of HelmRelease NAMESPACE/old")

	w.push(files{"one/all.yaml": renamed, "two/kustomization.yaml": "resources: []"})
	w.awaitDeployed("one")
	w.awaitState("two", "Pruning", "")
	w.layer("two").Patch(`{"spec":{"interval":"0s"}}`)
	w.awaitDeployed("one", "two")
	w.ExpectHistory("old", "")
	w.config("shared").Expect(`{.metadata.uid} {.metadata.annotations.meta\.helm\.sh/release-name}`, uid+" new")
}

func emptyFolder(w *world) {
	w.begin(files{"one/all.yaml": release("app")}, layer("one", "interval: 2s", "timeout: 1m"))
	w.awaitDeployed("one")
	w.push(files{"one/kustomization.yaml": "resources: []"})
	w.awaitDeployed("one")
	w.release("app").ExpectAbsent()
	w.config("app").ExpectAbsent()
	w.awaitEvent("Normal Pruning")
	w.expectNeverFailed("one")
}

func deletionWithoutSource(w *world) {
	w.begin(files{"one/all.yaml": release("app")}, layer("one"), layer("wrong"), layer("malformed", "interval: soon"))
	w.awaitDeployed("one")
	w.awaitState("wrong", "Failed", "has no folder ./wrong")
	w.awaitState("malformed", "Failed", `spec.interval: "soon" is not a duration`)
	w.source().Delete()
	w.source().AwaitAbsent()
	for _, name := range []string{"wrong", "malformed", "one"} {
		w.layer(name).Delete()
		w.layer(name).AwaitAbsent()
	}
	w.ExpectHistory("app", "")
}

const fromShared = "valuesFrom: [{kind: ConfigMap, name: values}]"

func holdStopsHelm(w *world) {
	w.Create(configMap("values", "values.yaml: 'message: one'"))
	w.begin(files{"one/all.yaml": release("app", fromShared) + release("dropped") + release("moved"), "two/.gitkeep": "", "free/.gitkeep": ""},
		layer("one"), layer("two", after("one")), layer("free"))
	w.awaitDeployed("one", "two", "free")
	app := w.identity("app")
	w.layer("one").Patch(`{"spec":{"hold":true}}`)
	w.awaitState("one", "Hold", "AddonsLayer is on hold, preventing execution")
	w.awaitEvent("Normal Suspended: Suspended 3 HelmReleases")
	w.awaitState("two", "ApplyPending", "Waiting for layer: NAMESPACE-one, whose state is Hold")

	w.Create(configMap("values", "values.yaml: 'message: two'"))
	w.release("app").AwaitContains(keelsontest.Condition("Ready", "message"), "is suspended")
	w.push(files{"one/all.yaml": release("app", fromShared) + release("added"), "two/.gitkeep": "", "free/all.yaml": release("moved")})
	w.awaitState("free", "Failed", "also included in layer: NAMESPACE-one")
	w.expectUntouched("app", app)
	w.release("added").ExpectAbsent()
	w.release("dropped").Expect("{.metadata.deletionTimestamp}"+belongsTo+orphaned, "NAMESPACE-one NAMESPACE-one")

	w.layer("one").Patch(`{"spec":{"hold":false}}`)
	w.awaitDeployed("one", "two", "free")
	w.config("app").Expect("{.data.message}", "two")
	w.ExpectHistory("dropped", "")
	w.ExpectHistory("moved", "1 deployed")
}

func staleDependency(w *world) {
	content := func(first, second string) files {
		return files{"one/all.yaml": release("first", first), "two/.gitkeep": "", "three/all.yaml": release("second", says(second))}
	}
	w.begin(content(says("one"), "one"), layer("one", "timeout: 0s"), layer("two", after("one")), layer("three", after("two")))
	w.awaitDeployed("one", "two", "three")
	deployed := w.revision

	w.push(content("values: {pod: hold}", "two"))
	w.awaitState("one", "Failed", "AddonsLayer failed, HelmRelease: NAMESPACE/first, not ready")
	w.awaitState("three", "ApplyPending", "Waiting for layer: NAMESPACE-two, ")
	w.layer("one").Expect("{.status.revision}", deployed)
	w.release("second").Expect("{.spec.values.message}", "one")

	w.layer("two").Patch(`{"spec":{"version":"2"}}`)
	w.push(content(says("two"), "two"))
	w.awaitDeployed("one", "two")
	w.awaitState("three", "ApplyPending", "Waiting for layer: NAMESPACE-two, which has version 2 and not 1")
	w.release("second").Expect("{.spec.values.message}", "one")
	w.layer("three").Patch(`{"spec":{"prereqs":{"dependsOn":["NAMESPACE-two@2"]}}}`)
	w.awaitDeployed("three")
	w.config("second").Expect("{.data.message}", "two")
}

func updateVersion(w *world) {
	marked := func(name string, fields ...string) string {
		return strings.Replace(release(name, fields...), "NAMESPACE}", "NAMESPACE, annotations: {kraan.updateVersion: 'true'}}", 1)
	}
	w.begin(files{"one/all.yaml": marked("absent") + marked("nothing", "values: null") + marked("some", says("kept")) + release("plain")}, layer("one"))
	w.awaitDeployed("one")
	w.layer("one").Patch(`{"spec":{"version":"0.1.02"}}`)
	w.layer("one").Await(state+" {.status.version}", "Deployed 0.1.02")
	for _, name := range []string{"absent", "nothing", "some"} {
		w.config(name).Expect("{.data.layerVersion}", "0.1.02")
		w.ExpectHistory(name, "1 superseded, 2 deployed")
	}
	w.config("some").Expect("{.data.message}", "kept")
	w.ExpectHistory("plain", "1 deployed")
}

func stuckPrune(w *world) {
	w.begin(files{"one/all.yaml": release("app")}, layer("one", "timeout: 1s"))
	w.awaitDeployed("one")
	w.release("app").Patch(`{"metadata":{"finalizers":["finalizers.fluxcd.io","example.test/stuck"]}}`)
	w.push(files{"one/all.yaml": release("next")})
	w.awaitState("one", "Failed", "HelmRelease: NAMESPACE/app, not pruned: is being deleted, held by finalizer example.test/stuck")
	w.layer("one").Await(`{.status.resources[?(@.name=="next")].status}`, "NotDeployed")
	w.release("next").ExpectAbsent()
	w.release("app").Patch(`{"metadata":{"finalizers":null}}`)
	w.awaitDeployed("one")
}

func betaVersions(w *world) {
	old := document("helm.toolkit.fluxcd.io/v2beta1", "HelmRelease", "app", `spec:
  interval: 1h
  colour: blue
  chart: {spec: {chart: app, version: 1.0.0, sourceRef: {kind: HelmRepository, name: beta}}}
  postRenderers: [{kustomize: {patchesStrategicMerge: [{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {message: patched}}]}}]`)
	w.begin(files{"one/app.yaml": old, "one/source.yaml": strings.Replace(w.chartSource("beta"), "/v1\n", "/v1beta2\n", 1)}, layer("one"))
	w.awaitDeployed("one")
	w.config("app").Expect("{.data.message}", "patched")
	for _, warning := range []string{"one/app.yaml:2: helm.toolkit.fluxcd.io/v2beta1 is read as v2", "one/source.yaml:2: ", "one/app.yaml:7: "} {
		w.layer("one").AwaitContains(warnings, warning)
		w.awaitEvent("Warning Warning: " + warning)
	}
}

func prerequisites(w *world) {
	w.begin(files{"one/all.yaml": configMap("old", ""), "two/.gitkeep": "", "free/.gitkeep": ""}, layer("one"), layer("two", after("one")), layer("free"))
	w.awaitDeployed("one", "two")
	for i, step := range []struct{ prereqs, state, says string }{
		{`"k8sVersion":"1.999"`, "K8sVersion", "AddonsLayer is waiting for the required K8sVersion"},
		{`"k8sVersion":"newest"`, "Failed", `spec.prereqs.k8sVersion: "newest" is not a version`},
		{`"k8sVersion":null,"dependsOn":["free"]`, "Failed", `spec.prereqs.dependsOn[0]: "free" is not of the form layer@version`},
		{`"dependsOn":["NAMESPACE-two@1"]`, "Failed", "it is in a dependency cycle: NAMESPACE-one -> NAMESPACE-two -> NAMESPACE-one"},
	} {
		w.layer("one").Patch(`{"spec":{"prereqs":{` + step.prereqs + `}}}`)
		w.awaitState("one", step.state, step.says)
		w.push(files{"one/all.yaml": configMap("new", ""), "two/.gitkeep": "", "free/README.md": strings.Repeat("more", i)})
		w.awaitDeployed("free")
		w.config("old").UID()
		w.config("new").ExpectAbsent()
	}
	w.layer("one").Patch(`{"spec":{"prereqs":null}}`)
	w.awaitDeployed("one", "two")
	w.config("old").ExpectAbsent()
}

func repositoryLifecycle(w *world) {
	w.begin(files{"one/all.yaml": w.chartSource("extra"), "two/.gitkeep": ""}, layer("one"), layer("two", after("one")))
	w.awaitDeployed("one", "two")
	repository := w.Object(sourceAPI, "HelmRepository", "extra")
	uid := repository.UID()
	w.push(files{"one/.gitkeep": "", "two/all.yaml": w.chartSource("extra")})
	w.awaitDeployed("one", "two")
	repository.Expect("{.metadata.uid} "+belongsTo, uid+" NAMESPACE-two NAMESPACE-two")
	w.push(files{"one/.gitkeep": "", "two/kustomization.yaml": "resources: []"})
	w.awaitDeployed("one", "two")
	repository.ExpectAbsent()
}

func holdAndSuspend(w *world) {
	w.begin(files{"one/all.yaml": release("paused") + release("app")}, layer("one"))
	w.awaitDeployed("one")
	w.release("paused").Patch(`{"spec":{"suspend":true}}`)
	w.layer("one").Patch(`{"spec":{"hold":true}}`)
	w.awaitState("one", "Hold", "")
	w.layer("one").Patch(`{"spec":{"hold":false}}`)
	w.push(files{"one/all.yaml": release("paused") + release("app", says("two"))})
	w.awaitDeployed("one")
	w.release("paused").Expect("{.spec.suspend}", "true")

	w.layer("one").Patch(`{"spec":{"hold":true}}`)
	w.awaitState("one", "Hold", "")
	w.layer("one").Delete()
	w.layer("one").AwaitAbsent()
	w.ExpectHistory("app", "")
	w.ExpectHistory("paused", "1 deployed")
}

func ownerIsRechecked(w *world) {
	w.begin(files{"one/all.yaml": release("app")}, layer("one", "interval: 1h"))
	w.awaitDeployed("one")
	before := w.identity("app")
	w.push(files{"one/kustomization.yaml": "resources: []"})
	w.release("app").AwaitContains(orphaned, "Z")
	// The window ends in the very write that gives the release to somebody else.
	w.Create(configMap("heir", ""))
	w.release("app").Patch(`{"metadata":{"labels":{"orphaned":"2020-03-05T14.06.50Z"},"ownerReferences":[
		{"apiVersion":"v1","kind":"ConfigMap","name":"heir","controller":true,"uid":"` + w.config("heir").UID() + `"}]}}`)
	w.awaitDeployed("one")
	w.expectUntouched("app", before)
	w.release("app").Expect("{.metadata.deletionTimestamp}", "")
}
