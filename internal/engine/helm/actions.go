package helm

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/engine/reconcile"
	"github.com/keelson-dev/keelson/internal/engine/scheduler"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
	"github.com/keelson-dev/keelson/internal/secret"
)

// stallAfter is the number of failures after which a release is reported as stalled, although its
// policy goes on trying. By then a reinstall has had its turn.
const stallAfter = 3

// Actions counts the Helm actions of one engine.
type Actions struct {
	helm *release.Helm

	mu       sync.Mutex
	running  int
	draining bool
}

// NewActions returns a count of none.
func NewActions(helm *release.Helm) *Actions { return &Actions{helm: helm} }

// Drain lets no further action start, for good. With onlyIfIdle it does so only if none is under way.
func (a *Actions) Drain(onlyIfIdle bool) (drained bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	drained = !onlyIfIdle || a.running == 0
	a.draining = a.draining || drained
	return drained
}

func (a *Actions) begin() (allowed bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.draining {
		a.running++
	}
	return !a.draining
}

func (a *Actions) end() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.running--
}

// action is a Helm action that runs beside the reconciles of its add-on.
type action struct {
	step     release.Step
	identity release.Identity
	key      string // of the request and the retry token
	// replaced is set for the uninstall of a release that has a successor.
	replaced bool
	cancel   context.CancelCauseFunc

	mu sync.Mutex
	// waitsFor is what the action is waiting for, and result is set once it has ended.
	waitsFor error
	result   *release.Result
	// obstructing are dropped objects that the action may be waiting on, and that have yet to be pruned.
	obstructing []object.Ref
	jobs        []writtenJob
}

func (a *action) setObstructing(refs []object.Ref) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.obstructing = refs
}

func (a *action) getObstructing() []object.Ref {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.obstructing
}

func (a *action) set(waitsFor error, result *release.Result) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.waitsFor, a.result = waitsFor, result
}

func (a *action) get() (result *release.Result, waitsFor error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.result, a.waitsFor
}

// Acting reports whether an action has been started whose result has not been taken in.
func (s *State) Acting() bool { return s.action != nil }

// Cancel cancels a running action, and reports whether there is one. Its end wakes the add-on.
func (s *State) Cancel() (running bool) {
	if s.action == nil {
		return false
	}
	s.action.cancel(scheduler.ErrSuperseded)
	result, _ := s.action.get()
	return result == nil
}

// start begins an action, unless the last one failed too recently.
func (x *executor) start(a release.Action) error {
	rc := x.rc
	if err := rc.InBackoff(&x.backoff); err != nil {
		return x.actionError(err)
	}
	if err := x.complete(&a); err != nil {
		return err
	}
	if !x.actions.begin() {
		return reconcile.ErrRequeue
	}
	if a.Step == release.Reinstall {
		rc.Notify(true, "Reinstalling", fmt.Sprintf("uninstalling and reinstalling %s, unless that would lose data; the last attempt ended with: %s", a.Spec.Ref(), a.Record.Description))
	}
	if a.Step == release.Upgrade || a.Step == release.Rollback {
		a.NeverReady = x.neverReady(a.Record)
	}
	x.declareWrites(a)
	x.action, x.lookedAgain = x.actions.run(rc.State, a), false
	x.showAction(a.Step, nil)
	return nil
}

// complete gives an action its cluster, its add-on and its guard.
func (x *executor) complete(a *release.Action) error {
	rc := x.rc
	a.Addon, a.Cluster, a.Pruner = rc.Ref, rc.Target, rc.Pruner(rc.Ref, a.Spec.Owner())
	a.Health, a.JobRuns = rc.Unit.Health, rc.JobRuns()
	a.Secrets = append(secret.MarkedTexts(rc.Object), rc.Unit.Secrets...)
	if !a.Spec.CreateNamespace {
		return nil
	}
	namespace, err := rc.Namespace(a.Spec.Namespace)
	a.CreateNamespace = namespace == nil
	return err
}

// run starts an action that begin has allowed.
func (a *Actions) run(state *reconcile.State, request release.Action) *action {
	ctx, cancel := context.WithCancelCause(state.Engine.Lifetime)
	running := &action{step: request.Step, identity: request.Spec.Identity, key: request.Count.Key, replaced: request.Successor != nil, cancel: cancel}
	request.Progress = func(wait error) {
		running.mu.Lock()
		running.waitsFor = wait
		running.mu.Unlock()
		state.Wake()
	}
	request.Applied = running.setObstructing
	request.JobWritten = func(manifest, answer *object.Object) {
		running.addJob(manifest, answer)
		state.Wake()
	}
	state.Engine.Go(func() {
		defer a.end()
		began := time.Now()
		result := a.helm.Run(ctx, request)
		if result.Err != nil && ctx.Err() != nil {
			result.Err = context.Cause(ctx)
		}
		cancel(nil)
		state.Engine.Meter.Acted(state.Ref, request.Step, time.Since(began), result.Err)
		running.set(nil, &result)
		state.Wake()
	})
	return running
}

// superviseAction reports on an action under way, and cancels it if it is no longer wanted. It
// takes in the result of one that has ended.
func (x *executor) superviseAction() (running bool) {
	rc, a := x.rc, x.action
	if a == nil {
		return false
	}
	result, waitsFor := a.get()
	x.observeJobsOf(a)
	if result != nil {
		x.action = nil
		x.conclude(a, result)
		return false
	}
	sameRequest := rc.BuildErr == nil && x.spec.CountFailures().Key == a.key && (a.identity == x.spec.Identity || a.replaced)
	outdated := rc.BuildErr == nil && len(rc.Unwritten) == 0 && !sameRequest
	rc.Redeclare(sameRequest)
	leaving := rc.Deleting() || (rc.Inherited.Deleting && !rc.Inherited.Grace)
	// A suspension ends an action at its next wait, so that the objects of a revision are not left half written.
	suspended := rc.Inherited.Suspended && waitsFor != nil && x.spec.RollbackTo == 0
	if (outdated || leaving || suspended) && a.step != release.Uninstall {
		a.cancel(scheduler.ErrSuperseded)
	}
	x.showAction(a.step, waitsFor)
	if sameRequest && !leaving && !suspended && waitsFor != nil {
		x.pruneObstructing(a)
	}
	return true
}

func (x *executor) showAction(step release.Step, waitsFor error) {
	rc, out := x.rc, &x.rc.Out
	failures := x.spec.CountFailures(x.failures) // The action may be for an earlier request.
	out.Release = &addon.ReleaseOutcome{Record: x.record, Installed: x.releases.Current, Failures: failures, Step: step, Finished: x.finished, Failure: x.failure}
	out.Status = addon.Status{State: addon.Applying, Message: step.String()}
	switch {
	case rc.Deleting():
		out.State = addon.Removing
	case step == release.Adopt:
		out.State = addon.Checking // Nothing changes, so no status should.
	}
	if waitsFor != nil {
		out.Message += ": " + waitsFor.Error()
		out.Cause, out.Log = fault.CauseOf(waitsFor), fault.Log(waitsFor)
	} else if x.failure != "" && !rc.Deleting() {
		if step != release.Rollback && step != release.Uninstall {
			out.Message += " again"
		}
		failure := x.afterRemedy(fault.WithCause(fault.CauseOf(x.backoff.Err), errors.New(x.failure)))
		out.Message, out.Cause = out.Message+", after: "+failure.Error(), fault.CauseOf(failure)
	}
}

func (x *executor) conclude(a *action, result *release.Result) {
	rc, step := x.rc, a.step
	if a.replaced && result.Err != nil {
		x.replacing.Fail(fmt.Errorf("uninstall the replaced %s: %w", a.identity.Ref(), rc.NameWebhook(result.Err)))
		return
	}
	x.reader, x.failures = result.Reader, result.Count
	if errors.Is(result.Err, scheduler.ErrSuperseded) {
		return
	}
	x.finished = step
	if result.Err == nil {
		// A remedy's success does not make up for the failure that called for it.
		if (step != release.Rollback || x.spec.RollbackTo > 0) && step != release.Uninstall && step != release.Unlock {
			x.backoff, x.failure = reconcile.Backoff{}, ""
		}
		if !rc.API.OwnEvents {
			rc.Notify(false, eventReasons[step], x.summary(a))
		}
		return
	}
	err := rc.NameWebhook(result.Err)
	x.backoff.Fail(err)
	x.failure = rc.OneLine(err.Error())
	if interval := x.spec.Policy(result.Count).Interval; interval > 0 && result.Count.Failures > 0 {
		x.backoff.Until = time.Now().Add(interval)
	}
}

var eventReasons = map[release.Step]string{
	release.Unlock: "Unlocked", release.Adopt: "Adopted", release.Install: "Installed", release.Upgrade: "Upgraded",
	release.RunTests: "Tested", release.Rollback: "RolledBack", release.Uninstall: "Uninstalled", release.Reinstall: "Reinstalled",
}

func (x *executor) summary(a *action) string {
	summary := fmt.Sprintf("finished %s %s", a.step, a.identity.Ref())
	if x.rendering != nil && a.step != release.Unlock && a.step != release.Uninstall {
		summary += fmt.Sprintf(" with chart %s %s", x.rendering.Chart.Name, x.rendering.Chart.Version)
		if origin := x.spec.Chart.Origin; origin != "" {
			summary += " from " + origin
		}
	}
	return summary
}
