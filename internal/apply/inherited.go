package apply

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/keelson-dev/keelson/internal/object"
)

// manifestAppliers are the field managers of tools that apply whole manifests server-side.
var manifestAppliers = []string{"kubectl", "oc", "helm", "helm-controller", "kustomize-controller", "argocd-controller"}

func appliesManifests(entry managedFields) bool {
	if entry.Operation == metav1.ManagedFieldsOperationApply {
		return entry.Subresource == "" && slices.Contains(manifestAppliers, entry.Manager)
	}
	return entry.fields.Has(fieldpath.MakePathOrDie("metadata", "annotations", corev1.LastAppliedConfigAnnotation))
}

// inheritedFields returns the fields of the manifests that kubectl or a like tool has applied, if this one is their
// next version, or else nil. A next version repeats some of their content. One that only adds to the object or
// overrides a value has no reason to.
func inheritedFields(manifest, live *unstructured.Unstructured) *fieldpath.Set {
	ref, whole := object.RefOf(live), manifest.DeepCopy()
	object.FoldStringData(whole)
	manifests := []*fieldpath.Set{lastAppliedFields(live)}
	for _, entry := range live.GetManagedFields() {
		stored := managedFields{entry, storedFields(ref, fieldsOf(entry))}
		if entry.Operation == metav1.ManagedFieldsOperationApply && appliesManifests(stored) {
			manifests = append(manifests, stored.fields)
		}
	}
	repeated := func(path fieldpath.Path) bool {
		want := valueAt(whole.Object, path)
		isValue := nameOf(path) != "" && !isKeyOfItem(path) && !path.Equals(fieldpath.MakePathOrDie("type"))
		return isValue && !isPlaceholder(want) && comparison{edited: true}.holds(want, valueAt(live.Object, path))
	}
	inherited := fieldpath.NewSet()
	for _, fields := range manifests {
		if slices.ContainsFunc(pathsOf(fields.RecursiveDifference(metadataFields).Leaves()), repeated) {
			inherited = inherited.Union(fields)
		}
	}
	if inherited.Empty() {
		return nil
	}
	return inherited
}

// lastAppliedFields returns the live fields that the manifest of a client-side kubectl apply had.
func lastAppliedFields(live *unstructured.Unstructured) *fieldpath.Set {
	fields, applied := fieldpath.NewSet(), &unstructured.Unstructured{}
	if applied.UnmarshalJSON([]byte(live.GetAnnotations()[corev1.LastAppliedConfigAnnotation])) != nil {
		return fields
	}
	object.FoldStringData(applied)
	rootOf(applied, live).walk(func(n node, _ []node) bool {
		if n.want != nil && n.have != nil && len(n.path) > 0 {
			fields.Insert(n.path)
		}
		return n.want != nil
	})
	return fields.Difference(fieldpath.NewSet(fieldpath.MakePathOrDie("apiVersion"), fieldpath.MakePathOrDie("kind")))
}
