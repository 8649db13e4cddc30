package fleet

import (
	"testing"
	"time"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
)

func TestADepartureMustLast(t *testing.T) {
	var r keelsonv1.Rollout
	r.Spec.Clusters.Placement = &keelsonv1.PlacementReference{Name: "all"}
	r.Status.Clusters = []keelsonv1.RolloutCluster{{Name: "a"}, {Name: "b"}}
	start, a, b := time.Unix(1000, 0), Cluster{Name: "a"}, Cluster{Name: "b"}
	var d Departures
	for _, step := range []struct {
		second int
		found  []Cluster
		name   string
		until  int
	}{
		{0, []Cluster{a, b}, "", 0},
		{1, []Cluster{a}, "b", 16},
		{10, []Cluster{a, b}, "", 0},
		{20, []Cluster{a}, "b", 35},
		{34, []Cluster{a}, "b", 35},
		{35, []Cluster{a}, "", 0},
		{36, nil, "a", 51},
		{51, nil, "", 0},
	} {
		name, until := d.Unconfirmed(&r, step.found, start.Add(time.Duration(step.second)*time.Second))
		if name != step.name || (name != "" && until.Sub(start) != time.Duration(step.until)*time.Second) {
			t.Errorf("at %d s: %q until %s, want %q until %d s", step.second, name, until.Sub(start), step.name, step.until)
		}
	}
}
