package engine

import (
	"cmp"
	"context"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/engine/reconcile"
	"github.com/keelson-dev/keelson/internal/fault"
)

// taskState is what a runner keeps of its Task between reconciles.
type taskState struct {
	ctx    context.Context
	cancel context.CancelFunc
	own    any
}

func (s *taskState) end() {
	if s.cancel != nil {
		s.cancel()
	}
	*s = taskState{}
}

func (s *taskState) reconcile(rc *reconcile.Context, task addon.Task) error {
	rc.DeclareNothing()
	err := rc.BuildErr
	if err == nil {
		err = rc.AwaitWrites()
	}
	if err != nil || !rc.Writing() || rc.Deleting() {
		s.end()
		idle := describeIdleTask(rc)
		return cmp.Or(err, idle)
	}
	if err := rc.AwaitDependencies(); err != nil {
		return err
	}
	if s.ctx == nil {
		s.ctx, s.cancel = context.WithCancel(rc.Engine.Lifetime)
	}
	lifetime, engine := s.ctx, rc.Engine
	rc.Out.Status, err = task(rc.Ctx, addon.Host{
		View: rc.Live, Wake: rc.Wake, WakeAt: rc.WakeAt, Memory: &s.own,
		Go: func(work func(context.Context)) context.CancelFunc {
			ctx, cancel := context.WithCancel(lifetime)
			engine.Go(func() {
				defer cancel()
				work(ctx)
			})
			return cancel
		},
	})
	return err
}

// describeIdleTask gives a status to a Task that is not run here. Its work is elsewhere, so only its
// stored status can tell.
func describeIdleTask(rc *reconcile.Context) error {
	switch {
	case rc.Deleting():
		return rc.ReleaseFinalizer()
	case rc.Inherited.Suspended:
		rc.Out.State = addon.Suspended
		return fault.WithCause(rc.Inherited.Resume.Cause(), fault.Waitf("is suspended; to continue, %s", rc.Inherited.Resume))
	case rc.Stored == nil:
		return nil
	}
	state, message := addon.RecordedState(rc.Stored)
	if state == addon.Checking || addon.RetryPending(rc.Stored) {
		state, message = addon.Progressing, "has not been reconciled yet"
	}
	ready := state == addon.Ready
	rc.Out.Status = addon.Status{
		State: state, Message: message, Cause: addon.RecordedCause(rc.Stored.Annotations, message).Cause, Stalled: !addon.RetryPending(rc.Stored) && rc.RecordedStall(),
		Applied: ready, Serving: ready, ReadyByAPI: ready, Ready: ready,
	}
	return nil
}
