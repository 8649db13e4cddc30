package lease

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/client-go/util/retry"
)

// renewal identifies one write of the lease by its holder.
type renewal struct {
	holder string
	at     int64
}

func renewalOf(record *resourcelock.LeaderElectionRecord) renewal {
	return renewal{record.HolderIdentity, record.RenewTime.UnixMicro()}
}

// lock shows a lease as free when its holder is known to be dead, or was seen to let it expire.
// One goroutine at a time may use it.
type lock struct {
	resourcelock.Interface
	self    Holder
	refused chan error
	expired renewal
	// claimed is set by the first write, whose answer may get lost, and held once one has succeeded.
	claimed, held bool
	// renewed is when the last successful write was sent. Any goroutine may read it.
	renewed atomic.Pointer[time.Time]
}

func (l *lock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := l.Interface.Get(ctx)
	if err == nil && (renewalOf(record) == l.expired || l.self.outlives(ParseHolder(record.HolderIdentity))) {
		record.HolderIdentity, raw = "", append(raw, " (dead)"...)
	}
	return record, raw, l.check(err)
}

func (l *lock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.Interface.Create)
}

func (l *lock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.Interface.Update)
}

// fence fails once another process may have taken the lease. It goes by both clocks, because the
// monotonic one stands still while a laptop sleeps, and the other can be set back.
func (l *lock) fence() error {
	renewed := *l.renewed.Load()
	if max(time.Since(renewed), time.Since(renewed.Round(0))) > leaseDuration-RetryPeriod {
		return ErrLost
	}
	return nil
}

// write never renews a term that has lapsed. client-go would, if whoever held the lease meanwhile has
// released it, and that would lift the fence.
func (l *lock) write(ctx context.Context, record resourcelock.LeaderElectionRecord, send func(context.Context, resourcelock.LeaderElectionRecord) error) error {
	if l.held {
		if err := l.fence(); err != nil {
			return err
		}
	}
	err := send(ctx, record)
	if err == nil {
		l.renewed.Store(&record.RenewTime.Time)
	}
	l.claimed, l.held = true, l.held || err == nil
	return l.check(err)
}

func (l *lock) check(err error) error {
	if apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
		trySend(l.refused, fmt.Errorf("take the lease: %w", err))
	}
	return err
}

// release frees the lease if it is still this process's. If that fails, the lease expires.
func (l *lock) release() {
	if !l.claimed {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), renewDeadline/2)
	defer cancel()
	_ = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		record, _, err := l.Interface.Get(ctx)
		if err != nil || record.HolderIdentity != l.Identity() {
			return err
		}
		record.HolderIdentity, record.LeaseDurationSeconds, record.RenewTime = "", 1, metav1.Now()
		return l.Interface.Update(ctx, *record)
	})
}
