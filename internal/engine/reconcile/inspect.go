package reconcile

import (
	"fmt"
	"time"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/health"
	"github.com/keelson-dev/keelson/internal/object"
)

// An object that is repaired more often than this within repairWindow is being fought over, and
// further repairs slow down.
const (
	promptRepairs = 5
	repairWindow  = time.Minute
)

// Inspector repairs drift and computes health. It remembers what it found of each object, so that
// one that has not changed costs no work. The zero value is ready for use.
type Inspector struct{ findings map[object.Ref]*finding }

type finding struct {
	desired *object.Object
	// computed and compared are the resource versions of the last health and drift checks.
	computed, compared string
	result             health.Result
	checks             *health.Expressions
	definition         object.Definition
	drifted            bool
	unreadySince       time.Time

	backoff      Backoff
	repairs      int
	repairsSince time.Time
}

func (in *Inspector) finding(desired *object.Object) *finding {
	if in.findings == nil {
		in.findings = map[object.Ref]*finding{}
	}
	f := in.findings[desired.Ref()]
	if f == nil || f.desired != desired {
		f = &finding{desired: desired}
		in.findings[desired.Ref()] = f
	}
	return f
}

// Repair deals with drift as the unit asks, and returns the live object as it then is.
func (in *Inspector) Repair(rc *Context, owner apply.Owner, desired, live *object.Object) (*object.Object, error) {
	ref, f, drift := desired.Ref(), in.finding(desired), rc.Unit.Drift
	version := "absent"
	if live != nil {
		version = live.ResourceVersion
	}
	foreign := live != nil && !owner.Owns(live) && apply.OwnerOf(live) != ""
	if !rc.Writing() || drift.Mode == addon.IgnoreDrift || foreign || (live != nil && live.Deleting()) || !rc.APIs.Serves(desired.GroupVersionKind()) {
		return live, nil
	}
	if f.compared != version || (f.drifted && drift.Mode == addon.RepairDrift) {
		if drift.Exempt != nil {
			desired = drift.Exempt(desired, live)
		}
		if desired == nil {
			return live, nil
		}
		err := rc.Attempt(&f.backoff, func() (err error) {
			applier, u := apply.Applier{Cluster: rc.Target, Owner: owner}, owner.WithMetadata(desired)
			if f.drifted = apply.Differs(u, live); f.drifted {
				f.drifted, err = applier.Drifted(rc.Ctx, u)
			}
			if err != nil || !f.drifted || drift.Mode != addon.RepairDrift {
				return err
			}
			if err := f.countRepair(ref, rc.Now); err != nil {
				return err
			}
			repaired, err := applier.Apply(rc.Ctx, u, apply.Options{Force: true})
			if err == nil {
				live, f.drifted = object.FromUnstructured(repaired), false
				version = live.ResourceVersion
				rc.Notify(false, "DriftCorrected", "restored "+ref.String())
				rc.Engine.Meter.Repaired(rc.Ref)
			}
			return err
		})
		if err != nil {
			return live, fault.WithReason(addon.ReasonRepair, fmt.Errorf("cannot repair drift: %w", rc.NameWebhook(err)))
		}
		f.compared = version
	}
	if f.drifted {
		rc.Out.Drifted = append(rc.Out.Drifted, ref)
	}
	return live, nil
}

func (f *finding) countRepair(ref object.Ref, now time.Time) error {
	if now.Sub(f.repairsSince) > repairWindow {
		f.repairs, f.repairsSince = 0, now
	}
	// Past the limit every other attempt is refused, which spaces the rest out by a back-off.
	f.repairs++
	if f.repairs > promptRepairs && f.repairs%2 == 0 {
		f.backoff.Failures = (f.repairs - promptRepairs) / 2
		return fmt.Errorf("something keeps changing or deleting %s", ref)
	}
	return nil
}

// Health returns the health of an applied object.
func (in *Inspector) Health(rc *Context, desired, live *object.Object) (health.Result, error) {
	if live == nil {
		return health.Missing(desired.Ref()), nil
	}
	f := in.finding(desired)
	if checks := rc.Unit.Health; f.computed != live.ResourceVersion || f.checks != checks {
		f.computed, f.checks, f.result = live.ResourceVersion, checks, checks.Compute(live)
		f.definition, _ = live.Definition()
	}
	result, err := f.result, error(nil)
	if !f.checks.Covers(live.Ref().GroupKind()) {
		result, err = health.Refine(rc.Ctx, rc.Live, live, result)
	}
	for _, version := range f.definition.Served {
		if result.Ready && !rc.APIs.Serves(f.definition.Kind.WithVersion(version)) {
			result = health.Result{Message: desired.Ref().String() + " is not served yet"}
		}
	}
	if result.Ready {
		f.unreadySince = time.Time{}
	} else if f.unreadySince.IsZero() {
		f.unreadySince = rc.Now
	}
	return result, err
}

// Explain adds the cause to the result on an object that has been unready for a while.
func (in *Inspector) Explain(rc *Context, live *object.Object, result health.Result) health.Result {
	if live == nil || result.Ready {
		return result
	}
	if f := in.findings[live.Ref()]; f != nil && !result.Failed && !rc.Engine.ReadOnly {
		if due := f.unreadySince.Add(health.Patience); rc.Now.Before(due) {
			rc.WakeAt(due)
			return result
		}
	}
	return health.Explain(rc.Ctx, rc.Live, live, result)
}

// VersionOf returns the version in which to read an object: its own while that is served.
func (rc *Context) VersionOf(desired *object.Object) string {
	if rc.APIs.Serves(desired.GroupVersionKind()) {
		return desired.Version()
	}
	return ""
}
