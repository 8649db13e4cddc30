package notify

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/format"
	"github.com/keelson-dev/keelson/internal/object"
)

const (
	// A scan costs in proportion to the add-ons, and a write of the state to its bytes. So does the pause after each.
	scanPause, scanPausePerAddon = 100 * time.Millisecond, time.Millisecond
	writePausePerByte            = 5 * time.Microsecond
	// stateTimeout bounds a request for the state, and is the pause after one that failed.
	stateTimeout = 5 * time.Second
)

// Notifier sends the events of one engine's add-ons. The engine never waits for it.
type Notifier struct {
	cluster *cluster.Cluster
	address string
	log     *slog.Logger

	mu sync.Mutex
	// repairs holds those since the last scan. It is nil while there is no destination.
	repairs map[object.Ref][]string

	// The rest belongs to run. The state is nil until there is a destination.
	state   *state
	tracker tracker
	senders map[string]*sender
	results chan result
	stopped chan struct{}
	// changed says that the state may differ from written, which is "" if the stored one must be left alone.
	changed bool
	written string
}

// New returns a notifier that has not started. The address is that of --events-addr, or "".
func New(c *cluster.Cluster, address string, log *slog.Logger) *Notifier {
	return &Notifier{cluster: c, address: address, log: log, senders: map[string]*sender{}, results: make(chan result), stopped: make(chan struct{})}
}

// OnEvent is for engine.Options. It collects repairs of drift, which no snapshot shows.
func (n *Notifier) OnEvent(ref object.Ref, event addon.Event) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if event.Reason == addon.ReasonDriftCorrected && n.repairs != nil {
		n.repairs[ref] = append(n.repairs[ref], event.Message)
	}
}

// takeRepairs returns those so far. Further ones are kept only if there is a destination.
func (n *Notifier) takeRepairs() (taken map[object.Ref][]string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	taken, n.repairs = n.repairs, nil
	if len(n.senders) > 0 {
		n.repairs = map[object.Ref][]string{}
	}
	return taken
}

// Follow sends events until ctx ends or stop is called, which waits until the state is stored.
func (n *Notifier) Follow(ctx context.Context, e *engine.Engine) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	go n.run(ctx, e)
	return func() {
		cancel()
		<-n.stopped
	}
}

// run works until ctx ends. While there is no destination it only waits for one.
func (n *Notifier) run(ctx context.Context, e *engine.Engine) {
	configured := cluster.NewSignal()
	view := n.cluster.NewView(configured.Raise)
	defer view.Close()
	defer n.stop(ctx)
	configured.Raise()
	// scanAt is when a scan is due, if one is. mayScan and mayWrite end the pauses.
	var scanAt, mayWrite time.Time
	mayScan, started := time.Now(), false
	for {
		var changed <-chan struct{}
		var wakeAt time.Time
		if len(n.senders) > 0 {
			if !scanAt.IsZero() && !time.Now().Before(scanAt) {
				snapshot := e.Snapshot()
				scanAt = n.scan(ctx, snapshot)
				mayScan = time.Now().Add(scanPause + time.Duration(len(snapshot.Rows))*scanPausePerAddon)
			}
			wakeAt = scanAt
			if !scanAt.Equal(mayScan) {
				changed = e.Changed()
			}
		}
		// Delivery never waits for the pause between writes, so a process that is killed may repeat its last events.
		if n.changed && !time.Now().Before(mayWrite) {
			mayWrite = time.Now().Add(n.write(ctx))
		}
		if n.changed {
			wakeAt = earlier(wakeAt, mayWrite)
		}
		var timer <-chan time.Time
		if wakeAt = earlier(wakeAt, n.dispatch(ctx)); !wakeAt.IsZero() {
			timer = time.After(time.Until(wakeAt))
		}
		select {
		case <-ctx.Done():
			return
		case <-timer:
		case r := <-n.results:
			n.finishDelivery(r)
		case <-changed:
			started, scanAt = true, mayScan
		case <-configured:
			if err := n.configure(ctx, view); err != nil && ctx.Err() == nil {
				n.log.Warn("cannot tell where to send events", "error", err)
				time.AfterFunc(stateTimeout, configured.Raise)
			}
			if started { // Until then the engine has no rows, which would read as no add-ons.
				scanAt = mayScan
			}
		}
	}
}

// configure brings the senders into line with the destinations.
func (n *Notifier) configure(ctx context.Context, view *cluster.View) error {
	defer view.Sweep()
	destinations, err := findDestinations(ctx, view, n.address)
	if apierrors.IsForbidden(err) { // An operator with a narrow role does without the default.
		err = nil
	}
	if err != nil || (len(destinations) == 0 && n.state == nil) {
		return err
	}
	if n.state == nil {
		if err := n.load(ctx); err != nil {
			return err
		}
	}
	if len(n.senders) == 0 {
		n.tracker = tracker{cluster: n.cluster, began: time.Now(), addons: map[string]*tracked{}}
		defer n.takeRepairs()
	}
	previous := n.senders
	n.senders, n.changed = map[string]*sender{}, true
	for _, d := range destinations {
		d.readAddress(ctx, view)
		n.senders[d.name] = cmp.Or(previous[d.name], new(sender))
		n.senders[d.name].setDestination(d)
		if d.problem != nil || n.state.next(d.name) == nil {
			n.setError(d.name, d.problem)
		}
	}
	gone := func(name string) bool { return n.senders[name] == nil }
	maps.DeleteFunc(n.state.Errors, func(name, _ string) bool { return gone(name) })
	for _, e := range n.state.Queue {
		e.To = slices.DeleteFunc(e.To, gone)
	}
	if len(n.senders) == 0 {
		n.takeRepairs()
	}
	n.trim()
	return nil
}

// load reads the state. One that this Keelson cannot read is left alone, and silences nothing.
func (n *Notifier) load(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, stateTimeout)
	defer cancel()
	stored, err := readState(ctx, n.cluster)
	switch {
	case format.IsUnreadable(err):
		n.log.Warn("events may be repeated after a restart", "error", err)
	case err != nil:
		return err
	default:
		n.written = stored.encode()
	}
	n.state = stored
	return nil
}

// scan queues the events that are due, and returns when to scan again although nothing changes.
func (n *Notifier) scan(ctx context.Context, snapshot engine.Snapshot) time.Time {
	before := maps.Clone(n.state.Notified)
	events, again := n.tracker.scan(ctx, snapshot, n.takeRepairs(), n.state.Notified)
	for _, e := range events {
		for _, name := range slices.Sorted(maps.Keys(n.senders)) {
			if n.senders[name].wants(e) {
				e.To = append(e.To, name)
			}
		}
	}
	n.state.Queue = append(n.state.Queue, events...)
	n.changed = n.changed || len(events) > 0 || !maps.Equal(before, n.state.Notified)
	n.trim()
	return again
}

func (n *Notifier) trim() {
	if lost := n.state.trim(time.Now()); lost > 0 {
		n.log.Warn("dropped events that could not be delivered", "events", lost)
		n.changed = true
	}
}

// write stores the state if it differs from the stored one, and returns the pause until the next write.
func (n *Notifier) write(ctx context.Context) time.Duration {
	encoded := n.state.encode()
	if n.written != "" && n.written != encoded {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stateTimeout)
		defer cancel()
		if err := writeState(ctx, n.cluster, encoded); err != nil {
			n.log.Warn("cannot record which events were sent", "error", err)
			return stateTimeout
		}
		n.written = encoded
	}
	n.changed = false
	return time.Duration(len(encoded)) * writePausePerByte
}
