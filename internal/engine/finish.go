package engine

import (
	"cmp"
	"errors"
	"log/slog"
	"strings"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/health"
	"github.com/keelson-dev/keelson/internal/object"
)

// finish turns the error that ended the pass into the outcome, and publishes it.
func (p *pass) finish(err error) {
	if p.unit == nil {
		p.unit = &addon.Unit{}
	}
	if !p.hasDeclared && p.object != nil {
		p.redeclare(false)
	}
	p.describe(err)
	if p.out.Release != nil {
		p.out.Release.Spec, p.out.Release.Cluster = p.unit.Release, p.target
	}
	if failed := err != nil && !fault.IsWait(err); !failed {
		p.backoff = backoff{}
	} else {
		p.backoff.fail(err)
		p.wakeAt(p.backoff.until)
	}
	var previous addon.Outcome
	p.engine.locked(func(b *board) {
		b.setStanding(p.ref, p.out.Status, p.runner.changes != p.changes)
		previous, p.outcome = p.outcome, p.out
		p.subject = p.stored
	})
	if p.out.State != addon.Checking && (previous.State != p.out.State || previous.Message != p.out.Message) && !p.observing {
		level := slog.LevelInfo
		if p.out.State == addon.Failed {
			level = slog.LevelWarn
		} else if p.out.State.Transient() && previous.State == p.out.State {
			level = slog.LevelDebug
		}
		p.engine.options.Log.Log(p.ctx, level, string(p.out.State), "addon", p.ref.ID(), "message", p.out.Message)
	}
	p.publish()
}

func (p *pass) describe(err error) {
	out := &p.out
	if err != nil {
		out.Message, out.Reason, out.Stalled = err.Error(), fault.Reason(err), fault.IsStall(err)
		out.Log, out.ReadyByAPI, out.Ready = cmp.Or(fault.Log(err), out.Log), false, false
		if advice := p.unit.Advice[out.Reason]; advice != "" {
			out.Message += "; " + advice
		}
		switch {
		case errors.Is(err, errChecking):
			out.State, out.Message = addon.Checking, ""
		case !fault.IsWait(err):
			out.State = addon.Failed
		case p.deleting():
			out.State = addon.Removing
		case out.State != addon.Suspended:
			out.State = addon.Waiting
		}
	}
	if out.State == addon.Failed {
		out.Log = cmp.Or(p.failedHookLog(), out.Log)
	}
	for _, warning := range p.unit.Warnings {
		out.Warnings = append(out.Warnings, warning.Message)
	}
	if !out.Ready { // What is ready says only its names and versions.
		out.Message, out.Log = p.oneLine(out.Message), p.redact(out.Log)
	}
	for i, warning := range out.Warnings {
		out.Warnings[i] = p.oneLine(warning)
	}
}

// failedHookLog reads the log anew, since the action may have been another process's, or a Job's.
func (p *pass) failedHookLog() string {
	if p.out.Release == nil || p.out.Release.Record == nil || p.out.Release.Record.FailedHook == (object.Ref{}) {
		return ""
	}
	hook, _ := p.live.Get(p.ctx, p.out.Release.Record.FailedHook) // The failure is told without it.
	if hook == nil {
		return ""
	}
	return health.Explain(p.ctx, p.live, hook, health.ComputeHook(hook)).Log
}

// longestMessage keeps a message within what conditions and events take.
const longestMessage = 1000

// oneLine makes a message fit to be stored and shown.
func (p *pass) oneLine(message string, about ...*object.Object) string {
	message = strings.Join(strings.Fields(p.redact(message, about...)), " ")
	if len(message) > longestMessage {
		// The end of a wrapped error is its cause.
		message = strings.ToValidUTF8(message[:longestMessage/2]+" ... "+message[len(message)-longestMessage/2+5:], "")
	}
	return message
}
