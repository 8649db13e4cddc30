package apply

import (
	"context"
	"encoding/json"
	"fmt"

	jsonpatch "github.com/evanphx/json-patch/v5"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-dev/keelson/internal/object"
)

// Create stores an object without the owner's marks. It fails if the object exists.
func (a Applier) Create(ctx context.Context, desired *object.Object) (*object.Object, error) {
	client, err := a.Cluster.Client(desired.Ref(), desired.Version())
	if err == nil {
		var created *unstructured.Unstructured
		if created, err = client.Create(ctx, desired.ToUnstructured(), metav1.CreateOptions{FieldManager: a.Owner.Manager}); err == nil {
			return a.Cluster.Remember(created), nil
		}
	}
	return nil, fmt.Errorf("%s: %w", desired.Ref(), err)
}

// Merge sends a merge patch that holds only if the object is still live, or still absent if live is
// nil. Unlike Apply it lays no claim to the fields that it repeats.
func (a Applier) Merge(ctx context.Context, patch, live *object.Object) error {
	if live == nil {
		_, err := a.Create(ctx, patch)
		return err
	}
	u := patch.ToUnstructured()
	u.SetResourceVersion(live.ResourceVersion)
	data, err := json.Marshal(u)
	if err != nil {
		return err
	}
	client, err := a.Cluster.Client(patch.Ref(), patch.Version())
	if err == nil {
		u, err = client.Patch(ctx, patch.Name, types.MergePatchType, data, metav1.PatchOptions{FieldManager: a.Owner.Manager})
	}
	if err != nil {
		return fmt.Errorf("%s: %w", patch.Ref(), err)
	}
	a.Cluster.Remember(u)
	return nil
}

// Changes reports whether Merge would change the object.
func Changes(patch, live *object.Object) bool {
	before, _ := live.MarshalJSON()
	changes, _ := patch.MarshalJSON()
	after, err := jsonpatch.MergePatch(before, changes)
	return err != nil || !jsonpatch.Equal(before, after)
}
