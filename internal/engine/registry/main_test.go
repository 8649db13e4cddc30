package registry

import (
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
)

var (
	kind                     = schema.GroupKind{Group: "example.com", Kind: "Addon"}
	root, giver, heir, other = named("root"), named("giver"), named("heir"), named("other")
	x                        = object.NewRef(object.ConfigMap, "ns", "x")
)

func named(name string) object.Ref { return object.NewRef(kind, "ns", name) }

// fixture is a registry with a scheduler that only notes who is due.
type fixture struct {
	*Registry
	t   *testing.T
	due map[object.Ref]bool
}

func newFixture(t *testing.T, addons ...object.Ref) *fixture {
	f := &fixture{t: t, due: map[object.Ref]bool{}}
	f.Registry = New(Options{Scheduler: f, APIs: map[schema.GroupKind]addon.API{kind: {Name: "addon"}}})
	for _, ref := range addons {
		f.Observe(ref, true)
	}
	return f
}

func (f *fixture) Add(ref object.Ref)     { f.due[ref] = true }
func (f *fixture) Remove(ref object.Ref)  { delete(f.due, ref) }
func (f *fixture) Wake(ref object.Ref)    { f.due[ref] = true }
func (f *fixture) Preempt(ref object.Ref) { f.due[ref] = true }
func (f *fixture) Busy() bool             { return len(f.due) > 0 }

func (f *fixture) begin(ref object.Ref) *Handle {
	delete(f.due, ref)
	return f.Begin(ref)
}

// declare begins a reconcile in which a built add-on declares.
func (f *fixture) declare(ref object.Ref, d Declaration, dependsOn ...object.Ref) *Handle {
	h, node := f.begin(ref), graph.Node{Ref: ref, Addon: true, Stored: true}
	for _, on := range dependsOn {
		node.DependsOn = append(node.DependsOn, graph.Dependency{On: object.PatternOf(on)})
	}
	d.Built = true
	h.Declare(node, d)
	return h
}

func (f *fixture) expectDue(ref object.Ref, want bool) {
	f.t.Helper()
	if f.due[ref] != want {
		f.t.Fatalf("%s is due: %v, want %v", ref.Name, f.due[ref], want)
	}
}

func finish(h *Handle, status addon.Status) { h.Finish(addon.Outcome{Status: status}, nil, false) }
