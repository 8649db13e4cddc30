package registry

import (
	"slices"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/content"
	"github.com/keelson-dev/keelson/internal/object"
)

// Overlay is what a set is about to do to an object that an add-on is built from.
type Overlay struct {
	// Planned is the manifest that will be written, or nil.
	Planned *object.Object
	// Retiring is set if the object will be deleted. What an add-on needs for its own removal stays readable.
	Retiring bool
	// Suspended is set if the set cannot act for now.
	Suspended bool
}

// Overlay returns what is about to happen to an input. With follow, any change of that has the add-on
// built again; otherwise only the end of a planned write does.
func (h *Handle) Overlay(ref object.Ref, follow bool) Overlay {
	r := h.registry
	defer r.lock()()
	e := r.at(ref)
	if e.parent == h.ref {
		return Overlay{} // A set is built from what its members are, not from what it will make of them.
	}
	if follow || e.planned != nil {
		h.subscribe(onInput(ref))
	}
	if e.planned == nil && !e.retiring {
		return Overlay{}
	}
	return Overlay{Planned: e.planned, Retiring: e.retiring && !r.inherited(h.ref).Deleting, Suspended: r.inherited(e.parent).Suspended}
}

// SetArtifact replaces what the add-on offers. Its status is stale until Finish.
func (h *Handle) SetArtifact(artifact any) {
	r := h.registry
	defer r.lock()()
	if e := r.ensure(h.ref); e.artifact != artifact {
		e.artifact, e.stale = artifact, true
		r.notify(onInput(h.ref))
	}
}

// Artifact returns what another add-on offers, with its status. A new artifact has this add-on built again.
func (h *Handle) Artifact(from object.Ref) (artifact any, status addon.Status, exists bool) {
	defer h.registry.lock()()
	h.subscribe(onInput(from))
	e := h.registry.at(from)
	if !e.addon {
		h.subscribe(onGraph)
		return nil, addon.Status{}, false
	}
	return e.artifact, h.status(from), true
}

// MayReadContent reports whether an AddonSet stored the files of that name for this very add-on.
// planned says that the name is from the manifest that its set is about to write. While decided is
// false, the add-on is woken when the answer is known.
func (h *Handle) MayReadContent(name string, planned bool) (may, decided bool) {
	r := h.registry
	defer r.lock()()
	decided = true
	for ref, set := range r.entries {
		if !set.addon || ref.Group != keelsonv1.GroupName || ref.Kind != keelsonv1.AddonSetKind || !content.BelongsTo(name, ref.Name) {
			continue
		}
		stored, isMember := set.Content[h.ref]
		notPruned := !isMember && slices.Contains(set.Inventory, h.ref)
		if (planned && r.at(h.ref).parent == ref) || stored == name || notPruned {
			return true, true
		}
		if r.undeclared[ref] {
			h.subscribe(onDeclaration(ref))
			decided = false
		}
	}
	return false, decided
}
