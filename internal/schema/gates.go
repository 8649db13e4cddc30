package schema

import (
	"context"
	"maps"
	"reflect"
	"regexp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
)

// mentionsGate matches the description of a field that may be behind a feature gate.
var mentionsGate = regexp.MustCompile(`(?i)feature.?(gate|flag)|\balpha\b`)

// CheckGates returns an error for each field that target has in its schema, and drops because a feature
// gate is off. Only a dry run shows that. One that the server refuses shows nothing.
func (c *Checker) CheckGates(ctx context.Context, target *cluster.Cluster, o manifest.Object, ref object.Ref) manifest.Problems {
	gvk := o.GroupVersionKind()
	if builtins()[gvk.GroupKind()] == nil {
		return nil
	}
	gated := c.cluster.shape(gvk).gatedFields(o.Object, nil)
	if len(gated) == 0 {
		return nil
	}
	// What the live object has needs no dry run.
	if live, _ := target.Fetch(ctx, ref, gvk.Version); live != nil {
		gated = slices.DeleteFunc(gated, func(at path) bool { return holds(live.Object, at) })
	}
	client, err := target.Client(ref, gvk.Version)
	if err != nil || len(gated) == 0 {
		return nil
	}
	sent := o.DeepCopy()
	sent.SetNamespace(ref.Namespace)
	result, err := client.Apply(ctx, ref.Name, sent, metav1.ApplyOptions{FieldManager: "keelson", Force: true, DryRun: []string{metav1.DryRunAll}})
	if err != nil {
		return nil
	}
	r := &report{object: o}
	for _, at := range gated {
		if !holds(result.Object, at) {
			r.add(manifest.Error, at, "this cluster would drop %s; turn on its feature gate, or remove the field", at)
		}
	}
	return r.problems
}

// gatedFields leaves out zero values, which the server may omit whatever its gates.
func (s *shape) gatedFields(value any, at path) (found []path) {
	if s == nil {
		return nil
	}
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			found = append(found, s.items.gatedFields(item, append(slices.Clip(at), i))...)
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			below := append(slices.Clip(at), key)
			if s.gated[key] && !isZero(value[key]) {
				found = append(found, below)
			}
			found = append(found, s.fields[key].gatedFields(value[key], below)...)
		}
	}
	return found
}

func isZero(value any) bool {
	switch value := value.(type) {
	case nil:
		return true
	case []any:
		return len(value) == 0
	case map[string]any:
		return len(value) == 0
	}
	return reflect.ValueOf(value).IsZero()
}

// holds reports whether a value has a field, in any item of the lists on the way: admission may add and move items.
func holds(value any, at path) bool {
	if len(at) == 0 {
		return value != nil
	}
	if items, isList := value.([]any); isList {
		return slices.ContainsFunc(items, func(item any) bool { return holds(item, at[1:]) })
	}
	fields, _ := value.(map[string]any)
	key, _ := at[0].(string)
	return holds(fields[key], at[1:])
}
