package calico_test

import (
	"testing"

	"github.com/keelson-dev/keelson/internal/calico"
)

func TestReleaseChangesOnlyForwardsOrOnRequest(t *testing.T) {
	const asks, refused = "keelson.dev/calico-version: v3.32.0", ""
	for _, tc := range []struct {
		running, annotations string
		adopted              bool
		want                 string
	}{
		{running: "v3.32.0", want: "v3.32.0"},
		{running: "v3.32.1", want: "v3.32.1"},
		{running: "v3.32.1", adopted: true, want: "v3.32.1"},
		{running: "v3.32.1", annotations: asks, want: "v3.32.0"},
		{running: "v3.33.0", want: refused},
		{running: "v3.33.0", adopted: true, want: refused},
		{running: "v3.28.2", want: refused},
		{running: "v3.28.2", annotations: asks, want: "v3.32.0"},
		{running: "v3.31.0", adopted: true, want: "v3.32.0"},
		{running: "master", want: "v3.32.0"},
	} {
		w := newWorld(t, annotated(tc.annotations), object("apps/v1", "DaemonSet", calico.Namespace, calico.NodeName, ""))
		if tc.adopted {
			w.stored[nodeID].SetAnnotations(map[string]string{calico.InheritedAnnotation: `{"version":1}`})
		}
		w.stored["Installation default"].Object["status"] = map[string]any{"calicoVersion": tc.running}
		if tc.want == refused {
			wantRefused(w, "metadata.annotations[keelson.dev/calico-version]")
		} else if got := w.computed().Version; got != tc.want {
			t.Errorf("%+v: got %s", tc, got)
		}
	}
}
