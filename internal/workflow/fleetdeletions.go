package workflow

import (
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/keelson-dev/keelson/internal/fleet"
	"github.com/keelson-dev/keelson/internal/object"
)

// parallelClusters bounds the clusters that are planned at once.
const parallelClusters = 8

// FleetDeletions is what a revision of a Rollout would delete.
type FleetDeletions struct {
	// Planned has, by a cluster's name, what that cluster's own plan deletes, if anything.
	Planned map[string][]object.Ref
	// Unplanned names the clusters that could not be asked, and Pruned what the folder drops for them.
	Unplanned []string
	Pruned    []object.Ref
}

// Deletions returns what the Rollout would delete once it is stored.
func (f *FleetApply) Deletions(ctx context.Context) (*FleetDeletions, error) {
	return f.session.fleetDeletions(ctx, f.Plan, f.folder)
}

// UndoDeletions returns what going back to a Rollout's previous revision would delete.
func (s *Session) UndoDeletions(ctx context.Context, name string) (*FleetDeletions, error) {
	r, err := fleet.Store{Hub: s.Cluster}.Get(ctx, name)
	if err != nil {
		return nil, err
	}
	if err := fleet.Revert(r); err != nil {
		return nil, err
	}
	folder, err := fleet.ReadFolder(ctx, s.Cluster, r)
	if err != nil {
		return nil, err
	}
	hub := s.Cluster.NewView(func() {})
	defer hub.Close()
	clusters, err := fleet.Discover(ctx, hub, r)
	if err != nil {
		return nil, err
	}
	return s.fleetDeletions(ctx, fleet.NewPlan(r, clusters), folder)
}

func (s *Session) fleetDeletions(ctx context.Context, waves *fleet.Plan, folder *fleet.Folder) (*FleetDeletions, error) {
	found := &FleetDeletions{Planned: map[string][]object.Ref{}}
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(parallelClusters)
	for _, t := range waves.Targets {
		group.Go(func() error {
			deleted, err := s.clusterDeletions(ctx, waves, folder, t)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				found.Unplanned = append(found.Unplanned, t.Name)
			} else if len(deleted) > 0 {
				found.Planned[t.Name] = deleted
			}
			return ctx.Err()
		})
	}
	err := group.Wait()
	if err == nil && len(found.Unplanned) > 0 {
		slices.Sort(found.Unplanned)
		found.Pruned, err = fleet.Store{Hub: s.Cluster}.Pruned(ctx, waves.Rollout, folder)
	}
	return found, err
}

func (s *Session) clusterDeletions(ctx context.Context, waves *fleet.Plan, folder *fleet.Folder, t *fleet.Target) ([]object.Ref, error) {
	if waves.Rollout.Spec.Clusters.Placement != nil || t.Away != "" {
		return nil, errors.New("the hub cannot reach it")
	}
	ctx, disconnect := context.WithCancel(ctx)
	defer disconnect()
	config, err := t.Reach(ctx, s.Cluster, s.settings.Rollout.Context)
	if err != nil {
		return nil, err
	}
	delivery, problems := waves.Deliver(folder, t)
	if err := fleet.Explain(problems); err != nil {
		return nil, err
	}
	member := s.settings.memberSession(silent{})
	if err := member.Connect(ctx, config); err != nil {
		return nil, err
	}
	change, err := member.checkDelivery(ctx, delivery)
	if err != nil {
		return nil, err
	}
	planned, err := change.makePlan(ctx, true)
	if err != nil {
		return nil, err
	}
	return planned.Deleted(), nil
}
