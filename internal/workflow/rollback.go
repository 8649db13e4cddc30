package workflow

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/operator"
	"github.com/keelson-dev/keelson/internal/plan"
)

// Rollback is the request to take one add-on's release back to a revision, and to hold it there.
type Rollback struct {
	session *Session
	row     engine.Row
	// Revision is the one that is restored.
	Revision int
}

// NewRollback checks that an add-on can be rolled back. A revision of zero is the last one that worked, or the one
// at which the add-on is held already.
func (s *Session) NewRollback(row engine.Row, revision int) (*Rollback, error) {
	switch {
	case row.Object == nil || row.Reason == addon.ReasonUnwritten:
		return nil, fmt.Errorf("%s has a change that its set has not applied yet; wait for that first", row.Ref)
	case row.Object.Deleting():
		return nil, fmt.Errorf("%s is being deleted", row.Ref)
	case row.State == addon.Ignored:
		return nil, fmt.Errorf("%s is ignored: %s", row.Ref, row.Message)
	case row.Set != nil:
		return nil, fmt.Errorf("%s has no Helm release; to go back, apply or commit its earlier manifests", row.Ref)
	case row.ServedBy != "":
		return nil, fmt.Errorf("%s is served by %s, which would undo a rollback; see: keelson takeover", row.Ref, row.ServedBy)
	case row.Release == nil:
		return nil, fmt.Errorf("%s has no Helm release that can be read from here", row.Ref)
	}
	revision = cmp.Or(revision, row.Release.Spec.RollbackTo, row.Release.Record.PreviousRevision())
	if revision == 0 {
		return nil, fmt.Errorf("%s has no earlier revision that worked; see: keelson history %s", row.Ref, row.Ref.Name)
	}
	if err := row.Release.Installed.CheckRollback(revision); err != nil {
		return nil, fmt.Errorf("%w; see: keelson history %s", err, row.Ref.Name)
	}
	return &Rollback{session: s, row: row, Revision: revision}, nil
}

// Plan returns what the rollback would change.
func (r *Rollback) Plan(ctx context.Context) (*plan.Plan, error) {
	u := r.row.Object.ToUnstructured()
	err := unstructured.SetNestedField(u.Object, addon.RollbackAnnotation(r.row.Object, r.Revision), "metadata", "annotations", addon.AnnotationRollback)
	if err != nil {
		return nil, err
	}
	return r.session.planObjects(ctx, r.row.Ref, []*object.Object{object.FromUnstructured(u)}, false)
}

// Refusal returns why a planned rollback would fail. An object that the guard keeps is no reason.
func (r *Rollback) Refusal(planned *plan.Plan) error {
	var reasons []error
	for _, a := range planned.Addons {
		for _, risk := range a.Risks {
			if risk.Fails() && !risk.KeepsObject() {
				reasons = append(reasons, fmt.Errorf("%s: %s", risk.Object, risk.Message))
			}
		}
	}
	if len(reasons) == 0 {
		return nil
	}
	return fmt.Errorf("the rollback would fail, so nothing was changed: %w", errors.Join(reasons...))
}

// Run records the request, and works until the release is rolled back and healthy. It returns the add-on's row.
func (r *Rollback) Run(ctx context.Context) ([]engine.Row, error) {
	s, ref, o := r.session, r.row.Ref, r.row.Object
	if err := operator.Prepare(ctx, s.Cluster, nil); err != nil {
		return nil, err
	}
	// With the retry, no earlier status is taken for the result.
	annotations := map[string]string{addon.AnnotationRollback: addon.RollbackAnnotation(o, r.Revision), keelsonv1.AnnotationRetry: retryToken()}
	if _, err := s.Cluster.PatchMetadata(ctx, ref, metav1.ObjectMeta{UID: o.UID, Annotations: annotations}); err != nil {
		return nil, err
	}
	rows, err := s.pursue(ctx, goal{roots: []object.Ref{ref}, reached: r.reached})
	return within(rows, ref), err
}

func (r *Rollback) reached(rows []engine.Row) (bool, error) {
	row := find(rows, r.row.Ref)
	if row == nil || row.Object == nil {
		return true, fmt.Errorf("%s has been deleted", r.row.Ref)
	}
	if revision, _, _ := addon.RollbackOf(row.Object); revision != r.Revision {
		return true, fmt.Errorf("%s was changed or resumed meanwhile, so it is not held at revision %d", row.Ref, r.Revision)
	}
	if row.Shown() == addon.RolledBack {
		// An operator reports that only once it has pruned what the revision lacks.
		return !addon.RetryPending(row.Object) && addon.StoredOutcome(row.Object).Shown() == addon.RolledBack, nil
	}
	if row.Stalled {
		return true, errStalled
	}
	return false, nil
}
