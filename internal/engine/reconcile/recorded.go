package reconcile

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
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
	resumed := state == addon.Suspended && !rc.Inherited.Suspended && !rc.Unit.ServedElsewhere()
	if state == addon.Checking || state == addon.Ready || resumed {
		return false
	}
	record := addon.RecordedCause(rc.Stored.Annotations, message)
	if rc.Unit.ServedElsewhere() {
		record = addon.CauseRecord{Cause: addon.CauseInForeignStatus(message)}
	} else if state == addon.Failed && rc.Stored.Annotations[addon.AnnotationCause] != "" && record.IsOfWait() {
		state = addon.Waiting // Flux's conditions tell of a missing input as of a failure.
	}
	if wait := rc.presentWait(state, record); wait != nil {
		rc.describeError(wait)
		return true
	}
	// A first failure's record is written a moment before its status.
	stalled := rc.RecordedStall() || (record.Stalled && state == addon.Failed)
	if state == addon.Waiting && record.WaitsFor != (object.Ref{}) {
		stalled = stalled || rc.Registry.Status(record.WaitsFor).Stalled
	}
	rc.Out.Status = addon.Status{State: state, Message: message, Cause: record.Cause, Stalled: stalled}
	rc.Out.WaitsFor = cmp.Or(record.WaitsFor, rc.Out.WaitsFor)
	return true
}

// presentWait returns what a recorded wait is for by now, since nothing rewrites it while no operator
// runs. It returns nil if only the record can tell.
func (rc *Context) presentWait(state addon.State, record addon.CauseRecord) error {
	switch missing := record.Cause.Object; {
	case rc.Unit.ServedElsewhere():
		return nil
	case fault.IsWait(rc.BuildErr) && rc.Out.WaitsFor != (object.Ref{}) && record.Failed == (addon.Inputs{}):
		return rc.BuildErr // It is for a source, which Flux's conditions tell like a failure.
	case state != addon.Waiting:
		return nil
	case rc.Stored.Annotations[addon.AnnotationCause] == "" && len(rc.Node.DependsOn) > 0, record.Cause.Type == fault.ReadyExpr:
	case record.WaitsFor != (object.Ref{}):
		// An edge that is inferred from a chart's templates is not in an observer's graph.
		if !rc.Registry.Status(record.WaitsFor).Ready {
			return nil
		}
	case missing != (object.Ref{}) && record.Cause == fault.Missing(missing):
		if live, _ := rc.Live.Get(rc.Ctx, missing); live == nil { // Without the right to look, the record stands.
			return nil
		}
	default:
		return nil
	}
	return cmp.Or(rc.AwaitEdges(rc.Ref), rc.AwaitOthers())
}

// RecordedAsApplied reports whether the stored status says that all is applied, and only health is in question.
func (rc *Context) RecordedAsApplied() bool {
	if !rc.statusIsCurrent() || rc.Unit.ServedElsewhere() {
		return false
	}
	state, _ := addon.RecordedState(rc.Stored)
	timedOut := meta.IsStatusConditionFalse(addon.ConditionsOf(rc.Stored), "Healthy")
	return state == addon.Progressing || (state == addon.Failed && (timedOut || addon.RecordedCause(rc.Stored.Annotations, "").Applied))
}

// causeToRecord returns what an observer cannot find out for itself. It can follow a declared
// dependency, so the most common wait costs no write.
func (rc *Context) causeToRecord(outcome addon.Outcome) addon.CauseRecord {
	switch {
	case outcome.State == addon.Failed:
		return addon.CauseRecord{Cause: outcome.Cause, Failed: rc.builtFrom(), Applied: outcome.Applied && outcome.Reason == "", Stalled: outcome.Stalled}
	case outcome.State == addon.Progressing && outcome.Reason == addon.ReasonDependency: // A member waits.
		return addon.CauseRecord{Cause: outcome.Cause, WaitsFor: outcome.WaitsFor}
	case outcome.State != addon.Waiting:
		return addon.CauseRecord{Cause: outcome.Cause}
	case outcome.Reason != addon.ReasonDependency:
		return addon.CauseRecord{Cause: outcome.Cause, Own: len(rc.Node.DependsOn) > 0}
	case outcome.WaitsFor == (object.Ref{}):
		return addon.CauseRecord{Cause: outcome.Cause}
	case slices.ContainsFunc(rc.Node.DependsOn, func(dependency graph.Dependency) bool { return dependency.On.Matches(outcome.WaitsFor) }):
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
	if bundle := rc.Stored.Annotations[keelsonv1.AnnotationBundle]; bundle != "" {
		inputs.Object = object.Digest(inputs.Object, bundle)
	}
	if content := rc.Unit.Release(); content != nil && rc.BuildErr == nil {
		inputs.Values = object.Digest(rc.Stored.UID, content.Values)
	}
	return inputs
}

// RecordedStall reports whether the stored status says that the add-on has stalled.
func (rc *Context) RecordedStall() bool {
	return rc.statusIsCurrent() && addon.RecordedStall(rc.Stored)
}
