package reconcile

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// An object that is repaired more often than this within repairWindow is being fought over, and
// further repairs slow down.
const (
	promptRepairs = 5
	repairWindow  = time.Minute
)

// driftFinding is what is known of the drift of one object.
type driftFinding struct {
	// compared is the resource version of the last check, and rules identifies what it was compared with.
	compared, rules string
	// repairing is set if that check was followed by a repair, where one was needed.
	repairing bool
	// drifted is set while a repair would change the object, and kept has what controllers have changed.
	drifted bool
	kept    apply.KeptFields
	// live and wanted are the two sides of the drift, if there is any.
	live, wanted *object.Object

	backoff      Backoff
	repairs      int
	repairsSince time.Time
}

// Repair deals with drift as the unit asks, notes what is left of it, and returns the live object as it then is.
func (in *Inspector) Repair(rc *Context, owner apply.Owner, desired, live *object.Object) (*object.Object, error) {
	f, drift := &in.finding(desired).drift, rc.Unit.Drift
	foreign := live != nil && !owner.Owns(live) && apply.OwnerOf(live) != ""
	if foreign || (live != nil && live.Deleting()) || !rc.APIs.Serves(desired.GroupVersionKind()) {
		return live, nil
	}
	// The rules of Exempt and Ignored are in the add-on's spec.
	repairing, rules := rc.Writing() && drift.Mode == addon.RepairDrift, fmt.Sprint(rc.Object.UID, rc.Object.Generation)
	var err error
	if f.compared != versionOf(live) || ((drift.Exempt != nil || owner.Ignored != nil) && f.rules != rules) || (repairing && (f.drifted || !f.repairing)) {
		f.rules, f.repairing = rules, repairing
		live, err = f.check(rc, owner, desired, live)
	}
	f.report(rc, desired)
	return live, err
}

func (f *driftFinding) check(rc *Context, owner apply.Owner, desired, live *object.Object) (*object.Object, error) {
	if exempt := rc.Unit.Drift.Exempt; exempt != nil {
		desired = exempt(desired, live)
	}
	var manifest *unstructured.Unstructured
	if desired != nil {
		manifest = owner.WithMetadata(desired)
	}
	switch {
	case manifest == nil || !apply.Differs(manifest, live):
		f.record(nil, apply.Drift{})
		f.backoff = Backoff{}
	case f.repairing:
		err := rc.Attempt(&f.backoff, func() (err error) {
			live, err = f.repair(rc, rc.Applier(owner), manifest, live)
			return err
		})
		if err != nil {
			f.compared = ""
			return live, fault.WithReason(addon.ReasonRepair, fmt.Errorf("cannot repair drift: %w", rc.NameWebhook(err)))
		}
	default:
		drift, err := rc.Applier(owner).Compare(rc.Ctx, manifest)
		if err != nil {
			f.compared = ""
			rc.WakeAt(rc.Now.Add(FirstStallRetry))
			return live, nil //nolint:nilerr // The read is tried again. Health comes from the watch, and does not need it.
		}
		f.record(manifest, drift)
	}
	f.compared = versionOf(live)
	return live, nil
}

func versionOf(live *object.Object) string {
	if live == nil {
		return "absent"
	}
	return live.ResourceVersion
}

func (f *driftFinding) record(manifest *unstructured.Unstructured, drift apply.Drift) {
	f.drifted, f.kept, f.live, f.wanted = drift.Repair != nil, drift.Kept, nil, nil
	if drift.Live != nil && (f.drifted || f.kept.Drifted()) {
		f.live, f.wanted = object.FromUnstructured(drift.Live.DeepCopy()), object.FromUnstructured(drift.Wanted(manifest))
	}
}

// repair restores an object that differs from its manifest, and returns it as it then is.
func (f *driftFinding) repair(rc *Context, applier apply.Applier, manifest *unstructured.Unstructured, live *object.Object) (*object.Object, error) {
	ref := object.RefOf(manifest)
	drift, err := applier.FindDrift(rc.Ctx, manifest)
	f.record(manifest, drift)
	if err == nil && drift.Unmarked {
		err = applier.MarkHookWrites(rc.Ctx, manifest)
	}
	if err != nil || !f.drifted {
		return live, err
	}
	if err := f.countRepair(ref, rc.Now); err != nil {
		return live, err
	}
	repaired, err := applier.Repair(rc.Ctx, manifest, drift.Live, apply.Options{})
	if err != nil {
		return live, err
	}
	f.record(manifest, apply.Drift{Live: repaired.Object, Kept: drift.Kept})
	rc.Notify(false, addon.ReasonDriftCorrected, "restored "+ref.String())
	rc.Engine.Meter.Repaired(rc.Ref)
	return object.FromUnstructured(repaired.Object), nil
}

func (f *driftFinding) countRepair(ref object.Ref, now time.Time) error {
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

// report adds the drift to the outcome.
func (f *driftFinding) report(rc *Context, desired *object.Object) {
	d := addon.Difference{Ref: desired.Ref(), Remedy: addon.KeptByController, Manifest: desired, Live: f.live, Wanted: f.wanted}
	if f.kept.Drifted() {
		d.Note = f.kept.Warning(d.Ref)
		if rc.Unit.Drift.Mode != addon.ShowDrift { // A warning becomes a condition.
			rc.Out.Warnings = append(rc.Out.Warnings, d.Note)
		}
	}
	if f.drifted {
		d.Remedy, d.Note = rc.remedyForDrift(d.Ref)
	}
	if d.Note != "" {
		rc.Out.Differences = append(rc.Out.Differences, d)
	}
}

// remedyForDrift says what will restore an object of the add-on.
func (rc *Context) remedyForDrift(ref object.Ref) (addon.Remedy, string) {
	switch {
	case rc.Unit.ServedElsewhere():
		return addon.ByPerson, fmt.Sprintf("%s has drifted, and only %s may restore it; trigger a reconcile there, or undo the edit", ref, rc.Unit.ServedBy)
	case rc.Unit.Drift.Mode != addon.RepairDrift:
		return addon.ByPerson, fmt.Sprintf("%s has drifted, and is not restored; %s", ref, rc.Unit.Drift.Advice)
	case rc.Inherited.Suspended:
		return addon.ByPerson, fmt.Sprintf("%s has drifted, and is not restored while suspended; to continue, %s", ref, rc.Inherited.Resume)
	}
	return addon.ByEngine, fmt.Sprintf("%s has drifted, and has not been restored yet; keelson apply or the operator restores it", ref)
}

// describeDrift completes what the outcome says of drift.
func (rc *Context) describeDrift() {
	out := &rc.Out
	if rc.Unit.Release() != nil {
		out.ValuesFrom = rc.reads
	}
	out.HasSecrets = len(rc.Unit.Secrets) > 0
	for i, d := range out.Differences {
		out.Differences[i].Note = rc.OneLine(d.Note, d.Manifest)
		d.Ref.Name, d.Ref.Namespace = rc.Redact(d.Ref.Name, d.Manifest), rc.Redact(d.Ref.Namespace, d.Manifest)
		out.Drifted = append(out.Drifted, d.Ref)
	}
}
