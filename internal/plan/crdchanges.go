package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/keelson-dev/keelson/internal/object"
)

// crdChanges words how a CRD changes for its objects, the gravest first. before is nil for a new one.
func crdChanges(before, after *object.Object) (changes []string) {
	if before == nil {
		return []string{"is new"}
	}
	old, next := decoded[apiextensionsv1.CustomResourceDefinition](before).Spec, decoded[apiextensionsv1.CustomResourceDefinition](after).Spec
	if old.Scope != next.Scope {
		changes = append(changes, fmt.Sprintf("changes its scope to %s", next.Scope))
	}
	found := map[string][]string{}
	for _, was := range old.Versions {
		at := slices.IndexFunc(next.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return v.Name == was.Name })
		switch {
		case at < 0:
			changes = append(changes, "drops version "+was.Name)
			continue
		case was.Served && !next.Versions[at].Served:
			changes = append(changes, "no longer serves version "+was.Name)
		case !was.Storage && next.Versions[at].Storage:
			changes = append(changes, "stores version "+was.Name)
		}
		if now := next.Versions[at].Schema; was.Schema != nil && now != nil && was.Schema.OpenAPIV3Schema != nil && now.OpenAPIV3Schema != nil {
			compareSchemas("", was.Schema.OpenAPIV3Schema, now.OpenAPIV3Schema, found)
		}
	}
	for _, what := range []string{dropsField, retypesField, requiresField, revalidatesField, addsField} {
		if paths := slices.Compact(slices.Sorted(slices.Values(found[what]))); len(paths) > 0 {
			changes = append(changes, what+" "+briefly(paths, ", "))
		}
	}
	for _, now := range next.Versions {
		if !slices.ContainsFunc(old.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return v.Name == now.Name }) {
			changes = append(changes, "adds version "+now.Name)
		}
	}
	return changes
}

// How a schema can change for a field.
const (
	dropsField       = "drops"
	retypesField     = "changes the type of"
	requiresField    = "now requires"
	revalidatesField = "changes the rules for"
	addsField        = "adds"
)

// compareSchemas adds the paths of the fields that change to found, by the sort of change.
func compareSchemas(path string, before, after *apiextensionsv1.JSONSchemaProps, found map[string][]string) {
	note := func(what, path string) { found[what] = append(found[what], strings.TrimPrefix(path, ".")) }
	if before.Type != after.Type {
		note(retypesField, path)
		return
	}
	if rulesOf(*before) != rulesOf(*after) {
		note(revalidatesField, cmp.Or(path, "the whole object"))
	}
	for _, name := range after.Required {
		if !slices.Contains(before.Required, name) {
			note(requiresField, path+"."+name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(before.Properties)) {
		if now, stays := after.Properties[name]; stays {
			compareSchemas(path+"."+name, new(before.Properties[name]), &now, found)
		} else {
			note(dropsField, path+"."+name)
		}
	}
	for name := range after.Properties {
		if _, known := before.Properties[name]; !known {
			note(addsField, path+"."+name)
		}
	}
	if before.Items != nil && after.Items != nil && before.Items.Schema != nil && after.Items.Schema != nil {
		compareSchemas(path+"[]", before.Items.Schema, after.Items.Schema, found)
	}
	if old, now := before.AdditionalProperties, after.AdditionalProperties; old != nil && now != nil && old.Schema != nil && now.Schema != nil {
		compareSchemas(path+".*", old.Schema, now.Schema, found)
	}
}

// rulesOf identifies what a schema says of its own value, without its prose and its fields.
func rulesOf(s apiextensionsv1.JSONSchemaProps) string {
	s.Description, s.Title, s.Example, s.ExternalDocs = "", "", nil, nil
	s.Properties, s.Items, s.AdditionalProperties, s.Required = nil, nil, nil, nil
	return object.Digest(s)
}
