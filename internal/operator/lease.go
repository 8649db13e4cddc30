package operator

import (
	"context"
	"errors"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/object"
)

const (
	leaseName     = "keelson"
	leaseDuration = 15 * time.Second
	renewDeadline = 10 * time.Second
	retryPeriod   = 2 * time.Second
)

// ErrLeaseLost ends the work of a process that could not renew its lease.
var ErrLeaseLost = errors.New("lost the lease, so another Keelson may be working; nothing more was changed")

var leaseRef = object.Ref{Group: coordinationv1.GroupName, Kind: "Lease", Namespace: keelsonv1.SystemNamespace, Name: leaseName}

// campaign competes for one term of the lease under which Keelson writes to a cluster.
type campaign struct {
	// won delivers a context that ends when the lease is lost.
	won chan context.Context
	// others delivers each other holder that is seen, and refused an error that no retry will mend.
	others  chan Holder
	refused chan error
	// resign stops competing, and releases the lease if it is held. All work must have ended.
	resign func()

	cluster *cluster.Cluster
	lease   object.Ref
	lock    *lock
}

// startCampaign makes its first attempt after a delay, which may be zero.
func startCampaign(c *cluster.Cluster, self Holder, delay time.Duration) (*campaign, error) {
	return campaignFor(c, leaseRef, self, delay)
}

func campaignFor(c *cluster.Cluster, lease object.Ref, self Holder, delay time.Duration) (*campaign, error) {
	// A client of its own, so that no queue of other requests delays a renewal.
	config := rest.CopyConfig(c.Config)
	config.Timeout = renewDeadline / 2
	client, err := coordinationclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	race := &campaign{won: make(chan context.Context, 1), others: make(chan Holder, 1), refused: make(chan error, 1), cluster: c, lease: lease}
	race.lock = &lock{self: self, refused: race.refused, Interface: &resourcelock.LeaseLock{
		LeaseMeta: metav1.ObjectMeta{Namespace: lease.Namespace, Name: lease.Name},
		Client:    client, LockConfig: resourcelock.ResourceLockConfig{Identity: self.Identity()},
	}}
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		for pause(ctx, delay) {
			race.attempt(ctx)
			if race.lock.held {
				return
			}
			// The watch may be a moment behind what the attempt saw.
			delay = glance
			if race.awaitVacancy(ctx) != nil {
				delay = retryPeriod
			}
		}
	}()
	race.resign = sync.OnceFunc(func() {
		cancel()
		<-ended
		race.lock.release()
	})
	return race, nil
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
func (race *campaign) attempt(ctx context.Context) {
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	// ReleaseOnCancel stays off: after a failed renewal it would free the lease before the work had stopped.
	leaderelection.RunOrDie(ctx, leaderelection.LeaderElectionConfig{
		Lock: race.lock, LeaseDuration: leaseDuration, RenewDeadline: renewDeadline, RetryPeriod: retryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(leading context.Context) { race.won <- leading },
			OnStoppedLeading: func() {},
			OnNewLeader: func(identity string) {
				if identity != race.lock.Identity() && identity != "" {
					giveUp()
				}
			},
		},
	})
}

// awaitVacancy watches the lease until it is released, its holder is dead, or it has gone unrenewed
// for its whole duration. Polling, as client-go does, would add seconds to each handover.
func (race *campaign) awaitVacancy(ctx context.Context) error {
	var last renewal
	var seen time.Time
	recheck := time.AfterFunc(0, func() {})
	defer func() { recheck.Stop() }()
	return race.lock.check(race.cluster.Until(ctx, func(view *cluster.View, wake func()) (bool, error) {
		var lease coordinationv1.Lease
		stored, err := view.Get(ctx, race.lease)
		if stored == nil || stored.Decode(&lease) != nil {
			return true, err
		}
		record := resourcelock.LeaseSpecToLeaderElectionRecord(&lease.Spec)
		holder, now := ParseHolder(record.HolderIdentity), renewalOf(record)
		if now.holder == "" || race.lock.self.outlives(holder) {
			return true, nil
		}
		if now.holder != last.holder {
			offer(race.others, holder)
		}
		if now != last {
			last, seen = now, time.Now()
		}
		if time.Since(seen) >= time.Duration(record.LeaseDurationSeconds)*time.Second {
			race.lock.expired = last
			return true, nil
		}
		recheck.Stop() // Neither expiry nor death makes an event.
		recheck = time.AfterFunc(retryPeriod/10, wake)
		return false, nil
	}))
}

func offer[T any](to chan T, value T) {
	select {
	case to <- value:
	default:
	}
}

// CurrentHolder returns who works on the cluster now, if anybody does.
func CurrentHolder(ctx context.Context, c *cluster.Cluster) (Holder, bool, error) {
	lease, err := c.Typed.CoordinationV1().Leases(keelsonv1.SystemNamespace).Get(ctx, leaseName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return Holder{}, false, nil
	} else if err != nil || !isLive(lease) {
		return Holder{}, false, err
	}
	holder := ParseHolder(*lease.Spec.HolderIdentity)
	return holder, !NewHolder(RoleCommand).outlives(holder), nil
}

// Exclusively runs work under the lease, once that is free. Whoever holds it meanwhile is told to waiting.
func Exclusively(ctx context.Context, c *cluster.Cluster, self Holder, waiting func(Holder), work func(context.Context) error) error {
	return underLease(ctx, c, leaseRef, self, waiting, work)
}

func underLease(ctx context.Context, c *cluster.Cluster, lease object.Ref, self Holder, waiting func(Holder), work func(context.Context) error) error {
	race, err := campaignFor(c, lease, self, 0)
	if err != nil {
		return err
	}
	defer race.resign()
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case err := <-race.refused:
			return err
		case other := <-race.others:
			waiting(other)
		case leading := <-race.won:
			term, stop := race.whileLeading(ctx, leading)
			defer stop()
			return work(term)
		}
	}
}

// whileLeading returns the context for work under the lease. A lost lease ends it, but that takes a
// while to notice, so each write is also checked as it leaves.
func (race *campaign) whileLeading(ctx, leading context.Context) (context.Context, func()) {
	var cancel context.CancelCauseFunc
	work, cancel := context.WithCancelCause(cluster.WithFence(ctx, func() error {
		err := race.lock.fence()
		if err != nil {
			cancel(err)
		}
		return err
	}))
	unhook := context.AfterFunc(leading, func() { cancel(ErrLeaseLost) })
	return work, func() {
		unhook()
		cancel(nil)
	}
}
