package notify

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"
)

const (
	sendTimeout              = 15 * time.Second
	firstRetry, slowestRetry = 500 * time.Millisecond, time.Minute
	// stopGrace is how long deliveries under way may hold up an operator that stops.
	stopGrace = 2 * time.Second
	// hungCalls bounds the connections to a destination that accepts them and never answers.
	hungCalls = 16
)

// courier delivers to one destination, one event at a time and in order.
type courier struct {
	destination
	busy bool
	// retryAt is pause after the last failure.
	retryAt time.Time
	pause   time.Duration
	calls   chan struct{}
}

// result is how one delivery ended.
type result struct {
	courier *courier
	event   *event
	err     error
}

// direct gives the courier its destination. A new address is tried at once.
func (c *courier) direct(d destination) {
	if c.calls == nil || c.address != d.address {
		c.retryAt, c.pause, c.calls = time.Time{}, 0, make(chan struct{}, hungCalls)
	}
	c.destination = d
}

// dispatch starts the deliveries that are due, and returns when the next retry is, or the zero time.
func (n *Notifier) dispatch(ctx context.Context) (again time.Time) {
	for _, c := range n.couriers {
		e := n.ledger.next(c.name)
		if c.busy || c.problem != nil || e == nil {
			continue
		}
		if time.Now().Before(c.retryAt) {
			again = earlier(again, c.retryAt)
			continue
		}
		c.busy = true
		d, calls := c.destination, c.calls
		go func() {
			sending, cancel := context.WithTimeout(context.WithoutCancel(ctx), sendTimeout)
			defer cancel()
			r := result{courier: c, event: e}
			if d.name == controllerName {
				r.err = sendFlux(sending, n.cluster, d.address, e)
			} else {
				r.err = sendShoutrrr(sending, d.address, e, calls)
			}
			select {
			case n.results <- r:
			case <-n.stopped:
			}
		}()
	}
	return again
}

// settle takes in the result of a delivery.
func (n *Notifier) settle(r result) {
	c := r.courier
	c.busy = false
	if n.couriers[c.name] != c {
		return
	}
	n.noteTrouble(c.name, cmp.Or(c.problem, r.err))
	if r.err == nil || isRejection(r.err) {
		r.event.To = slices.DeleteFunc(r.event.To, func(name string) bool { return name == c.name })
		c.pause, n.changed = 0, true
	} else {
		c.pause = min(max(2*c.pause, firstRetry), slowestRetry)
		c.retryAt = time.Now().Add(c.pause)
	}
	n.trim()
}

// noteTrouble records why a destination gets nothing, or with nil that it works. It logs only a change.
func (n *Notifier) noteTrouble(name string, err error) {
	switch previous := n.ledger.Troubles[name]; {
	case err == nil && previous != "":
		delete(n.ledger.Troubles, name)
		n.changed = true
	case err != nil && previous != err.Error():
		n.log.Warn("cannot deliver events", "destination", name, "error", err)
		n.ledger.Troubles[name], n.changed = err.Error(), true
	}
}

// stop records the deliveries that end within stopGrace, so that a successor does not repeat them.
func (n *Notifier) stop(ctx context.Context) {
	defer close(n.stopped)
	couriers, deadline := slices.Collect(maps.Values(n.couriers)), time.After(stopGrace)
	for waiting := true; waiting && slices.ContainsFunc(couriers, func(c *courier) bool { return c.busy }); {
		select {
		case r := <-n.results:
			n.settle(r)
		case <-deadline:
			waiting = false
		}
	}
	if n.changed {
		n.write(ctx)
	}
}
