// Package changeset decides what becomes of each object of an add-on: who may write it, when it changes
// hands, and whether it is deleted. It makes no request and has no clock. The engine executes its
// changes, and plan prints them.
package changeset

import (
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/object"
)

// Decide returns one change for each object of the facts, in their order. The change of one object
// does not depend on the others, so a caller may decide again for a single one, on a fresh read.
func Decide(unit *addon.Unit, facts Facts) []Change {
	d := decider{Facts: facts, set: unit.Objects(), release: unit.Release()}
	switch {
	case d.set != nil:
		d.owner = d.set.Owner
	case d.release != nil:
		d.owner = d.release.Owner()
	}
	changes := make([]Change, len(facts.Objects))
	for i, o := range facts.Objects {
		policy := d.set.PolicyOf(o.Ref, o.Desired, o.Live)
		switch {
		case d.set == nil && d.release == nil:
			changes[i] = Change{Action: Keep, Reason: UnknownContent}
		case o.Desired == nil:
			changes[i] = d.dropped(o, policy)
		case d.release != nil:
			changes[i] = d.inRelease(o)
		case policy.OnConflict.Shares():
			changes[i] = d.amongSets(o, policy)
		default:
			changes[i] = d.inSet(o, policy)
		}
		changes[i] = afterOtherWrites(changes[i], o)
		changes[i].Ref, changes[i].Policy = o.Ref, policy
	}
	return changes
}

// DecideOne is Decide for a single object, in place of those of the facts.
func DecideOne(unit *addon.Unit, facts Facts, o Object) Change {
	facts.Objects = []Object{o}
	return Decide(unit, facts)[0]
}

type decider struct {
	Facts
	set     *addon.ObjectSet
	release *addon.Release
	owner   apply.Owner
}

// Change is what becomes of one object.
type Change struct {
	Ref    object.Ref
	Action Action
	Reason Reason
	Policy addon.ObjectPolicy
	// Peer is the other add-on that the reason is about, if any.
	Peer Peer
	// Other describes an owner that is no add-on, and Held is the object that keeps a dropped add-on.
	Other string
	Held  object.Ref
}

// Action is what is done to an object.
type Action string

// The actions on an object that the add-on wants.
const (
	Create Action = "create"
	Update Action = "update"
	// Adopt writes an object that no add-on has, or that the add-on may take from anybody.
	Adopt Action = "adopt"
	// Move takes an object from the Peer, and then writes it.
	Move Action = "move"
	// Wait writes nothing until somebody else has acted.
	Wait Action = "wait"
)

// The actions on an object that the add-on no longer wants.
const (
	Delete Action = "delete"
	// HandOver gives the object to the Peer, which will not come for it.
	HandOver Action = "handOver"
	// Forget takes the object out of the inventory, and leaves it as it is.
	Forget Action = "forget"
)

// The actions on either.
const (
	// Keep changes neither the object nor the inventory. Drift may still be repaired.
	Keep Action = "keep"
	// Refuse is Keep for a change that a person must make possible.
	Refuse Action = "refuse"
)

// Writes reports whether the add-on sends its manifest.
func (c Change) Writes() bool {
	return c.Action == Create || c.Action == Update || c.Action == Adopt || c.Action == Move
}

// Reason says why an action was chosen.
type Reason string

// The reasons about an object that the add-on wants.
const (
	Missing   Reason = "Missing"
	Changed   Reason = "Changed"
	Unchanged Reason = "Unchanged"
	// Inherited: the object has only the marks of the API's original controller, and no digest.
	Inherited Reason = "Inherited"
	// Expired: it was written, and has since been removed at the end of its TTL.
	Expired Reason = "Expired"
	// Exists: it is only created if missing.
	Exists Reason = "Exists"
	// Ignored and NoUpdate are as the policy's fields.
	Ignored  Reason = "Ignored"
	NoUpdate Reason = "NoUpdate"
	// Unowned: it has no owner's marks, or those of a set that no longer exists.
	Unowned Reason = "Unowned"
	// Placeholder: Keelson made it so that its kind would be served.
	Placeholder Reason = "Placeholder"
	// TakesOwnership: the add-on takes objects from any owner.
	TakesOwnership Reason = "TakesOwnership"
	// Released: the Peer has it, and no longer wants it.
	Released Reason = "Released"
	// Reclaimed: the release has taken it back, and may not have written it since.
	Reclaimed Reason = "Reclaimed"
	// Replaced: it has the marks of a release that the add-on's release replaces.
	Replaced Reason = "Replaced"
	// Yielded: it is left to the Peer or the Other, which has it.
	Yielded Reason = "Yielded"
	// CreatedByPeer: the Peer is about to create it.
	CreatedByPeer Reason = "CreatedByPeer"
	// PeerUndeclared: the Peer's inputs have changed, so it may no longer want the object.
	PeerUndeclared Reason = "PeerUndeclared"
	// PeerWriting: the Peer no longer wants it, but has a write under way that could land after this one.
	PeerWriting Reason = "PeerWriting"
	// Contested: the Peer wants it too.
	Contested Reason = "Contested"
	// Differs: the Peer, a set that shares it, has another manifest for it. Taken: it is taken from such a set.
	Differs Reason = "Differs"
	Taken   Reason = "Taken"
	// Foreign: it has the marks of the Other. Controlled: the Other is its controller.
	Foreign    Reason = "Foreign"
	Controlled Reason = "Controlled"
)

// The reasons about an object that the add-on no longer wants.
const (
	// Dropped: it has left the manifests. Requested: it was named. Removed: its add-on is being removed.
	Dropped   Reason = "Dropped"
	Requested Reason = "Requested"
	Removed   Reason = "Removed"
	Gone      Reason = "Gone"
	NotOwned  Reason = "NotOwned"
	// NotPruned: pruning is off.
	NotPruned    Reason = "NotPruned"
	MarkedToStay Reason = "MarkedToStay"
	// Moving: the Peer wants it, or what it holds, and has yet to take that.
	Moving Reason = "Moving"
	// Accident: the files do not show that it was removed on purpose.
	Accident Reason = "Accident"
	// UnknownContent: the add-on could not be built, so it may still want the object.
	UnknownContent Reason = "UnknownContent"
)
