package apply

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// withEmptyStructs returns a set's manifest with the empty structs that its manager has applied, and that every
// object of the kind has. kustomize-controller sends a built-in kind by way of its Go type, and so owns them. An
// apply that drops one removes all that the server has put into it, such as the labels of a Job's immutable template.
func (o Owner) withEmptyStructs(manifest, live *unstructured.Unstructured) *unstructured.Unstructured {
	empty, err := scheme.Scheme.New(manifest.GroupVersionKind())
	if err != nil || (!o.isSet() && !o.compatible()) {
		return manifest
	}
	var dropped []fieldpath.Path
	for _, entry := range live.GetManagedFields() {
		if !(Applier{Owner: o}).applied(entry) {
			continue
		}
		for _, path := range pathsOf(fieldsOf(entry).Leaves()) {
			if nameOf(path) == "creationTimestamp" { // Before Kubernetes 1.34, empty metadata had this null.
				path = path[:len(path)-1]
			}
			if len(path) > 0 && nameOf(path) != "" && nameOf(path[:1]) != "status" && valueAt(manifest.Object, path) == nil {
				dropped = append(dropped, path)
			}
		}
	}
	if len(dropped) == 0 {
		return manifest
	}
	typed, result := throughType(manifest.Object, empty), manifest.DeepCopy()
	for _, path := range dropped {
		if _, isStruct := valueAt(typed, path).(map[string]any); !isStruct {
			continue
		}
		for i := range path {
			if parent, isMap := valueAt(result.Object, path[:i]).(map[string]any); isMap && valueAt(parent, path[i:i+1]) == nil {
				parent[nameOf(path[:i+1])] = map[string]any{}
			}
		}
	}
	return result
}
