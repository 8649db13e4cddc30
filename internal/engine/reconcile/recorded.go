package reconcile

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
)

// UseRecordedTrouble takes the outcome from the object's stored status, if that tells of trouble.
// Readiness is never taken from there.
func (rc *Context) UseRecordedTrouble() (used bool) {
	if !rc.statusIsCurrent() {
		return false
	}
	state, message := addon.RecordedState(rc.Stored)
	if state == addon.Checking || state == addon.Ready {
		return false
	}
	record := addon.RecordedCause(rc.Stored.Annotations, message)
	if rc.Unit.ServedElsewhere() {
		record = addon.CauseRecord{Cause: addon.CauseInForeignStatus(message)}
	}
	rc.Out.Status = addon.Status{State: state, Message: message, Cause: record.Cause, Stalled: rc.RecordedStall()}
	rc.Out.WaitsFor = cmp.Or(record.WaitsFor, rc.Out.WaitsFor)
	return true
}

// causeToRecord returns what an observer cannot find out for itself. It can follow a declared
// dependency, so the most common wait costs no write.
func (rc *Context) causeToRecord(outcome addon.Outcome) addon.CauseRecord {
	if outcome.State != addon.Waiting || outcome.Reason != addon.ReasonDependency || outcome.WaitsFor == (object.Ref{}) {
		return addon.CauseRecord{Cause: outcome.Cause}
	}
	if slices.ContainsFunc(rc.Node.DependsOn, func(dependency graph.Dependency) bool { return dependency.On.Matches(outcome.WaitsFor) }) {
		return addon.CauseRecord{}
	}
	return addon.CauseRecord{Cause: outcome.Cause, WaitsFor: outcome.WaitsFor}
}

// UseRecordedStatus takes the outcome from the Ready condition that whoever serves the object keeps.
// It reports whether that says ready.
func (rc *Context) UseRecordedStatus() (ready bool, err error) {
	if rc.Stored == nil {
		return false, rc.AwaitWrites()
	}
	if rc.UseRecordedTrouble() {
		return false, nil
	}
	state, message := addon.RecordedState(rc.Stored)
	if state != addon.Ready {
		return false, rc.AwaitOthers()
	}
	rc.Out.Status = addon.AllReady
	rc.Out.Message = message
	return true, nil
}

func (rc *Context) statusIsCurrent() bool {
	return rc.Stored != nil && (rc.Unit.ServedElsewhere() || !addon.RetryPending(rc.Stored))
}

// RecordedStall reports whether the stored status says that the add-on has stalled.
func (rc *Context) RecordedStall() bool {
	return rc.statusIsCurrent() && meta.IsStatusConditionTrue(addon.ConditionsOf(rc.Stored), "Stalled")
}
