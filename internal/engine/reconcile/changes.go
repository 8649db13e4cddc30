package reconcile

import (
	"errors"
	"fmt"
	"slices"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/changeset"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// Facts returns those about the add-on itself.
func (rc *Context) Facts() changeset.Facts {
	return changeset.Facts{Addon: rc.Ref, Removing: rc.Deleting(), Unbuilt: rc.BuildErr != nil}
}

// Obstacle returns why a change that waits or is refused cannot be made, and nil for any other.
func (rc *Context) Obstacle(change changeset.Change) error {
	peer := change.Peer
	switch {
	case change.Reason == changeset.PeerUndeclared, change.Reason == changeset.PeerWriting && peer.Undeclared:
		return ErrRequeue
	case change.Reason == changeset.PeerWriting:
		return fault.Waitf("waits for %s to finish writing %s", peer.Ref, change.Ref)
	case change.Reason == changeset.CreatedByPeer:
		return fault.Waitf("waits for %s to create it", peer.Ref)
	case change.Reason == changeset.Accident:
		return rc.Unit.Objects().PruneRefusal()
	case change.Reason == changeset.Contested && peer.Unbuilt: // Its last content may be about to change.
		return rc.BlockedBy(peer.Ref, rc.Registry.Status(peer.Ref), fmt.Sprintf(", which has %s", change.Ref))
	}
	return change.Refusal()
}

// AwaitHeir returns the wait for the add-on that a dropped object, or one that it holds, is moving to.
// It is a stall if that add-on will not take the object without help.
func (rc *Context) AwaitHeir(change changeset.Change) error {
	heir, what := change.Peer, change.Ref
	if change.Held != (object.Ref{}) {
		what = change.Held
	}
	status := rc.Registry.Status(heir.Ref)
	told := addon.Status{State: addon.Waiting, Stalled: status.Stalled || heir.Suspended || heir.Observed}
	if status.State == addon.Failed { // The heir may be waiting for this add-on, so its other messages are not quoted.
		told.State, told.Message, told.Cause = status.State, status.Message, status.Cause
	}
	waitsFor := rc.Out.WaitsFor
	err := rc.BlockedBy(heir.Ref, told, fmt.Sprintf(" to take over %s", what))
	if !rc.Deleting() {
		rc.Out.WaitsFor = waitsFor
	}
	return err
}

// Pruner returns the prune guard for the objects of holder, which is this add-on or one below it. Its calls
// share their lists.
func (rc *Context) Pruner(holder object.Ref, owner apply.Owner) apply.Pruner {
	handle := rc.Registry
	network := ""
	if holder == rc.Ref {
		network = apply.NetworkOf(rc.Stored, rc.Deleting())
	}
	return apply.Pruner{
		Cluster: rc.Target, Owner: owner, Network: network,
		AllowDataLoss: func(ref object.Ref) bool { return handle.Consents(holder, ref) },
		Needed:        func(live *object.Object) *apply.Need { return handle.NeedOf(holder, live) },
		Claimant:      func(ref object.Ref) (apply.Owner, bool) { return handle.Claimant(holder, ref) },
	}.Batch()
}

// ConfirmPrune is the Pruner's Confirm for an object that a revision has dropped. The revision may have
// been replaced, or an heir may have appeared, since the change was decided.
func (rc *Context) ConfirmPrune(ref object.Ref) error {
	if !rc.Registry.MayPrune(ref) {
		return ErrRequeue
	}
	return nil
}

// ConfirmUnclaimed is ConfirmPrune for a deletion that a person asked for, which waits for no other add-on.
func (rc *Context) ConfirmUnclaimed(ref object.Ref) error {
	if _, claimed := rc.Registry.Claimant(rc.Ref, ref); claimed {
		rc.Wake()
		return ErrRequeue
	}
	return nil
}

// RetryWithConsent ends the back-off after a refusal of the data guard, once there is consent.
func (rc *Context) RetryWithConsent(b *Backoff) {
	losses := apply.DataLosses(b.Err)
	refused := func(loss *apply.DataLossError) bool { return !rc.Registry.Consents(rc.Ref, loss.Ref) }
	if errors.Is(b.Err, apply.ErrDataLoss) && !slices.ContainsFunc(losses, refused) && (len(losses) > 0 || rc.Registry.Consents(rc.Ref, rc.Ref)) {
		*b = Backoff{}
	}
}
