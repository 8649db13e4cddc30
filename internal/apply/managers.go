package apply

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/keelson-dev/keelson/internal/object"
)

// TakeFieldOwnership gives the owner the fields of those who wrote an object before it, so that a later
// manifest can drop them. They are the managers of any field that u sets. They keep the metadata.
func (a Applier) TakeFieldOwnership(ctx context.Context, u, live *unstructured.Unstructured) error {
	taken, entries := fieldpath.NewSet(), live.GetManagedFields()
	for i, entry := range entries {
		if entry.Subresource != "" {
			continue
		}
		if a.applied(entry) {
			return nil
		}
		all := fieldsOf(entry)
		content := all.RecursiveDifference(metadataFields)
		if setsAny(u, content) {
			taken, entries[i].FieldsV1 = taken.Union(content), encodeFields(all.Difference(content))
		}
	}
	if taken.Empty() {
		return nil
	}
	return a.setManagedFields(ctx, live, entries, taken)
}

// setsAny reports whether a manifest has any of the fields. The type of a Secret says nothing of its content.
func setsAny(u *unstructured.Unstructured, fields *fieldpath.Set) bool {
	return slices.ContainsFunc(pathsOf(fields.Leaves()), func(path fieldpath.Path) bool {
		return valueAt(u.Object, path) != nil && !path.Equals(fieldpath.MakePathOrDie("type"))
	})
}

// TakeHandEdits gives the owner the fields that people set with kubectl, so that the next apply
// removes those that the manifest u lacks. On an object that existed before, a manager none of whose
// content u has keeps its fields: u then only adds to the object.
func (a Applier) TakeHandEdits(ctx context.Context, u, live *unstructured.Unstructured) error {
	last, _ := readRecord(live) // Write reports one that cannot be read.
	existed := last.Origin == originAdopted || !a.Owner.Owns(live)
	taken, edited := fieldpath.NewSet(), false
	entries := slices.DeleteFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		byHand := strings.HasPrefix(entry.Manager, "kubectl") || entry.Manager == "before-first-apply"
		if byHand && existed {
			byHand = setsAny(u, storedFields(object.RefOf(live), fieldsOf(entry)).RecursiveDifference(metadataFields))
		}
		if (!a.applied(entry) && !byHand) || entry.Subresource != "" {
			return false
		}
		taken, edited = taken.Union(fieldsOf(entry)), edited || byHand
		return true
	})
	if !edited {
		return nil
	}
	return a.setManagedFields(ctx, live, entries, taken)
}

// applied reports whether an entry is that of the owner's server-side apply.
func (a Applier) applied(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == a.Owner.Manager && entry.Operation == metav1.ManagedFieldsOperationApply
}

// setManagedFields stores the others' entries, and one by which the owner has applied the fields own.
func (a Applier) setManagedFields(ctx context.Context, live *unstructured.Unstructured, others []metav1.ManagedFieldsEntry, own *fieldpath.Set) error {
	entries := append(slices.Clip(others), metav1.ManagedFieldsEntry{
		Manager: a.Owner.Manager, Operation: metav1.ManagedFieldsOperationApply,
		APIVersion: live.GetAPIVersion(), Time: new(metav1.Now()), FieldsType: "FieldsV1", FieldsV1: encodeFields(own),
	})
	return a.storeManagedFields(ctx, live, entries)
}

// takeFields makes the owner's apply the only manager of some paths, so that the next one removes them.
func (a Applier) takeFields(ctx context.Context, seen *unstructured.Unstructured, paths *fieldpath.Set) error {
	if paths.Empty() {
		return nil
	}
	return retryIfChanged(func() error {
		live, err := a.fetchManaged(ctx, seen)
		if live == nil {
			return err
		}
		own, gone := paths, paths
		if object.RefOf(live).GroupKind() == object.Secret {
			for _, key := range pathsOf(paths.WithPrefix(fieldpath.FieldNameElement("data"))) {
				gone = gone.Union(fieldpath.NewSet(append(fieldpath.MakePathOrDie("stringData"), key...)))
			}
		}
		var others []metav1.ManagedFieldsEntry
		for _, entry := range live.GetManagedFields() {
			if a.applied(entry) && entry.Subresource == "" {
				own = own.Union(fieldsOf(entry))
				continue
			}
			entry.FieldsV1 = encodeFields(fieldsOf(entry).RecursiveDifference(gone))
			others = append(others, entry)
		}
		return a.setManagedFields(ctx, live, others, own)
	})
}

// storeManagedFields holds only for the version of the object that was read.
func (a Applier) storeManagedFields(ctx context.Context, live *unstructured.Unstructured, entries []metav1.ManagedFieldsEntry) error {
	patch := map[string]metav1.ObjectMeta{"metadata": {ResourceVersion: live.GetResourceVersion(), ManagedFields: entries}}
	_, err := a.Cluster.Patch(ctx, object.RefOf(live), types.MergePatchType, patch)
	return err
}

// TakeClientSideFields lets server-side apply remove fields that the owner set by patching.
func (a Applier) TakeClientSideFields(ctx context.Context, ref object.Ref, version string) error {
	return retryIfChanged(func() error {
		live, err := a.Cluster.Fetch(ctx, ref, version)
		if live == nil {
			return err
		}
		patch, err := csaupgrade.UpgradeManagedFieldsPatch(live, sets.New(a.Owner.Manager), a.Owner.Manager)
		if patch == nil {
			return err
		}
		client, err := a.Cluster.Client(ref, version)
		if err == nil {
			_, err = client.Patch(ctx, ref.Name, types.JSONPatchType, patch, metav1.PatchOptions{FieldManager: a.Owner.Manager})
		}
		return err
	})
}
