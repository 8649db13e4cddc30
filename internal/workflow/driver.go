package workflow

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/lease"
)

// pollInterval is the least time between two snapshots of an engine, which bounds what watching it costs.
const pollInterval = 20 * time.Millisecond

var errLeaseWon = errors.New("the lease has become free")

// runOrFollow runs the engine for a command, and calls visit after each change until it returns true. If
// the lease is free the work is done here, until an operator asks for it. While another process
// holds it, that is told to watching and the engine only observes. It reports whether the work
// ended here, with no operator to carry on.
func runOrFollow(ctx context.Context, self lease.Holder, options engine.Options, watching func(lease.Holder), visit func(engine.Snapshot) bool) (led bool, err error) {
	elector, err := lease.Elect(options.Cluster, self, 0)
	if err != nil {
		return false, err
	}
	defer elector.Resign()
	d := driver{self: self, options: options, watching: watching, visit: visit}
	select {
	case <-ctx.Done():
		return false, context.Cause(ctx)
	case err := <-elector.Refused:
		return false, err
	case leading := <-elector.Won:
		return d.lead(ctx, leading, elector)
	case other := <-elector.Others:
		return d.follow(ctx, elector, other)
	}
}

type driver struct {
	self     lease.Holder
	options  engine.Options
	watching func(lease.Holder)
	visit    func(engine.Snapshot) bool
	// handedOver is set once the lease has been given away. If it comes back, it is kept.
	handedOver bool
	// restarted is set from a change of engine until the new one first rests. Until then it lacks rows that were shown.
	restarted bool
}

func (d *driver) show(snapshot engine.Snapshot) (done bool) {
	d.restarted = d.restarted && snapshot.Busy
	return !d.restarted && d.visit(snapshot)
}

// follow observes while another works, and takes over if the lease becomes free. Behind another
// command it always waits for that: the holder may still write from an earlier revision, and then
// exit with nobody left to correct it.
func (d *driver) follow(ctx context.Context, elector *lease.Elector, other lease.Holder) (led bool, err error) {
	d.watching(other)
	observing, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	won := make(chan context.Context, 1)
	go func() {
		select {
		case leading := <-elector.Won:
			won <- leading
			stop(errLeaseWon)
		case <-observing.Done():
		}
	}()
	err = observe(observing, d.options, func(snapshot engine.Snapshot) bool {
		select {
		case other = <-elector.Others:
		default:
		}
		// A fleet's command holds the hub's lease while it pushes to the hub.
		return d.show(snapshot) && (other.Role != lease.RoleCommand || other.SameProcess(d.self))
	})
	if !errors.Is(err, errLeaseWon) {
		return false, err
	}
	d.restarted = true
	return d.lead(ctx, <-won, elector)
}

// lead works, and hands over to an operator at the first moment when that interrupts no Helm action.
func (d *driver) lead(ctx, leading context.Context, elector *lease.Elector) (led bool, err error) {
	work, stop := elector.WhileLeading(ctx, leading)
	defer stop()
	var successor atomic.Pointer[lease.Holder]
	if !d.handedOver {
		go lease.WatchForSuccessor(work, d.options.Cluster, d.self, &successor)
	}
	e, done := engine.New(d.options), false
	err = watch(work, e, func(snapshot engine.Snapshot) bool {
		done = d.show(snapshot)
		return done || (successor.Load() != nil && e.DrainIfIdle())
	})
	if err != nil || done {
		return successor.Load() == nil, err
	}
	elector.Resign()
	d.handedOver, d.restarted = true, true
	if elector, err = lease.Elect(d.options.Cluster, d.self, lease.RetryPeriod); err != nil {
		return false, err
	}
	defer elector.Resign()
	return d.follow(ctx, elector, *successor.Load())
}

// observe runs an engine that writes nothing, and calls visit after each change until it returns true.
func observe(ctx context.Context, options engine.Options, visit func(engine.Snapshot) bool) error {
	options.ReadOnly = true
	return watch(ctx, engine.New(options), visit)
}

func watch(ctx context.Context, e *engine.Engine, visit func(engine.Snapshot) bool) error {
	running, stop := context.WithCancel(ctx)
	defer stop()
	ended := make(chan error, 1)
	go func() { ended <- e.Run(running) }()
	// The tick lets a display count the seconds.
	ticker := time.NewTicker(time.Second / 4)
	defer ticker.Stop()
	for {
		select {
		case err := <-ended:
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return err
		case <-e.Changed():
		case <-ticker.C:
		}
		if ctx.Err() == nil && visit(e.Snapshot()) {
			stop()
			return <-ended
		}
		time.Sleep(pollInterval)
	}
}
