package apply

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// editors are the prefixes of the field managers of tools that people edit objects with. What they
// change is restored. Any other manager is taken for a controller.
var editors = []string{
	"kubectl", "oc", "k9s", "before-first-apply", "curl", "Mozilla", "node-fetch", "headlamp", "dashboard", "rancher", "k3s-kubectl",
}

func isEditor(manager string) bool {
	return slices.ContainsFunc(editors, func(tool string) bool {
		return manager == tool || strings.HasPrefix(manager, tool+"-") || strings.HasPrefix(manager, tool+".")
	})
}

// fieldsOf returns the fields of a managedFields entry, or none if they cannot be read.
func fieldsOf(entry metav1.ManagedFieldsEntry) *fieldpath.Set {
	fields := fieldpath.NewSet()
	if entry.FieldsV1 == nil || fields.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())) != nil {
		return fieldpath.NewSet()
	}
	return fields
}

func encodeFields(set *fieldpath.Set) *metav1.FieldsV1 {
	data, _ := set.ToJSON() // It was read from JSON.
	return metav1.NewFieldsV1(string(data))
}

// pathsOf lists a set. Set.All reuses its paths, and panics if a loop over it ends early.
func pathsOf(set *fieldpath.Set) []fieldpath.Path {
	var paths []fieldpath.Path
	set.Iterate(func(path fieldpath.Path) { paths = append(paths, path.Copy()) })
	return paths
}

// hasAtOrBelow reports whether a set has the path, or a field inside it.
func hasAtOrBelow(set *fieldpath.Set, path fieldpath.Path) bool {
	if set.Has(path) {
		return true
	}
	for _, step := range path {
		set = set.WithPrefix(step)
	}
	return !set.Empty()
}

// nameOf returns the name of a path's last step, or "" for an item of a list.
func nameOf(path fieldpath.Path) string {
	if name := path[len(path)-1].FieldName; name != nil {
		return *name
	}
	return ""
}

// valueAt returns the value at a managedFields path, or nil.
func valueAt(value any, path fieldpath.Path) any {
	for _, step := range path {
		fields, _ := value.(map[string]any)
		items, _ := value.([]any)
		value = nil
		if step.FieldName != nil {
			value = fields[*step.FieldName]
		} else if at := slices.IndexFunc(items, func(item any) bool { return isItem(item, step) }); at >= 0 {
			value = items[at]
		}
	}
	return value
}

// removeAt returns value without what it has at a managedFields path. It changes value in place.
func removeAt(value any, path fieldpath.Path) any {
	step, last := path[0], len(path) == 1
	switch value := value.(type) {
	case map[string]any:
		if step.FieldName == nil {
			break
		}
		if child, has := value[*step.FieldName]; last {
			delete(value, *step.FieldName)
		} else if has {
			value[*step.FieldName] = removeAt(child, path[1:])
		}
	case []any:
		at := slices.IndexFunc(value, func(item any) bool { return isItem(item, step) })
		if at >= 0 && last {
			return slices.Delete(value, at, at+1)
		} else if at >= 0 {
			value[at] = removeAt(value[at], path[1:])
		}
	}
	return value
}

// isItem reports whether a step of a path names an item of a list. It allows for a part of the key
// that a manifest leaves to its default, such as a port's protocol.
func isItem(item any, step fieldpath.PathElement) bool {
	if step.Value != nil {
		return fmt.Sprint(item) == fmt.Sprint((*step.Value).Unstructured())
	}
	fields, _ := item.(map[string]any)
	if step.Key == nil || fields == nil {
		return false
	}
	for _, part := range *step.Key {
		if have := keyPart(fields, part.Name); have != nil && fmt.Sprint(have) != fmt.Sprint(part.Value.Unstructured()) {
			return false
		}
	}
	return true
}

// keyPart returns a field of an item, or nil. Ports of one number differ by their protocol, so its default counts.
func keyPart(item any, name string) any {
	fields, _ := item.(map[string]any)
	if name == "protocol" && fields[name] == nil {
		return string(corev1.ProtocolTCP)
	}
	return fields[name]
}
