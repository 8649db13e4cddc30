package plan

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// valueFields hold Helm values or a whole chart, in the kinds of the Helm APIs.
var valueFields = []string{"spec.values", "spec.valuesContent", "spec.set", "spec.chartContent"}

// mask removes from a finished add-on all that must not be shown.
func (p *planner) mask(a *addon) {
	secrets := slices.Concat(p.secrets, a.secrets)
	text := func(s string) string { return fault.Redact(s, secrets) }
	for i := range a.Objects {
		change := &a.Objects[i]
		change.KnownAfterApply = text(change.KnownAfterApply)
		// What a set once put in from a Secret is not recorded, so any of its old texts may be one.
		writer := p.wanted[change.Ref]
		hideOld := writer != nil && writer.unit().Objects != nil && len(writer.secrets)+len(writer.unit().Secrets) > 0
		var fields []Field
		for _, field := range change.Fields {
			fields = append(fields, maskField(field, p.isConfidential(change.Ref, field.Path), hideOld, secrets)...)
		}
		change.Fields = slices.CompactFunc(fields, func(a, b Field) bool { return reflect.DeepEqual(a, b) })
	}
	for i := range a.Risks {
		a.Risks[i].Message = text(a.Risks[i].Message)
	}
	for i := range a.Notes {
		a.Notes[i] = text(a.Notes[i])
	}
	a.KnownAfterApply = text(a.KnownAfterApply)
}

// isConfidential picks the data of Secrets, and Helm values wherever a manifest has them.
func (p *planner) isConfidential(ref object.Ref, path string) bool {
	switch {
	case strings.Contains(path, "last-applied-configuration"), p.decrypted[ref]:
		return true
	case strings.HasPrefix(ref.Group, "helm."):
		return slices.ContainsFunc(valueFields, func(field string) bool { return within(path, field) })
	case within(path, "metadata"):
		return false
	case ref.GroupKind() == object.ConfigMap:
		return slices.ContainsFunc(p.addons, func(a *addon) bool {
			return a.item != nil && a.unit().Release != nil && slices.Contains(a.item.Reads(), ref)
		})
	}
	return ref.GroupKind() == object.Secret && path != "type" && path != "immutable"
}

// maskField returns a field as it may be shown. Values in a text become one field for each changed key.
func maskField(field Field, confidential, hideOld bool, secrets []string) []Field {
	if confidential {
		fields := []Field{field}
		if before, after := valuesIn(field.Before), valuesIn(field.After); field.Path == "spec.valuesContent" && !reflect.DeepEqual(before, after) {
			fields = diff(field.Path, before, after)
		}
		for i, each := range fields {
			path, _, _ := strings.Cut(each.Path, "[name=") // The name of an item is content.
			fields[i] = Field{fault.Redact(path, secrets), hide(each.Before), hide(each.After)}
		}
		return fields
	}
	masked := Field{fault.Redact(field.Path, secrets), redact(field.Before, secrets), redact(field.After, secrets)}
	if hideOld || !reflect.DeepEqual(masked.After, field.After) {
		masked.Before = hide(field.Before)
	}
	return []Field{masked}
}

func valuesIn(text any) (values map[string]any) {
	content, _ := text.(string)
	_ = yaml.Unmarshal([]byte(content), &values) // What does not parse is hidden as a whole.
	return values
}

func hide(value any) any {
	if value == nil {
		return nil
	}
	return object.Masked
}

// redact returns a copy of a JSON value without the secrets. One that is too short to look for
// within a text is still masked where it stands alone.
func redact(value any, secrets []string) any {
	switch value := value.(type) {
	case map[string]any:
		copied := make(map[string]any, len(value))
		for key, each := range value {
			copied[fault.Redact(key, secrets)] = redact(each, secrets)
		}
		return copied
	case []any:
		copied := make([]any, len(value))
		for i, each := range value {
			copied[i] = redact(each, secrets)
		}
		return copied
	}
	if slices.ContainsFunc(fault.Leaves(value), func(leaf string) bool { return leaf != "" && slices.Contains(secrets, leaf) }) {
		return object.Masked
	}
	if text, isText := value.(string); isText {
		value = fault.HideLogins(text)
	}
	return fault.RedactValues(value, secrets)
}

// changedKeys compares values as Helm stores them, in which all numbers are of one type.
func changedKeys(before, after map[string]any) []string {
	plain := func(values map[string]any) (stored map[string]any) {
		data, _ := json.Marshal(values) // Helm has rendered or stored them.
		_ = json.Unmarshal(data, &stored)
		return stored
	}
	var keys []string
	for _, path := range pathsOf(diff("", plain(before), plain(after))) {
		key, _, _ := strings.Cut(path, "[name=") // The name of an item is content.
		keys = append(keys, strings.TrimSuffix(key, "[order]"))
	}
	return slices.Compact(keys)
}

// unaccounted returns the old values that neither the new ones nor the stored manifests have. They
// may have come from a Secret that has changed since.
func unaccounted(old, current map[string]any, manifests []*object.Object) []string {
	texts := fault.Leaves(current)
	stays := map[string]bool{}
	for _, leaf := range texts {
		stays[leaf] = true
	}
	var written strings.Builder
	for _, manifest := range manifests {
		content := manifest.Thaw().Object
		written.WriteString(strings.Join(fault.Leaves([]any{content["spec"], content["data"]}), "\n"))
	}
	return slices.DeleteFunc(fault.Leaves(old), func(leaf string) bool { return stays[leaf] || strings.Contains(written.String(), leaf) })
}
