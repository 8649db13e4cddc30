package workflow

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/addon/addonset"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/fleet"
	"github.com/keelson-dev/keelson/internal/lease"
	"github.com/keelson-dev/keelson/internal/object"
)

// RunRollout works until a Rollout can go no further by itself, or watches the hub's operator do so.
// show is given the stored Rollout after each change.
func (s *Session) RunRollout(ctx context.Context, r *keelsonv1.Rollout, show func(*object.Object)) (status addon.Status, err error) {
	ref, byContexts := fleet.Ref(r.Name), len(r.Spec.Clusters.Contexts) > 0
	options, err := s.engineOptions(ctx)
	if err != nil {
		return status, err
	}
	// The hub may be one of the clusters, and its set is then the work of whoever holds its lease.
	options.Scope = func(lineage []object.Ref) bool {
		return lineage[0] == ref || (!byContexts && slices.Contains(lineage, addonset.Ref(r.Name)))
	}
	var failure error
	visit := func(snapshot engine.Snapshot) bool {
		row := snapshot.Find(ref)
		if row == nil || row.Object == nil {
			if !snapshot.Busy && row == nil {
				failure = fmt.Errorf("%s has been deleted", ref)
			}
			return failure != nil
		}
		status = row.Status
		if row.Object.Generation > r.Generation {
			failure = fmt.Errorf("another command has changed %s", ref)
		}
		show(row.Object)
		return failure != nil || (!snapshot.Busy && (row.Ready || row.Stalled || row.State == addon.Waiting || row.State == addon.Suspended))
	}
	waiting := func(other lease.Holder) { s.report.Note(other.String() + " holds the lease") }
	var led bool
	if byContexts {
		// No operator has the command's contexts, so this runs beside one.
		err = lease.ExclusivelyNamed(ctx, s.Cluster, "rollout-"+r.Name, s.self, waiting, func(term context.Context) error {
			return watch(term, engine.New(options), visit)
		})
	} else {
		led, err = runOrFollow(ctx, s.self, options, waiting, visit)
	}
	if led {
		s.report.Note("no operator is running on the hub, so nothing watches the fleet now; start one with keelson run")
	}
	return status, cmp.Or(failure, err)
}
