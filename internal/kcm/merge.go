// Package kcm turns a KubeControllerManager's spec into a configuration and flags. What is done with
// them is up to its subpackages openshift and kubeadm. None of the three reads a cluster or a clock.
package kcm

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	kjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/internal/fault"
)

// Config is a decoded configuration. Layers are free-form, so it has no fixed type.
type Config map[string]any

// A Layer is one source of configuration.
type Layer struct {
	// Field is the field of the spec that holds the layer, or empty for one of Keelson's own.
	Field  string
	Config Config
}

// ParseLayer reads YAML or JSON. Nothing at all, or null, is a layer without effect.
func ParseLayer(field string, text []byte) (Layer, error) {
	layer := Layer{Field: field}
	data, err := yaml.YAMLToJSON(text)
	var content map[string]any
	if err != nil || kjson.Unmarshal(data, &content) != nil {
		return layer, layer.invalid(nil, "must be an object")
	}
	layer.Config = content
	return layer, nil
}

// Lookup returns the value at a path, and whether there is one.
func (c Config) Lookup(path ...string) (any, bool) {
	var value any = map[string]any(c)
	for _, key := range path {
		fields, _ := value.(map[string]any)
		var found bool
		if value, found = fields[key]; !found {
			return nil, false
		}
	}
	return value, true
}

// Path returns where a key of the layer is in the object.
func (l Layer) Path(path ...string) []string {
	if l.Field == "" {
		return path
	}
	return append([]string{"spec", l.Field}, path...)
}

func (l Layer) invalid(path []string, problem string) error {
	full := l.Path(path...)
	return fault.AtField(fault.Stallf("%s %s", strings.Join(full, "."), problem), full...)
}

// Invalid returns an error that names a key in the last of the layers that sets it.
func Invalid(layers []Layer, problem string, path ...string) error {
	for _, layer := range slices.Backward(layers) {
		if _, found := layer.Config.Lookup(path...); found {
			return layer.invalid(path, problem)
		}
	}
	return Layer{}.invalid(path, problem)
}

// Merge lays each layer over the ones before, and cuts the result down to the schema. Maps merge key by
// key; anything else replaces, null included.
func Merge(schema Schema, layers ...Layer) (Config, error) {
	merged := map[string]any{"apiVersion": schema.APIVersion, "kind": schema.Kind}
	for _, layer := range layers {
		apiVersion, hasVersion := layer.Config["apiVersion"]
		kind, hasKind := layer.Config["kind"]
		if (hasVersion || hasKind) && (apiVersion != schema.APIVersion || kind != schema.Kind) {
			key := "apiVersion"
			if apiVersion == schema.APIVersion || !hasVersion {
				key = "kind"
			}
			return nil, layer.invalid([]string{key}, fmt.Sprintf("does not name %s %s; leave out apiVersion and kind", schema.APIVersion, schema.Kind))
		}
		merged = overlay(merged, layer.Config)
	}
	cut, problem := schema.root().cut(merged, nil)
	if problem != nil {
		return nil, Invalid(layers, problem.text, problem.path...)
	}
	return cut.(map[string]any), nil
}

// overlay changes neither argument.
func overlay(below, above map[string]any) map[string]any {
	merged := map[string]any{}
	maps.Copy(merged, below)
	for key, value := range above {
		lower, _ := merged[key].(map[string]any)
		if upper, isMap := value.(map[string]any); isMap {
			value = overlay(lower, upper)
		}
		merged[key] = value
	}
	return merged
}
