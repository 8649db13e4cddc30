package apply

import (
	"testing"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/object"
)

func TestAnEditIsFoundWithoutTheManifest(t *testing.T) {
	e := newEnv(t)
	const two = "stringData: {a: b, c: d}"
	for name, test := range map[string]struct {
		kind, fields string
		patches      []string
		want         bool
	}{
		"untouched":     {"Secret", two + ", type: Opaque, immutable: false", nil, false},
		"empty":         {"Secret", "data: {}, type: ''", nil, false},
		"null-data":     {"ConfigMap", "data: null, binaryData: {a: Yg==}", nil, false},
		"respelled":     {"Secret", `data: {a: "YWJj\nZGVm"}`, nil, false},
		"added":         {"Secret", two, []string{`{"stringData": {"e": "f"}, "metadata": {"labels": {"g": "h"}}}`}, false},
		"undone":        {"Secret", two, []string{`{"stringData": {"a": "x"}}`, `{"stringData": {"a": "b"}}`}, false},
		"changed":       {"Secret", two, []string{`{"stringData": {"a": "x"}}`}, true},
		"swapped":       {"Secret", two, []string{`{"stringData": {"a": "d", "c": "b"}}`}, true},
		"renamed":       {"Secret", two, []string{`{"data": {"a": null, "e": "Yg=="}}`}, true},
		"removed":       {"Secret", two, []string{`{"data": {"a": null}}`}, true},
		"emptied":       {"Secret", "stringData: {a: b}", []string{`{"data": null}`}, true},
		"config":        {"ConfigMap", "data: {a: b}", []string{`{"data": {"a": "x"}}`}, true},
		"another-kind":  {deploymentKind, deploymentWith("", "", "resources: {limits: {cpu: 0.5}}"), nil, false},
		"typed-changed": {"Secret", "type: kubernetes.io/basic-auth, stringData: {username: a, password: b}", []string{`{"stringData": {"password": "x"}}`}, true},
	} {
		manifest := e.named(name, test.kind, test.fields)
		manifest.SetLabels(map[string]string{"app": "a"})
		must.Get(e.applier().Write(t.Context(), e.marked(manifest), nil, Options{}))
		for _, patch := range test.patches {
			e.patch("kubectl-patch", object.RefOf(manifest), patch)
		}
		if got := e.owner.Edited(e.get(object.RefOf(manifest))); got != test.want {
			t.Errorf("%s: got %t, want %t", name, got, test.want)
		}
	}
}
