package apply

import (
	"testing"

	"github.com/keelson-dev/keelson/internal/object"
)

func TestDiffers(t *testing.T) {
	for name, c := range map[string]struct {
		kind, desired, live, manager string
		want                         bool
	}{
		"defaults":                 {"X", "spec: {a: 1}", "spec: {a: 1, b: 2}", "", false},
		"changed":                  {"X", "spec: {a: 1}", "spec: {a: 2}", "", true},
		"removed":                  {"X", "spec: {a: 1}", "spec: {}", "", true},
		"dropped empties":          {"X", `spec: {a: "", b: 0, c: false, d: {}, e: [], f: null}`, "status: {}", "", false},
		"scaled from zero":         {"X", "spec: {a: 0}", "spec: {a: 2}", "", true},
		"filled in":                {"X", `spec: {a: ""}`, "spec: {a: x}", "", false},
		"filled in by hand":        {"X", `spec: {a: ""}`, "spec: {a: x}", "kubectl-edit", true},
		"quantities":               {"X", "spec: {a: 0.5, b: 1024Mi, c: 1}", `spec: {a: 500m, b: 1Gi, c: "1"}`, "", false},
		"versions are no quantity": {"X", `spec: {a: "1.10"}`, `spec: {a: "1.1"}`, "", true},
		"injected item":            {"X", "spec: [{n: a}, {n: b}]", "spec: [{n: z}, {n: a, x: 1}, {n: b}]", "injector", false},
		"item added by hand":       {"X", "spec: [a]", "spec: [a, b]", "kubectl-patch", true},
		"reordered":                {"X", "spec: [a, b]", "spec: [b, a]", "", true},
		"status":                   {"X", "status: {a: 1}", "status: {a: 2}", "", false},
		"stringData":               {"Secret", "stringData: {a: x}", "data: {a: eA==}", "", false},
		"other stringData":         {"Secret", "stringData: {a: y1}", "data: {a: eA==}", "", true},
	} {
		live := object.FromUnstructured(manifest(t, c.kind, c.live))
		live.Managers = []string{c.manager}
		if got := Differs(manifest(t, c.kind, c.desired), live); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
