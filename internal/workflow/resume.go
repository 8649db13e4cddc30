package workflow

import (
	"context"
	"slices"

	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/plan"
	"github.com/keelson-dev/keelson/internal/preflight"
)

// PlanResumed returns what an add-on, with those below it, would change once neither keelson suspend nor
// keelson rollback holds it. rows are all add-ons of the cluster.
func (s *Session) PlanResumed(ctx context.Context, rows []engine.Row, ref object.Ref) (*plan.Plan, error) {
	return s.planStored(ctx, rows, ref, true)
}

// PlanRetried returns what an add-on, with those below it, would change if it were tried again.
func (s *Session) PlanRetried(ctx context.Context, rows []engine.Row, ref object.Ref) (*plan.Plan, error) {
	return s.planStored(ctx, rows, ref, false)
}

func (s *Session) planStored(ctx context.Context, rows []engine.Row, ref object.Ref, resumed bool) (*plan.Plan, error) {
	// The plan itself finds what becomes of an add-on that its set has dropped.
	var dropped []object.Ref
	var stored []*object.Object
	rows = within(rows, ref)
	for _, row := range rows {
		if row.Set == nil {
			continue
		}
		for _, member := range row.Set.Members {
			if member.Dropped {
				dropped = append(dropped, member.Ref)
			}
		}
	}
	for _, row := range rows {
		if row.Object == nil || isBelow(row.Lineage[:slices.Index(row.Lineage, ref)], dropped) {
			continue
		}
		o := row.Object
		if resumed && row.Ref == ref {
			u, err := s.asResumed(ctx, o)
			if err != nil {
				return nil, err
			}
			o = object.FromUnstructured(u)
		}
		stored = append(stored, o)
	}
	return s.planObjects(ctx, ref, stored, true)
}

// planObjects plans the next reconcile of stored add-ons, under the title of one of them.
func (s *Session) planObjects(ctx context.Context, ref object.Ref, stored []*object.Object, deletionsOnly bool) (*plan.Plan, error) {
	folder, err := preflight.CheckLive(ctx, preflight.Options{Frontends: s.Frontends, Helm: s.Helm, Cluster: s.Cluster}, stored)
	if err != nil {
		return nil, err
	}
	request, err := s.planRequest(ctx, folder)
	if err != nil {
		return nil, err
	}
	request.Set, request.DeletionsOnly = object.Ref{Name: ref.Name}, deletionsOnly
	return plan.OfStored(ctx, request)
}
