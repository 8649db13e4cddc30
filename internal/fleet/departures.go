package fleet

import (
	"time"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
)

// rewriteTime is how long a hub may take to rewrite the decisions of a Placement. It writes them one
// by one, so a cluster that moves to another is in none for a moment, even while their count is right.
const rewriteTime = 15 * time.Second

// Departures holds since when each cluster of a Rollout's status has been missing from its Placement.
// A process that forgets them only waits longer.
type Departures map[string]time.Time

// Unconfirmed names a missing cluster that may only be moving between decisions, and says when that is
// known. Nothing may change until then, or a failure would be forgotten with its cluster.
func (d *Departures) Unconfirmed(r *keelsonv1.Rollout, found []Cluster, now time.Time) (name string, until time.Time) {
	earlier := *d
	*d = Departures{}
	if r.Spec.Clusters.Placement == nil {
		return "", until
	}
	present := map[string]bool{}
	for _, c := range found {
		present[c.Name] = true
	}
	for _, c := range r.Status.Clusters {
		if present[c.Name] {
			continue
		}
		since, known := earlier[c.Name]
		if !known {
			since = now
		}
		(*d)[c.Name] = since
		if end := since.Add(rewriteTime); end.After(now) && end.After(until) {
			name, until = c.Name, end
		}
	}
	return name, until
}
