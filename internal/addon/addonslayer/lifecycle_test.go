package addonslayer_test

import (
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

func statusIsKraans(w *world) {
	w.begin(files{"one/all.yaml": release("b") + release("a", says("git"))}, layer("one", "prereqs: {k8sVersion: v1.16}"))
	w.awaitDeployed("one")
	one := w.layer("one")
	one.Expect("{range .status.conditions[*]}{.type} {.reason} {.status} {.observedGeneration} {.message};{end}",
		"Deployed Deployed True 1 AddonsLayer version 1 is Deployed, All HelmReleases deployed;")
	one.Expect("{.status.version} {.status.observedGeneration} {.metadata.finalizers[*]}", "1 1 finalizers.kraan.io")
	one.Expect("{range .status.resources[*]}{.namespace}/{.name} {.kind} {.status};{end}",
		"NAMESPACE/a helmreleases.helm.toolkit.fluxcd.io Deployed;NAMESPACE/b helmreleases.helm.toolkit.fluxcd.io Deployed;")
	w.release("a").Expect("{range .metadata.ownerReferences[*]}{.kind} {.uid} {.controller} {.blockOwnerDeletion}{end}", "AddonsLayer "+one.UID()+" true true")
	w.awaitEvent("Normal Applying: AddonsLayer is being applied")
	w.awaitEvent("Normal Deployed: AddonsLayer version 1 is Deployed")

	w.release("a").PatchAs("some-script", `{"spec":{"maxHistory":3,"values":{"message":"by hand"}}}`)
	w.release("a").Await("{.spec.values.message} {.spec.maxHistory}", "git 3")
}

func orphanWaits(w *world) {
	empty := files{"one/kustomization.yaml": "resources: []", "two/kustomization.yaml": "resources: []"}
	w.begin(files{"one/all.yaml": release("app"), "two/.gitkeep": ""}, layer("one", "interval: 1h"), layer("two", "interval: 1h"))
	w.awaitDeployed("one", "two")
	before := w.identity("app")
	drop := func(from string) {
		w.push(empty)
		w.awaitState(from, "Pruning", "AddonsLayer is being pruned")
		w.release("app").AwaitContains(orphaned, "Z")
		w.layer(from).Expect(resources, "app Deployed;")
	}
	for _, step := range [][2]string{{"one", "one"}, {"one", "two"}} {
		drop(step[0])
		w.push(files{"one/.gitkeep": "", "two/.gitkeep": "", step[1] + "/all.yaml": release("app")})
		w.awaitDeployed("one", "two")
		w.release("app").Expect(belongsTo+orphaned, fmt.Sprintf("NAMESPACE-%s NAMESPACE-%[1]s", step[1]))
		w.expectUntouched("app", before)
	}
	w.expectNeverFailed("one", "two")

	drop("two")
	w.release("app").Patch(`{"metadata":{"labels":{"orphaned":"yesterday"}}}`)
	w.awaitState("two", "Failed", "HelmRelease: NAMESPACE/app, not pruned: its label orphaned is not a time")
	w.release("app").Patch(`{"metadata":{"labels":{"orphaned":"2020-03-05T14.06.50Z"}}}`)
	w.awaitDeployed("two")
	w.release("app").ExpectAbsent()
	w.config("app").ExpectAbsent()
}

func anyKind(w *world) {
	space := "---\napiVersion: v1\nkind: Namespace\nmetadata: {name: NAMESPACE-data}\n"
	inside := strings.Replace(configMap("inside", ""), "NAMESPACE", "NAMESPACE-data", 1)
	chart := document("helm.cattle.io/v1", "HelmChart", "k3s", "spec: {plainHTTP: true, version: 1.0.0, chart: "+w.registry.URL+"/charts/app}")
	w.begin(files{"one/all.yaml": space + chart + configMap("plain", "a: b"), "two/all.yaml": inside}, layer("one"), layer("two", after("one")))
	w.awaitDeployed("one", "two")
	w.ExpectHistory("k3s", "1 deployed")
	w.layer("one").Expect(resources, "")
	w.config("plain").Expect(belongsTo, "NAMESPACE-one NAMESPACE-one")
	w.Object("v1", "Namespace", "NAMESPACE-data").Expect(belongsTo, "NAMESPACE-one ")
	uid := w.config("plain").UID()

	w.push(files{"one/all.yaml": space, "two/all.yaml": inside + configMap("plain", "a: c")})
	w.awaitDeployed("one", "two")
	w.config("plain").Expect("{.metadata.uid} {.data.a} "+belongsTo, uid+" c NAMESPACE-two NAMESPACE-two")
	w.ExpectHistory("k3s", "")

	w.push(files{"one/kustomization.yaml": "resources: []", "two/all.yaml": inside + configMap("plain", "a: c")})
	w.awaitState("one", "Failed", "would also delete ConfigMap NAMESPACE-data/inside")
	w.Object("v1", "Namespace", "NAMESPACE-data").Expect("{.status.phase}", "Active")
}

func ociSource(w *world) {
	digest := w.registry.PushFiles("platform", "latest", w.expanded(files{"one/all.yaml": configMap("plain", "a: b")}))
	w.Create(document(sourceAPI, "OCIRepository", "platform", "spec: {interval: 1h, insecure: true, url: "+w.registry.URL+"/platform}") +
		strings.Replace(layer("one"), "source: {", "source: {kind: OCIRepository, ", 1))
	w.revision = "latest@" + digest
	w.awaitDeployed("one")
	w.config("plain").Expect("{.data.a}", "b")
}

func unreachableSource(w *world) {
	w.begin(files{"one/all.yaml": release("app"), "two/all.yaml": configMap("plain", "a: b")}, layer("one"), layer("two", after("one")))
	w.awaitDeployed("one", "two")
	before := w.identity("app")
	w.git.Close()
	w.poke("again")
	w.awaitState("two", "Pending", "layer source: platform not ready, source state: ")
	w.config("plain").Delete()
	w.config("plain").Await("{.data.a}", "b")
	w.expectUntouched("app", before)
}

func deletion(w *world) {
	w.begin(files{"one/all.yaml": release("kept") + release("gone"), "two/.gitkeep": ""}, layer("one", "interval: 1h"), layer("two"))
	w.awaitDeployed("one", "two")
	before := w.identity("kept")
	w.layer("one").Delete()
	w.release("kept").AwaitContains(orphaned, "Z")
	w.push(files{"two/all.yaml": release("kept")})
	w.awaitDeployed("two")
	w.layer("one").Expect(state, "Deployed")
	w.release("gone").Expect("{.metadata.deletionTimestamp}", "")

	w.layer("one").Patch(`{"spec":{"interval":"0s"}}`)
	w.layer("one").AwaitAbsent()
	w.ExpectHistory("gone", "")
	w.expectUntouched("kept", before)
	w.awaitEvent("Normal Deployed: AddonsLayer deleted, HelmReleases owned by this layer will be deleted")
}

func orphanDeletion(w *world) {
	w.begin(files{"one/all.yaml": release("app")}, layer("one"))
	w.awaitDeployed("one")
	before := w.identity("app")
	layers := w.Dynamic.Resource(schema.GroupVersionResource{Group: "kraan.io", Version: "v1alpha1", Resource: "addonslayers"})
	if err := layers.Delete(w.T.Context(), w.Expand("NAMESPACE-one"), metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)}); err != nil {
		w.T.Fatal(err)
	}
	// The garbage collector may take half a minute to learn of the kind, and so to remove its own finalizer.
	sandboxtest.Eventually(w.T, func() error {
		if finalizers := w.layer("one").Field("{.metadata.finalizers}"); strings.Contains(finalizers, "kraan") {
			return fmt.Errorf("the layer still has the finalizers %s", finalizers)
		}
		return nil
	})
	w.expectUntouched("app", before)
	w.release("app").Expect("{.metadata.deletionTimestamp}", "")
}

// dependencyInLaterLayer is a cycle on a new cluster. With the dependency installed, it works under kraan.
func dependencyInLaterLayer(w *world) {
	user := func(text string) string { return release("user", "dependsOn: [{name: used}]", says(text)) }
	w.begin(files{"one/all.yaml": user("a"), "two/all.yaml": release("used", says("a"))}, layer("one"), layer("two", after("one")))
	w.awaitState("one", "Failed", "dependency cycle: user -> used -> NAMESPACE-one -> user")
	w.push(files{"one/all.yaml": user("a") + release("used", says("a")), "two/.gitkeep": ""})
	w.awaitDeployed("one", "two")
	w.push(files{"one/all.yaml": user("a"), "two/all.yaml": release("used", says("a"))})
	w.awaitDeployed("one", "two")
	w.expectOrder(w.Writes(func() {
		w.push(files{"one/all.yaml": user("b"), "two/all.yaml": release("used", says("b"))})
		w.awaitDeployed("one", "two")
	}), "user", "used")
	w.ExpectHistory("used", "1 superseded, 2 deployed")
}
