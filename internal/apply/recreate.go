package apply

import (
	"context"
	"fmt"

	jsonpatch "github.com/evanphx/json-patch/v5"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// MergeOrRecreate is Merge for an object that may be deleted and made again, with what its other
// writers put in it, when the patch changes an immutable field.
func (a Applier) MergeOrRecreate(ctx context.Context, patch, live *object.Object) error {
	refusal := a.Merge(ctx, patch, live)
	if refusal == nil || live == nil {
		return refusal
	}
	before, _ := live.MarshalJSON()
	changes, _ := patch.MarshalJSON()
	after, err := jsonpatch.MergePatch(before, changes)
	replacement := &unstructured.Unstructured{}
	if err != nil || replacement.UnmarshalJSON(after) != nil {
		return refusal
	}
	replacement.SetUID("")
	replacement.SetResourceVersion("")
	if !a.OnlyImmutable(ctx, replacement, refusal) {
		return refusal
	}
	// The object has other writers and no marks, so only the guard's check for data applies.
	pruner := Pruner{Cluster: a.Cluster, Claimant: Unclaimed, AllowDataLoss: a.AllowDataLoss}.Batch()
	if loss, err := pruner.findLoss(ctx, live); err != nil {
		return err
	} else if loss != nil && !pruner.Consents(loss.Ref) {
		return fault.Stallf("cannot be recreated to change an immutable field: %w", loss)
	}
	if err := pruner.send(ctx, patch.Ref(), live); err != nil {
		return fmt.Errorf("delete %s, to change its immutable field: %w", patch.Ref(), err)
	}
	_, err = a.Create(ctx, object.FromUnstructured(replacement))
	return err
}

// OnlyImmutable reports whether u was refused for changing an immutable field, and would be
// accepted as a new object. Otherwise deleting the old one would lose it for nothing.
func (a Applier) OnlyImmutable(ctx context.Context, u *unstructured.Unstructured, refusal error) bool {
	return apierrors.IsInvalid(refusal) && fault.SaysImmutable(refusal.Error()) && apierrors.IsAlreadyExists(a.DryRunCreate(ctx, u))
}

// DryRunCreate returns the server's answer to u as a new object. Validation and admission come before the name is found taken.
func (a Applier) DryRunCreate(ctx context.Context, u *unstructured.Unstructured) error {
	client, err := a.Cluster.Client(object.RefOf(u), u.GroupVersionKind().Version)
	if err == nil {
		_, err = client.Create(ctx, u, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}, FieldManager: a.Owner.Manager})
	}
	return err
}
