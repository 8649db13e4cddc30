package helm

import (
	"errors"
	"fmt"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/changeset"
	"github.com/keelson-dev/keelson/internal/engine/reconcile"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
)

// pruneLeftovers deletes what earlier revisions had. What must stay is reported, and fails nothing.
func (x *executor) pruneLeftovers(record *release.Record) error {
	if len(record.Prunable()) == 0 {
		return x.executeLeftovers(record) // It only brings the inventory up to date.
	}
	return x.deleteLast("an object that was removed from the chart is not pruned: ", func() error { return x.executeLeftovers(record) })
}

// deleteLast runs deletions once every add-on that objects could be moving to is built. A wait or a refusal
// of the guard becomes a warning.
func (x *executor) deleteLast(kept string, deletions func() error) error {
	rc, out := x.rc, &x.rc.Out
	err := reconcile.First(rc.AwaitCohort, deletions)
	switch {
	case errors.Is(err, reconcile.ErrRequeue):
		out.State, out.Ready = addon.Checking, false
	case errors.Is(err, apply.ErrDataLoss):
		out.Warnings = append(out.Warnings, kept+err.Error())
	case fault.IsWait(err):
		out.WaitsFor, out.Warnings = object.Ref{}, append(out.Warnings, "it "+err.Error())
	default:
		return err
	}
	return nil
}

// pruneObstructing deletes, while an action waits, the dropped objects that it may be waiting on. Helm deletes
// them at that point too. They stay on the record, so pruneLeftovers reports any that is kept.
func (x *executor) pruneObstructing(a *action) {
	refs := a.getObstructing()
	if len(refs) == 0 || x.rc.AwaitCohort() != nil {
		return
	}
	_ = x.executeDropped(refs, func(gone []object.Ref) error {
		a.setObstructing(object.Without(refs, gone))
		return nil
	})
}

// executeLeftovers makes the change of each leftover, and takes those that are settled off the record.
func (x *executor) executeLeftovers(record *release.Record) error {
	return x.executeDropped(record.Prunable(), func(gone []object.Ref) error { return record.Forget(x.rc.Ctx, x.rc.Target, x.spec.Identity, gone) })
}

// executeDropped makes the change of each dropped object, and gives forget those that are settled.
func (x *executor) executeDropped(refs []object.Ref, forget func(gone []object.Ref) error) error {
	rc := x.rc
	changes, err := x.decideDropped(refs)
	if err != nil {
		return err
	}
	pruner := rc.Pruner(rc.Ref, x.spec.Owner())
	pruner.DeletedWith, pruner.Confirm = refs, rc.ConfirmPrune
	rc.RetryWithConsent(&x.pruning)
	lastFailure := rc.InBackoff(&x.pruning)

	var gone []object.Ref
	var failure error
	for _, change := range changes {
		var err error
		switch change.Action {
		case changeset.Keep:
			x.warnOfStalledHeir(change)
			continue
		case changeset.HandOver:
			err = apply.HandOver(rc.Ctx, rc.Target, change.Ref, pruner.Owner, change.Peer.Owner)
		case changeset.Delete:
			if err = lastFailure; err == nil {
				_, err = pruner.Delete(rc.Ctx, change.Ref)
			}
		}
		if err == nil {
			gone = append(gone, change.Ref)
		} else if failure == nil || errors.Is(failure, apply.ErrDataLoss) {
			failure = err
		}
	}
	if err := forget(gone); err != nil {
		failure = err
	}
	if lastFailure != nil {
		return failure
	}
	return rc.Attempt(&x.pruning, func() error { return failure })
}

func (x *executor) warnOfStalledHeir(change changeset.Change) {
	if change.Reason != changeset.Moving {
		return
	}
	if wait := x.rc.AwaitHeir(change); fault.IsStall(wait) {
		x.rc.Out.Warnings = append(x.rc.Out.Warnings, fmt.Sprintf("%s is not pruned yet: it %s", change.Ref, wait))
	}
}
