package registry

import (
	"slices"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/object"
)

const removedFirst = " to be removed first"

// AwaitDependants returns a dependant of a node that is being removed too, and so goes first.
func (h *Handle) AwaitDependants(ref object.Ref) *Blocker {
	r := h.registry
	defer r.lock()()
	for _, dependant := range r.leavingDependants(ref) {
		if h.goesAhead(ref, dependant) {
			continue
		}
		h.subscribe(onGraph)
		e, status := r.at(dependant), h.status(dependant)
		return &Blocker{dependant, addon.Status{State: addon.Waiting, Stalled: e.refused || (e.Deleting && status.Stalled)}, removedFirst}
	}
	return nil
}

// AwaitDependantSets returns an unrelated add-on that depends on this one and is being deleted. A set
// stays whole until that is gone.
func (h *Handle) AwaitDependantSets() *Blocker {
	r := h.registry
	defer r.lock()()
	for _, other := range r.graph.Dependants(h.ref) {
		related := slices.Contains(r.graph.Lineage(other), h.ref) || slices.Contains(r.graph.Lineage(h.ref), other)
		if r.at(other).Deleting && !related && !h.goesAhead(h.ref, other) {
			h.subscribe(onGraph)
			return &Blocker{other, addon.Status{State: addon.Waiting, Stalled: h.status(other).Stalled}, removedFirst}
		}
	}
	return nil
}

// Postponed returns those of the set's deletions that come after a write by another add-on: an heir has
// yet to take an object, or another set deletes a dependant only once it has applied its revision.
func (h *Handle) Postponed(refs []object.Ref) []object.Ref {
	defer h.registry.lock()()
	if len(refs) > 0 {
		h.subscribe(onGraph)
	}
	known := map[object.Ref]bool{}
	return slices.DeleteFunc(slices.Clone(refs), func(ref object.Ref) bool { return !h.postponed(ref, known) })
}

func (h *Handle) postponed(ref object.Ref, known map[object.Ref]bool) bool {
	if answer, found := known[ref]; found {
		return answer
	}
	known[ref] = false // Dependencies may be circular.
	r := h.registry
	e := r.at(ref)
	prunedAfterApply := e.retiring && !e.Deleting && e.parent != h.ref && r.at(e.parent).PrunesLast
	known[ref] = prunedAfterApply || h.transferFrom(ref) != nil || slices.ContainsFunc(append(r.graph.Descendants(ref), ref), func(node object.Ref) bool {
		return slices.ContainsFunc(r.leavingDependants(node), func(dependant object.Ref) bool {
			return !slices.Contains(r.graph.Lineage(dependant), ref) && h.postponed(dependant, known)
		})
	})
	return known[ref]
}

// goesAhead reports whether a node that will be created again goes before a dependant, whose deletion may wait for the new one.
func (h *Handle) goesAhead(ref, dependant object.Ref) bool {
	r := h.registry
	comesBack := slices.ContainsFunc(r.graph.Lineage(ref), func(above object.Ref) bool { return r.at(above).Deleting && r.at(above).planned != nil })
	return comesBack && h.postponed(dependant, map[object.Ref]bool{})
}

func (r *Registry) leavingDependants(ref object.Ref) []object.Ref {
	return slices.DeleteFunc(r.graph.Dependants(ref), func(dependant object.Ref) bool {
		return !r.at(dependant).Deleting && !r.at(dependant).retiring
	})
}
