package reconcile

import (
	"time"

	"github.com/keelson-dev/keelson/internal/fault"
)

// Retries start quickly and slow down. An error that needs a person is retried too, though later,
// since the person may mend it somewhere that Keelson does not watch.
const (
	firstRetry, slowestRetry           = 250 * time.Millisecond, time.Minute
	FirstStallRetry, slowestStallRetry = 5 * time.Second, 5 * time.Minute
)

// Backoff remembers an error until it is time to try again.
type Backoff struct {
	Err      error
	Failures int
	Until    time.Time
}

// Fail notes one more failure.
func (b *Backoff) Fail(err error) {
	first, slowest := firstRetry, slowestRetry
	if fault.IsStall(err) {
		first, slowest = FirstStallRetry, slowestStallRetry
	}
	b.Err, b.Until = err, time.Now().Add(min(first<<min(b.Failures, 16), slowest))
	b.Failures++
}

// Fail notes a failure, and asks for a reconcile when it may be tried again.
func (rc *Context) Fail(b *Backoff, err error) {
	b.Fail(err)
	rc.WakeAt(b.Until)
}

// Attempt runs work unless its last failure is too recent, and then returns that failure again.
func (rc *Context) Attempt(b *Backoff, work func() error) error {
	if err := rc.InBackoff(b); err != nil {
		return err
	}
	err := work()
	switch {
	case err == nil:
		*b = Backoff{}
	case !fault.IsWait(err) && rc.Ctx.Err() == nil:
		rc.Fail(b, err)
	}
	return err
}

// InBackoff returns the last failure while it is too early to try again.
func (rc *Context) InBackoff(b *Backoff) error {
	if b.Err == nil || !time.Now().Before(b.Until) {
		return nil
	}
	rc.WakeAt(b.Until)
	return b.Err
}

// First runs the checks in order, and returns the first error. Later ones are not run, and so
// subscribe to nothing.
func First(checks ...func() error) error {
	for _, check := range checks {
		if err := check(); err != nil {
			return err
		}
	}
	return nil
}
