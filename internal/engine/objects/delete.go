package objects

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/changeset"
	"github.com/keelson-dev/keelson/internal/object"
)

// delete sends an object through the prune guard.
func (x *executor) delete(m *member) error {
	rc := x.rc
	pruner := rc.Pruner(rc.Ref, x.set.Owner)
	// A bare pod has no pods to wait for, and must go also while no garbage collector runs.
	if kind := m.Ref.GroupKind(); m.stage() > 0 && object.PodSpecPath(kind) != nil && kind != object.Pod {
		pruner.Propagation = metav1.DeletePropagationForeground
	}
	pruner.Confirm = rc.ConfirmUnclaimed
	switch {
	case m.change.Reason == changeset.Dropped:
		pruner.Confirm = rc.ConfirmPrune
	case m.shared():
		uid := m.Live.UID
		pruner.Owner.Recognizes = func(live metav1.Object) bool { return live.GetUID() == uid }
	case rc.Deleting():
		pruner.DeletedByOthers = x.garbageCollected(pruner)
	}
	if m.Addon {
		if err := x.checkAddon(m.Ref); err != nil {
			return err
		}
	}
	_, err := pruner.Delete(rc.Ctx, m.Ref)
	return err
}

// checkAddon asks the guard about what an add-on has before its object is deleted, since that cannot be undone.
func (x *executor) checkAddon(ref object.Ref) error {
	theirs, _ := x.rc.Registry.Declared(ref)
	if theirs.Orphans || theirs.Site != "" { // Only its own guard can look at another cluster.
		return nil
	}
	guard := x.rc.Pruner(ref, theirs.Owner)
	guard.DeletedWith, guard.DeletedByOthers = theirs.Inventory, changeset.DeletedAmong(x.rc.Registry.DeletedBelow(ref))
	return guard.Check(x.rc.Ctx, theirs.Inventory)
}

// garbageCollected picks what the inventory does not list, and the garbage collector will delete with the
// add-on's object all the same.
func (x *executor) garbageCollected(pruner apply.Pruner) func(object.Ref, metav1.Object) bool {
	return func(ref object.Ref, live metav1.Object) bool {
		_, wanted := pruner.Claimant(ref)
		return metav1.IsControlledBy(live, x.rc.Stored) && !wanted && !apply.Kept(live) && ref.GroupKind() != object.PVC &&
			!slices.Contains(x.inventory, ref)
	}
}
