package engine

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
	addon.Outcome
}

// Snapshot is where every add-on stands.
type Snapshot struct {
	// Rows come in the order of the graph.
	Rows []Row
	// Busy is set while any pass or search for rivals is running or due, so that rows may be about to change.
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

// Settled reports whether every add-on has been looked at, and no pass is due.
func (s Snapshot) Settled() bool {
	return !s.Busy && !slices.ContainsFunc(s.Rows, func(row Row) bool { return row.State == addon.Checking })
}

// Changed is raised whenever a Snapshot may have changed.
func (e *Engine) Changed() <-chan struct{} { return e.changed }

// Snapshot returns where every add-on stands now.
func (e *Engine) Snapshot() Snapshot {
	e.mu.Lock()
	defer e.mu.Unlock()
	snapshot := Snapshot{Busy: !e.started || e.busy > 0 || e.board.lookedAfter < e.board.broughtChanges, Graph: e.copyGraph}
	for _, ref := range e.board.order() {
		if r := e.runners[ref]; r != nil {
			snapshot.Rows = append(snapshot.Rows, Row{Ref: ref, Lineage: e.board.graph.Lineage(ref), Object: r.subject, Outcome: r.outcome})
		}
	}
	return snapshot
}

func (e *Engine) copyGraph() *graph.Graph {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.board.graph.Clone()
}
