package apply

import (
	"context"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/secret"
)

// A CompatibleOwner applies under the original's field manager. A dry run of the original's tools, such as flux diff,
// lacks Keelson's annotations, and would show them as removed unless a second managedFields entry has them too.
// That entry is an update by the same manager: kustomize-controller merges such an entry into its apply, and so
// removes the annotations when it is started again, before they can go stale.

// addedAnnotations are those that Keelson adds to a manifest.
var addedAnnotations = []string{AnnotationOwner, AnnotationDigest, AnnotationApplied, secret.Annotation}

// IsAddedAnnotation reports whether the field of a conflict is an annotation that Keelson adds to a manifest.
func IsAddedAnnotation(field string) bool {
	key, found := strings.CutPrefix(field, ".metadata.annotations.")
	return found && slices.Contains(addedAnnotations, key)
}

func addedFields() *fieldpath.Set {
	fields := fieldpath.NewSet()
	for _, key := range addedAnnotations {
		fields.Insert(fieldpath.MakePathOrDie("metadata", "annotations", key))
	}
	return fields
}

// compatible reports whether the owner is a CompatibleOwner.
func (o Owner) compatible() bool { return o.watchLabel != "" && o.watchValue == "" }

// HasUnsharedMarks reports whether ShareMarks is due, as it is after an interrupted write.
func (o Owner) HasUnsharedMarks(live *object.Object) bool {
	return o.compatible() && o.Owns(live) && !live.Deleting() && slices.Contains(live.Managers, o.Manager) &&
		slices.ContainsFunc(addedAnnotations, func(key string) bool {
			return live.Annotations[key] != "" && !slices.Contains(live.Patched, key)
		})
}

// ShareMarks gives Keelson's annotations their second managedFields entry. A refusal is no error, since the
// object is as it should be.
func (a Applier) ShareMarks(ctx context.Context, ref object.Ref) error {
	return retryIfChanged(func() error {
		live, err := a.Cluster.Fetch(ctx, ref, "")
		if live == nil {
			return err
		}
		_, err = a.shareMarks(ctx, live)
		return err
	})
}

// shareMarks returns the object as it then is. It holds only for the version that was read.
func (a Applier) shareMarks(ctx context.Context, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	entries := live.GetManagedFields()
	at := slices.IndexFunc(entries, a.applied)
	if at < 0 || !a.Owner.HasUnsharedMarks(object.FromUnstructured(live)) {
		return live, nil
	}
	update := entries[at]
	update.Operation = metav1.ManagedFieldsOperationUpdate
	marks := fieldsOf(update).Intersection(addedFields())
	if marks.Empty() {
		return live, nil
	}
	entries = slices.DeleteFunc(entries, func(entry metav1.ManagedFieldsEntry) bool {
		same := isUpdateBy(entry, update.Manager) && entry.APIVersion == update.APIVersion
		if same {
			marks = marks.Union(fieldsOf(entry))
		}
		return same
	})
	update.FieldsV1 = encodeFields(marks)
	target := live.DeepCopy()
	target.SetManagedFields(append(entries, update))
	shared, err := a.patch(ctx, live, target, Options{})
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || isDenial(err) {
		return live, nil
	}
	return shared, err
}

// afterApply shares the marks of an object that has just been applied. The apply stands if that fails, and
// HasUnsharedMarks then tells a later look to try again.
func (a Applier) afterApply(ctx context.Context, applied *unstructured.Unstructured) *unstructured.Unstructured {
	if !a.Owner.compatible() {
		return applied
	}
	if shared, err := a.shareMarks(ctx, applied); err == nil {
		return shared
	}
	return applied
}

func isUpdateBy(entry metav1.ManagedFieldsEntry, manager string) bool {
	return entry.Manager == manager && entry.Operation == metav1.ManagedFieldsOperationUpdate && entry.Subresource == ""
}

// withoutSharedMarks undoes ShareMarks, so that the apply of the object's next owner removes the marks.
func withoutSharedMarks(entries []metav1.ManagedFieldsEntry, owner Owner) []metav1.ManagedFieldsEntry {
	for i, entry := range entries {
		if owner.compatible() && isUpdateBy(entry, owner.Manager) {
			entries[i].FieldsV1 = encodeFields(fieldsOf(entry).Difference(addedFields()))
		}
	}
	return entries
}
