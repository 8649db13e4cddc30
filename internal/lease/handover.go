package lease

import (
	"context"
	"strings"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/cluster"
)

// annotationHandover on the lease is an operator's request to the command that holds it. It has both
// identities, the command's first, so that it means nothing to a later holder.
const annotationHandover = "keelson.dev/handover"

// RequestHandover asks the command that holds the lease to give it to an operator.
func RequestHandover(ctx context.Context, c *cluster.Cluster, from, to Holder) error {
	_, err := c.PatchMetadata(ctx, Ref, metav1.ObjectMeta{Annotations: map[string]string{annotationHandover: from.Identity() + " " + to.Identity()}})
	return err
}

// WatchForSuccessor stores the operator that asks self for the lease, if one does before ctx ends.
func WatchForSuccessor(ctx context.Context, c *cluster.Cluster, self Holder, successor *atomic.Pointer[Holder]) {
	// After a failure the command does all of its work itself.
	_ = c.Until(ctx, func(view *cluster.View, _ func()) (bool, error) {
		lease, err := view.Get(ctx, Ref)
		if lease == nil {
			return false, err
		}
		identity, asked := strings.CutPrefix(lease.Annotations[annotationHandover], self.Identity()+" ")
		if asked {
			successor.Store(new(ParseHolder(identity)))
		}
		return asked, nil
	})
}
