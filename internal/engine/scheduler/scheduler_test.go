package scheduler

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/object"
)

var a, b = object.Ref{Kind: "Addon", Name: "a"}, object.Ref{Kind: "Addon", Name: "b"}

type worker func(context.Context) Result

func (w worker) Reconcile(ctx context.Context) Result { return w(ctx) }
func (worker) Stop(context.Context)                   {}

// fixture runs a scheduler on a fake clock, and counts the reconciles that have begun.
type fixture struct {
	*Scheduler
	t              *testing.T
	begun, workers atomic.Int32
}

func run(t *testing.T, limit int, reconcile func(context.Context, object.Ref) Result, test func(f *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{t: t}
		options := Options{OnChange: func() {}, NewWorker: func(ref object.Ref) Worker {
			f.workers.Add(1)
			return worker(func(ctx context.Context) Result {
				f.begun.Add(1)
				return reconcile(ctx, ref)
			})
		}}
		if limit > 0 {
			options.Limits = map[schema.GroupKind]int{a.GroupKind(): limit}
		}
		f.Scheduler = New(options)
		test(f)
		f.Stop()
	})
}

func (f *fixture) after(d time.Duration, begun int32, busy bool) {
	f.t.Helper()
	time.Sleep(d)
	synctest.Wait()
	if f.begun.Load() != begun || f.Busy() != busy {
		f.t.Fatalf("%d reconciles have begun and busy is %v, want %d and %v", f.begun.Load(), f.Busy(), begun, busy)
	}
}

func takesASecond(result Result) func(context.Context, object.Ref) Result {
	return func(context.Context, object.Ref) Result {
		time.Sleep(time.Second)
		return result
	}
}

func TestNothingRunsBeforeTheStartOrAfterTheStop(t *testing.T) {
	run(t, 0, takesASecond(Result{}), func(f *fixture) {
		f.Add(a)
		f.after(time.Hour, 0, true)
		f.Start(f.t.Context())
		f.after(0, 1, true)
		f.Wake(a)
		if workers := f.Stop(); len(workers) != 1 {
			f.t.Errorf("%d workers are left to stop", len(workers))
		}
		f.after(time.Hour, 1, true)
	})
}

func TestWakesDuringAReconcileShareTheNextOne(t *testing.T) {
	run(t, 0, takesASecond(Result{Pause: time.Second}), func(f *fixture) {
		f.Start(f.t.Context())
		f.Add(a)
		f.after(0, 1, true)
		f.Wake(a)
		f.Wake(a)
		f.after(1500*time.Millisecond, 1, true)
		f.Wake(a)
		f.after(time.Second, 2, true)
		f.after(time.Hour, 2, false)
	})
}

func TestOnlyTheLastReconcilesTimerCounts(t *testing.T) {
	run(t, 0, func(context.Context, object.Ref) Result { return Result{Again: time.Now().Add(time.Minute)} }, func(f *fixture) {
		f.Start(f.t.Context())
		f.Add(a)
		f.after(30*time.Second, 1, false)
		f.Wake(a)
		f.after(59*time.Second, 2, false)
		f.after(time.Second, 3, false)
	})
}

func TestAStuckAddonDelaysNoOtherAndIsPreempted(t *testing.T) {
	var cause atomic.Value
	stuck := func(ctx context.Context, ref object.Ref) Result {
		if ref == a && cause.Load() == nil {
			<-ctx.Done()
			cause.Store(context.Cause(ctx))
		}
		return Result{}
	}
	run(t, 0, stuck, func(f *fixture) {
		f.Start(f.t.Context())
		f.Add(a)
		f.Add(b)
		f.after(0, 2, true)
		f.Wake(a)
		f.after(time.Hour, 2, true)
		f.Preempt(a)
		f.after(PreemptAfter-time.Millisecond, 2, true)
		f.after(time.Millisecond, 3, false)
		if err, _ := cause.Load().(error); !errors.Is(err, ErrSuperseded) {
			f.t.Errorf("it was cancelled with %v", err)
		}
	})
}

func TestALimitBoundsAKind(t *testing.T) {
	run(t, 1, takesASecond(Result{}), func(f *fixture) {
		f.Start(f.t.Context())
		f.Add(a)
		f.Add(b)
		f.after(0, 1, true)
		f.after(time.Second, 2, true)
		f.after(time.Second, 2, false)
	})
}

func TestARemovedAddonIsForgotten(t *testing.T) {
	run(t, 0, takesASecond(Result{}), func(f *fixture) {
		f.Start(f.t.Context())
		f.Add(a)
		f.after(0, 1, true)
		f.Wake(a)
		f.Remove(a)
		f.Wake(a)
		f.after(time.Hour, 1, false)
		f.Add(a)
		f.after(time.Hour, 2, false)
		if f.workers.Load() != 2 {
			f.t.Error("an add-on that came back got its predecessor's worker")
		}
	})
}
