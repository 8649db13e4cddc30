package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
	"github.com/keelson-dev/keelson/internal/secret"
)

// hopeless is the number of failures after which a release is reported as stalled, although its
// policy goes on trying. By then a reinstall has had its turn.
const hopeless = 3

// action is a Helm action that runs beside the passes of its add-on. Engine.mu guards it.
type action struct {
	step   release.Step
	key    string // of the request and the retry token
	cancel context.CancelCauseFunc
	// waitsFor is what the action is parked on, and result is set once it has ended.
	waitsFor error
	result   *release.Result
}

// start begins an action, unless the last one failed too recently.
func (p *pass) start(a release.Action) error {
	e, r := p.engine, p.runner
	if err := p.heldBack(&p.release.backoff); err != nil {
		return p.actionError(err)
	}
	a.Addon, a.Cluster, a.Count, a.Pruner = p.ref, p.target, p.release.tally, p.pruner(a.Spec.Owner())
	a.Secrets = append(secret.MarkedTexts(p.object), p.unit.Secrets...)
	if a.Spec.Identity != p.unit.Release.Identity {
		// What the new release also has is handed to it, and not deleted.
		a.Pruner.Claimant = claimedBy(p.unit.Release.Owner(), p.wantedByRelease(), a.Pruner.Claimant)
	}
	if a.Spec.CreateNamespace {
		namespace, err := p.namespace(a.Spec.Namespace)
		if err != nil {
			return err
		}
		a.CreateNamespace = namespace == nil
	}
	if a.Step == release.Reinstall {
		p.notify(true, "Reinstalling", fmt.Sprintf("uninstalls %s and installs it again, unless that would lose data, after: %s", a.Spec.Ref(), a.Record.Description))
	}
	ctx, cancel := context.WithCancelCause(e.ctx)
	running := &action{step: a.Step, key: a.Count.Key, cancel: cancel}
	a.Progress = func(wait error) {
		e.locked(func(*board) {
			running.waitsFor = wait
			r.schedule()
		})
	}
	var draining bool
	e.locked(func(*board) {
		if draining = e.draining; draining {
			return
		}
		r.action = running
		e.work.Go(func() {
			began := time.Now()
			result := e.options.Helm.Run(ctx, a)
			if result.Err != nil && ctx.Err() != nil {
				result.Err = context.Cause(ctx)
			}
			cancel(nil)
			e.options.Meter.Acted(r.ref, a.Step, time.Since(began), result.Err)
			e.locked(func(*board) {
				running.result = &result
				r.schedule()
			})
		})
	})
	if draining {
		cancel(nil)
		return errChecking
	}
	p.showAction(action{step: a.Step}) // The running one is no longer this goroutine's to read.
	return nil
}

// superviseAction reports on an action under way, and cancels it if it is no longer wanted. It
// takes in the result of one that has ended.
func (p *pass) superviseAction() (running bool) {
	var a action
	p.engine.locked(func(*board) {
		if p.action != nil {
			if a = *p.action; a.result != nil {
				p.action = nil
			}
		}
	})
	if a.cancel == nil {
		return false
	}
	if a.result != nil {
		p.conclude(a)
		return false
	}
	sameRequest := p.unbuilt == nil && p.unit.Release.CountFailures().Key == a.key
	outdated := p.unbuilt == nil && len(p.unwritten) == 0 && !sameRequest
	p.redeclare(sameRequest)
	if (outdated || p.deleting()) && a.step != release.Uninstall {
		a.cancel(errSuperseded)
	}
	p.showAction(a)
	return true
}

func (p *pass) showAction(a action) {
	memory := &p.release
	p.out.Release = &addon.ReleaseOutcome{Record: memory.record, Failures: memory.tally, Step: a.step, Finished: memory.finished, Failure: memory.failure}
	p.out.State, p.out.Message = addon.Applying, a.step.String()
	switch {
	case p.deleting():
		p.out.State = addon.Removing
	case a.step == release.Adopt:
		p.out.State = addon.Checking // Nothing changes, so no status should.
	}
	if a.waitsFor != nil {
		p.out.Message += ": " + a.waitsFor.Error()
		p.out.Log = fault.Log(a.waitsFor)
	} else if memory.failure != "" && !p.deleting() {
		p.out.Message += " again, after: " + memory.failure
	}
}

func (p *pass) conclude(a action) {
	memory, result := &p.release, a.result
	memory.reader, memory.tally = result.Reader, result.Count
	if errors.Is(result.Err, errSuperseded) {
		return
	}
	memory.finished = a.step
	if result.Err == nil {
		// A remedy's success does not make up for the failure that called for it.
		if a.step != release.Rollback && a.step != release.Uninstall && a.step != release.Unlock {
			memory.backoff, memory.failure = backoff{}, ""
		}
		if !p.unit.OwnEvents {
			p.notify(false, eventReasons[a.step], p.summary(a.step))
		}
		return
	}
	err := p.blameWebhook(result.Err)
	memory.backoff.fail(err)
	memory.failure = p.oneLine(err.Error())
	if interval := p.unit.Release.Policy(result.Count).Interval; interval > 0 && result.Count.Failures > 0 {
		memory.backoff.until = time.Now().Add(interval)
	}
}

var eventReasons = map[release.Step]string{
	release.Unlock: "Unlocked", release.Adopt: "Adopted", release.Install: "Installed", release.Upgrade: "Upgraded",
	release.RunTests: "Tested", release.Rollback: "RolledBack", release.Uninstall: "Uninstalled", release.Reinstall: "Reinstalled",
}

func (p *pass) summary(step release.Step) string {
	summary := fmt.Sprintf("finished %s %s", step, p.unit.Release.Ref())
	if rendering := p.release.rendering; rendering != nil && step != release.Unlock && step != release.Uninstall {
		summary += fmt.Sprintf(" with chart %s %s", rendering.Chart.Name, rendering.Chart.Version)
		if origin := p.unit.Release.Chart.Origin; origin != "" {
			summary += " from " + origin
		}
	}
	return summary
}

// actionError is the last failure as it is reported between attempts.
func (p *pass) actionError(err error) error {
	if p.release.tally.Failures >= hopeless || (p.deleting() && p.release.backoff.failures >= hopeless) {
		return fault.Stall(err)
	}
	return err
}

func claimedBy(heir apply.Owner, wanted []object.Ref, others func(object.Ref) (apply.Owner, bool)) func(object.Ref) (apply.Owner, bool) {
	return func(ref object.Ref) (apply.Owner, bool) {
		if slices.Contains(wanted, ref) {
			return heir, true
		}
		return others(ref)
	}
}

// wantedByRelease needs no rendering for a release that is deployed already, as one is whose records
// a person has copied to their new namespace.
func (p *pass) wantedByRelease() []object.Ref {
	if rendering := p.release.rendering; rendering != nil {
		return object.Refs(rendering.Objects)
	} else if record := p.release.record; record != nil && record.Namespace == p.unit.Release.Namespace {
		return record.Holds()
	}
	return nil
}
