package engine

import (
	"cmp"
	"context"
	"time"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/graph"
)

// A Task is the work of an add-on that installs nothing in this cluster. It is called in each pass
// that may write, and says where the work stands. What takes long it starts with Host.Go.
type Task func(ctx context.Context, host Host) (Standing, error)

// Host is what the engine lends to a Task.
type Host struct {
	// View starts another pass when anything that was read through it changes.
	View *cluster.View
	// Wake starts another pass, and may be called from any goroutine. WakeAt is for the Task itself.
	Wake   func()
	WakeAt func(time.Time)
	// Go runs work until it returns or is cancelled, or until the add-on is suspended or deleted.
	Go func(work func(context.Context)) context.CancelFunc
	// Memory is the Task's own. It is cleared when the engine ends what Go started.
	Memory *any
}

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
	p.out.Standing, err = p.unit.Task(p.ctx, Host{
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
		p.out.State = Suspended
		return fault.Waitf("is suspended; to go on, %s", p.inherited.resume)
	case p.stored == nil:
		return nil
	}
	state, message := recordedState(p.stored)
	if state == Checking || RetryPending(p.stored) {
		state, message = Progressing, "has not been taken up yet"
	}
	ready := state == Ready
	p.out.Standing = Standing{
		State: state, Message: message, Stalled: !RetryPending(p.stored) && p.recordedStall(),
		Applied: ready, Serving: ready, Released: ready, Ready: ready,
	}
	return nil
}
