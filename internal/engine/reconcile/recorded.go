package reconcile

import (
	"cmp"
	"slices"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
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
	if outcome.State == addon.Failed {
		return addon.CauseRecord{Cause: outcome.Cause, Failed: rc.builtFrom()}
	}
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
	if rc.Stored == nil || rc.Unit.ServedElsewhere() {
		return rc.Stored != nil
	}
	return !addon.RetryPending(rc.Stored) && !addon.RecordedCause(rc.Stored.Annotations, "").Failed.Differ(rc.builtFrom())
}

func (rc *Context) builtFrom() addon.Inputs {
	inputs := addon.Inputs{Object: object.Digest(rc.Stored.Generation, rc.Stored.Annotations[keelsonv1.AnnotationContent])}
	if content := rc.Unit.Release(); content != nil && rc.BuildErr == nil {
		inputs.Values = object.Digest(rc.Stored.UID, content.Values)
	}
	return inputs
}

// RecordedStall reports whether the stored status says that the add-on has stalled.
func (rc *Context) RecordedStall() bool {
	return rc.statusIsCurrent() && addon.RecordedStall(rc.Stored)
}
