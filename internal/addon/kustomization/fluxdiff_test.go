package kustomization_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/keelson-dev/keelson/internal/must"
)

const fluxManager = "kustomize-controller"

// fluxLabels are those of the Kustomization app.
func (w *world) fluxLabels() map[string]string {
	return map[string]string{"kustomize.toolkit.fluxcd.io/name": "app", "kustomize.toolkit.fluxcd.io/namespace": w.Namespace}
}

// applyAsFlux applies a ConfigMap of the Kustomization app as kustomize-controller does, and returns its annotations.
func (w *world) applyAsFlux(name, text string, dryRun ...string) map[string]string {
	w.T.Helper()
	built := corev1ac.ConfigMap(name, w.Namespace).WithData(map[string]string{"key": text}).WithLabels(w.fluxLabels())
	applied, err := w.Cluster.Client.CoreV1().ConfigMaps(w.Namespace).Apply(w.T.Context(), built, metav1.ApplyOptions{FieldManager: fluxManager, Force: true, DryRun: dryRun})
	must.Succeed(w.T, err)
	if live := w.config(name).Get(); !cmp.Equal(live.GetLabels(), applied.Labels) || w.config(name).Field(value) != applied.Data["key"] {
		w.T.Errorf("ConfigMap %s is not what Flux would apply: %v", name, live)
	}
	return applied.Annotations
}

// expectNoFluxDiff does what `flux diff kustomization` does: it compares the live object with the answer to a dry run.
func (w *world) expectNoFluxDiff(name, text string) {
	w.T.Helper()
	if diff := cmp.Diff(w.config(name).Get().GetAnnotations(), w.applyAsFlux(name, text, metav1.DryRunAll)); diff != "" {
		w.T.Errorf("flux diff shows drift in ConfigMap %s:\n%s", name, diff)
	}
}

// editManagers rewrites the managedFields of a ConfigMap.
func (w *world) editManagers(name string, edit func([]metav1.ManagedFieldsEntry) []metav1.ManagedFieldsEntry) {
	w.T.Helper()
	patch := map[string]metav1.ObjectMeta{"metadata": {ManagedFields: edit(w.config(name).Get().GetManagedFields())}}
	w.config(name).Patch(string(must.Get(json.Marshal(patch))))
}

// withoutUpdates leaves an object as an interrupted write or an earlier release does. Since the apply has the marks too,
// it is also what kustomize-controller makes of it before it applies: it merges its own updates into its apply.
func withoutUpdates(entries []metav1.ManagedFieldsEntry) []metav1.ManagedFieldsEntry {
	return slices.DeleteFunc(entries, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == fluxManager && entry.Operation == metav1.ManagedFieldsOperationUpdate
	})
}

func TestFluxDiffSeesNoMarks(t *testing.T) {
	w := newWorld(t)
	names := []string{"created", "adopted", "inherited", "untouched", "secret"}
	texts := map[string]string{"created": "1", "adopted": "1", "inherited": "1", "untouched": "0", "secret": "${password}"}
	commit := func() {
		content := files{"other/kustomization.yaml": "resources: []"}
		for name, text := range texts {
			content["app/"+name+".yaml"] = configMap(name, text)
		}
		w.commit(content)
	}
	expectNoDiffs := func() {
		t.Helper()
		for _, name := range names {
			w.expectNoFluxDiff(name, strings.ReplaceAll(texts[name], "${password}", "hunter2-hunter2"))
		}
	}
	w.Create(stream(configMap("adopted", "1"), document("v1", "Secret", "vars", "stringData: {password: hunter2-hunter2}")))
	w.applyAsFlux("inherited", "0")
	w.applyAsFlux("untouched", "0")
	commit()
	w.Write("all.yaml", stream(gitSource("repo", w.repo.URL), kustomization("app", "postBuild: {substituteFrom: [{kind: Secret, name: vars}]}")))
	w.Apply()
	w.config("secret").AwaitContains("{.metadata.annotations}", "keelson.dev/secret-fields")
	expectNoDiffs()

	t.Log("after a change and a repair, and when a mark is no longer needed")
	texts["created"], texts["adopted"] = "2", "2"
	commit()
	w.config("inherited").Patch(`{"data":{"key":"edited"}}`)
	if plan := w.OK("plan", "-f", ".").Stdout; strings.Contains(plan, "keelson.dev/") {
		t.Errorf("the plan tells of marks:\n%s", plan)
	}
	w.Apply()
	expectNoDiffs()
	texts["secret"] = "plain"
	commit()
	w.Write("all.yaml", stream(gitSource("repo", w.repo.URL), kustomization("app")))
	w.Apply()
	w.config("secret").Expect(`{.metadata.annotations.keelson\.dev/secret-fields}`, "")
	expectNoDiffs()

	t.Log("marks that only the apply has are mended once")
	w.editManagers("created", withoutUpdates)
	w.Apply()
	expectNoDiffs()
	w.ExpectNoWrites(func() { w.Apply() })

	t.Log("a controller that comes back removes them")
	w.editManagers("created", withoutUpdates)
	if left := w.applyAsFlux("created", "2"); len(left) > 0 {
		t.Errorf("marks are left: %v", left)
	}

	t.Log("a release that gets an object keeps none")
	delete(texts, "adopted")
	commit()
	w.ChartOf("heir", configMap("adopted", "2"))
	w.Write("heir.yaml", document("helm.cattle.io/v1", "HelmChart", "heir", "spec: {chart: ./charts/heir}"))
	w.Apply()
	w.config("adopted").Expect("{.metadata.annotations}", `{"meta.helm.sh/release-name":"heir","meta.helm.sh/release-namespace":"NAMESPACE"}`)
}
