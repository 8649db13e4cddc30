package apply

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/object"
)

// AnnotationReclaiming is on an object that a release has got back and has yet to write.
const AnnotationReclaiming = "keelson.dev/reclaiming"

// HandOver moves an object from one owner to another by its metadata alone, so that nothing restarts.
// The new owner inherits the old one's fields, unless it is a release that has written the object already.
// Any other release finds AnnotationReclaiming on it, since it may have no revision to make.
// An object that from does not own is left alone.
func HandOver(ctx context.Context, c *cluster.Cluster, ref object.Ref, from, to Owner) error {
	return handOver(ctx, c, ref, from, to, func(live metav1.Object) bool { return !to.isSet() && !MarkedByBoth(live, from, to) })
}

// Take is HandOver for a release whose revision is about to write the object.
func (a Applier) Take(ctx context.Context, ref object.Ref, from Owner) error {
	return handOver(ctx, a.Cluster, ref, from, a.Owner, func(metav1.Object) bool { return false })
}

// Reclaim takes an object from another owner and writes it, with no revision to record that the write is
// due. The object itself records that, so call Reclaim again for one that has AnnotationReclaiming.
func (a Applier) Reclaim(ctx context.Context, desired *object.Object, from Owner) error {
	ref := desired.Ref()
	if err := handOver(ctx, a.Cluster, ref, from, a.Owner, func(metav1.Object) bool { return true }); err != nil {
		return err
	}
	if _, err := a.WriteRevision(ctx, a.Owner.WithMetadata(desired), nil, Options{Force: true}); err != nil {
		return err
	}
	_, err := a.Cluster.PatchMetadata(ctx, ref, metav1.ObjectMeta{Annotations: map[string]string{AnnotationReclaiming: ""}})
	return err
}

// MarkedByBoth reports whether an object has the annotations of two different owners, as it has once a
// release has written over a set's object.
func MarkedByBoth(live metav1.Object, a, b Owner) bool {
	return a.String() != b.String() && hasAll(live.GetAnnotations(), a.Annotations) && hasAll(live.GetAnnotations(), b.Annotations)
}

func handOver(ctx context.Context, c *cluster.Cluster, ref object.Ref, from, to Owner, reclaiming func(live metav1.Object) bool) error {
	err := retryIfChanged(func() error {
		live, err := c.Fetch(ctx, ref, "")
		if live == nil || !from.Owns(live) || (to.Owns(live) && !MarkedByBoth(live, from, to)) {
			return err
		}
		change := handOverPatch(live, from, to)
		change.Metadata.Annotations[AnnotationReclaiming] = nil
		if reclaiming(live) {
			change.Metadata.Annotations[AnnotationReclaiming] = new("true")
		}
		patch, err := json.Marshal(change)
		if err != nil {
			return err
		}
		client, err := c.Client(ref, "")
		if err != nil {
			return err
		}
		if live, err = client.Patch(ctx, ref.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: to.Manager}); err == nil {
			c.Remember(live)
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("hand over %s: %w", ref, err)
	}
	return nil
}

// metadataPatch is a merge patch of metadata; a nil value removes its key.
type metadataPatch struct {
	Metadata struct {
		ResourceVersion string                      `json:"resourceVersion"`
		Labels          map[string]*string          `json:"labels"`
		Annotations     map[string]*string          `json:"annotations"`
		OwnerReferences []metav1.OwnerReference     `json:"ownerReferences"`
		ManagedFields   []metav1.ManagedFieldsEntry `json:"managedFields,omitempty"`
	} `json:"metadata"`
}

func handOverPatch(live *unstructured.Unstructured, from, to Owner) metadataPatch {
	var old, next metav1.ObjectMeta
	from.mark(&old)
	to.mark(&next)
	// A set writes again once its digest is gone, so it does not matter whether it wrote before or after the release.
	written := !to.isSet() && MarkedByBoth(live, from, to)
	old.Annotations[AnnotationDigest] = ""
	if written { // No write follows that would remove it.
		old.Annotations[AnnotationApplied] = ""
	}
	if to.Standalone != nil && to.Standalone(live) {
		next.OwnerReferences = nil
	}
	replace := func(remove, add map[string]string) map[string]*string {
		changes := map[string]*string{}
		for key := range remove {
			changes[key] = nil
		}
		for key, value := range add {
			changes[key] = &value
		}
		return changes
	}
	var patch metadataPatch
	patch.Metadata.ResourceVersion = live.GetResourceVersion()
	patch.Metadata.Labels = replace(old.Labels, next.Labels)
	patch.Metadata.Annotations = replace(old.Annotations, next.Annotations)
	patch.Metadata.OwnerReferences = append(slices.DeleteFunc(live.GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
		return from.Controller != nil && owner.UID == from.Controller.UID
	}), next.OwnerReferences...)
	switch entries := withoutSharedMarks(live.GetManagedFields(), from); {
	case from.Manager == to.Manager:
	case to.isSet():
		patch.Metadata.ManagedFields = mergeAsApplied(entries, from.Manager, to.Manager)
	case written:
		patch.Metadata.ManagedFields = withoutManager(entries, from.Manager)
	default:
		patch.Metadata.ManagedFields = renameManager(withoutManager(entries, to.Manager), from.Manager, to.Manager)
	}
	return patch
}

func withoutManager(entries []metav1.ManagedFieldsEntry, manager string) []metav1.ManagedFieldsEntry {
	return slices.DeleteFunc(entries, func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == manager })
}

func renameManager(entries []metav1.ManagedFieldsEntry, from, to string) []metav1.ManagedFieldsEntry {
	for i := range entries {
		if entries[i].Manager == from {
			entries[i].Manager = to
		}
	}
	return entries
}

// mergeAsApplied joins the fields of both managers in one Apply entry of the second, whose next apply then
// removes those that its manifest lacks.
func mergeAsApplied(entries []metav1.ManagedFieldsEntry, from, to string) (merged []metav1.ManagedFieldsEntry) {
	first := -1
	for _, entry := range entries {
		switch {
		case entry.Subresource != "" || (entry.Manager != from && entry.Manager != to):
			merged = append(merged, entry)
		case first < 0:
			entry.Manager, entry.Operation = to, metav1.ManagedFieldsOperationApply
			first, merged = len(merged), append(merged, entry)
		default:
			merged[first].FieldsV1 = encodeFields(fieldsOf(merged[first]).Union(fieldsOf(entry)))
		}
	}
	return merged
}
