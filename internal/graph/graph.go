package graph

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// Edge says that From comes after To.
type Edge struct {
	From, To object.Ref
	Fact
	// ByAPI and Conditional are copied from a declared Dependency.
	ByAPI, Conditional bool
	// yields is set for a dependency that a Stored node inherits.
	yields bool
}

// index finds nodes by something that they have.
type index[K comparable] map[K]map[object.Ref]bool

func (x index[K]) set(key K, ref object.Ref, present bool) {
	if !present {
		delete(x[key], ref)
		if len(x[key]) == 0 {
			delete(x, key)
		}
		return
	}
	if x[key] == nil {
		x[key] = map[object.Ref]bool{}
	}
	x[key][ref] = true
}

func (x index[K]) sorted(key K) []object.Ref {
	return slices.SortedFunc(maps.Keys(x[key]), object.Compare)
}

// Graph holds nodes and works out edges on demand, so a change to one node costs nothing for the rest.
type Graph struct {
	nodes     map[object.Ref]Node
	named     index[string]
	naming    index[string] // nodes that depend on or read an object of that name
	children  index[object.Ref]
	providers index[Fact]
	consumers index[Fact]
}

// New returns an empty graph.
func New() *Graph {
	return &Graph{
		nodes: map[object.Ref]Node{}, named: index[string]{}, naming: index[string]{},
		children: index[object.Ref]{}, providers: index[Fact]{}, consumers: index[Fact]{},
	}
}

// Clone returns a graph with the same nodes.
func (g *Graph) Clone() *Graph {
	clone := New()
	for _, node := range g.nodes {
		clone.Put(node)
	}
	return clone
}

// Put adds or replaces a node.
func (g *Graph) Put(node Node) {
	g.Remove(node.Ref)
	g.nodes[node.Ref] = node
	g.reindex(node, true)
}

// Remove drops a node.
func (g *Graph) Remove(ref object.Ref) {
	if node, ok := g.nodes[ref]; ok {
		g.reindex(node, false)
		delete(g.nodes, ref)
	}
}

func (g *Graph) reindex(node Node, present bool) {
	g.named.set(node.Ref.Name, node.Ref, present)
	g.children.set(node.Parent, node.Ref, present)
	for _, dependency := range node.DependsOn {
		g.naming.set(dependency.On.Name, node.Ref, present)
	}
	for _, input := range node.Reads {
		g.naming.set(input.Name, node.Ref, present)
	}
	for _, fact := range node.Provides {
		g.providers.set(fact, node.Ref, present)
	}
	for _, fact := range node.Needs {
		g.consumers.set(fact, node.Ref, present)
	}
}

// Node returns a node.
func (g *Graph) Node(ref object.Ref) (Node, bool) {
	node, ok := g.nodes[ref]
	return node, ok
}

// Providers lists the nodes that provide a fact.
func (g *Graph) Providers(fact Fact) []object.Ref { return g.providers.sorted(fact) }

// ErrUnknown says that a dependency matches no node.
var ErrUnknown = errors.New("does not exist")

// Resolve finds the node that a dependency of from means. Among several it passes over the tenants
// of other namespaces. Then it prefers add-ons to plain objects, members to the set that holds them,
// and those in the namespace of from.
func (g *Graph) Resolve(from object.Ref, dependency Dependency) (object.Ref, error) {
	pattern := dependency.On
	matches := slices.DeleteFunc(g.named.sorted(pattern.Name), func(ref object.Ref) bool {
		return !pattern.Matches(ref) || (dependency.Within != "" && ref.Namespace != "" && ref.Namespace != dependency.Within)
	})
	for _, preferred := range []func(object.Ref) bool{
		func(ref object.Ref) bool { return ref != from },
		func(ref object.Ref) bool { return !g.nodes[ref].Tenant || ref.Namespace == from.Namespace },
		func(ref object.Ref) bool { return ref != g.nodes[from].Parent },
		func(ref object.Ref) bool { return g.nodes[ref].Addon },
		func(ref object.Ref) bool { return ref.Namespace == from.Namespace },
	} {
		if len(matches) > 1 && slices.ContainsFunc(matches, preferred) {
			matches = slices.DeleteFunc(matches, func(ref object.Ref) bool { return !preferred(ref) })
		}
	}
	switch len(matches) {
	case 0:
		return object.Ref{}, fmt.Errorf("depends on %s, which %w", pattern, ErrUnknown)
	case 1:
		return matches[0], nil
	}
	return object.Ref{}, fmt.Errorf("depends on %s, which could be %s or %s; write the one you mean", pattern, matches[0].ID(), matches[1].ID())
}

// candidates lists the edges of a node up to a reason, before cycles are broken. A member inherits
// what its set depends on.
func (g *Graph) candidates(ref object.Ref, limit Reason) []Edge {
	node := g.nodes[ref]
	var edges []Edge
	for _, declaring := range g.Lineage(ref) {
		yields := node.Stored && declaring != ref
		for _, dependency := range g.nodes[declaring].DependsOn {
			if to, err := g.Resolve(declaring, dependency); err == nil && (!yields || limit > Contains) {
				edges = append(edges, Edge{From: ref, To: to, ByAPI: dependency.ByAPI, Conditional: dependency.Conditional, yields: yields})
			}
		}
	}
	for _, child := range g.children.sorted(ref) {
		if child != ref && (!node.Loose || limit > Contains) {
			edges = append(edges, Edge{From: ref, To: child, Fact: Fact{Reason: Contains}})
		}
	}
	for _, input := range node.Reads {
		if read, known := g.nodes[input]; known && input != ref && read.Parent != ref && limit >= Reads {
			edges = append(edges, Edge{From: ref, To: input, Fact: Fact{Reason: Reads}})
		}
	}
	for _, fact := range node.Needs {
		if fact.Reason > limit || len(g.providers[fact]) == 0 {
			continue
		}
		for _, provider := range g.providers.sorted(fact) {
			// A node that brings a fact itself waits for nobody, but for a Namespace written out in full.
			// Nor can a set wait for a member that it has yet to write.
			declaredInFull := fact.Reason == Namespace && provider.GroupKind() == object.Namespace
			if provider != ref && g.nodes[provider].Parent != ref && (!g.providers[fact][ref] || declaredInFull) {
				edges = append(edges, Edge{From: ref, To: provider, Fact: fact})
			}
		}
	}
	return edges
}

// Lineage lists ref, the set that applies it, and so on upwards.
func (g *Graph) Lineage(ref object.Ref) []object.Ref {
	var lineage []object.Ref
	for ; ref != (object.Ref{}) && !slices.Contains(lineage, ref); ref = g.nodes[ref].Parent {
		lineage = append(lineage, ref)
	}
	return lineage
}

// Members lists the nodes that a set applies.
func (g *Graph) Members(set object.Ref) []object.Ref {
	return slices.Collect(maps.Keys(g.children[set]))
}

// Descendants lists the members of a set, their members, and so on.
func (g *Graph) Descendants(ref object.Ref) []object.Ref {
	seen := map[object.Ref]bool{ref: true}
	found := []object.Ref{ref}
	for i := 0; i < len(found); i++ {
		for child := range g.children[found[i]] {
			if !seen[child] {
				seen[child], found = true, append(found, child)
			}
		}
	}
	return found[1:]
}

// Edges lists what a node comes after, the strongest reason first. An inferred edge is left out if
// edges at least as strong lead back, so that inference alone never causes a deadlock.
func (g *Graph) Edges(ref object.Ref) []Edge {
	edges := slices.DeleteFunc(g.candidates(ref, Webhook), func(edge Edge) bool {
		return (edge.Reason > Contains || edge.yields) && g.path(edge.To, ref, max(edge.Reason, Reads), map[object.Ref]bool{}) != nil
	})
	slices.SortStableFunc(edges, func(a, b Edge) int { return cmp.Compare(a.Reason, b.Reason) })
	return edges
}

// Follows reports whether a node comes after another by what users declared, and by what it reads.
func (g *Graph) Follows(ref, other object.Ref) bool {
	return g.path(ref, other, Reads, map[object.Ref]bool{}) != nil
}

// path returns the nodes from one to another over edges up to a reason, or nil.
func (g *Graph) path(from, to object.Ref, limit Reason, seen map[object.Ref]bool) []object.Ref {
	if from == to {
		return []object.Ref{to}
	}
	if seen[from] {
		return nil
	}
	seen[from] = true
	for _, edge := range g.candidates(from, limit) {
		if rest := g.path(edge.To, to, limit, seen); rest != nil {
			return append([]object.Ref{from}, rest...)
		}
	}
	return nil
}

// Dependants lists the nodes that come after ref, other than the set that holds it.
func (g *Graph) Dependants(ref object.Ref) []object.Ref {
	suspects := maps.Clone(g.naming[ref.Name])
	if suspects == nil {
		suspects = map[object.Ref]bool{}
	}
	for _, fact := range g.nodes[ref].Provides {
		maps.Copy(suspects, g.consumers[fact])
	}
	return slices.DeleteFunc(slices.SortedFunc(maps.Keys(suspects), object.Compare), func(suspect object.Ref) bool {
		return !slices.ContainsFunc(g.Edges(suspect), func(edge Edge) bool { return edge.To == ref && edge.Reason != Contains })
	})
}

// Check returns the declared dependencies of a node, and of the sets above it, that match no node.
// It fails if one is ambiguous or circular.
func (g *Graph) Check(ref object.Ref) (unknown []Dependency, err error) {
	for _, declaring := range g.Lineage(ref) {
		for _, dependency := range g.nodes[declaring].DependsOn {
			to, err := g.Resolve(declaring, dependency)
			if errors.Is(err, ErrUnknown) {
				unknown = append(unknown, dependency)
				continue
			} else if err != nil {
				return nil, err
			}
			if cycle := g.path(to, declaring, Contains, map[object.Ref]bool{}); cycle != nil {
				names := []string{declaring.Name}
				for _, step := range cycle {
					names = append(names, step.Name)
				}
				return nil, fault.WithCause(fault.Cause{Type: fault.Cycle}, fmt.Errorf("is in a dependency cycle: %s", strings.Join(names, " -> ")))
			}
		}
	}
	return unknown, nil
}

// Order lists every node after those that it comes after, and otherwise by kind and name.
func (g *Graph) Order() []object.Ref {
	order := make([]object.Ref, 0, len(g.nodes))
	seen := map[object.Ref]bool{}
	var visit func(object.Ref)
	visit = func(ref object.Ref) {
		if seen[ref] {
			return
		}
		seen[ref] = true
		for _, edge := range g.Edges(ref) {
			visit(edge.To)
		}
		order = append(order, ref)
	}
	for _, ref := range slices.SortedFunc(maps.Keys(g.nodes), object.Compare) {
		visit(ref)
	}
	return order
}
