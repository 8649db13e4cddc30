package fleet

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

const (
	ocmClusters = "cluster.open-cluster-management.io"
	// placementPatience is how long a Placement may take to select a cluster that is back. It leaves no
	// sign of having passed one over.
	placementPatience = 5 * time.Minute
)

var (
	placementKind   = schema.GroupKind{Group: ocmClusters, Kind: "Placement"}
	decisionKind    = schema.GroupKind{Group: ocmClusters, Kind: "PlacementDecision"}
	managedClusters = cluster.Query{Kind: schema.GroupKind{Group: ocmClusters, Kind: "ManagedCluster"}}
)

// statesInOutage are those that a cluster can have while it is down.
var statesInOutage = []keelsonv1.ClusterState{keelsonv1.ClusterUnreachable, keelsonv1.ClusterLost, keelsonv1.ClusterFailed, keelsonv1.ClusterDegraded}

// ErrUndecided means that a Placement's decisions are being rewritten, and say nothing yet of who has left.
var ErrUndecided = errors.New("the Placement's decisions do not add up to its numberOfSelectedClusters yet")

// placedClusters returns the clusters of a Placement, and those of the known ones that only an
// outage has taken out of it.
func placedClusters(ctx context.Context, hub *cluster.View, placement keelsonv1.PlacementReference, known []keelsonv1.RolloutCluster) (found []Cluster, err error) {
	candidates, err := decided(ctx, hub, placement)
	if err != nil {
		return nil, err
	}
	states := map[string]keelsonv1.ClusterState{}
	for _, c := range known {
		states[c.Name] = c.State
		if !candidates[c.Name] {
			candidates[c.Name] = false
		}
	}
	for name, placed := range candidates {
		o, err := hub.Find(ctx, managedClusters, object.NewRef(managedClusters.Kind, "", name))
		if err != nil {
			return nil, err
		}
		if o == nil || o.Deleting() {
			continue
		}
		away, back := outage(o)
		c := Cluster{Name: name, Labels: o.Labels, Away: away}
		// Dropping it meanwhile would forget its failure, or call the Rollout complete without it.
		if leaves := back.Add(placementPatience); !placed && away == "" && slices.Contains(statesInOutage, states[name]) && time.Now().Before(leaves) {
			c.Away, c.leaves = "it is available again, but the Placement has not selected it yet", leaves
		}
		if placed || c.Away != "" {
			found = append(found, c)
		}
	}
	return found, nil
}

func decided(ctx context.Context, hub *cluster.View, placement keelsonv1.PlacementReference) (map[string]bool, error) {
	ref := object.NewRef(placementKind, placement.Namespace, placement.Name)
	o, err := hub.Get(ctx, ref)
	if err != nil {
		return nil, err
	} else if o == nil {
		return nil, fault.WaitForMissing(ref)
	}
	var stored struct {
		Status struct {
			conditioned `json:",inline"`
			Selected    int `json:"numberOfSelectedClusters"`
		} `json:"status"`
	}
	decisions, err := hub.List(ctx, cluster.Query{Kind: decisionKind, Namespace: ref.Namespace, Labels: ocmClusters + "/placement=" + ref.Name})
	if err := errors.Join(err, o.Decode(&stored)); err != nil {
		return nil, err
	}
	if problem := defect(stored.Status.Conditions); problem != nil {
		return nil, fault.Waitf("%s can select no cluster: %s", ref, problem.Message)
	}
	names := map[string]bool{}
	for _, o := range decisions {
		var decision struct {
			Status struct {
				Decisions []struct {
					ClusterName string `json:"clusterName"`
				} `json:"decisions"`
			} `json:"status"`
		}
		if err := o.Decode(&decision); err != nil {
			return nil, err
		}
		for _, each := range decision.Status.Decisions {
			names[each.ClusterName] = true
		}
	}
	if len(names) != stored.Status.Selected {
		return nil, ErrUndecided
	}
	return names, nil
}

// defect returns the condition of a Placement whose decisions are empty whatever the clusters are, or nil.
func defect(conditions []metav1.Condition) *metav1.Condition {
	if c := meta.FindStatusCondition(conditions, "PlacementMisconfigured"); c != nil && c.Status == metav1.ConditionTrue {
		return c
	}
	if c := meta.FindStatusCondition(conditions, "PlacementSatisfied"); c != nil && (c.Reason == "NoManagedClusterSetBindings" || c.Reason == "NoIntersection") {
		return c
	}
	return nil
}

// outage says why the hub takes a ManagedCluster to be down, or else since when it has been available.
func outage(o *object.Object) (away string, back time.Time) {
	var managed struct {
		Spec struct {
			Taints []struct {
				Key string `json:"key"`
			} `json:"taints"`
		} `json:"spec"`
		Status conditioned `json:"status"`
	}
	if err := o.Decode(&managed); err != nil {
		return err.Error(), back
	}
	for _, taint := range managed.Spec.Taints {
		if word, ok := strings.CutPrefix(taint.Key, ocmClusters+"/"); ok && (word == "unreachable" || word == "unavailable") {
			return "the hub reports it as " + word, back
		}
	}
	available := meta.FindStatusCondition(managed.Status.Conditions, "ManagedClusterConditionAvailable")
	switch {
	case available == nil:
		return "", back
	case available.Status != metav1.ConditionTrue:
		return "the hub reports it as unavailable", back
	}
	return "", available.LastTransitionTime.Time
}
