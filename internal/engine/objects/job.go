package objects

import (
	"cmp"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/engine/reconcile"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// RunJob applies a Job with the objects that it needs, and returns it. A Job that differs, or that must
// run again, is first deleted with its pods, so that two never run at once. created says that it is new.
func (s *State) RunJob(rc *reconcile.Context, set addon.ObjectSet, ref object.Ref, again bool) (job *object.Object, created bool, err error) {
	x, err := s.observeAuxiliary(rc, set)
	if err != nil {
		return nil, false, err
	}
	main := byRef(x.members)[ref]
	for _, m := range slices.Backward(x.members) {
		// Neither a Job's pod nor a binding's role can be changed.
		immutable := m == main || m.Ref.Kind == "ClusterRoleBinding"
		if m.Live != nil && immutable && set.Owner.Owns(m.Live) && (m.due || m.Live.Deleting() || (m == main && again)) {
			return nil, false, x.replace(m)
		}
	}
	if err := x.pruneAndWait(); err != nil {
		return nil, false, err
	}
	absent := main.Live == nil
	if rc.Engine.Lockdown.Enabled() {
		x.rc.Target = rc.Target // A tenant's Job must be one that its account may create.
	}
	if err := x.apply(); err != nil {
		return nil, false, err
	}
	created = absent && main.Live != nil
	for _, m := range x.members {
		if fault.CauseOf(m.err).Type == fault.Immutable {
			return nil, created, x.discard(m)
		} else if m.err != nil {
			return nil, created, m.err
		}
	}
	if main.Live == nil {
		return nil, false, reconcile.ErrRequeue
	}
	return main.Live, created, nil
}

// RemoveJobs deletes every Job of the set's inventory, and after those what they needed.
func (s *State) RemoveJobs(rc *reconcile.Context, set addon.ObjectSet) error {
	set.Revision, set.Load = "none", func(context.Context) ([]*object.Object, error) { return nil, nil }
	x, err := s.observeAuxiliary(rc, set)
	if err != nil {
		return err
	}
	return x.pruneAndWait()
}

// observeAuxiliary loads and observes objects that take no part in the graph. Their inventory is fixed.
func (s *State) observeAuxiliary(rc *reconcile.Context, set addon.ObjectSet) (*executor, error) {
	set.Prune.Delete, set.Owner.NeverWithdraws = set.Inventory, true
	set.Policy = func(ref object.Ref, _, _ *object.Object) addon.ObjectPolicy {
		if ref.GroupKind() == object.Job {
			return addon.ObjectPolicy{Stage: 2}
		}
		return addon.ObjectPolicy{Stage: 1}
	}
	x := s.executor(rc.Auxiliary(&set))
	s.inventory = object.Union(set.Inventory)
	if err := x.rc.Attempt(&s.backoff, x.load); err != nil {
		return nil, err
	}
	return x, x.observe()
}

// replace deletes a member, and waits for it to be gone.
func (x *executor) replace(m *member) error {
	if !m.Live.Deleting() {
		if err := x.rc.Attempt(&m.backoff, func() error { return x.delete(m, x.pruner()) }); err != nil {
			return err
		}
	}
	return fault.Waitf("waits for the earlier %s to be gone", m.Ref)
}

// discard deletes an object that the API's original controller generated in a form that cannot be changed.
func (x *executor) discard(m *member) error {
	if err := x.rc.Target.Delete(x.rc.Ctx, m.Ref, metav1.Preconditions{}); err != nil {
		return err
	}
	m.backoff = reconcile.Backoff{}
	x.rc.Wake()
	return reconcile.ErrRequeue
}

// pruneAndWait deletes what the Job does not need, and waits for it to be gone.
func (x *executor) pruneAndWait() error {
	x.prune()
	if len(x.dropped) > 0 {
		return cmp.Or(x.dropped[0].err, fault.Waitf("waits for %s to be gone", x.dropped[0].Ref))
	}
	return nil
}
