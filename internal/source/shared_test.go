package source

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/keelson-dev/keelson/internal/must"
)

func TestSharedJobLivesWhileAnyoneWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s shared[int]
		var running context.Context
		run := func(ctx context.Context) (int, error) {
			running = ctx
			<-ctx.Done()
			return 0, ctx.Err()
		}
		var leave []context.CancelFunc
		for range 2 {
			ctx, cancel := context.WithCancel(t.Context())
			leave = append(leave, cancel)
			go func() {
				if _, err := s.do(ctx, "key", run); !errors.Is(err, context.Canceled) {
					t.Errorf("a caller that left got %v", err)
				}
			}()
			synctest.Wait()
		}
		for i, cancel := range leave {
			cancel()
			synctest.Wait()
			if stopped, last := running.Err() != nil, i == 1; stopped != last {
				t.Errorf("after caller %d left, stopped=%t", i, stopped)
			}
		}
	})
}

func TestSharedKeepsOnlySuccessAndOnlyForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := shared[int]{keep: time.Minute}
		wantFailure(t, errorOf(s.do(t.Context(), "key", func(context.Context) (int, error) { panic("bad input") })), 0, "bad input")
		runs := 0
		count := func(context.Context) (int, error) { runs++; return runs, nil }
		for _, want := range []int{1, 1, 2} {
			if got := must.Get(s.do(t.Context(), "key", count)); got != want {
				t.Errorf("got run %d, want %d", got, want)
			}
			time.Sleep(40 * time.Second)
		}
		time.Sleep(time.Minute)
		synctest.Wait()
		if len(s.jobs) != 0 {
			t.Error("a result stayed in memory")
		}
	})
}

func TestRetryPauses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var at []time.Time
		_, _ = retry(t.Context(), NewFetcher("").patience, func(context.Context) (int, error) {
			at = append(at, time.Now())
			f := fail(fleeting, "busy")
			if len(at) == 1 {
				f.retryAfter = 7 * time.Second
			}
			return 0, f
		})
		if len(at) != 4 || at[1].Sub(at[0]) != 7*time.Second || at[3].Sub(at[2]) <= at[2].Sub(at[1]) {
			t.Errorf("attempts at %v; want four, with Retry-After obeyed and growing pauses", at)
		}
	})
}
