package objects

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/changeset"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
)

// pruner returns the guard for the deletions of one reconcile.
func (x *executor) pruner() apply.Pruner {
	pruner := x.rc.Pruner(x.rc.Ref, x.set.Owner)
	pruner.DeletedByOthers = func(ref object.Ref, live metav1.Object) bool {
		return x.rc.Registry.BeingRemoved(ref) && !apply.Kept(live)
	}
	for _, m := range x.dropped {
		if m.change.Action == changeset.Delete {
			pruner.DeletedWith = append(pruner.DeletedWith, m.Ref)
		}
	}
	return pruner
}

// delete sends an object through the prune guard.
func (x *executor) delete(m *member, pruner apply.Pruner) error {
	rc := x.rc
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
		pruner.Owner.NeverWithdraws = true
	}
	switch kind := m.Ref.GroupKind(); {
	case m.Addon:
		if err := x.checkAddon(m, pruner); err != nil {
			return err
		}
		if err := x.markPruned(m); err != nil {
			return err
		}
	case object.IsContainer(kind):
		// It waits for the pod network like the rest. Its dropped content must be gone, since that may still be claimed.
		if err := pruner.CheckNetwork(rc.Ctx, m.Ref); err != nil {
			return err
		}
		pruner.DeletedWith, pruner.DeletedByOthers = nil, nil
		if rc.Deleting() {
			pruner.DeletedByOthers = x.garbageCollected(pruner)
		}
	}
	deleted, err := pruner.Delete(rc.Ctx, m.Ref)
	if deleted == nil && err == nil {
		m.Message = "is being removed from the set"
	}
	return err
}

// markPruned lets a release stay if the set wants its add-on back before it is uninstalled.
func (x *executor) markPruned(m *member) error {
	if m.Live.Annotations[release.AnnotationReleases] == "" || m.Live.Annotations[changeset.AnnotationPruned] != "" {
		return nil
	}
	_, err := x.rc.Target.PatchMetadata(x.rc.Ctx, m.Ref, metav1.ObjectMeta{UID: m.Live.UID, Annotations: map[string]string{changeset.AnnotationPruned: "true"}})
	return err
}

// checkAddon asks the guard about what an add-on has before its object is deleted, since that cannot be undone.
func (x *executor) checkAddon(m *member, pruner apply.Pruner) error {
	rc := x.rc
	theirs, _ := rc.Registry.Declared(m.Ref)
	if theirs.Orphans || theirs.Site != "" { // Only its own guard can look at another cluster.
		return nil
	}
	if removal, err := pruner.PreviewCached(rc.Ctx, m.Live); err != nil || removal.Action != apply.ActionDelete {
		return err
	}
	guard := rc.Pruner(m.Ref, theirs.Owner).InBatchOf(pruner)
	below := changeset.DeletedAmong(rc.Registry.DeletedBelow(m.Ref))
	guard.DeletedWith = slices.DeleteFunc(slices.Clone(theirs.Inventory), theirs.Leaves)
	guard.DeletedByOthers = func(ref object.Ref, live metav1.Object) bool {
		return below(ref, live) || pruner.DeletedByOthers(ref, live)
	}
	guard.Network = apply.NetworkOf(m.Live, true)
	return guard.Check(rc.Ctx, guard.DeletedWith)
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

// checkDependents keeps a deleted add-on's object while the garbage collector would take data with it:
// what refers to it as its owner, and is in no inventory or was marked to stay.
func (x *executor) checkDependents() error {
	rc := x.rc
	if rc.Observing || !rc.HasFinalizer() || rc.Unit.Kubeconfig != nil {
		return nil
	}
	return x.pruner().CheckDependents(rc.Ctx, rc.Stored)
}
