// Package explain turns where add-ons stand into answers for a person: the one account of an add-on that
// commands, metrics and the page show, how add-ons depend on each other, and what has happened to one.
package explain

import (
	"cmp"
	"sync"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
)

// Viewer is what advice depends on besides the add-ons.
type Viewer struct {
	// NoOperator is set if it is known that no process holds the lease.
	NoOperator bool
	// Kubeconfig and Context are the flags that a command needs to reach the same cluster, if any.
	Kubeconfig, Context string
}

// subject is an add-on, or a plain member of a set.
type subject struct {
	addon.Status
	waitsFor object.Ref
	log      string
	// row is nil for a plain member, and holder is the add-on that applies one, or else the add-on itself.
	row    *engine.Row
	holder object.Ref
}

// Cluster answers questions about one snapshot. It is safe for concurrent use.
type Cluster struct {
	viewer   Viewer
	subjects map[object.Ref]subject
	// unlisted are holders that have no row.
	unlisted []object.Ref
	// graph is copied only for a question that needs it.
	graph func() *graph.Graph
	names func() map[object.Ref]string
	// roots has the end of each unready subject's chain of waits.
	roots func() map[object.Ref]object.Ref
}

// Of prepares a snapshot for questions. Its graph may be nil.
func Of(snapshot engine.Snapshot) *Cluster {
	c := &Cluster{subjects: map[object.Ref]subject{}, graph: sync.OnceValue(graph.New)}
	if snapshot.Graph != nil {
		c.graph = sync.OnceValue(snapshot.Graph)
	}
	c.names = sync.OnceValue(func() map[object.Ref]string {
		names := Names(snapshot.Rows)
		for _, ref := range c.unlisted {
			names[ref] = ref.ID()
		}
		return names
	})
	c.roots = sync.OnceValue(c.findRoots)
	for i, row := range snapshot.Rows {
		c.subjects[row.Ref] = subject{row.Status, row.WaitsFor, row.Log, &snapshot.Rows[i], row.Ref}
	}
	for _, row := range snapshot.Rows {
		if row.Set == nil {
			continue
		}
		for _, member := range row.Set.Members {
			if member.Checked {
				continue
			}
			// An add-on whose object could not be written knows less of that than its set does.
			if own, known := c.subjects[member.Ref]; !known || (member.State == addon.Failed && own.State != addon.Failed) {
				c.subjects[member.Ref] = subject{Status: member.Status, log: member.Log, row: own.row, holder: cmp.Or(own.holder, row.Ref)}
			}
		}
	}
	for _, row := range snapshot.Rows {
		if row.Set != nil {
			c.addChecks(row)
		}
	}
	return c
}

// addChecks adds the objects that a set only waits for. The set holds one only if no other add-on answers for it.
func (c *Cluster) addChecks(set engine.Row) {
	for _, member := range set.Set.Members {
		if !member.Checked {
			continue
		}
		_, known := c.subjects[member.Ref]
		applier, applied := c.subjects[member.AppliedBy]
		switch {
		case known:
		case applied && !applier.Ready:
			// A release lists no members, and its own status has the cause.
			if checker := c.subjects[set.Ref]; checker.waitsFor == member.Ref {
				checker.waitsFor = member.AppliedBy
				c.subjects[set.Ref] = checker
			}
		case !applied && member.AppliedBy != (object.Ref{}): // A command may show only the add-ons that it acts on.
			c.subjects[member.Ref] = subject{Status: member.Status, log: member.Log, holder: member.AppliedBy}
			c.subjects[member.AppliedBy] = subject{Status: member.Status, waitsFor: member.Ref, holder: member.AppliedBy}
			c.unlisted = append(c.unlisted, member.AppliedBy)
		default:
			c.subjects[member.Ref] = subject{Status: member.Status, log: member.Log, holder: set.Ref}
		}
	}
}

// For returns the cluster as one viewer is to be advised about it.
func (c *Cluster) For(viewer Viewer) *Cluster {
	advised := *c
	advised.viewer = viewer
	return &advised
}

// Name is the shortest name by which commands find an add-on. A plain object has its full one.
func (c *Cluster) Name(ref object.Ref) string { return cmp.Or(c.names()[ref], ref.String()) }
