package workflow

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/lease"
)

// A watch on a server that has gone is only silent, so the server is asked every probeInterval. A loss
// shows after at most the sum of the two.
const probeInterval, probeTimeout = 2 * time.Second, 5 * time.Second

// Contact says how fresh what is known of a cluster is.
type Contact struct {
	// Answered is when the API server last answered. A cluster that is lost has been so since then.
	Answered time.Time `json:"answered"`
	// Lost says why the cluster cannot be read now, and is empty while it can.
	Lost string `json:"lost,omitempty"`
	// Holder is who had the lease at that answer.
	Holder HolderKind `json:"holder"`
}

// HolderKind says who holds Keelson's lease.
type HolderKind string

// The kinds of holder. HolderUnknown is for a user who may not read the lease.
const (
	HolderOperator HolderKind = "operator"
	HolderCommand  HolderKind = "command"
	HolderNobody   HolderKind = "nobody"
	HolderUnknown  HolderKind = "unknown"
)

// probe reads the lease over the connection that the watches use, so that it fails when they are cut off.
func probe(ctx context.Context, c *cluster.Cluster) (Contact, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	holder, held, err := lease.CurrentHolder(ctx, c)
	kind := HolderOperator
	switch {
	case apierrors.IsForbidden(err):
		// A server refuses also when its storage is down.
		kind, err = HolderUnknown, checkReady(ctx, c.Typed.Discovery().RESTClient())
	case !held:
		kind = HolderNobody
	case holder.Role == lease.RoleCommand:
		kind = HolderCommand
	}
	return Contact{Answered: time.Now(), Holder: kind}, err
}

// checkReady asks what every user may ask by default. A server that hides or refuses it has answered too.
func checkReady(ctx context.Context, client rest.Interface) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	err := client.Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
	switch {
	case apierrors.IsForbidden(err), apierrors.IsNotFound(err):
		return nil
	case apierrors.IsInternalError(err):
		return errors.New("the API server is not ready") // Its own answer lists dozens of checks.
	}
	return err
}

// describeLoss leaves out the request that happened to fail.
func describeLoss(err error) string {
	var request *url.Error
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Sprintf("the API server does not answer within %s", probeTimeout)
	case apierrors.IsUnauthorized(err):
		return "the API server no longer accepts your credentials"
	case errors.As(err, &request):
		return request.Err.Error()
	}
	return err.Error()
}
