package engine

import (
	"cmp"
	"context"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/graph"
)

// taskMemory is what a runner keeps of its Task between passes.
type taskMemory struct {
	ctx    context.Context
	cancel context.CancelFunc
	own    any
}

func (m *taskMemory) end() {
	if m.cancel != nil {
		m.cancel()
	}
	*m = taskMemory{}
}

func (p *pass) runTask() error {
	p.declare(graph.Facts{}, declaration{known: true})
	if err := cmp.Or(p.unbuilt, p.awaitWrites()); err != nil || !p.writing() || p.deleting() {
		p.task.end()
		return cmp.Or(err, p.restTask())
	}
	if len(p.node.DependsOn) > 0 {
		if err := cmp.Or(p.awaitDeclarations(), p.awaitEdges(p.ref)); err != nil {
			return err
		}
	}
	if p.task.ctx == nil {
		p.task.ctx, p.task.cancel = context.WithCancel(p.engine.ctx)
	}
	lifetime := p.task.ctx
	var err error
	p.out.Status, err = p.unit.Task(p.ctx, addon.Host{
		View: p.live, Wake: p.wake, WakeAt: p.wakeAt, Memory: &p.task.own,
		Go: func(work func(context.Context)) context.CancelFunc {
			ctx, cancel := context.WithCancel(lifetime)
			p.engine.work.Go(func() {
				defer cancel()
				work(ctx)
			})
			return cancel
		},
	})
	return err
}

// restTask gives a standing to a Task that is not run here. Its work is elsewhere, so only its status can tell.
func (p *pass) restTask() error {
	switch {
	case p.deleting():
		return p.releaseFinalizer()
	case p.inherited.suspended:
		p.out.State = addon.Suspended
		return fault.Waitf("is suspended; to go on, %s", p.inherited.resume)
	case p.stored == nil:
		return nil
	}
	state, message := addon.RecordedState(p.stored)
	if state == addon.Checking || addon.RetryPending(p.stored) {
		state, message = addon.Progressing, "has not been taken up yet"
	}
	ready := state == addon.Ready
	p.out.Status = addon.Status{
		State: state, Message: message, Stalled: !addon.RetryPending(p.stored) && p.recordedStall(),
		Applied: ready, Serving: ready, ReadyByAPI: ready, Ready: ready,
	}
	return nil
}
