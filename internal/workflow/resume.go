package workflow

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/plan"
	"github.com/keelson-dev/keelson/internal/preflight"
)

// PlanResumed returns what an add-on, with those below it, would change once keelson suspend no longer
// holds it. rows are all add-ons of the cluster.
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
		u := row.Object.ToUnstructured()
		if resumed && row.Ref == ref {
			u.SetAnnotations(labels.Merge(u.GetAnnotations(), labels.Set{keelsonv1.AnnotationSuspend: "false"}))
		}
		stored = append(stored, object.FromUnstructured(u))
	}
	folder, err := preflight.CheckLive(ctx, preflight.Options{Frontends: s.Frontends, Helm: s.Helm, Cluster: s.Cluster}, stored)
	if err != nil {
		return nil, err
	}
	request, err := s.planRequest(ctx, folder)
	if err != nil {
		return nil, err
	}
	request.Set, request.DeletionsOnly = object.Ref{Name: ref.Name}, true
	return plan.OfStored(ctx, request)
}
