package upgrade

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/keelson-dev/keelson/api/crds"
	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/object"
)

// A fingerprint changes when an object is replaced, or its content is.
type fingerprint struct {
	UID     string
	Content map[string]any
}

// fingerprints covers Helm's revisions, stored content, keys and the ledger, which are all objects. An
// upgrade may change the spec of a CRD, and add to those of Keelson's own kinds.
func (w *world) fingerprints() map[string]fingerprint {
	all := map[string]fingerprint{}
	for _, stored := range w.list() {
		ref := object.RefOf(stored.Object)
		found := fingerprint{UID: string(stored.Object.GetUID())}
		if ref.GroupKind() != object.CRD && ref.Group != keelsonv1.GroupName {
			found.Content = stored.Object.Object
			delete(found.Content, "metadata")
			delete(found.Content, "status")
		}
		all[ref.ID()] = found
	}
	return all
}

func (w *world) expectUnchanged(before map[string]fingerprint) {
	w.T.Helper()
	after := w.fingerprints()
	// A later release may serve more kinds.
	for _, crd := range crds.All() {
		if id := object.NewRef(object.CRD, "", crd.Name).ID(); before[id].UID == "" {
			delete(after, id)
		}
	}
	if diff := cmp.Diff(before, after); diff != "" {
		w.T.Fatalf("the cluster has changed (-before +after):\n%s", diff)
	}
}

func recordings(t *testing.T) []string {
	paths := must.Get(filepath.Glob(filepath.Join("testdata", "*.json.gz")))
	if len(paths) == 0 {
		t.Fatal("there are no recordings")
	}
	return paths
}

func TestWhatAReleaseStoredOpensAndIsPruned(t *testing.T) {
	t.Parallel()
	for _, path := range recordings(t) {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".json.gz"), func(t *testing.T) { testUpgrade(t, path) })
	}
}

func testUpgrade(t *testing.T, path string) {
	w := newWorld(t)
	w.restore(path)
	before := w.fingerprints()

	t.Log("the stored state opens alone, and then under the same folders")
	for _, set := range []string{"node", "apps", "fleet"} {
		w.OK("resume", "AddonSet/"+set, "--timeout", "2m")
	}
	w.expectUnchanged(before)
	w.applyAll()
	w.expectUnchanged(before)
	w.Object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "addonsets.keelson.dev").
		Expect(`{.metadata.annotations.keelson\.dev/schema-digest}`, "")
	w.ExpectNoWrites(w.applyAll)

	t.Log("a second copy is pruned by its first apply, so by the recorded inventories alone")
	w = newWorld(t)
	w.restore(path)
	pruned := []keelsontest.Object{
		w.Object("apps/v1", "DaemonSet", "calico-system/csi-node-driver"),
		w.Object("helm.cattle.io/v1", "HelmChart", "release-extra"), w.configMap("release-extra"),
		w.Object(helmAPI, "HelmRelease", "layer-extra"),
	}
	kept := map[keelsontest.Object]string{w.Object("apps/v1", "Deployment", "web"): ""}
	for _, owner := range []string{"set", "chart", "kustomization", "layer", "rollout"} {
		pruned, kept[w.configMap(owner+"-kept")] = append(pruned, w.configMap(owner+"-extra")), ""
	}
	for o := range kept {
		kept[o] = o.UID()
	}
	for _, o := range pruned {
		o.UID()
	}
	w.writeFolders(false)
	w.applyAll()
	for _, o := range pruned {
		o.AwaitAbsent()
	}
	for o, uid := range kept {
		o.Expect("{.metadata.uid}", uid)
	}
	w.ExpectHistory("web", "1 superseded, 2 deployed")
	w.ExpectHistory("layer-kept", "1 deployed")
	w.ExpectHistory("layer-extra", "")
	w.Object("operator.openshift.io/v1", "KubeControllerManager", "cluster").Expect("{.status.nodeStatuses[*].currentRevision}", "2")
}
