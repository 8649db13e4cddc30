package fleet

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/cluster"
)

// agentLease is what the agent of a ManagedCluster renews, in that cluster's namespace on the hub.
const agentLease = "managed-cluster-lease"

// Sighting says when a cluster was last seen, as far as the hub can tell: a visit that finds nothing new
// is not stored. At most one field is set, and none if nothing is known.
type Sighting struct {
	// At is the last answer on record, and Before the moment when the cluster was found not to answer.
	At     time.Time `json:"at,omitzero"`
	Before time.Time `json:"before,omitzero"`
	// EverySeconds is how often a running operator visits the cluster. A missed visit would change its state.
	EverySeconds int `json:"everySeconds,omitempty"`
}

// LastSeen tells of one cluster of a Rollout. heartbeat is zero unless Heartbeats has the cluster.
func LastSeen(r *keelsonv1.Rollout, c keelsonv1.RolloutCluster, heartbeat time.Time, operatorRuns bool) Sighting {
	visited := operatorRuns && r.Spec.Clusters.Secrets != nil
	switch {
	case r.Spec.Clusters.Placement != nil && !heartbeat.IsZero():
		return Sighting{At: heartbeat}
	case c.State == keelsonv1.ClusterUnreachable, c.State == keelsonv1.ClusterLost:
		return Sighting{Before: c.Since.Time}
	case c.State == keelsonv1.ClusterPending, c.State == keelsonv1.ClusterApplying && c.Message == "":
		return Sighting{} // These states begin without an answer.
	case visited && c.State == keelsonv1.ClusterReady:
		return Sighting{EverySeconds: int(restInterval.Seconds())}
	case visited && c.State == keelsonv1.ClusterSoaking:
		return Sighting{EverySeconds: int(watchInterval.Seconds())}
	}
	return Sighting{At: c.Since.Time}
}

// Heartbeats returns when the agent of each ManagedCluster last reported to the hub, by the cluster's name.
func Heartbeats(ctx context.Context, hub *cluster.Cluster) (map[string]time.Time, error) {
	leases, err := hub.Typed.CoordinationV1().Leases("").List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + agentLease})
	if err != nil {
		return nil, fmt.Errorf("read the leases of the clusters' agents: %w", err)
	}
	beats := map[string]time.Time{}
	for _, lease := range leases.Items {
		if lease.Spec.RenewTime != nil {
			beats[lease.Namespace] = lease.Spec.RenewTime.Time
		}
	}
	return beats, nil
}
