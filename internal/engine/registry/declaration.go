package registry

import (
	"slices"
	"time"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/changeset"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
)

// Declaration is what an add-on says of itself before it acts.
type Declaration struct {
	Settings
	Owner apply.Owner
	// Former are the marks of releases that it has yet to uninstall.
	Former []apply.Owner
	// Claims are the objects that it wants, Pending those of them that it has yet to write, and
	// Inventory those that it has stored as its own. Pending is sorted.
	Claims, Pending, Inventory []object.Ref
	// Shared, for a set, returns its policy for a claim, and the manifest if other sets may have that too.
	Shared func(object.Ref) (*object.Object, addon.Conflict)
	// Consent is the unit's.
	Consent []object.Ref
	// Unmarked is what its release installs besides.
	Unmarked changeset.Unmarked
	// Site identifies the cluster that those are on. It is empty for this one.
	Site string
	// Built is false when the add-on could not be built, so that it may want anything.
	Built bool
	// Acting is set while a Helm action, which outlasts the reconcile, may write what is Pending.
	Acting bool
	// PrunesLast is set for a set that deletes what it drops only after it has applied the rest.
	PrunesLast bool
	// Orphans is set when deleting the add-on would leave what it has in place.
	Orphans bool
	// Spares, if set, picks the objects that stay even when deleting the add-on removes the rest.
	Spares func(object.Ref) bool
	// Tenants lists the members of a set that fetch or apply a tenant's own repository.
	Tenants []object.Ref
	// Originals lists the original controllers that it installs.
	Originals []addon.InstalledOriginal
	// Content names the stored files of each add-on in a set's manifests, under the tenant flags.
	Content map[object.Ref]string
}

// Leaves reports whether one of the add-on's objects stays when the add-on is deleted.
func (d Declaration) Leaves(ref object.Ref) bool {
	return d.Orphans || (d.Spares != nil && d.Spares(ref))
}

// Settings are the part of a declaration that others act on.
type Settings struct {
	Inherited
	// Paused is a suspension that the members do not inherit.
	Paused bool
	// AllowDataLoss is the annotation of that name.
	AllowDataLoss bool
	// Observed is set if this process does not write for the add-on.
	Observed bool
	// Cohort is the unit's, and AppliedBy the ID of the set whose marks the add-on's object has.
	Cohort, AppliedBy string
	// Retry changes when the members should try again at once.
	Retry string
}

// Inherited are the settings that pass from a set to the add-ons below it.
type Inherited struct {
	Suspended, Deleting, SkipReadiness bool
	// Grace says that what the set drops may yet be claimed, and is looked after until it is deleted.
	Grace bool
	// Resume tells a person how to end the suspension.
	Resume   addon.Suspension
	LeaveOut addon.LeaveOut
}

// Declare replaces what the add-on has said of itself, and returns its settings with those of the sets above it.
func (h *Handle) Declare(node graph.Node, d Declaration) Inherited {
	r := h.registry
	defer r.lock()()
	r.putNode(node)
	if !slices.Equal(r.at(h.ref).Tenants, d.Tenants) {
		r.notify(onGraph)
	}
	r.record(h.ref, d)
	if h.current() && r.undeclared[h.ref] {
		r.markDeclared(h.ref)
		r.notify(onDeclaration(h.ref))
	}
	return r.inherited(h.ref)
}

// Declared returns what an add-on last said of itself, and its node.
func (h *Handle) Declared(ref object.Ref) (Declaration, graph.Node) {
	defer h.registry.lock()()
	node, _ := h.registry.graph.Node(ref)
	return h.registry.at(ref).Declaration, node
}

// Inherited returns the settings of an add-on with those of the sets above it.
func (h *Handle) Inherited(ref object.Ref) Inherited {
	defer h.registry.lock()()
	return h.registry.inherited(ref)
}

// Consents reports whether holder may delete an object although data goes with it: by an annotation on
// holder or above it, or because a command has named the object, holder, or an add-on above it.
func (h *Handle) Consents(holder, ref object.Ref) bool {
	r := h.registry
	defer r.lock()()
	lineage := r.graph.Lineage(holder)
	covers := func(named object.Ref) bool { return named == ref || slices.Contains(lineage, named) }
	return slices.ContainsFunc(lineage, func(above object.Ref) bool {
		return r.at(above).AllowDataLoss || slices.ContainsFunc(r.at(above).Consent, covers)
	})
}

// inherited counts an add-on that its set is about to delete as deleting.
func (r *Registry) inherited(ref object.Ref) Inherited {
	var all Inherited
	for _, above := range r.graph.Lineage(ref) {
		e := r.at(above)
		if e.Suspended {
			all.Suspended, all.Resume = true, e.Resume
		}
		all.Deleting = all.Deleting || e.Deleting || e.retiring
		all.LeaveOut = all.LeaveOut.And(e.LeaveOut)
		all.Grace = all.Grace || e.Grace
		all.SkipReadiness = all.SkipReadiness || e.SkipReadiness
	}
	return all
}

func (r *Registry) markDeclared(ref object.Ref) {
	if !r.undeclared[ref] {
		return
	}
	delete(r.undeclared, ref)
	r.lastProgress = time.Now()
	if len(r.undeclared) == 0 {
		r.round++
		r.notify(onSettled)
	}
}

func (r *Registry) record(ref object.Ref, next Declaration) {
	e := r.ensure(ref)
	old := e.Declaration
	e.Declaration = next
	delete(r.unbuilt, ref)
	if !next.Built {
		r.unbuilt[ref] = true
	}
	r.recordOriginals(ref, old.Originals, next.Originals)
	if r.marks.replace(ref, old.marks(), next.marks()) {
		r.notify(onMarks(marks{next.Site, next.Owner.String()}))
	}
	claims := next.places(next.Claims)
	claimed := r.claims.replace(ref, old.places(old.Claims), claims)
	listed := r.inventories.replace(ref, old.places(old.Inventory), next.places(next.Inventory))
	if claimed || listed || old.Built != next.Built || old.Settings != next.Settings {
		r.notify(onGraph)
	}
	if claimed {
		r.notify(onClaims(ref))
		for _, at := range claims {
			r.notify(onClaimant(at))
		}
	}
	if next.Deleting && !old.Deleting {
		r.notifyLeaving(ref)
	}
	if !slices.Equal(old.Pending, next.Pending) || old.Acting != next.Acting {
		r.notify(onDeclaration(ref))
	}
	if old.Settings != next.Settings || !slices.Equal(old.Consent, next.Consent) {
		r.wakeBelow(ref, old.Retry != "" && old.Retry != next.Retry)
	}
}

// notifyLeaving tells that an add-on, and those below it, want nothing any more.
func (r *Registry) notifyLeaving(ref object.Ref) {
	for _, leaving := range append(r.graph.Descendants(ref), ref) {
		r.notify(onClaims(leaving))
	}
}

// wakeBelow has the add-ons under a set look again at what they inherit from it.
func (r *Registry) wakeBelow(set object.Ref, rebuild bool) {
	for _, ref := range r.graph.Descendants(set) {
		if rebuild {
			r.invalidate(ref)
		} else if r.at(ref).addon {
			r.options.Scheduler.Wake(ref)
		}
	}
}

// place is an object on the cluster of a declaration's site.
type place struct {
	site string
	ref  object.Ref
}

// marks are an owner's on the cluster of a site, as apply.OwnerOf describes them.
type marks struct{ site, owner string }

func (d Declaration) places(refs []object.Ref) []place {
	places := make([]place, len(refs))
	for i, ref := range refs {
		places[i] = place{d.Site, ref}
	}
	return places
}

func (d Declaration) marks() []marks {
	if owner := d.Owner.String(); owner != "" {
		return []marks{{d.Site, owner}}
	}
	return nil
}

// index lists add-ons by a key.
type index[K comparable] map[K][]object.Ref

func (x index[K]) replace(ref object.Ref, old, next []K) (changed bool) {
	if slices.Equal(old, next) {
		return false
	}
	for _, key := range old {
		x[key] = slices.DeleteFunc(x[key], func(other object.Ref) bool { return other == ref })
		if len(x[key]) == 0 {
			delete(x, key)
		}
	}
	for _, key := range next {
		x[key] = append(x[key], ref)
	}
	return true
}
