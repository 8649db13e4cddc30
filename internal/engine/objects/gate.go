package objects

import (
	"slices"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/changeset"
	"github.com/keelson-dev/keelson/internal/engine/reconcile"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
)

// gateSet returns what keeps the set from writing anything. Otherwise it has first stored an
// inventory that lists every member, so that none can be applied and then forgotten.
func (x *executor) gateSet() error {
	rc := x.rc
	switch {
	case x.suspended():
		return x.stallSuspended("is not applied")
	case rc.Observing:
		return x.awaitWriter()
	case rc.Inherited.Deleting:
		return fault.Waitf("is about to be removed")
	case rc.Unit.Gate.Blocked != nil:
		return rc.Unit.Gate.Blocked
	}
	return reconcile.First(rc.AwaitWrites, x.awaitPruning, rc.AwaitDependencies, x.storeInventory)
}

func (x *executor) storeInventory() error {
	inventory := object.Union(x.inventory, x.claims)
	if len(object.Without(inventory, x.set.Inventory)) > 0 {
		ahead := addon.Outcome{
			Status: addon.Status{State: addon.Applying, Message: "applying " + count(len(x.members), "object")},
			Set:    &addon.SetOutcome{Inventory: inventory, Applied: x.applied, Files: x.fileRecord(inventory)},
		}
		if err := x.rc.Store(x.rc.Ctx, ahead); err != nil {
			return err
		}
	}
	if len(inventory) > len(x.inventory) {
		x.inventory = inventory
		x.rc.Wake() // To declare the larger inventory.
	}
	return nil
}

// awaitPruning holds back the writes of a set that prunes first until the dropped add-ons are gone,
// since a new one may want what they have installed.
func (x *executor) awaitPruning() error {
	if !x.prunesFirst() {
		return nil
	}
	for _, m := range x.dropped {
		if m.Addon && !m.Deferred {
			return x.rc.BlockedBy(m.Ref, addon.Status{State: addon.Waiting, Stalled: m.Stalled}, " to be removed first")
		}
	}
	return nil
}

// awaitAlways returns what keeps a set from being ready although it may have nothing to write.
func (x *executor) awaitAlways(blocked error) error {
	rc, out := x.rc, &x.rc.Out
	if rc.Unit.Gate.Wait != addon.WaitAlways || rc.Deleting() || out.Set.Pruning {
		return blocked
	}
	member := out.WaitsFor
	out.WaitsFor = object.Ref{}
	err := rc.Unit.Gate.Blocked
	if len(rc.Node.DependsOn) > 0 {
		// This runs beside Blocked too, to name the dependency in WaitsFor.
		if waiting := rc.AwaitEdges(rc.Ref); err == nil {
			err = waiting
		}
	}
	if err == nil {
		out.WaitsFor = member
		return blocked
	}
	out.Set.Blocked = true
	return err
}

// gateMember returns what holds one member back. An add-on's object is stored at once, so that it
// can say itself what it waits for.
func (x *executor) gateMember(m *member) error {
	rc := x.rc
	if m.Live != nil && m.Live.Deleting() {
		return fault.Waitf("waits for the old object to be gone")
	}
	if err := x.awaitOrder(m); err != nil {
		return err
	}
	if err := rc.AwaitPrerequisites([]*object.Object{m.desired}, graph.Facts{}); err != nil {
		return err
	}
	if m.createOnly() || involvesOwner(m.change) { // An add-on may be about to claim the object, or to let it go.
		if err := rc.AwaitDeclarations(); err != nil {
			return err
		}
	}
	if m.encrypted() && !m.decrypted {
		return fault.Waitf("is encrypted in the manifests, and waits for keelson apply to write it")
	}
	// Of two sets that claim an object at the same time, at least one sees the other's claim here.
	if change := x.decide(m); change.Action != changeset.Keep {
		m.change = change
	}
	return rc.Obstacle(m.change)
}

// involvesOwner reports whether a change is about an object that has another owner's marks.
func involvesOwner(change changeset.Change) bool {
	return change.Action == changeset.Move || change.Other != ""
}

func (x *executor) awaitOrder(m *member) error {
	rc := x.rc
	switch {
	case m.stage() > 0:
		return x.awaitEarlierStages(m)
	case m.Addon, m.disputed, rc.Unit.Kubeconfig != nil:
		return nil
	case graph.IsCustom(m.Ref.Group) || len(m.node.DependsOn) > 0 || slices.Contains(m.node.Needs, graph.NetworkFact()):
		if err := rc.AwaitDeclarations(); err != nil {
			return err
		}
	}
	return rc.AwaitEdges(m.Ref)
}

func (x *executor) awaitEarlierStages(m *member) error {
	for _, other := range x.members {
		if other.stage() < m.stage() && !other.Applied {
			return x.rc.BlockedBy(other.Ref, addon.Status{State: other.State, Stalled: other.Stalled}, "")
		}
	}
	return nil
}

// isPrerequisite reports whether a member may be written although the set waits for its inputs to be
// stored: they may need that very namespace or kind.
func (x *executor) isPrerequisite(m *member) bool {
	rc, kind := x.rc, m.Ref.GroupKind()
	return object.IsContainer(kind) && m.createOnly() && rc.Writing() && !rc.Inherited.Deleting &&
		rc.Unit.Gate.Blocked == nil && len(rc.Unwritten) > 0 && !slices.Contains(rc.Unwritten, rc.Ref)
}

// writesWhileObserving reports whether a member is one that only this engine can write, beside the one
// that acts on the set. That one must have listed it, so that it can be pruned later.
func (x *executor) writesWhileObserving(m *member) bool {
	rc := x.rc
	return m.decrypted && rc.Observing && x.listed(m.Ref) && !rc.Inherited.Suspended && !rc.Inherited.Deleting && rc.BuildErr == nil
}
