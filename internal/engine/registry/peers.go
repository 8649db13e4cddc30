package registry

import (
	"slices"

	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/changeset"
	"github.com/keelson-dev/keelson/internal/object"
)

// SetSite says which cluster the add-on's objects are on, for the questions that come before its declaration.
func (h *Handle) SetSite(site string) { h.site = site }

// Describe adds to the facts about an object what other add-ons have to do with it.
func (h *Handle) Describe(o changeset.Object) changeset.Object {
	r := h.registry
	defer r.lock()()
	at := place{h.site, o.Ref}
	others := slices.Concat(r.claims[at], r.inventories[at])
	if o.Live != nil {
		marked := marks{h.site, apply.OwnerOf(o.Live)}
		others = append(others, r.marks[marked]...)
		if marked.owner != "" && len(r.marks[marked]) == 0 {
			h.subscribe(onMarks(marked)) // The owner may be an add-on that has yet to declare.
		}
		id := o.Live.Annotations[apply.AnnotationOwner]
		o.OwnerGone = id != "" && id == apply.OwnerOf(o.Live) && !r.ids[id]
	}
	o.Peers = nil
	for _, other := range object.Union(others) {
		if other != h.ref {
			peer := h.peer(other, at)
			peer.Owner = changeset.OwnerOf(o.Live, peer.Owner, r.at(other).Former)
			// An add-on stores an object before it marks it, but may not have declared since.
			peer.Lists = peer.Lists || (o.Live != nil && peer.Owner.Owns(o.Live) && slices.Contains(r.claims[at], other))
			if o.Desired != nil && o.Live != nil && peer.Wants && !peer.Undeclared && peer.Owner.Owns(o.Live) {
				h.subscribe(onClaims(other)) // The add-on may be ready only for as long as the object is the peer's.
			}
			o.Peers = append(o.Peers, peer)
		}
	}
	if o.Desired == nil {
		o.Transfer = h.transferFrom(o.Ref)
	}
	return o
}

// WantedBy returns another add-on that applies an object. If there is none, the add-on is woken by the next claim.
func (h *Handle) WantedBy(ref object.Ref) (object.Ref, bool) {
	r := h.registry
	defer r.lock()()
	at := place{h.site, ref}
	for _, other := range object.Union(r.claims[at]) {
		if other != h.ref && h.peer(other, at).Wants {
			return other, true
		}
	}
	h.subscribe(onClaimant(at))
	return object.Ref{}, false
}

func (h *Handle) peer(other object.Ref, at place) changeset.Peer {
	r := h.registry
	e, inherited := r.at(other), r.inherited(other)
	h.subscribe(onDeclaration(other), onGraph)
	_, pending := slices.BinarySearchFunc(e.Pending, at.ref, object.Compare)
	peer := changeset.Peer{
		Ref: other, Owner: e.Owner,
		Wants: !inherited.Deleting && slices.Contains(r.claims[at], other), Pending: pending, Lists: slices.Contains(r.inventories[at], other),
		Observed: e.Observed, Suspended: inherited.Suspended || e.Paused, Above: slices.Contains(r.graph.Lineage(h.ref), other),
		Below: slices.Contains(r.graph.Lineage(other), h.ref), Undeclared: r.undeclared[other], Unbuilt: !e.Built,
		Writing: pending && !e.Observed && (e.Acting || r.undeclared[other]), After: r.at(h.ref).Deleting && r.comesAfter(other, h.ref),
	}
	if e.Shared != nil {
		peer.Manifest, peer.OnConflict = e.Shared(at.ref)
	}
	return peer
}

// comesAfter reports whether a node, or a set that has it and not the other, declares that it follows the other.
func (r *Registry) comesAfter(ref, other object.Ref) bool {
	shared := r.graph.Lineage(other)
	return slices.ContainsFunc(r.graph.Lineage(ref), func(above object.Ref) bool {
		return !slices.Contains(shared, above) && r.graph.Follows(above, other)
	})
}

// transferFrom returns an object of an add-on, or of one below it, that an heir has yet to take.
func (h *Handle) transferFrom(ref object.Ref) *changeset.Transfer {
	r := h.registry
	if !r.at(ref).addon || h.site != "" {
		return nil
	}
	leaving := append(r.graph.Descendants(ref), ref)
	slices.SortFunc(leaving, object.Compare)
	for _, holder := range leaving {
		e := r.at(holder)
		for _, at := range e.places(slices.Concat(e.Inventory, e.Claims)) {
			for _, other := range r.claims[at] {
				if slices.Contains(leaving, other) {
					continue
				}
				if heir := h.peer(other, at); heir.Takes() {
					return &changeset.Transfer{Object: at.ref, Heir: heir}
				}
			}
		}
	}
	return nil
}

// Claimant returns the marks of an add-on, other than holder, that wants one of holder's objects.
func (h *Handle) Claimant(holder, ref object.Ref) (heir apply.Owner, claimed bool) {
	r := h.registry
	defer r.lock()()
	other, claimed := r.claimant(ref, holder)
	return r.at(other).Owner, claimed
}

// claimant returns another add-on that wants an object and is not being removed.
func (r *Registry) claimant(ref, self object.Ref) (object.Ref, bool) {
	for _, other := range slices.SortedFunc(slices.Values(r.claims[place{r.at(self).Site, ref}]), object.Compare) {
		if other != self && !r.inherited(other).Deleting {
			return other, true
		}
	}
	return object.Ref{}, false
}

// NeedOf returns what an add-on that stays would lose with one of holder's objects, or nil.
func (h *Handle) NeedOf(holder object.Ref, live *object.Object) *apply.Need {
	r := h.registry
	defer r.lock()()
	site, kind := r.at(holder).Site, live.Ref().GroupKind()
	isContainer := object.IsContainer(kind)
	return changeset.NeedOf(live, func(yield func(changeset.User) bool) {
		for ref, e := range r.entries {
			relevant := e.addon && e.Site == site && (isContainer || len(e.Unmarked.Hooks) > 0)
			if relevant && !r.inherited(ref).Deleting && !yield(changeset.User{Ref: ref, Claims: e.Claims, Unmarked: e.Unmarked}) {
				return
			}
		}
	})
}

// Claimed reports whether any add-on wants an object of this cluster.
func (r *Registry) Claimed(ref object.Ref) bool {
	defer r.lock()()
	return len(r.claims[place{ref: ref}]) > 0
}

// DeletedBelow returns the objects of this cluster that the add-ons below a set delete when they are removed.
// It has no PVC, since that may be what stops their removal.
func (h *Handle) DeletedBelow(set object.Ref) map[object.Ref]bool {
	r := h.registry
	defer r.lock()()
	deleted := map[object.Ref]bool{}
	for _, holder := range r.graph.Descendants(set) {
		if e := r.at(holder); !e.Orphans && e.Site == "" {
			for _, ref := range slices.Concat(e.Inventory, e.Claims) {
				_, wanted := r.claimant(ref, holder)
				deleted[ref] = !wanted && !e.Leaves(ref) && ref.GroupKind() != object.PVC
			}
		}
	}
	return deleted
}

// BeingRemoved reports whether an object is about to be deleted by its set, or along with its add-on.
func (h *Handle) BeingRemoved(ref object.Ref) bool {
	r := h.registry
	defer r.lock()()
	site := r.at(h.ref).Site
	return slices.ContainsFunc(r.inventories[place{site, ref}], func(holder object.Ref) bool {
		_, wanted := r.claimant(ref, holder)
		if r.inherited(holder).Deleting {
			return !wanted && !r.at(holder).Leaves(ref)
		}
		return !wanted && !r.at(holder).Orphans && site == "" && r.at(ref).retiring
	})
}

// MayPrune is the last check before an object that a revision dropped is deleted. It holds only if, at one
// instant, that revision is the newest, every add-on of the cohort has said what it wants, and none
// wants the object. Otherwise the add-on is woken again.
func (h *Handle) MayPrune(ref object.Ref) bool {
	r := h.registry
	defer r.lock()()
	_, claimed := r.claimant(ref, h.ref)
	_, undecided := r.undecided(h.ref)
	if h.current() && !claimed && !undecided && h.transferFrom(ref) == nil {
		return true
	}
	r.options.Scheduler.Wake(h.ref)
	return false
}

// cohorts lists the groups within which an add-on's objects may be moving. The marks on its object count
// too, for the time before the set that applies it has declared.
func (r *Registry) cohorts(ref object.Ref) []string {
	var cohorts []string
	for _, above := range r.graph.Lineage(ref) {
		e := r.at(above)
		cohorts = append(cohorts, above.ID(), e.Cohort, e.AppliedBy)
	}
	return slices.DeleteFunc(cohorts, func(cohort string) bool { return cohort == "" })
}

// undecided returns an add-on of ref's cohorts that has yet to say what it wants. One that is being
// deleted wants nothing, unless its set is about to create it again.
func (r *Registry) undecided(ref object.Ref) (object.Ref, bool) {
	own := r.cohorts(ref)
	for _, other := range object.Union(sortedRefs(r.undeclared), sortedRefs(r.unbuilt)) {
		e := r.at(other)
		recreated := e.planned != nil && !r.inherited(e.parent).Deleting
		if other == ref || !e.addon || (r.inherited(other).Deleting && !recreated) || r.failsApart(other, ref) {
			continue
		}
		if slices.ContainsFunc(r.cohorts(other), func(cohort string) bool { return slices.Contains(own, cohort) }) {
			return other, true
		}
	}
	return object.Ref{}, false
}

// failsApart reports whether an add-on that could not be built is a tenant's, and so holds back no deletion of
// ref. It does if ref is of the same tenant, or drops an object in the tenant's namespace, which may be moving to it.
func (r *Registry) failsApart(unbuilt, ref object.Ref) bool {
	if r.undeclared[unbuilt] {
		return false
	}
	return slices.ContainsFunc(r.graph.Lineage(unbuilt), func(tenant object.Ref) bool {
		if !slices.Contains(r.at(r.at(tenant).parent).Tenants, tenant) || slices.Contains(r.graph.Lineage(ref), tenant) {
			return false
		}
		dropped := object.Without(r.at(ref).Inventory, r.at(ref).Claims)
		return !slices.ContainsFunc(dropped, func(o object.Ref) bool { return o.Namespace == tenant.Namespace })
	})
}
