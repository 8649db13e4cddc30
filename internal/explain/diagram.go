package explain

import (
	"slices"
	"strings"

	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
)

// Diagram is the part of a graph that is worth drawing: the add-ons, and the plain objects that
// stand between them or that somebody ordered by name.
type Diagram struct {
	// Nodes come after those that they wait for.
	Nodes []Node `json:"nodes"`
	Edges []Edge `json:"edges"`
}

// Node is one box of a diagram.
type Node struct {
	ID string `json:"id"`
	object.Ref
	Addon bool `json:"addon"`
	// Set is the ID of the add-on that applies it.
	Set string `json:"set,omitempty"`
	// Account is nil without a cluster.
	*Account
}

// Edge says that From comes after To, and why.
type Edge struct {
	From   string `json:"from"`
	To     string `json:"to"`
	Reason string `json:"reason"`
	// Member marks the edge from a set to what it applies. One that other members imply is left out.
	Member bool `json:"member,omitempty"`
}

// Diagram draws the cluster's graph with the state of each node.
func (c *Cluster) Diagram() Diagram {
	diagram := Draw(c.graph())
	for i, node := range diagram.Nodes {
		diagram.Nodes[i].Account = new(c.Account(node.Ref))
	}
	return diagram
}

// Draw makes the diagram of a graph.
func Draw(g *graph.Graph) Diagram {
	order := g.Order()
	edges := map[object.Ref][]graph.Edge{}
	shown, implied := map[object.Ref]bool{}, map[object.Ref]bool{}
	for _, ref := range order {
		from, _ := g.Node(ref)
		shown[ref] = shown[ref] || from.Addon
		for _, edge := range g.Edges(ref) {
			to, _ := g.Node(edge.To)
			if edge.Reason == graph.Contains || inherited(g, from, edge) || (!from.Addon && !to.Addon && edge.Reason != graph.Declared) {
				continue
			}
			edges[ref], shown[ref], shown[edge.To] = append(edges[ref], edge), true, true
			implied[edge.To] = implied[edge.To] || from.Parent == to.Parent
		}
	}
	diagram := Diagram{Nodes: []Node{}, Edges: []Edge{}}
	for _, ref := range slices.DeleteFunc(order, func(ref object.Ref) bool { return !shown[ref] }) {
		source, _ := g.Node(ref)
		node := Node{ID: ref.ID(), Ref: ref, Addon: source.Addon}
		if shown[source.Parent] && source.Parent != ref {
			node.Set = source.Parent.ID()
			if !implied[ref] {
				diagram.Edges = append(diagram.Edges, Edge{From: node.Set, To: node.ID, Reason: graph.Contains.String(), Member: true})
			}
		}
		var targets []object.Ref
		for _, edge := range edges[ref] {
			targets = append(targets, edge.To)
		}
		for _, to := range object.Union(targets) {
			diagram.Edges = append(diagram.Edges, Edge{From: node.ID, To: to.ID(), Reason: reasonsBetween(edges[ref], to)})
		}
		diagram.Nodes = append(diagram.Nodes, node)
	}
	return diagram
}

// inherited reports whether a member has an edge only because its set declares it.
func inherited(g *graph.Graph, from graph.Node, edge graph.Edge) bool {
	return edge.Reason == graph.Declared && !slices.ContainsFunc(from.DependsOn, func(dependency graph.Dependency) bool {
		to, _ := g.Resolve(from.Ref, dependency)
		return to == edge.To
	})
}

// reasonsBetween says why the edges lead to one node.
func reasonsBetween(edges []graph.Edge, to object.Ref) string {
	var reasons []string
	for i, edge := range edges {
		repeated := slices.ContainsFunc(edges[:i], func(earlier graph.Edge) bool { return earlier.To == to && earlier.Reason == edge.Reason })
		if edge.To != to || repeated {
			continue
		}
		reason := edge.Reason.String()
		if edge.Reason == graph.Namespace || edge.Reason == graph.Kind || edge.Reason == graph.Asks {
			reason += " " + edge.Name
		}
		reasons = append(reasons, reason)
	}
	return strings.Join(reasons, ", ")
}
