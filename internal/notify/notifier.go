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
	// A look costs in proportion to the add-ons, and a write of the ledger to its bytes. So does the pause after each.
	lookPause, lookPausePerAddon = 100 * time.Millisecond, time.Millisecond
	writePausePerByte            = 5 * time.Microsecond
	// ledgerTimeout bounds a request for the ledger, and is the pause after one that failed.
	ledgerTimeout = 5 * time.Second
)

// Notifier tells of the add-ons of one engine. The engine never waits for it.
type Notifier struct {
	cluster *cluster.Cluster
	address string
	log     *slog.Logger

	mu sync.Mutex
	// repairs holds those since the last look. It is nil while there is nobody to tell.
	repairs map[object.Ref][]string

	// The rest belongs to run. The ledger is nil until there is a destination.
	ledger   *ledger
	tracker  tracker
	couriers map[string]*courier
	results  chan result
	stopped  chan struct{}
	// changed says that the ledger may differ from written, which is "" if the stored one must be left alone.
	changed bool
	written string
}

// New returns a notifier that has not started. The address is that of --events-addr, or "".
func New(c *cluster.Cluster, address string, log *slog.Logger) *Notifier {
	return &Notifier{cluster: c, address: address, log: log, couriers: map[string]*courier{}, results: make(chan result), stopped: make(chan struct{})}
}

// OnEvent is for engine.Options. Repairs are the one thing to tell that leaves no trace in a snapshot.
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
	if len(n.couriers) > 0 {
		n.repairs = map[object.Ref][]string{}
	}
	return taken
}

// Follow tells of an engine's add-ons until ctx ends or stop is called, which waits until the ledger is stored.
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
	// lookAt is when a look is due, if one is. mayLook and mayWrite end the pauses.
	var lookAt, mayWrite time.Time
	mayLook, started := time.Now(), false
	for {
		var changed <-chan struct{}
		var wakeAt time.Time
		if len(n.couriers) > 0 {
			if !lookAt.IsZero() && !time.Now().Before(lookAt) {
				snapshot := e.Snapshot()
				lookAt = n.look(ctx, snapshot)
				mayLook = time.Now().Add(lookPause + time.Duration(len(snapshot.Rows))*lookPausePerAddon)
			}
			wakeAt = lookAt
			if !lookAt.Equal(mayLook) {
				changed = e.Changed()
			}
		}
		// An event is stored before it is sent, so that a successor does not make it again.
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
			n.settle(r)
		case <-changed:
			started, lookAt = true, mayLook
		case <-configured:
			if err := n.configure(ctx, view); err != nil && ctx.Err() == nil {
				n.log.Warn("cannot tell where to send events", "error", err)
				time.AfterFunc(ledgerTimeout, configured.Raise)
			}
			if started { // Until then the engine has no rows, which would read as no add-ons.
				lookAt = mayLook
			}
		}
	}
}

// configure brings the couriers into line with the destinations.
func (n *Notifier) configure(ctx context.Context, view *cluster.View) error {
	defer view.Sweep()
	destinations, err := findDestinations(ctx, view, n.address)
	if apierrors.IsForbidden(err) { // An operator with a narrow role does without the default.
		err = nil
	}
	if err != nil || (len(destinations) == 0 && n.ledger == nil) {
		return err
	}
	if n.ledger == nil {
		if err := n.load(ctx); err != nil {
			return err
		}
	}
	if len(n.couriers) == 0 {
		n.tracker = tracker{cluster: n.cluster, began: time.Now(), addons: map[string]*tracked{}}
		defer n.takeRepairs()
	}
	previous := n.couriers
	n.couriers, n.changed = map[string]*courier{}, true
	for _, d := range destinations {
		d.readAddress(ctx, view)
		n.couriers[d.name] = cmp.Or(previous[d.name], new(courier))
		n.couriers[d.name].direct(d)
		if d.problem != nil || n.ledger.next(d.name) == nil {
			n.noteTrouble(d.name, d.problem)
		}
	}
	gone := func(name string) bool { return n.couriers[name] == nil }
	maps.DeleteFunc(n.ledger.Troubles, func(name, _ string) bool { return gone(name) })
	for _, e := range n.ledger.Queue {
		e.To = slices.DeleteFunc(e.To, gone)
	}
	if len(n.couriers) == 0 {
		n.takeRepairs()
	}
	n.trim()
	return nil
}

// load reads the ledger. One that this Keelson cannot read is left alone, and silences nothing.
func (n *Notifier) load(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, ledgerTimeout)
	defer cancel()
	stored, err := readLedger(ctx, n.cluster)
	switch {
	case format.IsUnreadable(err):
		n.log.Warn("events may be repeated after a restart", "error", err)
	case err != nil:
		return err
	default:
		n.written = stored.encode()
	}
	n.ledger = stored
	return nil
}

// look queues the events that are due, and returns when to look again although nothing changes.
func (n *Notifier) look(ctx context.Context, snapshot engine.Snapshot) time.Time {
	before := maps.Clone(n.ledger.Told)
	events, again := n.tracker.look(ctx, snapshot, n.takeRepairs(), n.ledger.Told)
	for _, e := range events {
		for _, name := range slices.Sorted(maps.Keys(n.couriers)) {
			if n.couriers[name].wants(e) {
				e.To = append(e.To, name)
			}
		}
	}
	n.ledger.Queue = append(n.ledger.Queue, events...)
	n.changed = n.changed || len(events) > 0 || !maps.Equal(before, n.ledger.Told)
	n.trim()
	return again
}

func (n *Notifier) trim() {
	if lost := n.ledger.trim(time.Now()); lost > 0 {
		n.log.Warn("dropped events that could not be delivered", "events", lost)
		n.changed = true
	}
}

// write stores the ledger if it differs from the stored one, and returns the pause until the next write.
func (n *Notifier) write(ctx context.Context) time.Duration {
	encoded := n.ledger.encode()
	if n.written != "" && n.written != encoded {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), ledgerTimeout)
		defer cancel()
		if err := writeLedger(ctx, n.cluster, encoded); err != nil {
			n.log.Warn("cannot record which events were sent", "error", err)
			return ledgerTimeout
		}
		n.written = encoded
	}
	n.changed = false
	return time.Duration(len(encoded)) * writePausePerByte
}
