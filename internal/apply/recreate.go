package apply

import (
	"context"
	"fmt"

	jsonpatch "github.com/evanphx/json-patch/v5"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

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
	client, err := a.Cluster.Client(patch.Ref(), patch.Version())
	if err == nil {
		err = client.Delete(ctx, patch.Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &live.UID, ResourceVersion: &live.ResourceVersion}})
	}
	if err != nil {
		return fmt.Errorf("delete %s, to change its immutable field: %w", patch.Ref(), err)
	}
	_, err = a.Create(ctx, object.FromUnstructured(successor))
	return err
}
