package reconcile

import (
	"cmp"
	"errors"
	"log/slog"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/health"
	"github.com/keelson-dev/keelson/internal/object"
)

// Finish turns the error that ended the reconcile into the outcome, and publishes it. It then ends
// the watches that the reconcile did not read.
func (rc *Context) Finish(err error) {
	if rc.Unit == nil {
		rc.Unit = &addon.Unit{}
	}
	if !rc.declared && rc.Object != nil {
		rc.Redeclare(false)
	}
	rc.describe(err)
	if outcome := rc.Out.Release; outcome != nil {
		outcome.Spec, outcome.Cluster = rc.Unit.Release().Spec, rc.Target
	}
	if err != nil && !fault.IsWait(err) {
		rc.Fail(&rc.backoff, err)
	} else {
		rc.backoff = Backoff{}
	}
	rc.logChange(rc.Registry.Finish(rc.Out, rc.Stored, rc.Observing))
	rc.publish()
	rc.inputs.Sweep()
	rc.live.Sweep()
	rc.Direct.Sweep()
}

func (rc *Context) logChange(previous addon.Outcome) {
	out := rc.Out
	if out.State == addon.Checking || (previous.Shown() == out.Shown() && previous.Message == out.Message) || rc.Observing {
		return
	}
	level := slog.LevelInfo
	if out.State == addon.Failed || out.Shown() == addon.Degraded {
		level = slog.LevelWarn
	} else if out.State.Transient() && previous.State == out.State {
		level = slog.LevelDebug
	}
	rc.Engine.Log.Log(rc.Ctx, level, string(out.Shown()), "addon", rc.Ref.ID(), "message", out.Message)
}

func (rc *Context) describe(err error) {
	out := &rc.Out
	if err != nil {
		rc.describeError(err)
	}
	if out.State == addon.Failed {
		out.Log = cmp.Or(rc.failedHookLog(), out.Log)
	}
	if rc.Unit.ServedElsewhere() {
		out.ServedBy = rc.Unit.ServedBy
	}
	if rc.Unit.Kubeconfig != nil {
		out.Context = cluster.ContextOf(rc.Unit.Kubeconfig)
	}
	for _, warning := range rc.Unit.Warnings {
		out.Warnings = append(out.Warnings, warning.Message)
	}
	if !out.Ready { // What is ready says only its names and versions.
		out.Message, out.Log, out.Cause = rc.OneLine(out.Message), rc.Redact(out.Log), rc.RedactCause(out.Cause)
	}
	rc.describeDrift()
	for i, warning := range out.Warnings {
		out.Warnings[i] = rc.OneLine(warning)
	}
}

func (rc *Context) describeError(err error) {
	out := &rc.Out
	out.Message, out.Reason, out.Stalled = err.Error(), fault.Reason(err), fault.IsStall(err)
	out.Cause = fault.CauseOf(err)
	out.Log, out.ReadyByAPI, out.Ready = cmp.Or(fault.Log(err), out.Log), false, false
	if advice := rc.Unit.Advice[out.Reason]; advice != "" {
		out.Message += "; " + advice
	}
	switch {
	case errors.Is(err, ErrRequeue):
		out.State, out.Message = addon.Checking, ""
	case !fault.IsWait(err):
		out.State = addon.Failed
	case rc.Deleting():
		out.State = addon.Removing
	case out.State != addon.Suspended:
		out.State = addon.Waiting
	}
}

// failedHookLog reads the log anew, since the action may have been another process's, or a Job's.
func (rc *Context) failedHookLog() string {
	outcome := rc.Out.Release
	if outcome == nil || outcome.Record == nil || outcome.Record.FailedHook == (object.Ref{}) {
		return ""
	}
	hook, _ := rc.Live.Get(rc.Ctx, outcome.Record.FailedHook) // The failure is told without it.
	if hook == nil {
		return ""
	}
	return health.Explain(rc.Ctx, rc.Live, hook, health.ComputeHook(hook)).Log
}
