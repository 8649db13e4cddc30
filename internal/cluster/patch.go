package cluster

import (
	"context"
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-dev/keelson/internal/object"
)

// ControllerManager is the field manager of what Keelson adds to objects, apart from what it applies from manifests.
const ControllerManager = "keelson-controller"

// Patch sends a patch, given as a value to encode, and returns the result.
func (c *Cluster) Patch(ctx context.Context, ref object.Ref, kind types.PatchType, patch any, subresources ...string) (*object.Object, error) {
	data, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	client, err := c.Client(ref, "")
	if err != nil {
		return nil, err
	}
	patched, err := client.Patch(ctx, ref.Name, kind, data, metav1.PatchOptions{FieldManager: ControllerManager}, subresources...)
	if err != nil {
		return nil, fmt.Errorf("update %s: %w", ref, err)
	}
	return c.Remember(patched), nil
}

// PatchMetadata merges labels and annotations into an object, removing those set to "". Finalizers
// replace the list unless nil. A resource version or UID, if given, must still be the object's.
func (c *Cluster) PatchMetadata(ctx context.Context, ref object.Ref, changes metav1.ObjectMeta) (*object.Object, error) {
	removable := func(values map[string]string) map[string]*string {
		result := map[string]*string{}
		for key, value := range values {
			result[key] = &value
			if value == "" {
				result[key] = nil
			}
		}
		return result
	}
	type metadata struct {
		UID             types.UID          `json:"uid,omitempty"`
		ResourceVersion string             `json:"resourceVersion,omitempty"`
		Labels          map[string]*string `json:"labels,omitempty"`
		Annotations     map[string]*string `json:"annotations,omitempty"`
		Finalizers      []string           `json:"finalizers,omitzero"`
	}
	return c.Patch(ctx, ref, types.MergePatchType, map[string]metadata{"metadata": {
		changes.UID, changes.ResourceVersion, removable(changes.Labels), removable(changes.Annotations), changes.Finalizers,
	}})
}
