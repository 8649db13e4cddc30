package fleet

import (
	"context"
	"errors"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

const ocmClusters = "cluster.open-cluster-management.io"

var (
	placementKind   = schema.GroupKind{Group: ocmClusters, Kind: "Placement"}
	decisionKind    = schema.GroupKind{Group: ocmClusters, Kind: "PlacementDecision"}
	managedClusters = cluster.Query{Kind: schema.GroupKind{Group: ocmClusters, Kind: "ManagedCluster"}}
)

// ErrUndecided means that a Placement's decisions are being rewritten, and say nothing yet of who has left.
var ErrUndecided = errors.New("the Placement's decisions do not add up to its numberOfSelectedClusters yet")

// placedClusters returns the clusters of a Placement, and those of the known ones that only an
// outage has taken out of it.
func placedClusters(ctx context.Context, hub *cluster.View, placement keelsonv1.PlacementReference, known []keelsonv1.RolloutCluster) (found []Cluster, err error) {
	candidates, err := decided(ctx, hub, placement)
	if err != nil {
		return nil, err
	}
	for _, c := range known {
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
		if away := outage(o); placed || away != "" {
			found = append(found, Cluster{Name: name, Labels: o.Labels, Away: away})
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
			Selected int `json:"numberOfSelectedClusters"`
		} `json:"status"`
	}
	decisions, err := hub.List(ctx, cluster.Query{Kind: decisionKind, Namespace: ref.Namespace, Labels: ocmClusters + "/placement=" + ref.Name})
	if err := errors.Join(err, o.Decode(&stored)); err != nil {
		return nil, err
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

// outage says why the hub takes a ManagedCluster to be down, or returns "".
func outage(o *object.Object) string {
	var managed struct {
		Spec struct {
			Taints []struct {
				Key string `json:"key"`
			} `json:"taints"`
		} `json:"spec"`
		Status conditioned `json:"status"`
	}
	if err := o.Decode(&managed); err != nil {
		return err.Error()
	}
	for _, taint := range managed.Spec.Taints {
		if word, ok := strings.CutPrefix(taint.Key, ocmClusters+"/"); ok && (word == "unreachable" || word == "unavailable") {
			return "the hub finds it " + word
		}
	}
	if c := meta.FindStatusCondition(managed.Status.Conditions, "ManagedClusterConditionAvailable"); c != nil && c.Status != metav1.ConditionTrue {
		return "the hub finds it unavailable"
	}
	return ""
}
