package addon_test

import (
	"testing"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/object"
)

func TestStoredOutcome(t *testing.T) {
	for _, c := range []struct {
		kind, condition string
		state           addon.State
		message         string
	}{
		{"HelmRelease", `type: Ready, status: "True", message: fine`, addon.Ready, "fine"},
		{"HelmRelease", `type: Ready, status: "True", message: fine, observedGeneration: 1`, addon.Checking, "has no recorded status for its current spec"},
		{"HelmRelease", `type: Ready, status: "True", message: "fine; applied, but not healthy: crashes"`, addon.Progressing, "crashes"},
		{"HelmRelease", `type: Ready, status: "False", reason: InstallFailed, message: broken`, addon.Failed, "broken"},
		{"AddonsLayer", `type: Deployed, status: "True", message: done`, addon.Ready, "done"},
		{"AddonsLayer", `type: Failed, status: "True", message: broken`, addon.Failed, "broken"},
		{"AddonsLayer", `type: Hold, status: "True", message: held`, addon.Waiting, "held"},
	} {
		objects, problems := manifest.Parse("test.yaml", []byte("{apiVersion: example.com/v1, kind: "+c.kind+", metadata: {name: a}, status: {conditions: [{"+c.condition+"}]}}"))
		must.Succeed(t, problems.Err())
		objects[0].SetGeneration(2)
		got := addon.StoredOutcome(object.FromUnstructured(objects[0].Unstructured))
		if got.State != c.state || got.Message != c.message || got.Ready != (c.state == addon.Ready) {
			t.Errorf("%s with {%s}: %+v, want %s: %s", c.kind, c.condition, got.Status, c.state, c.message)
		}
	}
}
