package takeover_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

var fluxKinds = []string{
	"HelmRelease.helm.toolkit.fluxcd.io", "GitRepository.source.toolkit.fluxcd.io", "HelmRepository.source.toolkit.fluxcd.io", "HelmChart.source.toolkit.fluxcd.io",
}

// release is a HelmRelease of app as it is in Git. Its metadata are more fields, in YAML's flow style.
func release(name, metadata, values string) string {
	return fmt.Sprintf(`---
apiVersion: %s
kind: HelmRelease
metadata: {name: %s, %s}
spec:
  interval: 1h
  chart: {spec: {chart: app, version: 1.0.0, sourceRef: {kind: HelmRepository, name: charts}}}
  values: {%s}
`, releaseAPI, name, metadata, values)
}

func (w *world) sources(repo *sourcetest.GitRepo) string {
	return fmt.Sprintf(`---
{apiVersion: %[1]s, kind: HelmRepository, metadata: {name: charts, namespace: NAMESPACE}, spec: {interval: 1h, url: %[2]q}}
---
{apiVersion: %[1]s, kind: GitRepository, metadata: {name: platform, namespace: NAMESPACE}, spec: {interval: 1h, url: %[3]q, ref: {branch: main}}}
`, sourceAPI, w.charts.URL, repo.URL)
}

// finishAsFlux installs a HelmRelease that exists, and leaves the status that Flux would. Its
// request to force an upgrade has been handled.
func (w *world) finishAsFlux(name, values string) {
	w.helmInstall(name, "{"+values+"}")
	hr := w.Object(releaseAPI, "HelmRelease", name)
	hr.PatchAs("helm-controller", `{"metadata":{"finalizers":["finalizers.fluxcd.io"]}}`)
	hr.PatchAs("flux", `{"metadata":{"annotations":{"reconcile.fluxcd.io/requestedAt":"old","reconcile.fluxcd.io/forceAt":"old"}}}`)
	hr.PatchAs("helm-controller", fmt.Sprintf(`{"status": {
		"observedGeneration": 1, "lastAttemptedGeneration": 1, "lastAttemptedRevision": "1.0.0", "lastAttemptedReleaseAction": "install",
		"storageNamespace": "NAMESPACE", "lastHandledForceAt": "old", "lastHandledReconcileAt": "old",
		"conditions": [{"type": "Ready", "status": "True", "reason": "InstallSucceeded", "message": "by Flux", "observedGeneration": 1, "lastTransitionTime": "2025-01-01T00:00:00Z"}],
		"history": [{"name": %q, "namespace": "NAMESPACE", "version": 1, "status": "deployed", "chartName": "app", "chartVersion": "1.0.0",
			"digest": "sha256:0", "configDigest": "sha256:0", "firstDeployed": "2025-01-01T00:00:00Z", "lastDeployed": "2025-01-01T00:00:00Z"}]}}`, name), "status")
}

func (w *world) commit(repo *sourcetest.GitRepo, files map[string]string) {
	expanded := map[string]string{}
	for path, text := range files {
		expanded[path] = w.Expand(text)
	}
	repo.Commit("main", expanded)
}

func TestKraan(t *testing.T) {
	w := newWorld(t, sandboxtest.Shared(t))
	w.says(w.look(1, "kraan"), "no controller and no object of kraan")
	w.define(append(fluxKinds, "AddonsLayer.kraan.io")...)
	repo := sourcetest.NewGitServer(t, sourcetest.Options{}).NewRepo("platform")
	// Neither the source nor the releases name a namespace, so kraan has used its own.
	const versioned = "annotations: {kraan.updateVersion: 'true'}"
	// Kraan stores what it has read into Flux's Go types: durations in full, and no zero values.
	const inFull, zeros = "interval: 1h0m0s", "  suspend: false\n  dependsOn: []\n"
	inGit := map[string]string{"base/one.yaml": release("one", versioned, "message: kept"), "base/two.yaml": release("two", "", "message: kept") + zeros}
	w.Create(w.sources(repo) +
		controller("kraan-controller", "kraan/kraan-controller:v0.3.51", "", "env: [{name: RUNTIME_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}]") +
		controller("helm-controller", "fluxcd/helm-controller:v1.2.0", "") + controller("source-controller", "fluxcd/source-controller:v1.5.0", "") + `---
apiVersion: kraan.io/v1alpha1
kind: AddonsLayer
metadata: {name: base, finalizers: [finalizers.kraan.io]}
spec: {version: "7", interval: 1m, source: {name: platform, path: ./base}}`)
	layer := w.Object("kraan.io/v1alpha1", "AddonsLayer", "base")
	owned := fmt.Sprintf("labels: {kraan/layer: base}, ownerReferences: [{apiVersion: kraan.io/v1alpha1, kind: AddonsLayer, name: base, uid: %q, controller: true, blockOwnerDeletion: true}]", layer.UID())
	w.Create(strings.ReplaceAll(release("one", owned+", "+versioned, "message: kept, kraanVersion: '7'")+release("two", owned, "message: kept"), "interval: 1h", inFull))
	w.finishAsFlux("one", "message: kept, kraanVersion: '7'")
	w.finishAsFlux("two", "message: kept")
	layer.Patch(`{"status":{"state":"Deployed","revision":"main@sha1:0","version":"7","observedGeneration":1}}`, "status")

	t.Log("it refuses a commit that kraan has yet to apply")
	w.commit(repo, map[string]string{"base/one.yaml": release("one", versioned, "message: edited"), "base/three.yaml": release("three", "", "")})
	w.says(w.look(1, "kraan"), "Refused:", "AddonsLayer base: the spec of HelmRelease NAMESPACE/one would change",
		"HelmRelease NAMESPACE/three would be created", "HelmRelease NAMESPACE/two would be deleted")
	w.commit(repo, inGit)

	t.Log("it refuses a Flux that would come back, and an operator that is set up otherwise")
	w.Create(controller("kustomize-controller", "fluxcd/kustomize-controller:v1.9.0", ""))
	w.deployment("helm-controller").Patch(`{"metadata":{"labels":{"kustomize.toolkit.fluxcd.io/name":"flux-system"}}}`)
	w.says(w.look(1, "kraan"), "source-controller keeps running, because kustomize-controller reads", "kustomize-controller would start Deployment NAMESPACE/helm-controller again")
	w.deployment("kustomize-controller").Delete()
	operator := w.Operator("--apis", "helmrelease,source")
	w.says(w.Run("takeover", "kraan").Stdout, "Refused:", "the operator lacks --helm3-defaults=true --apis=addonslayer")
	operator.Interrupt()

	t.Log("the operator takes over at once")
	operator = w.Operator("--apis", "addonslayer,helmrelease,source", "--helm3-defaults")
	uids := w.Object(releaseAPI, "HelmRelease", "one").UID() + " 1"
	w.says(w.takeOver("kraan"), "3 to adopt", "metadata is added to 2 of its objects", "annotate AddonsLayer base with keelson.dev/default-namespace=NAMESPACE",
		"keelson uninstall", "--selector kraan/layer --overwrite kraan/layer=\n", "scale deployment source-controller --replicas 2", "scale deployment kraan-controller --replicas 2", "took over 5 add-ons",
		"stopping Deployment NAMESPACE/kraan-controller", "stopping Deployment NAMESPACE/helm-controller", "stopping Deployment NAMESPACE/source-controller")
	layer.Await("{.status.state} {.status.resources[*].status}", "Deployed Deployed Deployed")
	w.expectAdopted("one", "two")
	w.Object(releaseAPI, "HelmRelease", "one").Expect("{.metadata.uid} {.metadata.generation}", uids)
	w.Object(releaseAPI, "HelmRelease", "two").AwaitContains(keelsontest.Condition("Ready", "message"), "two.v1")

	t.Log("a second run has nothing to do, and still knows the way back")
	w.says(w.takeOver("kraan"), "No changes", "scale deployment helm-controller --replicas 2")
	w.deployment("kraan-controller").Expect(replicas, "0")
	operator.Interrupt()
	w.expectUndisturbed("one", "two")
}
