package fleet

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
)

func TestLastSeen(t *testing.T) {
	since, beat := time.Unix(1000, 0), time.Unix(2000, 0)
	var contexts, secrets, placed keelsonv1.Rollout
	secrets.Spec.Clusters.Secrets, placed.Spec.Clusters.Placement = &keelsonv1.ClusterSecrets{}, &keelsonv1.PlacementReference{}
	for name, c := range map[string]struct {
		rollout   *keelsonv1.Rollout
		state     keelsonv1.ClusterState
		heartbeat time.Time
		operator  bool
		want      Sighting
	}{
		"an agent's lease":                {&placed, keelsonv1.ClusterReady, beat, false, Sighting{At: beat}},
		"the lease of a silent agent":     {&placed, keelsonv1.ClusterUnreachable, beat, true, Sighting{At: beat}},
		"no lease that may be read":       {&placed, keelsonv1.ClusterReady, time.Time{}, true, Sighting{At: since}},
		"the lease of a namesake":         {&secrets, keelsonv1.ClusterReady, beat, false, Sighting{At: since}},
		"visited by an operator":          {&secrets, keelsonv1.ClusterReady, time.Time{}, true, Sighting{EverySeconds: 600}},
		"soaking":                         {&secrets, keelsonv1.ClusterSoaking, time.Time{}, true, Sighting{EverySeconds: 30}},
		"no operator visits a context":    {&contexts, keelsonv1.ClusterReady, time.Time{}, true, Sighting{At: since}},
		"a failed cluster is not visited": {&secrets, keelsonv1.ClusterFailed, time.Time{}, true, Sighting{At: since}},
		"a degraded one may be down":      {&secrets, keelsonv1.ClusterDegraded, time.Time{}, true, Sighting{At: since}},
		"unreachable":                     {&secrets, keelsonv1.ClusterUnreachable, time.Time{}, true, Sighting{Before: since}},
		"lost":                            {&contexts, keelsonv1.ClusterLost, time.Time{}, false, Sighting{Before: since}},
		"pending":                         {&secrets, keelsonv1.ClusterPending, time.Time{}, true, Sighting{}},
		"given its turn":                  {&secrets, keelsonv1.ClusterApplying, time.Time{}, true, Sighting{}},
	} {
		cluster := keelsonv1.RolloutCluster{State: c.state, Since: metav1.NewTime(since)}
		if got := LastSeen(c.rollout, cluster, c.heartbeat, c.operator); got != c.want {
			t.Errorf("%s: %+v, want %+v", name, got, c.want)
		}
	}
}
