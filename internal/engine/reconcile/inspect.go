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
	// drifted is set while a repair would change the object. kept has what controllers have changed, at
	// the version observed.
	drifted      bool
	kept         apply.KeptFields
	observed     string
	unreadySince time.Time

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

// Repair deals with drift as the unit asks, warns of the fields that controllers keep, and returns the live object as it then is.
func (in *Inspector) Repair(rc *Context, owner apply.Owner, desired, live *object.Object) (*object.Object, error) {
	ref, f, drift := desired.Ref(), in.finding(desired), rc.Unit.Drift
	version := versionOf(live)
	foreign := live != nil && !owner.Owns(live) && apply.OwnerOf(live) != ""
	if drift.Mode == addon.IgnoreDrift || foreign || (live != nil && live.Deleting()) || !rc.APIs.Serves(desired.GroupVersionKind()) {
		return live, nil
	}
	due := f.compared != version || (f.drifted && drift.Mode == addon.RepairDrift)
	if !rc.Writing() {
		due = f.observed != version
	}
	if due && drift.Exempt != nil {
		desired = drift.Exempt(desired, live)
	}
	switch {
	case desired == nil:
		return live, nil
	case due && !rc.Writing():
		f.observe(rc, owner, desired, live)
	case due:
		err := rc.Attempt(&f.backoff, func() (err error) {
			live, err = f.repair(rc, owner, desired, live)
			return err
		})
		if err != nil {
			return live, fault.WithReason(addon.ReasonRepair, fmt.Errorf("cannot repair drift: %w", rc.NameWebhook(err)))
		}
		f.compared, f.observed = versionOf(live), versionOf(live)
	}
	if f.kept.Drifted() {
		rc.Out.Warnings = append(rc.Out.Warnings, f.kept.Warning(ref))
	}
	if f.kept.Drifted() || (f.drifted && rc.Writing()) {
		rc.Out.Drifted = append(rc.Out.Drifted, ref)
	}
	return live, nil
}

func versionOf(live *object.Object) string {
	if live == nil {
		return "absent"
	}
	return live.ResourceVersion
}

// observe finds the fields that controllers keep, with no dry run. A read that fails is tried again by the next reconcile.
func (f *finding) observe(rc *Context, owner apply.Owner, desired, live *object.Object) {
	f.kept, f.observed = nil, versionOf(live)
	if live == nil || !owner.HasControllers(live) {
		return
	}
	manifest := owner.WithMetadata(desired)
	if !apply.Differs(manifest, live) {
		return
	}
	fetched, err := rc.Target.Fetch(rc.Ctx, desired.Ref(), desired.Version())
	if err != nil {
		f.observed = ""
		return
	}
	f.kept = owner.DriftOf(manifest, fetched).Kept
}

// repair compares an object with its manifest, restores it if the unit asks for that, and returns it as it then is.
func (f *finding) repair(rc *Context, owner apply.Owner, desired, live *object.Object) (*object.Object, error) {
	applier, manifest := rc.Applier(owner), owner.WithMetadata(desired)
	f.drifted, f.kept = false, nil
	if !apply.Differs(manifest, live) {
		return live, nil
	}
	drift, err := applier.FindDrift(rc.Ctx, manifest)
	f.drifted, f.kept = drift.Repair != nil, drift.Kept
	if err == nil && drift.Unmarked && rc.Unit.Drift.Mode == addon.RepairDrift {
		err = applier.MarkHookWrites(rc.Ctx, manifest)
	}
	if err != nil || !f.drifted || rc.Unit.Drift.Mode != addon.RepairDrift {
		return live, err
	}
	if err := f.countRepair(desired.Ref(), rc.Now); err != nil {
		return live, err
	}
	repaired, err := applier.Repair(rc.Ctx, manifest, drift.Live, apply.Options{})
	if err != nil {
		return live, err
	}
	f.drifted = false
	rc.Notify(false, "DriftCorrected", "restored "+desired.Ref().String())
	rc.Engine.Meter.Repaired(rc.Ref)
	return object.FromUnstructured(repaired.Object), nil
}

// Applier returns the writer of the add-on's objects.
func (rc *Context) Applier(owner apply.Owner) apply.Applier {
	return apply.Applier{Cluster: rc.Target, Owner: owner, AllowDataLoss: rc.Pruner(rc.Ref, owner).AllowDataLoss}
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
