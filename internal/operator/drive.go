package operator

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/keelson-dev/keelson/internal/engine"
)

// glance is the least time between two looks at an engine, which bounds what watching it costs.
const glance = 20 * time.Millisecond

var errLeaseWon = errors.New("the lease has become free")

// Drive runs the engine for a command, and calls look after each change until it returns true. If
// the lease is free the work is done here, until an operator asks for it. While another process
// holds it, that is told to watching and the engine only observes. It reports whether the work
// ended here, with no operator to carry on.
func Drive(ctx context.Context, self Holder, options engine.Options, watching func(Holder), look func(engine.Snapshot) bool) (led bool, err error) {
	race, err := startCampaign(options.Cluster, self, 0)
	if err != nil {
		return false, err
	}
	defer race.resign()
	d := driver{self: self, options: options, watching: watching, look: look}
	select {
	case <-ctx.Done():
		return false, context.Cause(ctx)
	case err := <-race.refused:
		return false, err
	case leading := <-race.won:
		return d.lead(ctx, leading, race)
	case other := <-race.others:
		return d.follow(ctx, race, other)
	}
}

type driver struct {
	self     Holder
	options  engine.Options
	watching func(Holder)
	look     func(engine.Snapshot) bool
	// handedOver is set once the lease has been given away. If it comes back, it is kept.
	handedOver bool
}

// follow observes while another works, and takes over if the lease becomes free.
func (d *driver) follow(ctx context.Context, race *campaign, other Holder) (led bool, err error) {
	d.watching(other)
	observing, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	won := make(chan context.Context, 1)
	go func() {
		select {
		case leading := <-race.won:
			won <- leading
			stop(errLeaseWon)
		case <-observing.Done():
		}
	}()
	if err := Observe(observing, d.options, d.look); !errors.Is(err, errLeaseWon) {
		return false, err
	}
	return d.lead(ctx, <-won, race)
}

// lead works, and hands over to an operator at the first moment when that interrupts no Helm action.
func (d *driver) lead(ctx, leading context.Context, race *campaign) (led bool, err error) {
	work, stop := race.whileLeading(ctx, leading)
	defer stop()
	var successor atomic.Pointer[Holder]
	if !d.handedOver {
		go watchForSuccessor(work, d.options.Cluster, d.self, &successor)
	}
	e, done := engine.New(d.options), false
	err = watch(work, e, func(snapshot engine.Snapshot) bool {
		done = d.look(snapshot)
		return done || (successor.Load() != nil && e.DrainIfIdle())
	})
	if err != nil || done {
		return successor.Load() == nil, err
	}
	race.resign()
	d.handedOver = true
	if race, err = startCampaign(d.options.Cluster, d.self, retryPeriod); err != nil {
		return false, err
	}
	defer race.resign()
	return d.follow(ctx, race, *successor.Load())
}

// Observe runs an engine that writes nothing, and calls look after each change until it returns true.
func Observe(ctx context.Context, options engine.Options, look func(engine.Snapshot) bool) error {
	options.ReadOnly = true
	return watch(ctx, engine.New(options), look)
}

func watch(ctx context.Context, e *engine.Engine, look func(engine.Snapshot) bool) error {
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
		if ctx.Err() == nil && look(e.Snapshot()) {
			stop()
			return <-ended
		}
		time.Sleep(glance)
	}
}
