package helmimport

import (
	"maps"
	"slices"

	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/secret"
)

// differingObjects names the objects that a rendering does not have as they are installed. It ignores the fields in which
// a second rendering differs, and nulls: Helm 4 drops those of a chart's default values, and Helm 3 prints them.
func differingObjects(installed, rendered, again []*object.Object) (names []string) {
	before, now, repeated := fieldsByRef(installed), fieldsByRef(rendered), fieldsByRef(again)
	for _, ref := range object.Union(object.Refs(installed), object.Refs(rendered)) {
		random := differingPaths(now[ref], repeated[ref])
		isReal := func(path secret.Path) bool {
			return !slices.ContainsFunc(random, func(other secret.Path) bool { return slices.Equal(path, other) })
		}
		if slices.ContainsFunc(differingPaths(before[ref], now[ref]), isReal) {
			names = append(names, ref.String())
		}
	}
	return names
}

func differingPaths(a, b map[string]any) (paths []secret.Path) {
	for _, field := range append(secret.Differences(a, b), secret.Differences(b, a)...) {
		paths = append(paths, field.Path)
	}
	return paths
}

func fieldsByRef(objects []*object.Object) map[object.Ref]map[string]any {
	fields := map[object.Ref]map[string]any{}
	for _, o := range objects {
		fields[o.Ref()] = o.ToUnstructured().Object
		dropNulls(fields[o.Ref()])
	}
	return fields
}

func dropNulls(value any) {
	switch value := value.(type) {
	case map[string]any:
		maps.DeleteFunc(value, func(_ string, child any) bool {
			dropNulls(child)
			return child == nil
		})
	case []any:
		for _, item := range value {
			dropNulls(item)
		}
	}
}
