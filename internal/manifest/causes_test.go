package manifest

import (
	"strings"
	"testing"
	"testing/fstest"

	"sigs.k8s.io/kustomize/api/types"
)

func TestCommonMistakesInPatchesAreNamed(t *testing.T) {
	const secret = "{apiVersion: v1, kind: Secret, metadata: {name: a, namespace: NS, finalizers: [x]}, stringData: {key: hunter2}}"
	files := fstest.MapFS{"app/a.yaml": {Data: []byte(secret)}, "app/b.yaml": {Data: []byte(strings.Replace(secret, "NS", "other", 1))}}
	patched := func(patch string) Overlay {
		return Overlay{Patches: []types.Patch{{Patch: patch, Target: &types.Selector{}}}}
	}
	for want, overlay := range map[string]Overlay{
		"'/stringData/x': Unable to remove":     patched(`[{"op": "remove", "path": "/stringData/x"}]`),
		"Unable to access invalid index":        patched(`[{"op": "add", "path": "/metadata/finalizers/5", "value": "hunter2"}]`),
		"testing value /stringData/key failed":  patched(`[{"op": "test", "path": "/stringData/key", "value": "hunter2!"}]`),
		"Unexpected kind: set":                  patched(`[{"op": "set", "path": "/a", "value": "hunter2"}]`),
		"expected MappingNode but got Sequence": patched(`{kind: Secret, metadata: {name: a}, stringData: [hunter2]}`),
		"produces ID conflict":                  {Namespace: "one"},
	} {
		if err := BuildFS(files, "app", overlay, Options{}).Problems.Err(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
