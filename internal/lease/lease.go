// Package lease lets one Keelson process at a time write to a cluster: it has the election, the fence
// that stops the writes of a lapsed term, and the handover from a command to an operator.
package lease

import (
	"context"
	"errors"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/object"
)

// ErrLost ends the work of a process that could not renew its lease.
var ErrLost = errors.New("lost the lease, so another Keelson may be working; nothing more was changed")

// Ref names the Lease.
var Ref = object.Ref{Group: coordinationv1.GroupName, Kind: "Lease", Namespace: keelsonv1.SystemNamespace, Name: "keelson"}

// CurrentHolder returns who works on the cluster now, if anybody does.
func CurrentHolder(ctx context.Context, c *cluster.Cluster) (Holder, bool, error) {
	lease, err := c.Typed.CoordinationV1().Leases(keelsonv1.SystemNamespace).Get(ctx, Ref.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return Holder{}, false, nil
	} else if err != nil || !IsLive(lease) {
		return Holder{}, false, err
	}
	holder := ParseHolder(*lease.Spec.HolderIdentity)
	return holder, !NewHolder(RoleCommand).outlives(holder), nil
}

// Exclusively runs work under the lease, once that is free. Whoever holds it meanwhile is told to waiting.
func Exclusively(ctx context.Context, c *cluster.Cluster, self Holder, waiting func(Holder), work func(context.Context) error) error {
	return runUnder(ctx, c, Ref, self, waiting, work)
}

// ExclusivelyNamed is Exclusively under a separate lease, for work that may run beside an operator.
func ExclusivelyNamed(ctx context.Context, c *cluster.Cluster, name string, self Holder, waiting func(Holder), work func(context.Context) error) error {
	named := Ref
	named.Name += "-" + name
	return runUnder(ctx, c, named, self, waiting, work)
}

func runUnder(ctx context.Context, c *cluster.Cluster, lease object.Ref, self Holder, waiting func(Holder), work func(context.Context) error) error {
	e, err := elect(c, lease, self, 0)
	if err != nil {
		return err
	}
	defer e.Resign()
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case err := <-e.Refused:
			return err
		case other := <-e.Others:
			waiting(other)
		case leading := <-e.Won:
			term, stop := e.WhileLeading(ctx, leading)
			defer stop()
			return work(term)
		}
	}
}

// IsLive reports whether a Lease has a holder and has not expired.
func IsLive(lease *coordinationv1.Lease) bool {
	duration := time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
	return ptr.Deref(lease.Spec.HolderIdentity, "") != "" && lease.Spec.RenewTime != nil && time.Since(lease.Spec.RenewTime.Time) < duration
}
