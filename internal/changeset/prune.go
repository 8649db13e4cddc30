package changeset

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
)

// dropped decides for an object that the add-on has and no longer wants. A Delete still has to pass
// the data guard, which needs the server.
func (d decider) dropped(o Object, policy addon.ObjectPolicy) Change {
	d.owner = OwnerOf(o.Live, d.owner, d.Former)
	reason, deletes := d.whyDelete(o)
	heir, wanted := o.claimant()
	sharedAndNamed := policy.Ownership == addon.Shared && reason == Requested
	switch {
	case d.Unbuilt && !d.Removing:
		return Change{Action: Keep, Reason: UnknownContent}
	case o.Live == nil, o.Ref == d.Addon:
		return Change{Action: Forget, Reason: Gone}
	case sharedAndNamed && wanted:
		return contested(heir)
	case !sharedAndNamed && !d.owner.Owns(o.Live):
		return Change{Action: Forget, Reason: NotOwned}
	case wanted && !o.Live.Deleting():
		return d.toHeir(o, heir)
	case d.Removing && policy.Orphan, deletes && d.owner.Keeps(o.Live):
		return Change{Action: Forget, Reason: MarkedToStay}
	case !deletes && d.set.Prune.Mode == addon.PruneOrphan:
		return Change{Action: Forget, Reason: NotPruned}
	case !deletes:
		return Change{Action: Keep, Reason: NotPruned}
	case reason == Dropped && o.Transfer != nil:
		// Once deleted, an add-on would uninstall the object as soon as the heir withdrew.
		return Change{Action: Keep, Reason: Moving, Peer: o.Transfer.Heir, Held: o.Transfer.Object}
	case reason == Dropped && d.set != nil && d.set.PruneRefusal() != nil && !o.Live.Deleting():
		return Change{Action: Refuse, Reason: Accident}
	}
	return Change{Action: Delete, Reason: reason}
}

// whyDelete says who would have asked for a deletion, and whether anybody did.
func (d decider) whyDelete(o Object) (reason Reason, asked bool) {
	switch {
	case d.Removing:
		return Removed, true
	case d.set == nil:
		return Dropped, true
	case slices.Contains(d.set.Prune.Delete, o.Ref):
		return Requested, true
	}
	return Dropped, d.set.Prune.Deletes()
}

// toHeir leaves an object with its owner until the heir is about to write it, so that a move which
// fails or is reverted has changed nothing. An heir that will not come for it is given the object once
// its inventory lists it, or else when the owner cannot stay.
func (d decider) toHeir(o Object, heir Peer) Change {
	switch {
	case apply.MarkedByBoth(o.Live, d.owner, heir.Owner):
		return Change{Action: HandOver, Reason: Moving, Peer: heir} // The heir has written it, and will not come for it again.
	case heir.Owner.Owns(o.Live):
		return Change{Action: Forget, Reason: NotOwned, Peer: heir}
	case heir.Takes() && (!d.Removing || (!heir.Suspended && !heir.After)), heir.Undeclared && !heir.Observed:
	case heir.Lists, d.Removing:
		return Change{Action: HandOver, Reason: Moving, Peer: heir}
	}
	return Change{Action: Keep, Reason: Moving, Peer: heir}
}

// DeletedAmong returns a Pruner's DeletedByOthers for objects and releases that are deleted along with
// a Namespace or a CRD.
func DeletedAmong(deleted map[object.Ref]bool) func(object.Ref, metav1.Object) bool {
	return func(ref object.Ref, live metav1.Object) bool {
		if name := apply.RecordedRelease(live); name != "" {
			ref = release.Identity{Namespace: ref.Namespace, Name: name}.Ref()
		}
		return deleted[ref] && !apply.Kept(live)
	}
}

// AnnotationPruned is on an add-on with a release that its set has deleted, where a person has not.
const AnnotationPruned = "keelson.dev/pruned"

// Restores reports whether a set wants an add-on back as it was when the set deleted it. The deletion of its
// object cannot be undone, but its release then stays for the object that is created in its place.
// A Job that is uninstalling cannot be stopped.
func Restores(unit *addon.Unit, stored, planned *object.Object) bool {
	return unit.Release() != nil && planned != nil && stored != nil && stored.Deleting() && stored.Annotations[AnnotationPruned] != "" &&
		stored.Annotations[addon.AnnotationJobMode] == "" && stored.Annotations[apply.AnnotationDigest] == planned.Annotations[apply.AnnotationDigest]
}
