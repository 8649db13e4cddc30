package changeset

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/object"
)

// inSet decides for an object that a set wants.
func (d decider) inSet(o Object, policy addon.ObjectPolicy) Change {
	switch {
	case policy.Ignore:
		return Change{Action: Keep, Reason: Ignored}
	case o.Live == nil:
		return absent(o, policy)
	case policy.Ownership == addon.CreateOnly:
		return Change{Action: Keep, Reason: Exists}
	case policy.NoUpdate != "":
		return Change{Action: Keep, Reason: NoUpdate}
	case policy.Ownership == addon.Shared:
		return updateIf(apply.Changes(o.Desired, o.Live), Changed)
	case d.owner.Owns(o.Live):
		return d.owned(o)
	case policy.OnConflict == addon.Yield:
		return yieldOrTake(o)
	}
	return d.takeIfFree(o)
}

func updateIf(due bool, reason Reason) Change {
	if due {
		return Change{Action: Update, Reason: reason}
	}
	return Change{Action: Keep, Reason: Unchanged}
}

func absent(o Object, policy addon.ObjectPolicy) Change {
	claimant, claimed := o.claimant()
	switch {
	case policy.Ownership == addon.Shared:
	case policy.Ownership == addon.CreateOnly && claimed:
		return Change{Action: Wait, Reason: CreatedByPeer, Peer: claimant}
	case o.Written && o.Desired.Expires():
		return Change{Action: Keep, Reason: Expired}
	case policy.OnConflict == addon.Yield:
		// It is left only to a set above, since any other might be waiting for this one.
		if above, found := o.peer(func(p Peer) bool { return p.Wants && p.Above }); found {
			return Change{Action: Wait, Reason: CreatedByPeer, Peer: above}
		}
	case claimed && !claimant.leavesCreation():
		return contested(claimant)
	}
	return Change{Action: Create, Reason: Missing}
}

func (d decider) owned(o Object) Change {
	key := apply.AnnotationDigest
	switch {
	case o.Desired.Annotations[apply.AnnotationDecrypted] != "":
		key = apply.AnnotationDecrypted // The set has only the name of an encrypted object.
	case d.owner.Inherits(o.Live):
		return updateIf(!o.Written, Inherited) // Without a digest, only the server can tell.
	}
	return updateIf(o.Live.Annotations[key] != o.Desired.Annotations[key], Changed)
}

func contested(claimant Peer) Change {
	if claimant.Undeclared {
		return Change{Action: Wait, Reason: PeerUndeclared, Peer: claimant}
	}
	return Change{Action: Refuse, Reason: Contested, Peer: claimant}
}

// afterOtherWrites holds back the first write of an object until the add-on that had it is done with it.
func afterOtherWrites(change Change, o Object) Change {
	writer, found := o.peer(func(p Peer) bool { return p.Writing && !p.Wants })
	if found && change.Writes() && change.Action != Update {
		return Change{Action: Wait, Reason: PeerWriting, Peer: writer}
	}
	return change
}

func yieldOrTake(o Object) Change {
	holder, held := o.holder()
	marks := apply.OwnerOf(o.Live)
	switch {
	case held && holder.Wants && holder.Undeclared:
		return Change{Action: Wait, Reason: PeerUndeclared, Peer: holder}
	case held && holder.Wants:
		return Change{Action: Keep, Reason: Yielded, Peer: holder}
	case held:
		return Change{Action: Move, Reason: Released, Peer: holder}
	case marks == "" || o.OwnerGone:
		return Change{Action: Adopt, Reason: Unowned, Other: marks}
	}
	return Change{Action: Adopt, Reason: TakesOwnership, Other: marks}
}

// takeIfFree adopts an object that has no owner, as kubectl apply would.
func (d decider) takeIfFree(o Object) Change {
	if claimant, claimed := o.claimant(); claimed {
		return contested(claimant)
	}
	if holder, held := o.holder(); held {
		return Change{Action: Move, Reason: Released, Peer: holder}
	}
	marks, controller := apply.OwnerOf(o.Live), metav1.GetControllerOfNoCopy(o.Live)
	switch {
	case marks != "" && !o.OwnerGone:
		return Change{Action: Refuse, Reason: Foreign, Other: marks}
	case controller != nil && d.owner.Controller != nil:
		return Change{Action: Refuse, Reason: Controlled, Other: controller.Kind + " " + controller.Name}
	case o.Placeholder:
		return Change{Action: Adopt, Reason: Placeholder}
	}
	return Change{Action: Adopt, Reason: Unowned, Other: marks}
}

// inRelease decides for an object that a release wants, or for the release itself. Update means
// that Helm writes the object, whether or not that changes it.
func (d decider) inRelease(o Object) Change {
	claimant, claimed := o.claimant()
	holder, held := o.holder()
	owns := o.Live != nil && d.owner.Owns(o.Live)
	marks := OwnerOf(o.Live, d.owner, d.Former)
	// Helm checks every existing object for an install, even one that a failed install listed.
	inRevision := o.Listed && !o.Leftover && (d.Revision != Install || o.Live == nil)
	switch {
	case !owns && o.Live != nil && marks.Owns(o.Live):
		return Change{Action: Move, Reason: Replaced, Peer: Peer{Ref: d.Addon, Owner: marks}}
	case d.Revision == NoRevision:
		return atRest(o, owns)
	case owns:
		return Change{Action: Update, Reason: Changed}
	case claimed && (claimant.Undeclared || (!inRevision && (claimant.Unbuilt || !d.takesOwnership(o)))):
		// An unbuilt claimant may be about to drop the object, which then moves without its marks.
		return contested(claimant)
	case o.Live == nil:
		return Change{Action: Create, Reason: Missing}
	case held && !holder.Wants && (holder.Lists || o.Listed):
		return Change{Action: Move, Reason: Released, Peer: holder}
	case inRevision: // Helm does not ask whose the objects of its last revision are.
		return Change{Action: Adopt, Reason: TakesOwnership, Other: apply.OwnerOf(o.Live)}
	case o.Placeholder:
		return Change{Action: Adopt, Reason: Placeholder}
	case d.takesOwnership(o):
		return Change{Action: Adopt, Reason: TakesOwnership, Other: apply.OwnerOf(o.Live)}
	case apply.OwnerOf(o.Live) == "":
		return Change{Action: Refuse, Reason: Unowned}
	}
	return Change{Action: Refuse, Reason: Foreign, Other: apply.OwnerOf(o.Live)}
}

// takesOwnership never holds for the release itself, which two add-ons cannot share.
func (d decider) takesOwnership(o Object) bool {
	if d.Revision == Upgrade {
		return d.release.Upgrade.TakeOwnership && o.Ref != d.release.Ref()
	}
	return d.release.Install.TakeOwnership && o.Ref != d.release.Ref()
}

// atRest takes back an object that went to an heir which has since withdrawn.
func atRest(o Object, owns bool) Change {
	holder, held := o.holder()
	switch {
	case owns && o.Live.Annotations[apply.AnnotationReclaiming] != "":
		return Change{Action: Update, Reason: Reclaimed}
	case owns, o.Live == nil:
	case held && holder.Undeclared:
		return Change{Action: Wait, Reason: PeerUndeclared, Peer: holder}
	case held && !holder.Wants:
		return Change{Action: Move, Reason: Released, Peer: holder}
	case held, apply.OwnerOf(o.Live) != "":
		return Change{Action: Keep, Reason: Yielded, Peer: holder, Other: apply.OwnerOf(o.Live)}
	}
	return Change{Action: Keep, Reason: Unchanged}
}

// YieldsToRival reports whether a set leaves an object to an add-on that neither shares it nor is above
// the set. A set that is above has the last word, as a folder has over the repository that it bootstraps.
func (c Change) YieldsToRival() bool {
	return c.Reason == Yielded && c.Policy.OnConflict == addon.Yield && !c.Peer.Above
}

// HasOtherContent reports whether an object that is left to a peer is unlike the manifest. It leaves out
// the metadata, where the marks of two owners always differ.
func HasOtherContent(manifest, theirs *object.Object) bool {
	if digest := manifest.Annotations[apply.AnnotationDigest]; digest != "" && digest == theirs.Annotations[apply.AnnotationDigest] {
		return false
	}
	u := manifest.ToUnstructured()
	delete(u.Object, "metadata")
	return apply.Differs(u, theirs)
}
