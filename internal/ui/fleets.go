package ui

import (
	"context"
	"time"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fleet"
	"github.com/keelson-dev/keelson/internal/workflow"
)

// rollout is the clusters of one Rollout.
type rollout struct {
	ID       string         `json:"id"`
	Clusters []fleetCluster `json:"clusters"`
	// Unattended is set if no operator visits the clusters, whether or not one runs.
	Unattended bool `json:"unattended,omitempty"`
}

type fleetCluster struct {
	keelsonv1.RolloutCluster
	// Like is the state of an add-on whose colour and chip the cluster shares.
	Like           addon.State    `json:"like"`
	AwaitsApproval bool           `json:"awaitsApproval,omitempty"`
	Seen           fleet.Sighting `json:"seen"`
}

var likeState = map[keelsonv1.ClusterState]addon.State{
	keelsonv1.ClusterPending: addon.Waiting, keelsonv1.ClusterUnreachable: addon.Waiting,
	keelsonv1.ClusterApplying: addon.Progressing, keelsonv1.ClusterSoaking: addon.Progressing,
	keelsonv1.ClusterReady: addon.Ready, keelsonv1.ClusterDegraded: addon.Degraded,
	keelsonv1.ClusterFailed: addon.Failed, keelsonv1.ClusterLost: addon.Failed,
}

func (s *Server) rolloutsOf(seen workflow.Observation) (rollouts []rollout) {
	for _, row := range seen.Rows {
		var r keelsonv1.Rollout
		if row.Ref.Group != keelsonv1.GroupName || row.Ref.Kind != keelsonv1.RolloutKind || row.Object == nil || row.Object.Decode(&r) != nil {
			continue
		}
		var beats map[string]time.Time
		if r.Spec.Clusters.Placement != nil {
			// Without them the times are those of the Rollout's status.
			beats = s.heartbeats.get("", seen.Contact.Lost != "", func(ctx context.Context) (map[string]time.Time, error) {
				return fleet.Heartbeats(ctx, seen.Session.Cluster)
			}).Value
		}
		shown := rollout{ID: row.Ref.ID(), Clusters: []fleetCluster{}, Unattended: len(r.Spec.Clusters.Contexts) > 0}
		operatorRuns := seen.Contact.Holder == workflow.HolderOperator && seen.Contact.Lost == ""
		for _, c := range r.Status.Clusters {
			shown.Clusters = append(shown.Clusters, fleetCluster{
				RolloutCluster: c, Like: likeState[c.State], Seen: fleet.LastSeen(&r, c, beats[c.Name], operatorRuns),
				AwaitsApproval: r.Status.Phase == keelsonv1.RolloutAwaitingApproval && c.Wave == r.Status.Wave && c.State == keelsonv1.ClusterPending,
			})
		}
		rollouts = append(rollouts, shown)
	}
	return rollouts
}
