package registry

import (
	"slices"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
)

// Row is one add-on in a Snapshot.
type Row struct {
	Ref object.Ref
	// Lineage is the add-on and the sets above it.
	Lineage []object.Ref
	// Object is the stored object that the outcome is about, or nil if there is none yet.
	Object *object.Object
	// Observed says that the add-on is not this engine's to change.
	Observed bool
	addon.Outcome
}

// Snapshot is where every add-on stands.
type Snapshot struct {
	// Rows come in the order of the graph.
	Rows []Row
	// Busy is set while any reconcile or search for original controllers is running or due, so that rows may be about to change.
	Busy bool
	// Graph returns a copy of the graph as it is when called.
	Graph func() *graph.Graph
}

// Find returns the row of an add-on, or nil.
func (s Snapshot) Find(ref object.Ref) *Row {
	if at := slices.IndexFunc(s.Rows, func(row Row) bool { return row.Ref == ref }); at >= 0 {
		return &s.Rows[at]
	}
	return nil
}

// Settled reports whether every add-on has been looked at, and no reconcile is due.
func (s Snapshot) Settled() bool {
	return !s.Busy && !slices.ContainsFunc(s.Rows, func(row Row) bool { return row.State == addon.Checking })
}

// Snapshot returns where every add-on stands now.
func (r *Registry) Snapshot() Snapshot {
	defer r.lock()()
	// No outcome can change while the lock is held, so the rows are those of the instant of Busy.
	snapshot := Snapshot{Busy: r.options.Scheduler.Busy() || r.originals.searched < r.originals.changes, Graph: r.copyGraph}
	for _, ref := range r.order() {
		if e := r.at(ref); e.addon {
			snapshot.Rows = append(snapshot.Rows, Row{Ref: ref, Lineage: r.graph.Lineage(ref), Object: e.stored, Observed: e.observed, Outcome: e.outcome})
		}
	}
	return snapshot
}

func (r *Registry) copyGraph() *graph.Graph {
	defer r.lock()()
	return r.graph.Clone()
}
