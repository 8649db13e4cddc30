package apply

import (
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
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
		copyAt(result.Object, live.Object, path)
		clearAt(rest.Object, path)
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

// copyAt makes to agree with from at a JSON pointer. It adds the maps that lead there, but no list and no item of one.
func copyAt(to, from any, path []string) {
	step, last := path[0], len(path) == 1
	theirs, exists := childAt(from, step)
	own, present := childAt(to, step)
	fields, isMap := to.(map[string]any)
	switch {
	case last && isMap && exists:
		fields[step] = runtime.DeepCopyJSONValue(theirs)
	case last && isMap:
		delete(fields, step)
	case last && present && exists:
		index, _ := strconv.Atoi(step)
		to.([]any)[index] = runtime.DeepCopyJSONValue(theirs)
	case last:
	case present && own != nil:
		copyAt(own, theirs, path[1:])
	case isMap && exists:
		added := map[string]any{}
		if _, leads := theirs.(map[string]any); leads {
			copyAt(added, theirs, path[1:])
		}
		if len(added) > 0 {
			fields[step] = added
		}
	}
}

// clearAt puts nil at a JSON pointer.
func clearAt(value any, path []string) {
	child, found := childAt(value, path[0])
	switch fields, isMap := value.(map[string]any); {
	case !found:
	case len(path) > 1:
		clearAt(child, path[1:])
	case isMap:
		fields[path[0]] = nil
	default:
		index, _ := strconv.Atoi(path[0])
		value.([]any)[index] = nil
	}
}

func childAt(parent any, step string) (child any, found bool) {
	switch parent := parent.(type) {
	case map[string]any:
		child, found = parent[step]
	case []any:
		if index, err := strconv.Atoi(step); err == nil && index >= 0 && index < len(parent) {
			return parent[index], true
		}
	}
	return child, found
}

// ignoresAny reports whether a write of the manifest has to know the live values.
func (o Owner) ignoresAny(manifest *unstructured.Unstructured) bool {
	return o.Ignored != nil && len(o.Ignored(manifest)) > 0
}
