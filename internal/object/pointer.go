package object

import (
	"strconv"

	"k8s.io/apimachinery/pkg/runtime"
)

// HasAt reports whether a value has anything, even null, at a JSON pointer.
func HasAt(value any, path []string) bool {
	child, found := childAt(value, path[0])
	return found && (len(path) == 1 || HasAt(child, path[1:]))
}

// CopyAt makes to agree with from at a JSON pointer. It adds the maps that lead there, but no list and no item of one.
func CopyAt(to, from any, path []string) {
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
		CopyAt(own, theirs, path[1:])
	case isMap && exists:
		added := map[string]any{}
		if _, leads := theirs.(map[string]any); leads {
			CopyAt(added, theirs, path[1:])
		}
		if len(added) > 0 {
			fields[step] = added
		}
	}
}

// ClearAt puts nil at a JSON pointer.
func ClearAt(value any, path []string) {
	child, found := childAt(value, path[0])
	switch fields, isMap := value.(map[string]any); {
	case !found:
	case len(path) > 1:
		ClearAt(child, path[1:])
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
