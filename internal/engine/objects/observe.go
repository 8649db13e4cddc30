package objects

import (
	"cmp"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/changeset"
	"github.com/keelson-dev/keelson/internal/engine/reconcile"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// observe reads every object of the set and of its inventory from the watches, and decides for each.
func (x *executor) observe() error {
	facts := x.rc.Facts()
	for _, m := range x.members {
		x.read(m)
		x.observeAbsentJob(m)
		if x.rc.Ctx.Err() != nil {
			return x.rc.Ctx.Err()
		}
		facts.Objects = append(facts.Objects, x.factsOf(m))
	}
	for i, change := range changeset.Decide(x.rc.Unit, facts) {
		x.takeIn(x.members[i], change, facts.Objects[i])
	}
	x.listAcquired()
	x.forgetDroppedJobs()
	return reconcile.First(x.observeDropped, x.observeUnlisted)
}

func (x *executor) read(m *member) {
	rc := x.rc
	if m.shared() {
		m.Live, m.err = x.readShared(m.Ref)
		return
	}
	// An object that a peer has may be under another label than the set's watch.
	expected := m.expected || m.createOnly() || len(rc.Registry.Describe(changeset.Object{Ref: m.Ref, Desired: m.desired}).Peers) > 0
	m.Live, m.err = x.set.Owner.GetCached(rc.Ctx, rc.Live, m.Ref, rc.VersionOf(m.desired), expected)
	if m.err != nil && !fault.IsWait(m.err) {
		// No event marks the moment at which a right that was just granted takes effect.
		rc.WakeAt(rc.Now.Add(min(time.Second<<min(m.backoff.Failures, 16), reconcile.FirstStallRetry)))
		m.backoff.Failures++
	}
}

// readShared returns the object as Build read it, since the manifest is a patch against that state.
func (x *executor) readShared(ref object.Ref) (*object.Object, error) {
	if live, read := x.rc.Seen[ref]; read || x.rc.BuildErr != nil {
		return live, nil //nolint:nilerr // The reconcile reports why it is unbuilt.
	}
	return x.rc.Live.Get(x.rc.Ctx, ref)
}

func (x *executor) factsOf(m *member) changeset.Object {
	// An observer cannot ask the server whether an inherited object is up to date.
	written := m.written || (x.rc.Observing && m.Live != nil)
	return x.rc.Registry.Describe(changeset.Object{Ref: m.Ref, Desired: m.desired, Live: m.Live, Listed: x.listed(m.Ref), Written: written})
}

// decide decides again for one member, with what the other add-ons have declared since it was observed.
func (x *executor) decide(m *member) changeset.Change {
	return changeset.DecideOne(x.rc.Unit, x.rc.Facts(), x.factsOf(m))
}

// takeIn gives a member what was decided for it.
func (x *executor) takeIn(m *member, change changeset.Change, facts changeset.Object) {
	// Nothing repairs a decrypted object between commands, so each command does.
	if m.decrypted && !m.sent && change.Reason == changeset.Unchanged && apply.Differs(x.set.Owner.WithMetadata(m.desired), m.Live) {
		change.Action, change.Reason = changeset.Update, changeset.Changed
	}
	wasMoving := m.change.Action == changeset.Move
	m.change, m.due = change, change.Action != changeset.Keep
	m.disputed = change.Policy.OnConflict == addon.Yield && slices.ContainsFunc(facts.Peers, func(p changeset.Peer) bool { return p.Wants })
	switch {
	case m.shared():
		// A patch from an earlier build knows nothing of what the object's other writers have done since.
		m.due = m.due && x.rc.BuildErr == nil
		return
	case change.Policy.OnConflict != addon.Yield:
	case change.Action == changeset.Wait:
		m.due, m.err = false, cmp.Or(m.err, x.rc.Obstacle(change))
	case change.Action == changeset.Move && wasMoving:
		// A planned add-on is undeclared. If the set is built from it, as a root is from its source, a wait here
		// would withdraw the plan, again and again. gateMember waits before the write.
	case change.Action == changeset.Adopt || change.Action == changeset.Move:
		// Until the others have declared, the object may be one that a peer keeps.
		if err := x.rc.AwaitDeclarations(); err != nil {
			m.change.Action, m.change.Reason, m.due, m.err = changeset.Wait, changeset.PeerUndeclared, false, err
		}
	}
	if m.Live != nil {
		m.expected, m.written = true, change.Action == changeset.Keep && change.Reason != changeset.Yielded
	}
}

// leftToPeer reports whether another add-on looks after the member in this set's place.
func (m *member) leftToPeer() bool {
	return m.change.Reason == changeset.Yielded || (m.change.Policy.OnConflict == addon.Yield && m.change.Action == changeset.Wait)
}

// listAcquired adds to the inventory the members that were handed to the set before it could write
// them, so that they are pruned if it drops them in turn. It also adds those that it shares with
// their owner, by which commands know that it has them.
func (x *executor) listAcquired() {
	var acquired []object.Ref
	for _, m := range x.members {
		if m.change.Policy.Ownership != addon.Owned || m.Live == nil || x.listed(m.Ref) {
			continue
		}
		if x.set.Owner.Owns(m.Live) || (m.leftToPeer() && m.change.Policy.OnConflict.Shares()) {
			acquired = append(acquired, m.Ref)
		}
	}
	if len(acquired) > 0 {
		x.inventory = object.Union(x.inventory, acquired)
	}
}

// observeDropped decides for the objects that have left the set. One that is gone, or is no longer the
// set's, leaves the inventory. Nothing counts as dropped while the content is unknown.
func (x *executor) observeDropped() error {
	rc, previous := x.rc, byRef(x.dropped)
	x.dropped = nil
	if rc.BuildErr != nil {
		return nil //nolint:nilerr // The reconcile reports why it is unbuilt.
	}
	var gone []object.Ref
	refs := x.inventory
	if !rc.Deleting() {
		refs = object.Union(refs, x.set.SharedToDelete())
	}
	for _, ref := range object.Without(refs, x.claims) {
		m := cmp.Or(previous[ref], &member{Member: addon.Member{Ref: ref, Dropped: true}})
		known := m.Live != nil
		if err := x.readDropped(m); err != nil {
			return err
		}
		x.decideDropped(m)
		if m.change.Reason == changeset.Gone || m.change.Reason == changeset.NotOwned {
			gone = append(gone, ref)
			continue
		}
		if !known && !m.shared() {
			m.Addon = x.isAddon(ref)
			m.node, _ = addon.NodeOf(m.Live, nil, nil) // A malformed dependency does not block removal.
		}
		m.err, m.written, m.Deferred, m.postponed = nil, x.set.Owner.Watches(m.Live), false, false
		x.dropped = append(x.dropped, m)
	}
	slices.SortStableFunc(x.dropped, func(a, b *member) int { return b.order() - a.order() })
	x.forget(gone)
	return nil
}

func (x *executor) readDropped(m *member) (err error) {
	rc := x.rc
	switch {
	case rc.APIs.Place(m.Ref, "") != m.Ref:
		m.Live = nil // Its kind was unknown when it was listed, and has turned out to be cluster-scoped.
	case x.set.PolicyOf(m.Ref, nil, nil).Ownership == addon.Shared:
		m.Live, err = x.readShared(m.Ref)
	default:
		// One that was seen under the watch label needs no watch of its own to be known as gone.
		m.Live, err = x.set.Owner.GetCached(rc.Ctx, rc.Live, m.Ref, "", !m.written)
	}
	if apierrors.IsForbidden(err) && x.neverWritten(m.Ref) {
		m.Live, err = nil, nil
	}
	return err
}

// neverWritten reports whether a listed object that the set's account may not read is absent, or lacks the set's
// marks. Objects are listed before they are written, so one that was refused would otherwise stop the set for good.
func (x *executor) neverWritten(ref object.Ref) bool {
	if x.rc.Unit.Kubeconfig != nil {
		return false
	}
	live, err := x.set.Owner.GetCached(x.rc.Ctx, x.rc.Direct, ref, "", true)
	return err == nil && (live == nil || !x.set.Owner.Owns(live))
}

func (x *executor) decideDropped(m *member) {
	o := changeset.Object{Ref: m.Ref, Live: m.Live, Listed: true}
	if m.Live != nil {
		o = x.rc.Registry.Describe(o)
	}
	m.change = changeset.DecideOne(x.rc.Unit, x.rc.Facts(), o)
}

func (x *executor) forget(refs []object.Ref) {
	if len(refs) > 0 {
		x.inventory = object.Without(x.inventory, refs)
	}
}

// observeUnlisted finds what a set owns while its content is unknown, as after a restart with its source
// out of reach or its folder gone. If the set is suspended or about to be removed, so are those objects.
func (x *executor) observeUnlisted() error {
	rc, owner := x.rc, x.set.Owner
	x.unlisted = nil
	if rc.BuildErr == nil || rc.Unit.Kubeconfig != nil || (!rc.Unit.Gate.SuspendsMembers() && !rc.Registry.Inherited(rc.Ref).Deleting) {
		return nil
	}
	for _, ref := range object.Without(x.inventory, x.claims) {
		live, err := owner.GetCached(rc.Ctx, rc.Live, ref, "", true)
		if err != nil {
			return err
		}
		if live != nil && owner.Owns(live) && ref != rc.Ref {
			x.unlisted = append(x.unlisted, &member{Member: addon.Member{Ref: ref, Live: live, Addon: x.isAddon(ref)}})
		}
	}
	return nil
}
