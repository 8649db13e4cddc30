package takeover_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

const kustomizationAPI = "kustomize.toolkit.fluxcd.io/v1"

func kustomization(name, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: %s, kind: Kustomization, metadata: {name: %s, namespace: NAMESPACE},"+
		" spec: {interval: 1h, prune: true, sourceRef: {kind: GitRepository, name: platform}, %s}}\n", kustomizationAPI, name, spec)
}

// applyAsFlux applies a Kustomization's objects with Flux's manager and labels, and records them in its status.
func (w *world) applyAsFlux(name, text string) {
	w.T.Helper()
	objects, problems := manifest.Parse("built.yaml", []byte(w.Expand(text)))
	w.must(problems.Err())
	var inventory []string
	for _, o := range objects {
		kind := o.GroupVersionKind()
		o.SetLabels(labels.Merge(o.GetLabels(), labels.Set{"kustomize.toolkit.fluxcd.io/name": name, "kustomize.toolkit.fluxcd.io/namespace": w.Namespace}))
		resource, _ := meta.UnsafeGuessKindToResource(kind)
		sandboxtest.Eventually(w.T, func() error {
			_, err := w.Dynamic.Resource(resource).Namespace(w.Namespace).Apply(w.T.Context(), o.GetName(), o.Unstructured, metav1.ApplyOptions{FieldManager: "kustomize-controller"})
			return err
		})
		inventory = append(inventory, fmt.Sprintf(`{"id": "NAMESPACE_%s_%s_%s", "v": %q}`, o.GetName(), kind.Group, kind.Kind, kind.Version))
	}
	set := w.Object(kustomizationAPI, "Kustomization", name)
	set.PatchAs("gotk-kustomize-controller", `{"metadata":{"finalizers":["finalizers.fluxcd.io"]}}`)
	set.PatchAs("gotk-kustomize-controller", `{"status": {"observedGeneration": 1, "inventory": {"entries": [`+strings.Join(inventory, ",")+`]},
		"conditions": [{"type": "Ready", "status": "True", "reason": "ReconciliationSucceeded", "message": "by Flux", "observedGeneration": 1, "lastTransitionTime": "2025-01-01T00:00:00Z"}]}}`, "status")
}

// TestFlux starts from what flux bootstrap leaves: a root that applies itself and the controllers.
func TestFlux(t *testing.T) {
	t.Parallel()
	w := newWorld(t, sandboxtest.New(t)) // Its APIs are kraan's too.
	w.define(append(fluxKinds, "Kustomization.kustomize.toolkit.fluxcd.io")...)
	repo := sourcetest.NewGitServer(t, sourcetest.Options{}).NewRepo("platform")
	const partOf = "app.kubernetes.io/part-of: flux"
	controllers := []string{"kustomize-controller", "helm-controller", "source-controller"}
	root := w.sources(repo) + kustomization("flux-system", "path: ./cluster") + kustomization("apps", "path: ./apps, postBuild: {substitute: {tag: '1'}}") +
		controller(controllers[0], "fluxcd/kustomize-controller:v1.8.0", partOf, "args: [--no-cross-namespace-refs=true]") +
		controller(controllers[1], "fluxcd/helm-controller:v1.6.0", partOf, "args: [--no-cross-namespace-refs=true]") +
		controller(controllers[2], "fluxcd/source-controller:v1.9.0", partOf)
	app := release("app", "namespace: NAMESPACE", "message: kept")
	inGit := map[string]string{
		"cluster/all.yaml": root, "apps/app.yaml": app, "apps/config.yaml": keelsontest.ConfigMap("config", "kept"),
		// This Flux reads an undefined variable as empty.
		"apps/plain.yaml": controller("plain", "web:${tag}${undefined}", ""),
	}
	w.applyAsFlux("flux-system", root)
	w.applyAsFlux("apps", app+controller("plain", "web:1", "")+"---\n"+inGit["apps/config.yaml"])
	w.finishAsFlux("app", "message: kept")
	edited := func(path, text string) {
		files := maps.Clone(inGit)
		files[path] = text
		w.commit(repo, files)
	}

	t.Log("it refuses a build that differs from what Flux has applied, or that fails")
	edited("apps/config.yaml", keelsontest.ConfigMap("renamed", "kept"))
	w.refused("flux", "Kustomization NAMESPACE/apps: ConfigMap NAMESPACE/config would be deleted")
	edited("apps/plain.yaml", controller("plain", "web:2", ""))
	w.refused("flux", "Deployment NAMESPACE/plain: its pods will restart")
	edited("apps/kustomization.yaml", "resources: [absent.yaml]")
	w.refused("flux", "Kustomization NAMESPACE/apps: its changes cannot be determined", "absent.yaml")

	t.Log("it plans no change to the controllers, which it holds back")
	edited("cluster/all.yaml", strings.ReplaceAll(root, "v1.9.0", "v1.9.1"))
	w.says(w.look(0, "flux", "--dry-run", "-o", "json"), `"done": false`)
	w.commit(repo, inGit)

	t.Log("it does not replace a record of its own that it cannot read")
	w.deployment(controllers[1]).Patch(`{"metadata":{"annotations":{"keelson.dev/replicas-before-takeover":"{\"format\":2}"}}}`)
	w.refused("flux", "keelson.dev/replicas-before-takeover of Deployment NAMESPACE/helm-controller is damaged")
	w.deployment(controllers[1]).Patch(`{"metadata":{"annotations":{"keelson.dev/replicas-before-takeover":null}}}`)

	t.Log("a controller that is kept keeps what it needs")
	w.says(w.look(0, "flux", "--dry-run", "-o", "json", "--keep", "helm-controller"), `"name": "kustomize-controller"`,
		"source-controller keeps running, because helm-controller reads", `"done": false`)

	t.Log("kustomize-controller is stopped first, and the root does not start it again")
	written := w.deployment("plain").Field("{.metadata.generation}") + w.Object("v1", "ConfigMap", "config").Field("{.metadata.resourceVersion}")
	w.says(w.takeOver("flux"), "keelson install --image IMAGE -- --no-cross-namespace-refs=true --allow-undefined-variables=true", "took over 5 add-ons",
		"stopping Deployment NAMESPACE/kustomize-controller", "stopping Deployment NAMESPACE/helm-controller", "stopping Deployment NAMESPACE/source-controller")
	w.expectAdopted("app")
	w.Operator("--no-cross-namespace-refs", "--allow-undefined-variables")
	inGit["apps/more.yaml"] = keelsontest.ConfigMap("more", "new")
	edited("cluster/all.yaml", strings.ReplaceAll(root, "replicas: 2", "replicas: 3"))
	w.Object(sourceAPI, "GitRepository", "platform").PatchAs("flux", `{"metadata":{"annotations":{"reconcile.fluxcd.io/requestedAt":"now"}}}`)
	w.Object("v1", "ConfigMap", "more").Await("{.data.key}", "new")
	revision := w.Object(sourceAPI, "GitRepository", "platform").Field("{.status.artifact.revision}")
	for _, name := range []string{"flux-system", "apps"} {
		w.Object(kustomizationAPI, "Kustomization", name).Await(keelsontest.Condition("Ready", "status")+" {.status.lastAppliedRevision}", "True "+revision)
	}
	for _, name := range controllers {
		w.deployment(name).Expect(replicas, "0")
	}
	w.expectUndisturbed("app")
	if now := w.deployment("plain").Field("{.metadata.generation}") + w.Object("v1", "ConfigMap", "config").Field("{.metadata.resourceVersion}"); now != written {
		t.Errorf("Flux's plain objects have been written: %s, then %s", written, now)
	}
}
