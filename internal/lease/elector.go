package lease

import (
	"context"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/object"
)

const (
	leaseDuration = 15 * time.Second
	renewDeadline = 10 * time.Second
	// RetryPeriod is the time between two attempts to take or renew the lease.
	RetryPeriod = 2 * time.Second
	// watchLag is how far a watch may be behind a direct read.
	watchLag = 20 * time.Millisecond
)

// Elector competes for one term of a lease.
type Elector struct {
	// Won delivers a context that ends when the lease is lost.
	Won chan context.Context
	// Others delivers each other holder that is seen, and Refused an error that no retry will fix.
	Others  chan Holder
	Refused chan error
	// Resign stops competing, and releases the lease if it is held. All work must have ended.
	Resign func()

	cluster *cluster.Cluster
	lease   object.Ref
	lock    *lock
}

// Elect starts to compete for the lease. It makes its first attempt after a delay, which may be zero.
func Elect(c *cluster.Cluster, self Holder, delay time.Duration) (*Elector, error) {
	return elect(c, Ref, self, delay)
}

func elect(c *cluster.Cluster, lease object.Ref, self Holder, delay time.Duration) (*Elector, error) {
	// A client of its own, so that no queue of other requests delays a renewal.
	config := rest.CopyConfig(c.Config)
	config.Timeout = renewDeadline / 2
	client, err := coordinationclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	e := &Elector{Won: make(chan context.Context, 1), Others: make(chan Holder, 1), Refused: make(chan error, 1), cluster: c, lease: lease}
	e.lock = &lock{self: self, refused: e.Refused, Interface: &resourcelock.LeaseLock{
		LeaseMeta: metav1.ObjectMeta{Namespace: lease.Namespace, Name: lease.Name},
		Client:    client, LockConfig: resourcelock.ResourceLockConfig{Identity: self.Identity()},
	}}
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		for pause(ctx, delay) {
			e.attempt(ctx)
			if e.lock.held {
				return
			}
			delay = watchLag
			if e.awaitVacancy(ctx) != nil {
				delay = RetryPeriod
			}
		}
	}()
	e.Resign = sync.OnceFunc(func() {
		cancel()
		<-ended
		e.lock.release()
	})
	return e, nil
}

// pause reports whether the time passed before ctx ended.
func pause(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}

// attempt returns once the lease is seen to be another's, or has been held and lost.
func (e *Elector) attempt(ctx context.Context) {
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	// ReleaseOnCancel stays off: after a failed renewal it would free the lease before the work had stopped.
	leaderelection.RunOrDie(ctx, leaderelection.LeaderElectionConfig{
		Lock: e.lock, LeaseDuration: leaseDuration, RenewDeadline: renewDeadline, RetryPeriod: RetryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(leading context.Context) { e.Won <- leading },
			OnStoppedLeading: func() {},
			OnNewLeader: func(identity string) {
				if identity != e.lock.Identity() && identity != "" {
					giveUp()
				}
			},
		},
	})
}

// awaitVacancy watches the lease until it is released, its holder is dead, or it has gone unrenewed
// for its whole duration. Polling, as client-go does, would add seconds to each handover.
func (e *Elector) awaitVacancy(ctx context.Context) error {
	var last renewal
	var seen time.Time
	recheck := time.AfterFunc(0, func() {})
	defer func() { recheck.Stop() }()
	return e.lock.check(e.cluster.Until(ctx, func(view *cluster.View, wake func()) (bool, error) {
		var lease coordinationv1.Lease
		stored, err := view.Get(ctx, e.lease)
		if stored == nil || stored.Decode(&lease) != nil {
			return true, err
		}
		record := resourcelock.LeaseSpecToLeaderElectionRecord(&lease.Spec)
		holder, now := ParseHolder(record.HolderIdentity), renewalOf(record)
		if now.holder == "" || e.lock.self.outlives(holder) {
			return true, nil
		}
		if now.holder != last.holder {
			trySend(e.Others, holder)
		}
		if now != last {
			last, seen = now, time.Now()
		}
		if time.Since(seen) >= time.Duration(record.LeaseDurationSeconds)*time.Second {
			e.lock.expired = last
			return true, nil
		}
		recheck.Stop() // Neither expiry nor death makes an event.
		recheck = time.AfterFunc(RetryPeriod/10, wake)
		return false, nil
	}))
}

func trySend[T any](to chan T, value T) {
	select {
	case to <- value:
	default:
	}
}

// WhileLeading returns the context for work under the lease. A lost lease ends it, but that takes a
// while to notice, so each write is also checked as it leaves.
func (e *Elector) WhileLeading(ctx, leading context.Context) (context.Context, func()) {
	var cancel context.CancelCauseFunc
	work, cancel := context.WithCancelCause(cluster.WithFence(ctx, func() error {
		err := e.lock.fence()
		if err != nil {
			cancel(err)
		}
		return err
	}))
	unhook := context.AfterFunc(leading, func() { cancel(ErrLost) })
	return work, func() {
		unhook()
		cancel(nil)
	}
}
