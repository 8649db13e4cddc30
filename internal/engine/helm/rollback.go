package helm

import (
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
)

// readRollback puts the request of `keelson rollback` into the spec, or removes one that has ended. While a set
// is about to write the add-on, the new manifest counts, so that it claims the objects that it will want.
func (x *executor) readRollback() error {
	rc := x.rc
	if rc.Object != rc.Stored || rc.Deleting() || rc.Unit.ServedElsewhere() {
		return nil
	}
	revision, ended, err := addon.RollbackOf(rc.Stored)
	if ended && !rc.Observing { // Or a return to the former spec would roll back again.
		return rc.PatchOwn(metav1.ObjectMeta{ResourceVersion: rc.Stored.ResourceVersion, Annotations: map[string]string{addon.AnnotationRollback: ""}})
	}
	if revision == 0 {
		return err
	}
	x.spec.RollbackTo, x.spec.Retry = revision, rc.Stored.Annotations[keelsonv1.AnnotationRetry]
	if drift := &rc.Unit.Drift; drift.Advice != "" {
		drift.Advice = "restore it by hand, since any change of the spec would end the rollback"
	}
	// A stored revision needs neither its chart nor its values.
	if rc.BuildErr != nil && !errors.Is(rc.BuildErr, addon.ErrNotFetched) {
		rc.Out.Warnings = append(rc.Out.Warnings, rc.BuildErr.Error())
	}
	rc.BuildErr, rc.Out.WaitsFor = nil, object.Ref{}
	return nil
}

// reconcileRollback is reconcileInProcess for a release that is to be at an earlier revision. A person has asked
// for it, so it waits for no dependency and goes ahead under a suspension.
func (x *executor) reconcileRollback(record *release.Record, leaving bool) error {
	rc, answered := x.rc, record.Answers(x.spec, x.rc.APIs)
	x.rendering = nil
	var target *release.Rendering
	unusable := x.releases.Current.CheckRollback(x.spec.RollbackTo)
	if unusable == nil && !answered && !rc.Observing {
		target, unusable = x.releases.Current.Stored(rc.Ctx, rc.Target, x.spec.RollbackTo)
	}
	x.declare(record, target, answered)
	if err := x.ensureFinalizer(); err != nil {
		return err
	}
	rc.Inherited.Suspended = rc.Inherited.Suspended && answered
	switch {
	case leaving:
		return fault.Waitf("is about to be removed")
	case unusable != nil:
		return fmt.Errorf("cannot be rolled back: %w; %s", unusable, addon.RollbackAdvice(rc.Ref))
	case rc.Writing() && x.hasJobs(): // A Job would upgrade it again.
		return x.retireJobs()
	case answered:
		return x.holdRollback(record)
	case rc.Observing && rc.UseRecordedTrouble():
		return nil
	case rc.Observing:
		return rc.AwaitOthers()
	}
	return x.step(record, target)
}

// holdRollback looks after a release that has been rolled back. It is not ready, since it is not what its spec says.
func (x *executor) holdRollback(record *release.Record) error {
	rc, out := x.rc, &x.rc.Out
	err := x.maintain(record)
	if err == nil && !rc.Observing && rc.Inherited.Suspended && record.NeedsPruning() { // That is part of the rollback.
		err = x.pruneLeftovers(record)
	}
	held := fmt.Sprintf("is rolled back to revision %d (%s %s)", x.spec.RollbackTo, record.ChartName, record.ChartVersion)
	if err != nil || !out.Ready {
		out.ReadyByAPI, out.Message = false, held+": "+out.Message
		return err
	}
	out.State = addon.Suspended
	advice := addon.RollbackAdvice(rc.Ref)
	if rc.Inherited.Suspended {
		advice = rc.Inherited.Resume.String()
	}
	return fault.WithCause(fault.Cause{Type: fault.RolledBack, Object: rc.Ref}, fault.Stall(fault.Waitf("%s, and held there; to continue, %s", held, advice)))
}
