package ui

import (
	"encoding/json"
	"slices"

	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/explain"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/workflow"
)

// edition is the page's content at one moment.
type edition struct {
	workflow.Observation
	answers *explain.Cluster
	// diagram has every namespace.
	diagram explain.Diagram
	// overview is in JSON, and version is its digest.
	overview json.RawMessage
	version  string
}

type overview struct {
	Title     string          `json:"title"`
	Namespace string          `json:"namespace,omitempty"`
	Limits    workflow.Limits `json:"limits"`
	Nodes     []node          `json:"nodes"`
	Drawing   drawing         `json:"drawing"`
	Timeline  []explain.Span  `json:"timeline"`
	Fleets    []rollout       `json:"fleets"`
}

type node struct {
	explain.Node
	// Targets are the namespaces that an add-on installs into.
	Targets []string `json:"targets,omitempty"`
	Drifted int      `json:"drifted,omitempty"`
}

// Show puts an observation on the page. Calls must not overlap.
func (s *Server) Show(seen workflow.Observation) {
	viewer := s.viewer
	viewer.NoOperator = seen.Contact.Holder == workflow.HolderNobody
	answers := explain.Of(seen.Snapshot).For(viewer)
	next := &edition{Observation: seen, answers: answers, diagram: answers.Diagram()}
	shown := within(next.diagram, seen.Rows, s.namespace)
	next.overview, _ = json.Marshal(overview{ // It holds nothing that can fail.
		Title: s.title, Namespace: s.namespace, Limits: seen.Limits, Nodes: nodesOf(shown, seen.Rows), Drawing: s.artist.draw(shown.Edges),
		Timeline: answers.Timeline(seen.Rows), Fleets: s.rolloutsOf(seen),
	})
	next.version = object.Digest(next.overview)
	s.current.Store(next)
}

// within keeps what is in a namespace, as keelson status does. An empty one keeps all.
func within(all explain.Diagram, rows []engine.Row, namespace string) (kept explain.Diagram) {
	inside := map[string]bool{}
	for _, row := range rows {
		inside[row.Ref.ID()] = workflow.Concerns(row, namespace)
	}
	for _, each := range all.Nodes {
		if namespace == "" || each.Namespace == namespace || inside[each.ID] {
			kept.Nodes, inside[each.ID] = append(kept.Nodes, each), true
		}
	}
	kept.Edges = slices.DeleteFunc(slices.Clone(all.Edges), func(edge explain.Edge) bool { return !inside[edge.From] || !inside[edge.To] })
	return kept
}

func nodesOf(diagram explain.Diagram, rows []engine.Row) []node {
	byRef := map[object.Ref]*engine.Row{}
	for i := range rows {
		byRef[rows[i].Ref] = &rows[i]
	}
	nodes := []node{}
	for _, each := range diagram.Nodes {
		n := node{Node: each}
		if row := byRef[each.Ref]; row != nil {
			n.Targets, n.Drifted = targetsOf(row), len(row.Drifted)
		}
		nodes = append(nodes, n)
	}
	return nodes
}

func targetsOf(row *engine.Row) (namespaces []string) {
	if row.Release != nil && row.Release.Spec != nil {
		namespaces = append(namespaces, row.Release.Spec.Namespace)
	}
	for _, each := range objectsOf(row) {
		if !each.addon {
			namespaces = append(namespaces, each.Namespace)
		}
	}
	slices.Sort(namespaces)
	return slices.DeleteFunc(slices.Compact(namespaces), func(name string) bool { return name == "" })
}
