package reconcile

import (
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/keelson-dev/keelson/internal/addon"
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
	rc.Out.Status = addon.Status{State: state, Message: message, Stalled: rc.RecordedStall()}
	return true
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
