package apply

import (
	"context"
	"fmt"

	jsonpatch "github.com/evanphx/json-patch/v5"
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
	successor := &unstructured.Unstructured{}
	if err != nil || successor.UnmarshalJSON(after) != nil {
		return refusal
	}
	successor.SetUID("")
	successor.SetResourceVersion("")
	if !a.OnlyImmutable(ctx, successor, refusal) {
		return refusal
	}
	// The object has other writers and no marks, so only the guard's check for data applies.
	pruner := Pruner{Cluster: a.Cluster, Claimant: Unclaimed, AllowDataLoss: a.AllowDataLoss}.Batch()
	if loss, err := pruner.findLoss(ctx, live); err != nil {
		return err
	} else if loss != nil && !pruner.Consents(loss.Ref) {
		return fault.Stallf("cannot be recreated for its immutable field: %w", loss)
	}
	if err := pruner.send(ctx, patch.Ref(), live); err != nil {
		return fmt.Errorf("delete %s, to change its immutable field: %w", patch.Ref(), err)
	}
	_, err = a.Create(ctx, object.FromUnstructured(successor))
	return err
}
