package ui

import (
	"cmp"
	"context"
	"slices"

	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/explain"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/plan"
)

// detail is all that the page shows of one node. Of objects' content it holds only the masked drift.
type detail struct {
	explain.Node
	Why      explain.Answer           `json:"why"`
	After    []explain.Edge           `json:"after"`
	Warnings []string                 `json:"warnings"`
	Objects  []listedObject           `json:"objects"`
	History  reading[explain.History] `json:"history"`
	// Drift is nil if there is none.
	Drift *reading[[]plan.Drift] `json:"drift,omitempty"`
}

type listedObject struct {
	explain.Link
	// Broken marks the object that keeps the add-on from being ready.
	Broken  bool `json:"broken,omitempty"`
	Drifted bool `json:"drifted,omitempty"`

	addon bool
}

func (s *Server) detail(e *edition, id string) (detail, bool) {
	at := slices.IndexFunc(e.diagram.Nodes, func(node explain.Node) bool { return node.ID == id })
	if at < 0 {
		return detail{}, false
	}
	d := detail{Node: e.diagram.Nodes[at], Why: e.answers.Why(e.diagram.Nodes[at].Ref)}
	d.After = slices.DeleteFunc(slices.Clone(e.diagram.Edges), func(edge explain.Edge) bool { return edge.From != id || edge.Member })
	row := e.Find(d.Ref)
	if row == nil {
		return d, true
	}
	lost := e.Contact.Lost != ""
	d.Warnings, d.Objects = row.Warnings, objectsOf(row)
	for i := range d.Objects {
		each := &d.Objects[i]
		each.Drifted = slices.Contains(row.Drifted, each.Ref)
		if each.addon {
			each.State = e.answers.Standing(each.Ref).State
		}
		// A release's record has no state for its objects.
		each.Broken = !d.Ready && (each.Ref == d.Object || (each.addon && each.ID() == d.Root))
		if each.Broken {
			each.State = cmp.Or(each.State, d.State)
		}
	}
	d.History = s.histories.get(id, lost, func(ctx context.Context) (explain.History, error) {
		return explain.HistoryOf(ctx, e.Session.Cluster, *row)
	})
	if len(row.Drifted) > 0 {
		d.Drift = new(s.drifts.get(id+object.Digest(row.Drifted), lost, func(ctx context.Context) ([]plan.Drift, error) {
			return plan.DriftOf(ctx, *row, e.Rows)
		}))
	}
	return d, true
}

func objectsOf(row *engine.Row) (objects []listedObject) {
	if row.Set != nil {
		for _, member := range row.Set.Members {
			objects = append(objects, listedObject{Link: explain.Link{Ref: member.Ref, State: member.Shown()}, addon: member.Addon})
		}
	}
	if row.Release != nil && row.Release.Record != nil {
		for _, ref := range object.Refs(row.Release.Record.Objects) {
			objects = append(objects, listedObject{Link: explain.Link{Ref: ref}})
		}
	}
	return objects
}
