package ui

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/explain"
	"github.com/keelson-dev/keelson/internal/object"
)

// edition is the page's content at one moment.
type edition struct {
	snapshot engine.Snapshot
	answers  *explain.Cluster
	diagram  explain.Diagram
	// overview is in JSON.
	overview []byte
	replaced chan struct{}
}

type overview struct {
	Title    string         `json:"title"`
	Nodes    []explain.Node `json:"nodes"`
	Drawing  drawing        `json:"drawing"`
	Timeline []explain.Span `json:"timeline"`
	Fleets   []fleet        `json:"fleets"`
}

// fleet is the clusters of one Rollout.
type fleet struct {
	ID       string                     `json:"id"`
	Clusters []keelsonv1.RolloutCluster `json:"clusters"`
}

func fleetsOf(rows []engine.Row) (fleets []fleet) {
	for _, row := range rows {
		var rollout keelsonv1.Rollout
		if row.Ref.Group == keelsonv1.GroupName && row.Ref.Kind == keelsonv1.RolloutKind && row.Object != nil && row.Object.Decode(&rollout) == nil {
			fleets = append(fleets, fleet{row.Ref.ID(), rollout.Status.Clusters})
		}
	}
	return fleets
}

// Show puts a snapshot on the page. Calls must not overlap.
func (s *Server) Show(snapshot engine.Snapshot) {
	answers := explain.Of(snapshot)
	diagram := answers.Diagram()
	next := &edition{snapshot: snapshot, answers: answers, diagram: diagram, replaced: make(chan struct{})}
	next.overview, _ = json.Marshal(overview{ // It holds nothing that can fail.
		Title: s.title, Nodes: diagram.Nodes, Drawing: s.artist.draw(diagram.Edges), Timeline: answers.Timeline(snapshot.Rows),
		Fleets: fleetsOf(snapshot.Rows),
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	if bytes.Equal(next.overview, s.current.overview) {
		next.replaced = s.current.replaced
	} else {
		close(s.current.replaced)
	}
	s.current = next
}

// detail is all that the page shows of one node. It names objects, and holds none of their content.
type detail struct {
	explain.Node
	Why      explain.Answer `json:"why"`
	After    []explain.Edge `json:"after"`
	Warnings []string       `json:"warnings"`
	Objects  []explain.Link `json:"objects"`
	explain.History
	// Problem says why the history is incomplete.
	Problem string `json:"problem,omitempty"`
}

func (e *edition) detail(ctx context.Context, c *cluster.Cluster, id string) (detail, bool) {
	at := slices.IndexFunc(e.diagram.Nodes, func(node explain.Node) bool { return node.ID == id })
	if at < 0 {
		return detail{}, false
	}
	d := detail{Node: e.diagram.Nodes[at], Why: e.answers.Why(e.diagram.Nodes[at].Ref)}
	d.After = slices.DeleteFunc(slices.Clone(e.diagram.Edges), func(edge explain.Edge) bool { return edge.From != id || edge.Member })
	if row := e.snapshot.Find(d.Ref); row != nil {
		var err error
		d.History, err = explain.HistoryOf(ctx, c, *row)
		d.Warnings, d.Objects, d.Problem = row.Warnings, objectsOf(row), textOf(err)
	}
	return d, true
}

func objectsOf(row *engine.Row) (objects []explain.Link) {
	if row.Set != nil {
		for _, member := range row.Set.Members {
			objects = append(objects, explain.Link{Ref: member.Ref, State: member.State, Message: member.Message})
		}
	}
	if row.Release != nil && row.Release.Record != nil {
		for _, ref := range object.Refs(row.Release.Record.Objects) {
			objects = append(objects, explain.Link{Ref: ref})
		}
	}
	return objects
}
