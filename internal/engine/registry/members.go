package registry

import (
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
)

// Member is what a set says of one of its objects.
type Member struct {
	Ref object.Ref
	// Node is that of a plain object. An add-on declares its own.
	Node  graph.Node
	Addon bool
	// Planned is the manifest that the set is about to write, if any.
	Planned *object.Object
	// Retiring is set for an object that the set is about to delete.
	Retiring bool
	Hold     Hold
}

// Hold says how an object is its set's, which decides between two sets that have it.
type Hold int

const (
	// Owned objects are wanted, and have the set's marks.
	Owned Hold = iota
	// Wanted objects stay with another set that has them and wants them.
	Wanted
	// Dropped objects go to any set that wants them.
	Dropped
	// Weak is for an object that stays with any other set, even while that one removes it.
	Weak
)

// SetMembers replaces the members of the set. It marks in one step every one that is about to be
// written, so that no add-on acts on part of a revision. Those among unchanged stay as they are.
func (h *Handle) SetMembers(members []Member, unchanged []object.Ref) {
	r := h.registry
	defer r.lock()()
	stays := make(map[object.Ref]bool, len(members)+len(unchanged))
	for _, ref := range unchanged {
		stays[ref] = true
	}
	for _, m := range members {
		stays[m.Ref] = true
		if m.Ref == h.ref || h.leftToOther(m) {
			continue
		}
		if m.Addon && m.Hold != Dropped {
			r.join(m.Ref)
		}
		r.setMember(m.Ref, h.ref, m.Planned, m.Retiring)
		if !m.Addon {
			r.putNode(m.Node)
		}
	}
	for _, ref := range r.graph.Members(h.ref) {
		if !stays[ref] {
			h.dismiss(ref)
		}
	}
}

func (h *Handle) leftToOther(m Member) bool {
	parent, hold := h.registry.at(m.Ref).parent, m.Hold
	if parent == h.ref {
		return false
	}
	// A set that is being removed wants nothing. If it took a member back, that would count as being removed too.
	if hold != Weak && h.registry.inherited(h.ref).Deleting {
		hold = Dropped
	}
	claimant, claimed := h.registry.claimant(m.Ref, h.ref)
	switch hold {
	case Owned:
		return false
	case Wanted:
		return claimed && parent == claimant
	case Dropped:
		return claimed
	}
	return parent != object.Ref{}
}

// MemberWritten ends the overlay of a member's planned manifest.
func (h *Handle) MemberWritten(ref object.Ref) {
	r := h.registry
	defer r.lock()()
	if r.at(ref).parent == h.ref {
		r.setMember(ref, h.ref, nil, false)
	}
}

// SetMemberStatus publishes the status of a plain member, and reports whether that is news.
func (h *Handle) SetMemberStatus(ref object.Ref, status addon.Status) (changed bool) {
	r := h.registry
	defer r.lock()()
	if e := r.at(ref); e.parent == h.ref && !e.addon {
		changed = e.status != status
		r.setStatus(ref, status, false)
	}
	return changed
}

// SetRefused says whether the set cannot delete a member without help, which stalls what waits for it to go.
func (h *Handle) SetRefused(ref object.Ref, refused bool) {
	r := h.registry
	defer r.lock()()
	if e := r.at(ref); e.parent == h.ref && e.refused != refused {
		e.refused = refused
		r.notify(onGraph)
	}
}

// setMember records what a set is about to do to an object, and tells whoever is built from it.
func (r *Registry) setMember(ref, parent object.Ref, planned *object.Object, retiring bool) {
	e := r.ensure(ref)
	if e.parent == parent && e.planned == planned && e.retiring == retiring {
		return
	}
	overlaid := e.planned != planned || e.retiring != retiring
	moved := e.parent != parent || e.retiring != retiring
	e.parent, e.planned, e.retiring = parent, planned, retiring
	if node, ok := r.graph.Node(ref); ok && moved {
		r.putNode(node)
		r.notify(onGraph)
		r.wakeBelow(ref, false)
	}
	if moved && retiring {
		r.notifyLeaving(ref)
	}
	r.invalidate(ref)
	if overlaid {
		r.notify(onInput(ref), onStatus(ref))
	}
}

func (h *Handle) dismiss(ref object.Ref) {
	r := h.registry
	r.setMember(ref, object.Ref{}, nil, false)
	if !r.at(ref).addon {
		r.remove(ref)
	}
}

func (h *Handle) dismissAll() {
	for _, ref := range h.registry.graph.Members(h.ref) {
		h.dismiss(ref)
	}
}
