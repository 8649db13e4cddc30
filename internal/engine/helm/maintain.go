package helm

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/health"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
)

// maintain looks after a release that is what it should be.
func (x *executor) maintain(record *release.Record) (err error) {
	rc, out := x.rc, &x.rc.Out
	x.noteCarriedValues()
	if left := record.Note.LeftCRDs; left != "" {
		out.Warnings = append(out.Warnings, fmt.Sprintf("at revision %d, %s", record.Number, left))
	}
	if strays := x.releases.Strays(rc.Ctx, rc.Live, rc.Ref); len(strays) > 0 {
		out.Warnings = append(out.Warnings, fmt.Sprintf(
			"an earlier release is still installed in namespace %s; remove it with helm uninstall", strings.Join(strays, ", ")))
	}
	if err := x.reclaim(record); err != nil {
		return err
	}
	out.Status, err = x.inspect(record)
	out.WaitsFor = cmp.Or(out.WaitsFor, x.unhealthy)
	if out.Ready {
		out.Message = fmt.Sprintf("revision %d of %s %s", record.Number, record.ChartName, record.ChartVersion)
	}
	if err != nil || !rc.Writing() {
		return err
	}
	if record.NeedsPruning() {
		if err := x.pruneLeftovers(record); err != nil {
			return err
		}
	}
	return x.uninstallReplaced()
}

// keepRepairing looks after a deployed release while its next revision cannot be made.
func (x *executor) keepRepairing(record *release.Record) {
	if record.Deployed() && !record.Inherited {
		if _, err := x.inspect(record); err != nil {
			x.rc.Out.Warnings = append(x.rc.Out.Warnings, err.Error())
		}
		x.rc.Out.Log = ""
	}
}

func (x *executor) suspend(record *release.Record, answered bool) error {
	out := &x.rc.Out
	if answered {
		if err := x.maintain(record); err != nil || out.Ready {
			out.State = addon.Suspended
			return err
		}
	}
	out.State = addon.Suspended
	resume := x.rc.Inherited.Resume
	wait := fault.Waitf("is suspended, and %s; to continue, %s", cmp.Or(out.Message, "has a change waiting"), resume)
	return fault.WithCause(cmp.Or(out.Cause, resume.Cause()), fault.Stall(wait))
}

// inspect repairs the objects of a deployed release, and returns the status that their health gives it.
func (x *executor) inspect(record *release.Record) (addon.Status, error) {
	rc, owner := x.rc, x.spec.Owner()
	owner.HookRuns = record.HookRuns()
	worst, serving, unready := health.Result{Ready: true}, true, 0
	onlyAddresses := rc.Unit.ReadyWithoutAddress
	var culprit *object.Object
	var failure error
	for _, desired := range record.Objects {
		live, result, err := x.inspectObject(owner, desired)
		failure = cmp.Or(failure, err)
		if result.Ready {
			continue
		}
		serving = serving && !object.IsWebhookConfiguration(desired.Ref().GroupKind())
		onlyAddresses = onlyAddresses && result.AwaitsAddress
		unready++
		if worst.Ready || gravity(desired, result) > gravity(culprit, worst) {
			worst, culprit = result, live
		}
	}
	if worst.Ready {
		return addon.AllReady, failure
	}
	worst = x.inspector.Explain(rc, culprit, worst)
	if unready > 1 {
		worst.Message += fmt.Sprintf(" (and %d more not ready)", unready-1)
	}
	rc.Out.Log = worst.Log
	if culprit != nil {
		x.unhealthy = culprit.Ref()
	}
	status := addon.Status{State: addon.Progressing, Message: worst.Message, Cause: worst.Cause, Applied: true, Serving: serving}
	status.ReadyByAPI = rc.Unit.ReadyWithoutHealth || onlyAddresses
	if worst.Failed {
		status.State, status.Stalled = addon.Failed, worst.Stalls()
	}
	return status, failure
}

// inspectObject repairs one object, and returns it with its health.
func (x *executor) inspectObject(owner apply.Owner, desired *object.Object) (*object.Object, health.Result, error) {
	rc := x.rc
	live, err := owner.GetCached(rc.Ctx, rc.Live, desired.Ref(), rc.VersionOf(desired), true)
	if err == nil {
		if result, decides, err := x.inspectJob(owner, desired, live); decides {
			return nil, result, err
		}
		live, err = x.inspector.Repair(rc, owner, desired, live)
	}
	if live == nil && err == nil {
		return nil, rc.Gone(desired), nil
	}
	result, healthErr := x.inspector.Health(rc, desired, live)
	return live, result, cmp.Or(err, healthErr)
}

// gravity ranks unready objects, so that the likeliest cause is the one named.
func gravity(o *object.Object, result health.Result) int {
	switch {
	case result.Failed:
		return 2
	case o != nil && object.PodSpecPath(o.Ref().GroupKind()) != nil:
		return 1
	}
	return 0
}
