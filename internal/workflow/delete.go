package workflow

import (
	"context"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/addon/addonset"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/operator"
	"github.com/keelson-dev/keelson/internal/plan"
	"github.com/keelson-dev/keelson/internal/preflight"
)

// DeleteRequest names what to remove: add-ons, or else everything that some manifests applied.
type DeleteRequest struct {
	Names []string
	// Options have the manifests, if there are no Names. With Explicit, their Namespace narrows Names,
	// and their Set is the only one to remove from.
	preflight.Options
	Explicit Explicit

	AllowDataLoss bool
}

// Delete is a removal that has been looked up, and of which nothing is written yet.
type Delete struct {
	session *Session
	request DeleteRequest
	rows    []engine.Row
	removal
	// loose lists the add-ons that are in no set.
	loose []object.Ref
	// planned is set once Plan has succeeded.
	planned *plan.Plan
}

// CheckDelete finds what a request would remove, and writes nothing.
func (s *Session) CheckDelete(ctx context.Context, request DeleteRequest) (*Delete, error) {
	snapshot, err := s.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	d := &Delete{session: s, request: request, rows: snapshot.Rows}
	if d.store, err = addonset.Open(ctx, s.Cluster); err != nil {
		return nil, err
	}
	if len(request.Names) > 0 {
		return d, d.selectByName()
	}
	return d, d.selectByFiles(ctx)
}

// Plan returns what Run would delete.
func (d *Delete) Plan(ctx context.Context) (*plan.Plan, error) {
	if d.planned != nil {
		return d.planned, nil
	}
	folder, err := preflight.Read(ctx, d.request.OnlyFor(nil))
	if err != nil {
		return nil, err
	}
	request, err := d.session.planRequest(ctx, folder)
	if err != nil {
		return nil, err
	}
	request.Removals, request.AllowDataLoss = d.sets, d.request.AllowDataLoss
	d.planned, err = plan.OfRemoval(ctx, request, d.loose)
	return d.planned, err
}

// Refusal returns why the removal cannot be carried through, or nil.
func (d *Delete) Refusal(ctx context.Context) error {
	planned, err := d.Plan(ctx)
	if err != nil {
		return nil //nolint:nilerr // Run says so, and the engine still asks the guard.
	}
	return refuse(planned.Refusals())
}

// Run removes the objects, dependants first. It returns those that were there to remove, and that no
// other set keeps. A refusal comes before the first write.
func (d *Delete) Run(ctx context.Context) ([]object.Ref, error) {
	if len(d.sets)+len(d.loose) == 0 {
		return nil, nil
	}
	named := slices.Clone(d.loose)
	for _, each := range d.sets {
		named = append(named, each.Objects...)
	}
	named = object.Union(named)
	planned, err := d.Plan(ctx)
	if err != nil {
		// What is broken must still be removable.
		d.session.report.Warning("cannot plan the deletions: " + err.Error())
		planned = &plan.Plan{Consent: named}
	}
	if err := refuse(planned.Refusals()); err != nil {
		return nil, err
	}
	var consent []object.Ref
	if d.request.AllowDataLoss {
		consent = planned.Consent
	}
	if err := operator.Prepare(ctx, d.session.Cluster, nil); err != nil {
		return nil, err
	}
	roots, err := d.start(ctx, consent)
	if err == nil {
		err = d.deleteLoose(ctx)
	}
	if err != nil {
		return nil, d.finish(ctx, nil, err)
	}
	d.session.reportHeirs(planned.Heirs)
	kept := slices.Collect(maps.Keys(planned.Heirs))
	rows, err := d.session.pursue(ctx, goal{
		roots: slices.Concat(roots, d.loose, setsOf(planned.Readers)), heirs: planned.Heirs,
		shown: func(row engine.Row) bool {
			return row.Set != nil || (isBelow(row.Lineage, named) && !isBelow(row.Lineage, kept))
		},
		reached: func(rows []engine.Row) (bool, error) {
			return removed(append(pending(rows, d.sets, planned.Readers), d.pendingLoose(rows)...))
		},
	})
	if err := d.finish(ctx, rows, err); err != nil {
		return nil, err
	}
	for _, ref := range object.Among(planned.Withdrawn, named) {
		d.session.report.Warning(ref.String() + " was adopted and has fields that others set, so only Keelson's fields were removed")
	}
	named = object.Without(named, planned.Withdrawn)
	return object.Without(object.Among(named, managed(d.rows)), kept), nil
}

// managed lists the add-ons that exist, and the inventories of the sets.
func managed(rows []engine.Row) (refs []object.Ref) {
	for _, row := range rows {
		if row.Object != nil {
			refs = append(refs, row.Ref)
		}
		if row.Set != nil {
			refs = append(refs, row.Set.Inventory...)
		}
	}
	return refs
}

// deleteLoose deletes the add-ons that are in no set. Their finalizers have the engine do the rest.
func (d *Delete) deleteLoose(ctx context.Context) error {
	c := d.session.Cluster
	for _, ref := range d.loose {
		if d.request.AllowDataLoss {
			consent := metav1.ObjectMeta{Annotations: map[string]string{keelsonv1.AnnotationAllowDataLoss: "true"}}
			if _, err := c.PatchMetadata(ctx, ref, consent); err != nil && !apierrors.IsNotFound(err) {
				return fmt.Errorf("delete %s: %w", ref, err)
			}
		}
		if err := c.Delete(ctx, ref, metav1.Preconditions{}); err != nil {
			return err
		}
	}
	return nil
}

func (d *Delete) pendingLoose(rows []engine.Row) (statuses []addon.Status) {
	for _, ref := range d.loose {
		if row := find(rows, ref); row != nil {
			status := row.Status
			status.Stalled = status.Stalled && row.Object != nil && row.Object.Deleting()
			statuses = append(statuses, status)
		}
	}
	return statuses
}
