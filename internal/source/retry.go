package source

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"oras.land/oras-go/v2/registry"
)

// patience says how long a server is waited for.
type patience struct {
	attempts   int
	firstPause time.Duration // doubles with each attempt
	maxPause   time.Duration // a longer Retry-After ends the attempts
	stall      time.Duration // allowed for each minProgress bytes
	brief      time.Duration // allowed for a first sign of life, where the cache can stand in
	total      time.Duration // for one download with all its attempts
}

// retry runs attempt until it succeeds or fails in a way that is not fleeting.
func retry[T any](ctx context.Context, p patience, attempt func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, p.total, fail(unreachable, "the download did not end within %s; check the server and the network", p.total))
	defer cancel()
	for n, pause := 1, p.firstPause; ; n, pause = n+1, 2*pause {
		result, err := attempt(ctx)
		f, ok := errors.AsType[*failure](err)
		if !ok || f.traits&fleeting == 0 || n == p.attempts || f.retryAfter > p.maxPause {
			return result, err
		}
		select {
		case <-time.After(max(f.retryAfter, pause+rand.N(pause/2+1))):
		case <-ctx.Done():
			return result, interrupted(ctx)
		}
	}
}

// Briefly is for a request that the cache can answer too. Its context ends after a few seconds, unless the
// server at the address has sent something by then. A slow download therefore goes on.
func (f *Fetcher) Briefly(ctx context.Context, address string) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	var host string
	if u, err := url.Parse(strings.TrimSpace(address)); err == nil {
		host = registry.Reference{Registry: u.Host}.Host()
	}
	heard := f.activity.of(host)
	before := heard.Load()
	timer := time.AfterFunc(f.patience.brief, func() {
		if heard.Load() == before {
			cancel(fail(unreachable, "the server sent nothing for %s; check the server and the proxy", f.patience.brief))
		}
	})
	return ctx, func() {
		timer.Stop()
		cancel(nil)
	}
}

// activity counts the responses of each host and the reads of their bodies. It is by host and not by
// request, since callers share downloads.
type activity struct{ hosts sync.Map }

func (a *activity) of(host string) *atomic.Int64 {
	count, _ := a.hosts.LoadOrStore(host, new(atomic.Int64))
	return count.(*atomic.Int64)
}

// minProgress is how much a server must send to count as alive, so that
// trickling bytes does not keep a download going.
const minProgress = 16 << 10

// A watchdog cancels its context when an exchange stalls.
type watchdog struct {
	ctx      context.Context
	cancel   context.CancelCauseFunc
	timer    *time.Timer
	stall    time.Duration
	progress int
}

func newWatchdog(ctx context.Context, stall time.Duration) *watchdog {
	w := &watchdog{stall: stall}
	w.ctx, w.cancel = context.WithCancelCause(ctx)
	w.timer = time.AfterFunc(stall, func() {
		w.cancel(fail(unreachable, "the server sent little or nothing for %s; check the server and the proxy", stall))
	})
	return w
}

func (w *watchdog) stop() {
	w.timer.Stop()
	w.cancel(nil)
}

// read reads from r, notes the progress and explains a failure.
func (w *watchdog) read(r io.Reader, p []byte) (int, error) {
	n, err := r.Read(p)
	if w.progress += n; w.progress >= minProgress {
		w.progress = 0
		w.timer.Reset(w.stall)
	}
	if err != nil && err != io.EOF { //nolint:errorlint // Readers return io.EOF bare.
		err = networkFailure(w.ctx, err)
	}
	return n, err
}

// readAtMost reads all of r. A declared size past the limit is refused unread; -1 means unknown.
func readAtMost(r io.Reader, declared, limit int64, what string) ([]byte, error) {
	if declared > limit {
		return nil, tooLarge(what, limit)
	}
	data, err := io.ReadAll(io.LimitReader(r, limit+1))
	if int64(len(data)) > limit {
		return nil, tooLarge(what, limit)
	}
	return data, err
}
