package reconcile

import (
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
)

// awaitConditions waits until each dependency that has an expression meets it. The expression reads the
// stored objects, so it is this add-on alone that evaluates it, and not the members that inherit the edge.
func (rc *Context) awaitConditions() error {
	if rc.Inherited.SkipReadiness {
		return nil
	}
	for _, condition := range rc.Unit.Conditions {
		status := rc.Registry.Status(condition.On)
		dependency, err := rc.Direct.Get(rc.Ctx, condition.On)
		if err != nil {
			return err
		}
		if dependency == nil {
			return fault.WithReason(addon.ReasonDependency, fault.WaitForMissing(condition.On))
		}
		if stored, _ := addon.RecordedState(dependency); stored == addon.Ready && status.State.Transient() && !status.Applied && !status.ReadyByAPI && status != addon.NotApplied {
			return rc.BlockedBy(condition.On, status, "") // Its status has yet to tell of the new revision.
		}
		unmet := condition.Expression.Check(rc.Object, dependency)
		if unmet == nil {
			continue
		}
		why := ", for which readyExpr " + unmet.Error()
		if !status.ReadyByAPI && rc.Engine.IsAddon(condition.On) {
			return rc.BlockedBy(condition.On, status, why)
		}
		wait := fault.WithCause(fault.Cause{Type: fault.ReadyExpr, Object: condition.On}, fault.Waitf("waits for %s%s", condition.On.Name, why))
		return fault.WithReason(addon.ReasonDependency, wait)
	}
	return nil
}
