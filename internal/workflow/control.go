package workflow

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/object"
)

// suspendManager owns the spec.suspend that Suspend sets, so that Resume leaves one that a manifest or a person has set.
const suspendManager = "keelson-suspend"

func retryToken() string { return time.Now().UTC().Format(time.RFC3339Nano) }

func (s *Session) annotate(ctx context.Context, ref object.Ref, annotations map[string]string) error {
	_, err := s.Cluster.PatchMetadata(ctx, ref, metav1.ObjectMeta{Annotations: annotations})
	return err
}

// Retry asks for another attempt at an add-on.
func (s *Session) Retry(ctx context.Context, row engine.Row) error {
	return s.annotate(ctx, row.Ref, map[string]string{keelsonv1.AnnotationRetry: retryToken()})
}

// Suspend stops all changes to an add-on. Flux's kinds also get spec.suspend, for Flux's own command and controllers.
func (s *Session) Suspend(ctx context.Context, row engine.Row) error {
	err := s.annotate(ctx, row.Ref, map[string]string{keelsonv1.AnnotationSuspend: "true"})
	if err == nil && row.Object != nil && flux.HasSuspend(row.Ref.GroupKind()) {
		_, err = s.applySuspendField(ctx, row.Object, true, nil)
	}
	return err
}

// Resume undoes Suspend, and ends a rollback.
func (s *Session) Resume(ctx context.Context, row engine.Row) error {
	if ownsSuspendField(row.Object) {
		if _, err := s.applySuspendField(ctx, row.Object, false, nil); err != nil {
			return err
		}
	}
	annotations := map[string]string{keelsonv1.AnnotationSuspend: ""}
	if row.Object != nil && row.Object.Annotations[addon.AnnotationRollback] != "" {
		// The failures from before the rollback no longer count.
		annotations[addon.AnnotationRollback], annotations[keelsonv1.AnnotationRetry] = "", retryToken()
	}
	return s.annotate(ctx, row.Ref, annotations)
}

// asResumed returns an add-on's object as Resume would leave it, but for the annotation that overrides the stored one.
func (s *Session) asResumed(ctx context.Context, o *object.Object) (u *unstructured.Unstructured, err error) {
	u = o.ToUnstructured()
	if ownsSuspendField(o) {
		if u, err = s.applySuspendField(ctx, o, false, []string{metav1.DryRunAll}); err != nil {
			return nil, err
		}
	}
	unstructured.RemoveNestedField(u.Object, "metadata", "annotations", addon.AnnotationRollback)
	return u, unstructured.SetNestedField(u.Object, "false", "metadata", "annotations", keelsonv1.AnnotationSuspend)
}

func ownsSuspendField(o *object.Object) bool {
	return o != nil && slices.Contains(o.Managers, suspendManager)
}

// applySuspendField sets or withdraws spec.suspend. The UID keeps it from creating an object that has just been deleted.
func (s *Session) applySuspendField(ctx context.Context, o *object.Object, suspend bool, dryRun []string) (*unstructured.Unstructured, error) {
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(o.GroupVersionKind())
	u.SetName(o.Name)
	u.SetUID(o.UID)
	if suspend {
		u.Object["spec"] = map[string]any{addon.FieldSuspend: true}
	}
	client, err := s.Cluster.Client(o.Ref(), o.Version())
	if err == nil {
		u, err = client.Apply(ctx, o.Name, u, metav1.ApplyOptions{FieldManager: suspendManager, Force: true, DryRun: dryRun})
	}
	if err != nil {
		return nil, fmt.Errorf("update %s: %w", o.Ref(), err)
	}
	return u, nil
}
