package workflow

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/addon/addonset"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/operator"
	"github.com/keelson-dev/keelson/internal/preflight"
)

// DeleteRequest names what to remove: add-ons, or else everything that some manifests applied.
type DeleteRequest struct {
	Names []string
	// Namespace narrows Names.
	Namespace string
	Files     preflight.Options

	AllowDataLoss bool
}

// Delete is a removal that has been looked up, and of which nothing is written yet.
type Delete struct {
	session *Session
	request DeleteRequest
	store   *addonset.Store
	rows    []engine.Row
	// refs are the add-ons and objects, and sets those AddonSets that go if they are left empty.
	refs []object.Ref
	sets []string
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

func (d *Delete) selectByName() error {
	chosen, err := Select(d.rows, d.request.Names, d.request.Namespace)
	for _, row := range chosen {
		switch {
		case row.Ref == addonset.Ref(row.Ref.Name):
			d.sets = append(d.sets, row.Ref.Name)
			if row.Set != nil {
				d.refs = append(d.refs, row.Set.Inventory...)
				for _, member := range row.Set.Members {
					d.refs = append(d.refs, member.Ref)
				}
			}
		case len(row.Lineage) > 1 && row.Lineage[1] != addonset.Ref(row.Lineage[1].Name):
			return fmt.Errorf("%s would be applied again by %s; remove it from there", row.Ref, row.Lineage[1])
		default:
			d.refs = append(d.refs, row.Ref)
		}
	}
	return err
}

func (d *Delete) selectByFiles(ctx context.Context) error {
	folder, err := preflight.Read(d.request.Files)
	if err != nil {
		return err
	}
	if err := d.session.reportProblems(folder.Problems); err != nil {
		return fmt.Errorf("%w; nothing was changed", err)
	}
	implied, err := folder.Implied(ctx)
	d.refs, d.sets = append(object.Refs(folder.Objects()), implied...), []string{d.request.Files.Set}
	return err
}

// Run removes the objects, dependants first. It returns those that were there to remove.
func (d *Delete) Run(ctx context.Context) ([]object.Ref, error) {
	present := presentAmong(d.refs, d.rows)
	if len(present) == 0 && !slices.ContainsFunc(d.sets, d.store.Has) {
		return nil, nil
	}
	if err := operator.Prepare(ctx, d.session.Cluster, nil); err != nil {
		return nil, err
	}
	sets, err := d.store.Remove(ctx, d.refs, d.sets, d.request.AllowDataLoss)
	if err != nil {
		return nil, err
	}
	var roots []object.Ref
	for _, name := range sets {
		roots = append(roots, addonset.Ref(name))
	}
	for _, row := range d.rows {
		if slices.Contains(d.refs, row.Ref) && len(row.Lineage) == 1 && row.Object != nil {
			if err := d.deleteLoose(ctx, row.Ref); err != nil {
				return nil, err
			}
			roots = append(roots, row.Ref)
		}
	}
	rows, err := d.session.pursue(ctx, goal{
		roots:   roots,
		shown:   func(row engine.Row) bool { return row.Set != nil || isBelow(row.Lineage, d.refs) },
		reached: func(rows []engine.Row) (bool, error) { return removed(d.refs, roots, rows) },
	})
	if err = errors.Join(err, closeStore(ctx, d.store, rows, err == nil)); err != nil {
		return nil, err
	}
	for _, name := range sets {
		if err := d.store.DeleteIfEmpty(ctx, name); err != nil {
			return nil, err
		}
	}
	return present, nil
}

// deleteLoose deletes an add-on that is in no set. Its finalizer has the engine do the rest.
func (d *Delete) deleteLoose(ctx context.Context, ref object.Ref) error {
	c := d.session.Cluster
	if d.request.AllowDataLoss {
		consent := metav1.ObjectMeta{Annotations: map[string]string{keelsonv1.AnnotationAllowDataLoss: "true"}}
		if _, err := c.PatchMetadata(ctx, ref, consent); err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("delete %s: %w", ref, err)
		}
	}
	return c.Delete(ctx, ref, metav1.Preconditions{})
}

// presentAmong returns those refs that are add-ons or members of a set, and exist.
func presentAmong(refs []object.Ref, rows []engine.Row) []object.Ref {
	var managed []object.Ref
	for _, row := range rows {
		if row.Object != nil {
			managed = append(managed, row.Ref)
		}
		if row.Set != nil {
			managed = append(managed, row.Set.Inventory...)
		}
	}
	refs = object.Union(refs)
	return object.Without(refs, object.Without(refs, managed))
}

// removed reports whether the objects are gone, or all that remain of them are stalled.
func removed(refs, roots []object.Ref, rows []engine.Row) (bool, error) {
	statuses := map[object.Ref]addon.Status{}
	for _, root := range roots {
		switch row := find(rows, root); {
		case row == nil:
		case row.State == addon.Checking:
			return false, nil
		case slices.Contains(refs, root):
			row.Stalled = row.Stalled && row.Object != nil && row.Object.Deleting()
			statuses[root] = row.Status
		case row.Set != nil:
			for _, member := range row.Set.Members {
				if slices.Contains(refs, member.Ref) {
					statuses[member.Ref] = member.Status
				}
			}
		}
	}
	for _, status := range statuses {
		if !status.Stalled {
			return false, nil
		}
	}
	if len(statuses) > 0 {
		return true, errStalled
	}
	return true, nil
}
