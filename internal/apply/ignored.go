package apply

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/keelson-dev/keelson/internal/object"
)

// ignoredPaths returns the owner's ignored paths of an object as the server stores it. One that covers the
// whole object or its metadata stands for the parts that a manifest can change.
func (o Owner) ignoredPaths(manifest, live *unstructured.Unstructured) (paths [][]string) {
	if o.Ignored == nil {
		return nil
	}
	metadata := [][]string{{"metadata", "labels"}, {"metadata", "annotations"}}
	for _, path := range o.Ignored(manifest) {
		switch {
		case len(path) == 0:
			paths = append(paths, metadata...)
			for _, fields := range []map[string]any{manifest.Object, live.Object} {
				for name := range fields {
					if name != "metadata" && name != "status" {
						paths = append(paths, []string{name})
					}
				}
			}
		case len(path) == 1 && path[0] == "metadata":
			paths = append(paths, metadata...)
		case path[0] == "stringData" && object.RefOf(manifest).GroupKind() == object.Secret:
			paths = append(paths, append([]string{"data"}, path[1:]...))
		case path[0] != "status":
			paths = append(paths, path)
		}
	}
	return paths
}

// withIgnored returns a manifest with the live values at its ignored paths, so that no write changes them. It leaves
// out, and returns, those that another controller applies: a second owner would make that one's next apply conflict.
func (o Owner) withIgnored(manifest, live *unstructured.Unstructured) (*unstructured.Unstructured, *fieldpath.Set) {
	left := fieldpath.NewSet()
	paths := o.ignoredPaths(manifest, live)
	if len(paths) == 0 {
		return manifest, left
	}
	result := manifest.DeepCopy()
	object.FoldStringData(result)
	// rest is the live object without what is ignored.
	rest := live.DeepCopy()
	for _, path := range paths {
		object.CopyAt(result.Object, live.Object, path)
		object.ClearAt(rest.Object, path)
	}
	for _, entry := range live.GetManagedFields() {
		if entry.Operation != metav1.ManagedFieldsOperationApply || entry.Manager == o.Manager || isEditor(entry.Manager) || entry.Subresource == "status" {
			continue
		}
		for _, path := range pathsOf(fieldsOf(entry).Leaves()) {
			if nameOf(path) != "" && !isKeyOfItem(path) && !isMark(path, o) && valueAt(rest.Object, path) == nil && valueAt(result.Object, path) != nil {
				removeAt(result.Object, path)
				left.Insert(path)
			}
		}
	}
	o.restoreMarks(result, manifest)
	return result, left
}

// restoreMarks undoes what an ignored path has done to the labels and annotations by which Keelson knows an object.
func (o Owner) restoreMarks(result, manifest *unstructured.Unstructured) {
	for key, value := range manifest.GetAnnotations() {
		if strings.HasPrefix(key, "keelson.dev/") {
			annotate(result, key, value)
		}
	}
	o.Controller = nil // The manifest has its reference already.
	o.mark(result)
}

// ignoresAny reports whether a write of the manifest has to know the live values.
func (o Owner) ignoresAny(manifest *unstructured.Unstructured) bool {
	return o.Ignored != nil && len(o.Ignored(manifest)) > 0
}
