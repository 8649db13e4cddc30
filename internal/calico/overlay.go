package calico

import (
	"reflect"
	"strings"

	operatorv1 "github.com/keelson-dev/keelson/api/operator/v1"
)

// mergeOverlay copies what overlay sets into spec, and returns the paths that it replaced.
func mergeOverlay(spec, overlay *operatorv1.InstallationSpec) []string {
	return mergeValue("spec", reflect.ValueOf(spec).Elem(), reflect.ValueOf(overlay).Elem())
}

func mergeValue(path string, base, overlay reflect.Value) []string {
	isCollection := overlay.Kind() == reflect.Slice || overlay.Kind() == reflect.Map
	if overlay.IsZero() || isCollection && overlay.Len() == 0 {
		return nil
	}
	if base.IsZero() || !mergedByField(overlay) {
		base.Set(overlay)
		return []string{path}
	}
	var replaced []string
	base, overlay = reflect.Indirect(base), reflect.Indirect(overlay)
	for i := range overlay.NumField() {
		name, _, _ := strings.Cut(overlay.Type().Field(i).Tag.Get("json"), ",")
		replaced = append(replaced, mergeValue(path+"."+name, base.Field(i), overlay.Field(i))...)
	}
	return replaced
}

// mergedByField picks the objects that an overlay may change in part. It replaces any other whole.
func mergedByField(value reflect.Value) bool {
	switch value.Interface().(type) {
	case operatorv1.InstallationSpec, *operatorv1.CNISpec, *operatorv1.CalicoNetworkSpec, *operatorv1.WorkloadOverride,
		operatorv1.Metadata, operatorv1.WorkloadOverrideSpec, operatorv1.PodTemplateOverride, operatorv1.PodOverride:
		return true
	}
	return false
}

// origin returns words to add to a message about path if the overlay set that field.
func origin(path string, overlaid []string) string {
	for _, prefix := range overlaid {
		if rest, ok := strings.CutPrefix(path, prefix); ok && (rest == "" || rest[0] == '.' || rest[0] == '[') {
			return " (set by the overlay)"
		}
	}
	return ""
}
