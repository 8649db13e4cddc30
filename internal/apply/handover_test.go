package apply

import (
	"encoding/json"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/object"
)

func TestHandOverPatch(t *testing.T) {
	set := func(name string) Owner { return SetOwner(object.Ref{Kind: "Set", Name: name}) }
	layer := func(name string, standalone bool) Owner {
		owner := set(name)
		owner.Labels = map[string]string{"layer": name}
		owner.Controller = &metav1.OwnerReference{APIVersion: "v1", Kind: "Set", Name: name, UID: types.UID(name)}
		owner.Standalone = func(metav1.Object) bool { return standalone }
		return owner
	}
	const (
		inSet = "labels: {app: x, keelson.dev/managed: 'true'}, annotations: {keelson.dev/owner: Set/a, keelson.dev/applied-digest: d, note: x}"
		other = "{apiVersion: v1, kind: Other, name: o, uid: o}"

		inLayer = "labels: {layer: a, keelson.dev/managed: 'true'}, annotations: {keelson.dev/owner: Set/a}, " +
			"ownerReferences: [{apiVersion: v1, kind: Set, name: a, uid: a}, " + other + "]"
		patchedByHelm = "{manager: helm, operation: Update, fieldsV1: {'f:data': {'f:b': {}}}}"
		byBoth        = "labels: {app: x, keelson.dev/managed: 'true', app.kubernetes.io/managed-by: Helm}, " +
			"annotations: {keelson.dev/owner: Set/a, keelson.dev/applied-digest: d, keelson.dev/applied: r, " +
			"meta.helm.sh/release-name: b, meta.helm.sh/release-namespace: ns, note: x}, " +
			"managedFields: [{manager: keelson, operation: Apply, fieldsV1: {'f:data': {'f:a': {}}}}, " + patchedByHelm + "]"
		nextLayer = "labels: {layer: b, keelson.dev/managed: 'true'}, annotations: {keelson.dev/owner: Set/b}, "
	)
	inRelease := func(name string) string {
		return "labels: {app: x, app.kubernetes.io/managed-by: Helm}, annotations: {meta.helm.sh/release-name: " + name + ", meta.helm.sh/release-namespace: ns, note: x}"
	}
	for name, c := range map[string]struct {
		from, to   Owner
		live, want string
	}{
		"set to set: the digest goes, so that the new owner writes": {
			set("a"), set("b"), inSet + ", managedFields: [{manager: keelson}]",
			"labels: {app: x, keelson.dev/managed: 'true'}, annotations: {keelson.dev/owner: Set/b, note: x}, managedFields: [{manager: keelson}]",
		},
		"set to release: the fields change managers": {
			set("a"), ReleaseOwner("ns", "b", "helm"), inSet + ", managedFields: [{manager: keelson, operation: Apply}, {manager: helm, operation: Update}, {manager: hpa}]",
			inRelease("b") + ", managedFields: [{manager: helm, operation: Apply}, {manager: hpa}]",
		},
		"release to release": {ReleaseOwner("ns", "a", "helm"), ReleaseOwner("ns", "b", "helm"), inRelease("a"), inRelease("b")},
		"release to set: the set's next apply can remove what Helm patched in": {
			ReleaseOwner("ns", "a", "helm"), set("b"), inRelease("a") + ", managedFields: [" + patchedByHelm + ", {manager: hpa}]",
			"labels: {app: x, keelson.dev/managed: 'true'}, annotations: {keelson.dev/owner: Set/b, note: x}, " +
				"managedFields: [{manager: keelson, operation: Apply, fieldsV1: {'f:data': {'f:b': {}}}}, {manager: hpa}]",
		},
		"set to a release that has written it: the release keeps its fields": {
			set("a"), ReleaseOwner("ns", "b", "helm"), byBoth,
			inRelease("b") + ", managedFields: [" + patchedByHelm + "]",
		},
		"release to a set that has written it too: the set writes again, with the fields of both": {
			ReleaseOwner("ns", "b", "helm"), set("a"), byBoth,
			"labels: {app: x, keelson.dev/managed: 'true'}, managedFields: [{manager: keelson, operation: Apply, fieldsV1: {'f:data': {'f:a': {}, 'f:b': {}}}}], " +
				"annotations: {keelson.dev/owner: Set/a, keelson.dev/applied: r, note: x}",
		},
		"layer to layer": {
			layer("a", false), layer("b", false), inLayer, nextLayer + "ownerReferences: [" + other + ", {apiVersion: v1, kind: Set, name: b, uid: b}]",
		},
		"layer to layer, standalone": {layer("a", false), layer("b", true), inLayer, nextLayer + "ownerReferences: [" + other + "]"},
		"layer to set": {
			layer("a", false), set("b"), inLayer, "labels: {keelson.dev/managed: 'true'}, annotations: {keelson.dev/owner: Set/b}, ownerReferences: [" + other + "]",
		},
	} {
		live := manifest(t, "ConfigMap", "data: {a: b}, metadata: {resourceVersion: '7', "+c.live+"}")
		patch := handOverPatch(live, c.from, c.to)
		got := &unstructured.Unstructured{}
		must.Succeed(t, got.UnmarshalJSON(must.Get(jsonpatch.MergePatch(must.Get(live.MarshalJSON()), must.Get(json.Marshal(patch))))))
		if diff := cmp.Diff(manifest(t, "ConfigMap", "data: {a: b}, metadata: {resourceVersion: '7', "+c.want+"}"), got); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
		if patch.Metadata.ResourceVersion != "7" || c.from.Owns(got) || !c.to.Owns(got) {
			t.Errorf("%s: the patch is for version %q, and gives %v", name, patch.Metadata.ResourceVersion, got)
		}
	}
}
