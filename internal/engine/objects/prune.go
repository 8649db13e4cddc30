package objects

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/changeset"
	"github.com/keelson-dev/keelson/internal/engine/reconcile"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/health"
	"github.com/keelson-dev/keelson/internal/object"
)

// pruneGates are the waits that all dropped objects share. Each is asked at most once in a reconcile.
type pruneGates struct {
	// any holds back every change. trusted and applied also hold back what a revision has dropped.
	any, trusted, applied func() error
	// pruner is the one whose lists all deletions share.
	pruner func() apply.Pruner
}

// prune executes the changes of the dropped objects, in the reverse of the graph's order.
func (x *executor) prune() {
	rc := x.rc
	gates := pruneGates{any: sync.OnceValue(x.gateDeleting), trusted: sync.OnceValue(x.checkSafeToPrune), applied: sync.OnceValue(x.awaitApplied)}
	gates.pruner = sync.OnceValue(x.pruner)
	var forgotten []object.Ref
	for _, m := range x.dropped {
		m.Status = addon.AllReady
		switch change := m.change; {
		case change.Action == changeset.Forget:
			if x.mayForget(m) {
				forgotten = append(forgotten, m.Ref)
			}
		case change.Action == changeset.HandOver:
			m.Status, m.err = addon.Status{State: addon.Removing, Message: "is being transferred to another add-on"}, x.handOver(m, gates)
		case change.Reason == changeset.Moving:
			m.err, m.Deferred, m.postponed = rc.AwaitHeir(change), !rc.Deleting(), true
		case change.Action == changeset.Delete && object.DeletionUnderWay(m.Live):
			result := health.Compute(m.Live)
			m.Status = addon.Status{State: addon.Removing, Message: result.Message, Cause: rc.RedactCause(result.Cause)}
			if gates.any() == nil {
				m.err = rc.Attempt(&m.backoff, func() error { return x.removeFinalizer(m) })
			}
		case change.Action != changeset.Keep:
			m.Status = addon.Status{State: addon.Removing, Message: "is being deleted"}
			m.err = x.remove(m, gates)
		}
		if m.err != nil {
			m.Status = x.statusOfError(m)
		}
		rc.Registry.SetRefused(m.Ref, m.Stalled)
		rc.Registry.SetMemberStatus(m.Ref, m.Status)
	}
	x.deferPostponed()
	if len(forgotten) > 0 {
		x.forget(forgotten)
		x.dropped = slices.DeleteFunc(x.dropped, func(m *member) bool { return m.change.Action == changeset.Forget && !x.listed(m.Ref) })
	}
}

// deferPostponed lets the set go on without the deletions that wait for a write by another add-on, which may itself wait for the set.
func (x *executor) deferPostponed() {
	if x.rc.Deleting() {
		return
	}
	waiting := map[object.Ref]*member{}
	for _, m := range x.dropped {
		if m.change.Action != changeset.Delete || m.Deferred || errors.Is(m.err, reconcile.ErrRequeue) {
			continue
		}
		if fault.IsWait(m.err) || m.Live.Deleting() {
			waiting[m.Ref] = m
		}
	}
	for _, ref := range x.rc.Registry.Postponed(slices.SortedFunc(maps.Keys(waiting), object.Compare)) {
		waiting[ref].Deferred, waiting[ref].postponed = true, true
	}
}

// mayForget keeps an object that stays in the cluster listed while an heir may yet turn up for it.
func (x *executor) mayForget(m *member) bool {
	if x.rc.Deleting() {
		return true
	}
	waitsFor := x.rc.Out.WaitsFor
	err := x.rc.AwaitCohort()
	x.rc.Out.WaitsFor = waitsFor
	if err == nil {
		err = x.rc.ConfirmPrune(m.Ref)
	}
	if errors.Is(err, reconcile.ErrRequeue) {
		m.err = err
		return false
	}
	return true
}

func (x *executor) handOver(m *member, gates pruneGates) error {
	if err := gates.any(); err != nil {
		return err
	}
	return x.rc.Attempt(&m.backoff, func() error {
		return apply.HandOver(x.rc.Ctx, x.rc.Target, m.Ref, x.set.Owner, m.change.Peer.Owner)
	})
}

// remove deletes an object, or returns why it stays for now.
func (x *executor) remove(m *member, gates pruneGates) error {
	rc := x.rc
	blocked := gates.any()
	if byRevision := m.change.Reason == changeset.Dropped || m.change.Reason == changeset.Accident; byRevision {
		distrust := gates.trusted()
		// A set that prunes first goes on without a deletion that waits for a person to mend something.
		m.Deferred = x.prunesFirst() && distrust != nil && !errors.Is(distrust, reconcile.ErrRequeue)
		switch {
		case m.Deferred && !errors.Is(blocked, reconcile.ErrRequeue):
			blocked = distrust
		case blocked == nil && distrust == nil:
			blocked = gates.applied()
		default:
			blocked = cmp.Or(blocked, distrust)
		}
	}
	if errors.Is(blocked, reconcile.ErrRequeue) {
		m.Deferred = false
		return blocked
	}
	if m.change.Action != changeset.Delete {
		rc.Registry.WatchGraph() // An heir may turn up.
		if blocked != nil {
			return blocked
		}
		return rc.Obstacle(m.change)
	}
	if err := x.awaitGrace(m); err != nil {
		m.Deferred = false
		return err
	}
	if blocked != nil {
		return blocked
	}
	if err := x.awaitLaterStages(m); err != nil {
		return err
	}
	if err := rc.Await(rc.Registry.AwaitDependants(m.Ref)); err != nil {
		return err
	}
	rc.RetryWithConsent(&m.backoff)
	return rc.Attempt(&m.backoff, func() error { return x.delete(m, gates.pruner()) })
}

// gateDeleting returns what keeps the set from deleting or handing over anything.
func (x *executor) gateDeleting() error {
	rc := x.rc
	switch {
	case x.suspended() && !rc.Deleting():
		return x.stallSuspended("is not removed")
	case rc.Observing:
		return fault.Waitf("has not been removed yet")
	}
	if err := reconcile.First(rc.AwaitWrites, rc.AwaitDeclarations); err != nil || !rc.Deleting() {
		return err
	}
	return rc.Await(rc.Registry.AwaitDependantSets())
}

// checkSafeToPrune returns why what the revision drops may not be meant to go. A set that prunes first
// checks more, since it has no successful apply to go by.
func (x *executor) checkSafeToPrune() error {
	rc := x.rc
	if err := rc.AwaitCohort(); err != nil || !x.prunesFirst() {
		return err
	}
	for _, m := range x.members {
		// A misspelt kind makes the object under its right one look dropped.
		if _, err := rc.APIs.Resource(m.Ref.GroupKind().WithVersion("")); err != nil {
			return fault.Waitf("waits, because %w", err)
		}
	}
	if err := rc.Registry.CheckOrder(); err != nil {
		return fault.Waitf("waits, because %s %w", rc.Ref, err)
	}
	for _, m := range x.members {
		if change := x.decide(m); change.Reason == changeset.Contested {
			return fault.Waitf("waits, because %s", change.Refusal().Error())
		}
	}
	return nil
}

// awaitApplied keeps what a revision drops until what takes its place has been applied.
func (x *executor) awaitApplied() (err error) {
	rc := x.rc
	if x.prunesFirst() {
		return nil
	}
	if x.newRevision() && len(rc.Node.DependsOn) > 0 {
		if err := rc.AwaitEdges(rc.Ref); err != nil {
			return err
		}
	}
	for _, m := range x.members {
		status := m.Status
		if m.Addon && m.err == nil {
			status = rc.Registry.StatusAt(m.Ref, m.Live)
		}
		if !status.Applied && !m.isWrittenTenant() && (err == nil || status.Stalled) {
			status.Message = ""
			err = rc.BlockedBy(m.Ref, status, " to be applied before it is removed")
		}
	}
	return err
}

// awaitGrace gives an object the time in which another set may claim it.
func (x *executor) awaitGrace(m *member) error {
	rc := x.rc
	if x.set.Prune.Grace == nil || rc.Observing || (rc.Inherited.Suspended && !rc.Deleting()) {
		return nil
	}
	labels, until, err := x.set.Prune.Grace(m.Live, rc.Now)
	labels = reconcile.Changed(m.Live.Labels, labels)
	if err == nil && len(labels) > 0 {
		_, err = rc.Target.PatchMetadata(rc.Ctx, m.Ref, metav1.ObjectMeta{ResourceVersion: m.Live.ResourceVersion, Labels: labels})
	}
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return reconcile.ErrRequeue // That change starts another reconcile.
	} else if err != nil || !rc.Now.Before(until) {
		return err
	}
	rc.WakeAt(until)
	rc.Registry.WatchGraph()
	return fault.Waitf("will be removed at %s, unless another add-on adopts it first", until.UTC().Format(time.RFC3339))
}

func (x *executor) awaitLaterStages(m *member) error {
	if m.stage() == 0 {
		return nil
	}
	for _, other := range x.dropped {
		if other.stage() > m.stage() && other.change.Action != changeset.Forget {
			return x.rc.BlockedBy(other.Ref, addon.Status{State: addon.Waiting, Stalled: other.Stalled}, " to be removed first")
		}
	}
	return nil
}

// removeFinalizer takes the set's finalizer off a member that is being deleted.
func (x *executor) removeFinalizer(m *member) error {
	finalizer := m.change.Policy.Finalizer
	if !m.Live.Deleting() || !slices.Contains(m.Live.Finalizers, finalizer) {
		return nil
	}
	if m.Dropped {
		if err := x.awaitLaterStages(m); err != nil {
			return err
		}
	}
	remaining := slices.DeleteFunc(slices.Clone(m.Live.Finalizers), func(other string) bool { return other == finalizer })
	_, err := x.rc.Target.PatchMetadata(x.rc.Ctx, m.Ref, metav1.ObjectMeta{ResourceVersion: m.Live.ResourceVersion, Finalizers: remaining})
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil // That change starts another reconcile.
	}
	return err
}
