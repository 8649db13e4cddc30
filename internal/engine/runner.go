package engine

import (
	"context"
	"errors"
	"time"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// preemptAfter is how long a pass may go on once its inputs have changed.
const preemptAfter = time.Second

var errSuperseded = errors.New("superseded by a newer spec")

// runner runs the passes of one add-on, one at a time.
type runner struct {
	engine   *Engine
	ref      object.Ref
	frontend addon.Frontend
	api      addon.API
	// inputs holds what the front end read, and live what the add-on installed.
	inputs, live *cluster.View
	// direct is like live, but always has Keelson's rights. It holds Jobs and original controllers.
	direct *cluster.View

	// Guarded by Engine.mu.
	due, running bool
	// changes counts the changes of the inputs.
	changes    int
	cancelPass context.CancelCauseFunc
	outcome    addon.Outcome
	subject    *object.Object
	action     *action

	// Owned by the pass that is running.
	seenChanges  int
	memo         any
	timer        *time.Timer
	backoff      backoff
	waitingSince time.Time
	awaited      *settlement
	inspector    inspector
	release      releaseMemory
	set          setMemory
	task         taskMemory
	publisher    publisher
	brought      broughtMemory
	rivalCheck   rivalCheck
}

func newRunner(e *Engine, ref object.Ref, frontend addon.Frontend) *runner {
	r := &runner{engine: e, ref: ref, frontend: frontend, api: frontend.API(), outcome: addon.Outcome{Status: addon.Status{State: addon.Checking}}}
	r.inputs = e.options.Cluster.NewView(func() { e.locked(func(*board) { r.invalidate() }) })
	r.live = e.options.Cluster.NewView(r.wake)
	r.direct = e.options.Cluster.NewView(r.wake)
	e.board.join(r)
	return r
}

func (r *runner) wake() { r.engine.locked(func(*board) { r.schedule() }) }

// invalidate says that what the add-on asks for may have changed. Until a pass has looked, its
// dependants wait and nothing that it might claim is pruned. The caller holds mu.
func (r *runner) invalidate() {
	if r.engine.runners[r.ref] != r {
		return
	}
	r.changes++
	r.engine.board.doubt(r.ref)
	if cancel := r.cancelPass; cancel != nil {
		r.cancelPass = nil
		time.AfterFunc(preemptAfter, func() { cancel(errSuperseded) })
	}
	r.schedule()
}

// schedule asks for a pass. The caller holds mu.
func (r *runner) schedule() {
	e := r.engine
	r.due = true
	if r.running || !e.started || e.runners[r.ref] != r {
		return
	}
	r.running = true
	e.busy++
	e.work.Go(r.loop)
}

func (r *runner) loop() {
	e := r.engine
	if slots := e.slots[r.ref.GroupKind()]; slots != nil {
		slots <- struct{}{}
		defer func() { <-slots }()
	}
	for {
		e.mu.Lock()
		if !r.due || !e.started || e.runners[r.ref] != r {
			r.running = false
			e.busy--
			e.mu.Unlock()
			e.changed.Raise()
			return
		}
		ctx, cancel := context.WithCancelCause(e.ctx)
		p := &pass{runner: r, ctx: ctx, changes: r.changes, now: time.Now()}
		r.due, r.cancelPass = false, cancel
		e.mu.Unlock()

		p.run()
		e.options.Meter.Passed(r.ref, time.Since(p.now))
		cancel(nil)
		e.changed.Raise()
		if r.timer != nil {
			r.timer.Stop()
		}
		if !p.again.IsZero() {
			r.timer = time.AfterFunc(time.Until(p.again), r.wake)
		}
		// A pass over a set costs in proportion to its size, and each member's change asks for one.
		time.Sleep(time.Duration(len(r.set.members)) * 100 * time.Microsecond)
	}
}

// stop writes the status that is due, and lets go of the watches. No pass may be running.
func (r *runner) stop(ctx context.Context) {
	if r.timer != nil {
		r.timer.Stop()
	}
	r.flush(ctx)
	r.inputs.Close()
	r.live.Close()
	r.direct.Close()
}

// Retries start quickly and slow down. An error that needs a person is retried too, though later,
// since the person may mend it somewhere that Keelson does not watch.
const (
	firstRetry, slowestRetry           = 250 * time.Millisecond, time.Minute
	firstStallRetry, slowestStallRetry = 5 * time.Second, 5 * time.Minute
)

// backoff remembers an error until it is time to try again.
type backoff struct {
	err      error
	failures int
	until    time.Time
}

func (b *backoff) fail(err error) {
	first, slowest := firstRetry, slowestRetry
	if fault.IsStall(err) {
		first, slowest = firstStallRetry, slowestStallRetry
	}
	b.err, b.until = err, time.Now().Add(min(first<<min(b.failures, 16), slowest))
	b.failures++
}

// attempt runs work unless its last failure is too recent, and then returns that failure again.
func (p *pass) attempt(b *backoff, work func() error) error {
	if err := p.heldBack(b); err != nil {
		return err
	}
	err := work()
	switch {
	case err == nil:
		*b = backoff{}
	case !fault.IsWait(err) && p.ctx.Err() == nil:
		b.fail(err)
		p.wakeAt(b.until)
	}
	return err
}

// heldBack returns the last failure while it is too early to try again.
func (p *pass) heldBack(b *backoff) error {
	if b.err == nil || !time.Now().Before(b.until) {
		return nil
	}
	p.wakeAt(b.until)
	return b.err
}
