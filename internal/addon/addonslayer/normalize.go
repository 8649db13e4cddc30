package addonslayer

import (
	"encoding/json"
	"reflect"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	fluxapi "github.com/keelson-dev/keelson/api/flux"
)

// normalize spells a spec as kraan stores it, so that adopting the object changes nothing. Kraan writes
// through Flux's Go types, which turn 2m into 2m0s and leave out most zero values.
func normalize(u *unstructured.Unstructured) {
	var typed any
	switch u.GroupVersionKind() {
	case fluxapi.HelmRelease:
		typed = new(helmv2.HelmReleaseSpec)
	case fluxapi.HelmRepository:
		typed = new(sourcev1.HelmRepositorySpec)
	default:
		return
	}
	var stored any
	// A spec that does not fit its type is left for the server to refuse.
	if spec := u.Object["spec"]; spec != nil && recode(spec, typed) == nil && recode(typed, &stored) == nil {
		u.Object["spec"] = respell(spec, stored)
	}
}

func recode(from, to any) error {
	data, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, to)
}

// respell returns written with the strings of stored, and without the zero values that stored lacks.
// It adds nothing, and keeps a field that the types do not know.
func respell(written, stored any) any {
	switch value := written.(type) {
	case map[string]any:
		fields, _ := stored.(map[string]any)
		for key, child := range value {
			if counterpart, kept := fields[key]; kept {
				value[key] = respell(child, counterpart)
			} else if isZero(child) {
				delete(value, key)
			}
		}
	case []any:
		items, _ := stored.([]any)
		for i := range min(len(value), len(items)) {
			value[i] = respell(value[i], items[i])
		}
	case string:
		if text, isText := stored.(string); isText {
			return text
		}
	}
	return written
}

func isZero(value any) bool {
	switch v := reflect.ValueOf(value); v.Kind() {
	case reflect.Invalid:
		return true
	case reflect.Map, reflect.Slice:
		return v.Len() == 0
	default:
		return v.IsZero()
	}
}
