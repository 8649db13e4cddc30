package changeset

import (
	"slices"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/object"
)

// Facts are what has been observed of one add-on.
type Facts struct {
	Addon object.Ref
	// Removing is set while the add-on itself is being removed.
	Removing bool
	// Unbuilt is set while it is not known what the add-on wants.
	Unbuilt bool
	// Revision is the Helm revision that is about to be made, if any.
	Revision Revision
	// Former are the marks of the releases that the add-on's release replaces.
	Former  []apply.Owner
	Objects []Object
}

// Revision is a Helm action that writes the release's objects.
type Revision int

// The zero Revision is that of a release that is up to date, and of a set.
const (
	NoRevision Revision = iota
	Install
	Upgrade
)

// Object is one that the add-on wants, or has in its inventory.
type Object struct {
	Ref object.Ref
	// Desired is nil for an object that is no longer wanted. A set's has its digest.
	Desired *object.Object
	// Live is nil if the object does not exist.
	Live *object.Object
	// Listed is set if the stored inventory has it, and Written once it is known to have had this manifest.
	Listed, Written bool
	// Leftover is set if a release lists it only to prune it. Helm does not know of that.
	Leftover bool
	// Peers are the other add-ons that want it, list it, or whose marks it has.
	Peers []Peer
	// OwnerGone is set if its marks name a set that does not exist.
	OwnerGone bool
	// Placeholder is set for a CRD that Keelson made so that its kind would be served.
	Placeholder bool
	// Transfer is set for a dropped add-on that holds an object which another has yet to take.
	Transfer *Transfer
}

// Peer is another add-on that has to do with an object.
type Peer struct {
	Ref   object.Ref
	Owner apply.Owner
	// Wants: its newest revision has the object, and it is not being removed. Pending: it has yet to write it.
	Wants, Pending bool
	// Lists: its stored inventory has the object, so it will prune it if it drops it.
	Lists bool
	// Observed: this process does not write for it. Suspended: nobody does, for now.
	Observed, Suspended bool
	// Above: it is a set that applies the add-on, directly or not. Below: the add-on applies it.
	Above, Below bool
	// After: it waits for the add-on, which is being removed.
	After bool
	// Undeclared: its inputs have changed since it said what it wants. Unbuilt: it could not say.
	Undeclared, Unbuilt bool
	// Writing: it may be writing the object from an earlier revision right now.
	Writing bool
	// Manifest is set for a set that would share the object. OnConflict is any set's policy for it.
	Manifest   *object.Object
	OnConflict addon.Conflict
}

// Transfer is an object on its way from a dropped add-on to an heir.
type Transfer struct {
	Object object.Ref
	Heir   Peer
}

// OwnerOf returns those of the former marks that a live object has, and otherwise the present ones.
func OwnerOf(live *object.Object, present apply.Owner, former []apply.Owner) apply.Owner {
	if live != nil && !present.Owns(live) {
		if at := slices.IndexFunc(former, func(owner apply.Owner) bool { return owner.Owns(live) }); at >= 0 {
			return former[at]
		}
	}
	return present
}

// Takes reports whether the peer is going to come for the object, once it is free to.
func (p Peer) Takes() bool { return p.Wants && p.Pending && !p.Observed }

// leavesCreation reports whether the peer waits for the add-on to create a missing object.
func (p Peer) leavesCreation() bool { return p.Below && p.OnConflict == addon.Yield }

func (o Object) peer(pick func(Peer) bool) (Peer, bool) {
	at := slices.IndexFunc(o.Peers, pick)
	if at < 0 {
		return Peer{}, false
	}
	return o.Peers[at], true
}

// claimant returns a peer that wants the object, and by preference one that will take it.
func (o Object) claimant() (Peer, bool) {
	if peer, found := o.peer(Peer.Takes); found {
		return peer, true
	}
	return o.peer(func(p Peer) bool { return p.Wants })
}

// holder returns the peer whose marks the live object has. Two add-ons have the same marks while one
// takes over the other's release; the one that stays is preferred.
func (o Object) holder() (Peer, bool) {
	if o.Live == nil {
		return Peer{}, false
	}
	if peer, found := o.peer(func(p Peer) bool { return p.Wants && p.Owner.Owns(o.Live) }); found {
		return peer, true
	}
	return o.peer(func(p Peer) bool { return p.Owner.Owns(o.Live) })
}
