package apply

import (
	"bytes"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/keelson-dev/keelson/internal/object"
)

// TakeFieldOwnership gives the owner the fields of those who wrote an object before it, so that a later
// manifest can drop them. They are the managers of any field that u sets. They keep the metadata.
func (a Applier) TakeFieldOwnership(ctx context.Context, u, live *unstructured.Unstructured) error {
	metadata := fieldpath.NewSet(fieldpath.MakePathOrDie("metadata"))
	taken, entries := fieldpath.NewSet(), live.GetManagedFields()
	for i, entry := range entries {
		var all fieldpath.Set
		if entry.Subresource != "" || entry.FieldsV1 == nil || all.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())) != nil {
			continue
		}
		if entry.Manager == a.Owner.Manager && entry.Operation == metav1.ManagedFieldsOperationApply {
			return nil
		}
		content, overlaps := all.RecursiveDifference(metadata), false
		content.Leaves().Iterate(func(path fieldpath.Path) { overlaps = overlaps || valueAt(u.Object, path) != nil })
		if overlaps {
			taken, entries[i].FieldsV1 = taken.Union(content), encodeFields(all.Difference(content))
		}
	}
	if taken.Empty() {
		return nil
	}
	entries = append(slices.Clip(entries), metav1.ManagedFieldsEntry{
		Manager: a.Owner.Manager, Operation: metav1.ManagedFieldsOperationApply,
		APIVersion: u.GetAPIVersion(), FieldsType: "FieldsV1", FieldsV1: encodeFields(taken),
	})
	patch := map[string]any{"metadata": map[string]any{"resourceVersion": live.GetResourceVersion(), "managedFields": entries}}
	_, err := a.Cluster.Patch(ctx, object.RefOf(u), types.MergePatchType, patch)
	return err
}
