package apply

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/keelson-dev/keelson/internal/object"
)

// WriteCRD writes an object of a chart's crds folder. live is the object as last seen, or nil. A CRD that exists gets
// the manifest's whole spec, whoever wrote the old one, but for what controllers have filled in. The caller has
// asked CheckUpdate.
func (a Applier) WriteCRD(ctx context.Context, manifest, live *unstructured.Unstructured, options Options) (written *unstructured.Unstructured, err error) {
	ref := object.RefOf(manifest)
	if live == nil || ref.GroupKind() != object.CRD {
		return a.Apply(ctx, manifest, Options{Force: true, DryRun: options.DryRun})
	}
	err = retryIfChanged(func() (err error) {
		if live == nil {
			if live, err = a.Cluster.Fetch(ctx, ref, manifest.GroupVersionKind().Version); live == nil {
				return cmp.Or(err, fmt.Errorf("%s was deleted while it was being updated", ref))
			}
		}
		written, err = a.patch(ctx, live, updatedCRD(manifest, live, a.Owner.Manager), options)
		live = nil // Another attempt reads it again.
		return err
	})
	return written, err
}

var crdVersions = fieldpath.MakePathOrDie("spec", "versions")

// updatedCRD returns live with the manifest's spec, labels and annotations. It keeps the conversion settings and
// the metadata of managers that did not install the CRD.
func updatedCRD(manifest, live *unstructured.Unstructured, manager string) *unstructured.Unstructured {
	filled := fieldpath.NewSet()
	for _, entry := range live.GetManagedFields() {
		fields := fieldsOf(entry)
		if entry.Manager != manager && !fields.Has(crdVersions) && !fields.Has(fieldpath.MakePathOrDie("spec", "group")) {
			filled = filled.Union(fields)
		}
	}
	next := live.DeepCopy()
	next.Object["spec"] = runtime.DeepCopyJSONValue(manifest.Object["spec"])
	for field, values := range map[string]map[string]string{"labels": manifest.GetLabels(), "annotations": manifest.GetAnnotations()} {
		for key, value := range values {
			if !filled.Has(fieldpath.MakePathOrDie("metadata", field, key)) {
				_ = unstructured.SetNestedField(next.Object, value, "metadata", field, key) // Those are maps.
			}
		}
	}
	keep := func(path ...string) {
		if value, found, _ := unstructured.NestedFieldNoCopy(live.Object, path...); found {
			_ = unstructured.SetNestedField(next.Object, value, path...) // The server refuses a spec that is no map.
		}
	}
	client := fieldpath.MakePathOrDie("spec", "conversion", "webhook", "clientConfig")
	inClient := func(name string) fieldpath.Path { return append(slices.Clip(client), fieldpath.FieldNameElement(name)) }
	switch {
	case filled.Has(fieldpath.MakePathOrDie("spec", "conversion", "strategy")):
		keep("spec", "conversion")
	case valueAt(next.Object, client) == nil:
	case hasAtOrBelow(filled, inClient("service")), filled.Has(inClient("url")):
		keep("spec", "conversion", "webhook", "clientConfig")
	case filled.Has(inClient("caBundle")), !isCertificate(valueAt(next.Object, inClient("caBundle"))):
		keep("spec", "conversion", "webhook", "clientConfig", "caBundle")
	}
	return next
}

// CRDDiffers reports whether WriteCRD would change the spec of a CRD.
func CRDDiffers(manifest, live *unstructured.Unstructured, manager string) bool {
	current, isCRD := decodeCRD(live)
	next, _ := decodeCRD(updatedCRD(manifest, live, manager))
	apiextensionsv1.SetObjectDefaults_CustomResourceDefinition(next)
	return isCRD && !equality.Semantic.DeepEqual(current.Spec, next.Spec)
}

// OtherInstaller returns a manager, other than the given one, that has written the versions of a CRD. It overlooks
// what was written before a person set the annotation handOver.
func OtherInstaller(live *unstructured.Unstructured, manager, handOver string) string {
	entries := live.GetManagedFields()
	var since *metav1.Time
	for _, entry := range entries {
		fields := fieldsOf(entry)
		if entry.Manager != manager && !fields.Has(crdVersions) && fields.Has(fieldpath.MakePathOrDie("metadata", "annotations", handOver)) {
			since = entry.Time
		}
	}
	for _, entry := range entries {
		if entry.Manager != manager && fieldsOf(entry).Has(crdVersions) && (since == nil || since.Before(entry.Time)) {
			return entry.Manager
		}
	}
	return ""
}

// Extends reports whether WriteCRD would only add to the spec of a CRD, descriptions aside.
func Extends(manifest, live *unstructured.Unstructured, manager string) bool {
	next, _ := decodeCRD(updatedCRD(manifest, live, manager))
	apiextensionsv1.SetObjectDefaults_CustomResourceDefinition(next)
	spec, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&next.Spec)
	return err == nil && contains(spec, live.Object["spec"])
}

// contains reports whether whole has every value of part. The items of a list may be in any order.
func contains(whole, part any) bool {
	switch part := part.(type) {
	case map[string]any:
		fields, isMap := whole.(map[string]any)
		for key, value := range part {
			if _, isText := value.(string); (key != "description" || !isText) && !contains(fields[key], value) {
				return false
			}
		}
		return isMap
	case []any:
		items, _ := whole.([]any)
		return !slices.ContainsFunc(part, func(wanted any) bool {
			return !slices.ContainsFunc(items, func(item any) bool { return contains(item, wanted) })
		})
	}
	return fmt.Sprint(whole) == fmt.Sprint(part) // A whole number may have been read as a float.
}
