package addon

import (
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	kraan "github.com/keelson-dev/keelson/api/kraan/v1alpha1"
	"github.com/keelson-dev/keelson/internal/object"
)

// StoredOutcome is all that an add-on's own object tells of it, for a reader who may not read what it installed.
func StoredOutcome(o *object.Object) Outcome {
	state, message, _ := StoredState(o)
	var trouble string
	if ready := meta.FindStatusCondition(ConditionsOf(o), "Ready"); ready != nil {
		_, trouble, _ = strings.Cut(ready.Message, notHealthy)
	}
	switch {
	case state == Ready && trouble != "":
		state, message = Progressing, trouble
	case state == Checking:
		message = "has no recorded status for its current spec"
	}
	record := RecordedCause(o.Annotations, message)
	status := Status{State: state, Applied: state == Progressing, ReadyByAPI: trouble != "", Stalled: RecordedStall(o)}
	if state == Ready {
		status, record = AllReady, RecordedCause(o.Annotations, "")
	}
	status.Message, status.Cause = message, record.Cause
	return Outcome{Status: status, WaitsFor: record.WaitsFor}
}

// StoredState is RecordedState for layers too, with the time of the condition that tells it.
func StoredState(o *object.Object) (state State, message string, since time.Time) {
	conditions := ConditionsOf(o)
	if ready := meta.FindStatusCondition(conditions, "Ready"); ready != nil {
		state, message = RecordedState(o)
		return state, message, ready.LastTransitionTime.Time
	}
	if o.Ref().Kind == "AddonsLayer" && len(conditions) > 0 {
		return layerState(conditions[0].Type), conditions[0].Message, conditions[0].LastTransitionTime.Time
	}
	return Checking, "", time.Time{}
}

// layerState reads the one condition of a layer, which is named after its state.
func layerState(condition string) State {
	switch condition {
	case kraan.DeployedCondition:
		return Ready
	case kraan.FailedCondition:
		return Failed
	case kraan.ApplyingCondition, kraan.PruningCondition:
		return Applying
	}
	return Waiting
}
