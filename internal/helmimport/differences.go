package helmimport

import (
	"slices"
	"strings"

	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/secret"
)

// field is a place in an object.
type field struct {
	ref  object.Ref
	path string
}

// differingFields compares two renderings. It leaves out the ignored fields, and nulls: Helm 4 drops those of a chart's
// default values, and Helm 3 prints them.
func differingFields(a, b []*object.Object, ignored []field) (fields []field) {
	first, second := fieldsByRef(a), fieldsByRef(b)
	for _, ref := range object.Union(object.Refs(a), object.Refs(b)) {
		for _, found := range append(secret.Differences(first[ref], second[ref]), secret.Differences(second[ref], first[ref])...) {
			if f := (field{ref, strings.Join(found.Path, "\x00")}); !slices.Contains(ignored, f) {
				fields = append(fields, f)
			}
		}
	}
	return fields
}

func objectsOf(fields []field) (names []string) {
	for _, f := range fields {
		names = append(names, f.ref.String())
	}
	return slices.Compact(names)
}

func fieldsByRef(objects []*object.Object) map[object.Ref]map[string]any {
	fields := map[object.Ref]map[string]any{}
	for _, o := range objects {
		fields[o.Ref()] = o.ToUnstructured().Object
		object.DropNulls(fields[o.Ref()])
	}
	return fields
}
