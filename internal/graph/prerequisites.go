package graph

import "github.com/keelson-dev/keelson/internal/object"

// Prerequisites returns a node and all that must be applied for it to be: what it comes after, the
// sets above those, and so on. It does not follow the edges that skip picks. A set's other members
// count only if something waits for the set as a whole.
func (g *Graph) Prerequisites(ref object.Ref, skip func(Edge) bool) map[object.Ref]bool {
	type step struct {
		ref         object.Ref
		withMembers bool
	}
	found, visited := map[object.Ref]bool{}, map[step]bool{}
	var visit func(step)
	visit = func(at step) {
		if at.ref == (object.Ref{}) || visited[at] {
			return
		}
		found[at.ref], visited[at] = true, true
		visit(step{ref: g.nodes[at.ref].Parent})
		for _, edge := range g.Edges(at.ref) {
			if (edge.Reason != Contains || at.withMembers) && !skip(edge) {
				visit(step{edge.To, true})
			}
		}
	}
	visit(step{ref: ref})
	return found
}
