package reconcile

import (
	"fmt"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/health"
	"github.com/keelson-dev/keelson/internal/object"
)

const adviceExempt = "enable drift detection for it to restore it, or remove it from the chart"

// Gone returns the health of an object of a deployed release that does not exist. It is a failure if the
// unit's rules for drift keep the object from being restored, since waiting will not help.
func (rc *Context) Gone(desired *object.Object) health.Result {
	ref, drift := desired.Ref(), rc.Unit.Drift
	advice := drift.Advice
	switch {
	// Without advice the rules have not been read, or they restore everything.
	case advice == "" || !rc.APIs.Serves(desired.GroupVersionKind()):
		return health.Missing(ref)
	case drift.Exempt != nil && drift.Exempt(desired, nil) == nil:
		advice = adviceExempt
	case drift.Mode == addon.RepairDrift:
		return health.Missing(ref)
	}
	return health.Result{
		Failed: true, Message: fmt.Sprintf("%s is gone, and is not restored; %s", ref, advice),
		Cause: fault.Cause{Type: fault.Gone, Detail: advice, In: ref},
	}
}
