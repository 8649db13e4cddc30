package explain

import (
	"cmp"
	"maps"
	"slices"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
)

// chain leads from a subject through what it waits for to its root cause.
func (c *Cluster) chain(ref object.Ref) []object.Ref {
	refs := []object.Ref{ref}
	for root := c.root(ref); ref != root; refs = append(refs, ref) {
		ref, _ = c.blocker(ref)
	}
	return refs
}

func (c *Cluster) root(ref object.Ref) object.Ref { return cmp.Or(c.roots()[ref], ref) }

// findRoots follows each wait once. Subjects that wait for each other agree on one of them as the root.
func (c *Cluster) findRoots() map[object.Ref]object.Ref {
	roots := map[object.Ref]object.Ref{}
	for ref, start := range c.subjects {
		var path []object.Ref
		positions := map[object.Ref]int{}
		root, known := roots[ref]
		for !known && !start.Ready {
			positions[ref], path = len(path), append(path, ref)
			next, waits := c.blocker(ref)
			if at, loops := positions[next]; loops {
				root, known = slices.MinFunc(path[at:], object.Compare), true
			} else if !waits {
				root, known = ref, true
			} else {
				ref = next
				root, known = roots[ref]
			}
		}
		for _, each := range path {
			roots[each] = root
		}
	}
	return roots
}

// blocker returns the unready add-on or object that one waits for.
func (c *Cluster) blocker(ref object.Ref) (object.Ref, bool) {
	own := c.subjects[ref]
	unready := func(other object.Ref) bool {
		s, known := c.subjects[other]
		return known && !s.Ready && other != ref
	}
	switch broken, found := c.brokenMember(own); {
	case own.Ready:
		return object.Ref{}, false
	case found:
		return broken, true
	case unready(own.waitsFor):
		return own.waitsFor, true
	case own.State != addon.Waiting || own.Cause.Type != "" && own.waitsFor != (object.Ref{}):
		return object.Ref{}, false
	}
	// The wait is another controller's, which records no dependency. Like the engine, this prefers one that has stalled.
	var first object.Ref
	for _, edge := range c.graph().Edges(ref) {
		if edge.Reason == graph.Contains || !unready(edge.To) {
			continue
		}
		if c.subjects[edge.To].Stalled {
			return edge.To, true
		}
		first = cmp.Or(first, edge.To)
	}
	return first, first != object.Ref{}
}

// brokenMember returns a plain member with trouble of its own, for a set whose status is about an add-on.
// That add-on has a row, while only the set can tell of the member.
func (c *Cluster) brokenMember(set subject) (object.Ref, bool) {
	if set.row == nil || set.row.Set == nil || c.subjects[set.waitsFor].row == nil {
		return object.Ref{}, false
	}
	for _, m := range set.row.Set.Members {
		if !m.Addon && !m.Deferred && c.subjects[m.Ref].holder == set.holder && (m.State == addon.Failed || m.Shown() == addon.Degraded) {
			return m.Ref, true
		}
	}
	return object.Ref{}, false
}

// Culprit is an add-on or a plain member that is not ready, and waits for no other.
type Culprit struct {
	addon.Status
	// Addon is Ref, or the set that applies it.
	Ref, Addon object.Ref
	// Blocks lists the add-ons that wait for it, other than the sets above it.
	Blocks []object.Ref
}

// Culprits lists the ends of all chains of waits.
func (c *Cluster) Culprits() (culprits []Culprit) {
	blocks := map[object.Ref][]object.Ref{}
	for ref, root := range c.roots() {
		if own := c.subjects[ref]; ref != root && own.row != nil && !own.Applied && !c.isAbove(ref, root) {
			blocks[root] = append(blocks[root], ref)
		}
	}
	for _, root := range object.Union(slices.Collect(maps.Values(c.roots()))) {
		own := c.subjects[root]
		if own.State == addon.Checking && own.holder != root && c.roots()[own.holder] != root && c.subjects[own.holder].State != addon.Checking {
			continue // Its set has not got to it, for a reason of its own.
		}
		culprits = append(culprits, Culprit{Status: own.Status, Ref: root, Addon: own.holder, Blocks: object.Union(blocks[root])})
	}
	return culprits
}

func (c *Cluster) isAbove(set, ref object.Ref) bool {
	holder := c.subjects[c.subjects[ref].holder].row
	return holder != nil && slices.Contains(holder.Lineage, set)
}
