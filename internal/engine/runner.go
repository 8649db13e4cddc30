package engine

import (
	"cmp"
	"context"
	"time"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/changeset"
	"github.com/keelson-dev/keelson/internal/engine/helm"
	"github.com/keelson-dev/keelson/internal/engine/objects"
	"github.com/keelson-dev/keelson/internal/engine/reconcile"
	"github.com/keelson-dev/keelson/internal/engine/scheduler"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// runner reconciles one add-on: it builds the Unit, and gives it to the executor of its content.
type runner struct {
	state   *reconcile.State
	set     objects.State
	release *helm.State
	task    taskState
}

func (e *Engine) newRunner(ref object.Ref) scheduler.Worker {
	r := &runner{state: reconcile.NewState(e.shared, ref, e.frontends[ref.GroupKind()]), release: helm.NewState(e.actions)}
	r.state.Release = r.release
	return r
}

// Reconcile implements scheduler.Worker.
func (r *runner) Reconcile(ctx context.Context) scheduler.Result {
	rc := r.state.Begin(ctx)
	if rc.NewInputs {
		r.set.ForgetFailures()
		r.release.ForgetFailures()
	}
	err := fault.Survive(func() error { return r.run(rc) })
	switch err = cmp.Or(rc.StoreJobRuns(), err); {
	case ctx.Err() != nil: // Pre-empted or stopped; what was found is out of date.
	case rc.Object == nil && err == nil:
		r.leave(rc)
	default:
		rc.Finish(err)
	}
	r.state.Engine.Meter.Reconciled(rc.Ref, time.Since(rc.Now))
	return scheduler.Result{Again: rc.Again(), Pause: r.set.Pause()}
}

// Stop implements scheduler.Worker. It writes the status that is due.
func (r *runner) Stop(ctx context.Context) {
	r.state.Flush(ctx)
	r.state.Close()
}

// leave ends the runner of an add-on that no longer exists, once its action has ended.
func (r *runner) leave(rc *reconcile.Context) {
	if !r.release.Cancel() && rc.Registry.Leave() {
		r.task.end()
		r.state.Close()
	}
}

func (r *runner) run(rc *reconcile.Context) error {
	replaced, err := rc.Load()
	if replaced {
		r.set = objects.State{}
		r.release.Reset()
		r.task.end()
	}
	if rc.Object == nil {
		return err
	}
	rc.Build()
	unit := rc.Unit
	if unit.Ignored != "" {
		return r.ignore(rc)
	}
	if err := reconcile.First(rc.CheckFormats, rc.LoadJobRuns); err != nil {
		r.task.end()
		return err
	}
	switch {
	case !rc.Observing && changeset.Restores(unit, rc.Stored, rc.Registry.Planned):
		if r.release.Cancel() {
			return reconcile.ErrRequeue
		}
		return rc.ReleaseFinalizer()
	case rc.Deleting() && unit.Orphan != "":
		rc.Notify(true, "Abandoned", "its objects were not deleted: "+unit.Orphan)
		return rc.ReleaseFinalizer()
	case unit.Content == nil && rc.Deleting() && !rc.HasFinalizer():
		return rc.ReleaseFinalizer()
	case unit.Content == nil: // What it has installed is not known, so it keeps its finalizer.
		return cmp.Or(rc.BuildErr, fault.Stallf("cannot determine which objects it installs"))
	case unit.ServedElsewhere() && rc.API.ReportsReady && unit.Kubeconfig != nil, rc.Observing && unit.Remote != nil:
		rc.DeclareNothing()
		if err := rc.AwaitWrites(); err != nil && !unit.ServedElsewhere() {
			return err
		}
		_, err := rc.UseRecordedStatus() // Only whoever serves the add-on need be able to reach that cluster.
		return err
	}
	if err := rc.Connect(r.release.Acting()); err != nil {
		return cmp.Or(rc.BuildErr, err)
	}
	switch content := unit.Content.(type) {
	case *addon.Release:
		return r.release.Reconcile(rc)
	case *addon.ObjectSet:
		return r.set.Reconcile(rc)
	case addon.Task:
		return r.task.reconcile(rc, content)
	}
	return publishArtifact(rc)
}

// ignore leaves an object alone, but does not hold up its deletion.
func (r *runner) ignore(rc *reconcile.Context) error {
	rc.DeclareNothing()
	if rc.Unit.Release() != nil && rc.Unit.Advice[addon.ReasonIgnored] != "" && !rc.Deleting() {
		return r.release.ObserveIgnored(rc)
	}
	rc.Out.Status = addon.AllReady
	rc.Out.State, rc.Out.Message = addon.Ignored, rc.Unit.Ignored
	if rc.Deleting() {
		return rc.ReleaseFinalizer()
	}
	return nil
}

// publishArtifact serves a unit that installs nothing.
func publishArtifact(rc *reconcile.Context) error {
	rc.Registry.SetArtifact(rc.Unit.Artifact())
	rc.DeclareNothing()
	switch {
	case rc.Deleting():
		return rc.ReleaseFinalizer()
	case rc.BuildErr != nil:
		return rc.BuildErr
	}
	if err := rc.AwaitWrites(); err != nil {
		return err
	}
	rc.Out.Status = addon.AllReady
	rc.Out.Message = rc.Unit.Summary
	if content, _ := rc.Unit.Content.(addon.Artifact); content.Outage {
		rc.Out.Message, rc.Out.Cause = "its server cannot be reached, so the cached copy is used", fault.Cause{Type: fault.SourceUnreachable}
	}
	return nil
}
