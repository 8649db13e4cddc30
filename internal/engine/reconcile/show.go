package reconcile

import (
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/object"
)

// Show notes the drift of an object that is not repaired, whatever the unit asks. advice is the way out.
func (in *Inspector) Show(rc *Context, owner apply.Owner, desired, live *object.Object, advice string) {
	asked := rc.Unit.Drift
	defer func() { rc.Unit.Drift = asked }()
	rc.Unit.Drift.Mode, rc.Unit.Drift.Advice = addon.ShowDrift, advice
	_, _ = in.Repair(rc, owner, desired, live) // Only a repair can fail.
}
