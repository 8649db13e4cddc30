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

// sender delivers to one destination, one event at a time and in order.
type sender struct {
	destination
	busy bool
	// retryAt is the time of the last failure plus pause.
	retryAt time.Time
	pause   time.Duration
	// calls has a value for each call of shoutrrr that has not returned.
	calls chan struct{}
}

// result is how one delivery ended.
type result struct {
	sender *sender
	event  *event
	err    error
}

// setDestination ends the back-off if the address is new.
func (s *sender) setDestination(d destination) {
	if s.calls == nil || s.address != d.address {
		s.retryAt, s.pause, s.calls = time.Time{}, 0, make(chan struct{}, hungCalls)
	}
	s.destination = d
}

// dispatch starts the deliveries that are due, and returns when the next retry is, or the zero time.
func (n *Notifier) dispatch(ctx context.Context) (again time.Time) {
	for _, s := range n.senders {
		e := n.state.next(s.name)
		if s.busy || s.problem != nil || e == nil {
			continue
		}
		if time.Now().Before(s.retryAt) {
			again = earlier(again, s.retryAt)
			continue
		}
		s.busy = true
		d, calls := s.destination, s.calls
		go func() {
			sending, cancel := context.WithTimeout(context.WithoutCancel(ctx), sendTimeout)
			defer cancel()
			r := result{sender: s, event: e}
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

// finishDelivery takes the event out of the destination's queue, or backs off.
func (n *Notifier) finishDelivery(r result) {
	s := r.sender
	s.busy = false
	if n.senders[s.name] != s {
		return
	}
	n.setError(s.name, cmp.Or(s.problem, r.err))
	if r.err == nil || isRejection(r.err) {
		r.event.To = slices.DeleteFunc(r.event.To, func(name string) bool { return name == s.name })
		s.pause, n.changed = 0, true
	} else {
		s.pause = min(max(2*s.pause, firstRetry), slowestRetry)
		s.retryAt = time.Now().Add(s.pause)
	}
	n.trim()
}

// setError records why a destination gets nothing, or with nil that it works. It logs only a change.
func (n *Notifier) setError(name string, err error) {
	switch previous := n.state.Errors[name]; {
	case err == nil && previous != "":
		delete(n.state.Errors, name)
		n.changed = true
	case err != nil && previous != err.Error():
		n.log.Warn("cannot deliver events", "destination", name, "error", err)
		n.state.Errors[name], n.changed = err.Error(), true
	}
}

// stop records the deliveries that end within stopGrace, so that a successor does not repeat them.
func (n *Notifier) stop(ctx context.Context) {
	defer close(n.stopped)
	senders, deadline := slices.Collect(maps.Values(n.senders)), time.After(stopGrace)
	for waiting := true; waiting && slices.ContainsFunc(senders, func(s *sender) bool { return s.busy }); {
		select {
		case r := <-n.results:
			n.finishDelivery(r)
		case <-deadline:
			waiting = false
		}
	}
	if n.changed {
		n.write(ctx)
	}
}
