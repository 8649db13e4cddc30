package source

import (
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// loosenAroundUnread changes the keywords under which a subschema that allows too much refuses good
// values, wherever that subschema depends on a document that was not read.
func loosenAroundUnread(document any, compiled *jsonschema.Schema) {
	unsure := dependentsOfUnread(compiled)
	// Every place is looked up first, since a change moves the ones below it.
	places := map[*jsonschema.Schema]map[string]any{}
	for schema := range unsure {
		if node := subschemaAt(document, schema.Location); node != nil {
			places[schema] = node
		}
	}
	for schema, node := range places {
		require := func(keyword string, value any) {
			allOf, _ := node["allOf"].([]any)
			node["allOf"] = append(allOf, map[string]any{keyword: value})
		}
		if slices.ContainsFunc(schema.OneOf, func(branch *jsonschema.Schema) bool { return unsure[branch] }) {
			require("anyOf", node["oneOf"])
			delete(node, "oneOf")
		}
		if unsure[schema.If] {
			require("$ref", unreadURL)
			delete(node, "if")
		}
		if unsure[schema.Not] {
			delete(node, "not")
		}
		if unsure[schema.Contains] {
			delete(node, "maxContains")
		}
	}
}

// dependentsOfUnread returns the subschemas from which a redirected reference can be reached.
func dependentsOfUnread(root *jsonschema.Schema) map[*jsonschema.Schema]bool {
	users := map[*jsonschema.Schema][]*jsonschema.Schema{root: nil}
	var found []*jsonschema.Schema
	for queue := []*jsonschema.Schema{root}; len(queue) > 0; queue = queue[1:] {
		if queue[0].Location == unreadURL {
			found = append(found, queue[0])
		}
		for _, sub := range subschemasOf(queue[0]) {
			if _, seen := users[sub]; !seen {
				queue = append(queue, sub)
			}
			users[sub] = append(users[sub], queue[0])
		}
	}
	dependents := map[*jsonschema.Schema]bool{}
	for ; len(found) > 0; found = found[1:] {
		if !dependents[found[0]] {
			dependents[found[0]], found = true, append(found, users[found[0]]...)
		}
	}
	return dependents
}

func subschemasOf(s *jsonschema.Schema) []*jsonschema.Schema {
	all := slices.Concat(s.AllOf, s.AnyOf, s.OneOf, s.PrefixItems, []*jsonschema.Schema{
		s.Ref, s.RecursiveRef, s.Not, s.If, s.Then, s.Else, s.PropertyNames, s.UnevaluatedProperties, s.Contains, s.Items2020, s.UnevaluatedItems,
	})
	all = slices.AppendSeq(all, maps.Values(s.Properties))
	all = slices.AppendSeq(all, maps.Values(s.PatternProperties))
	all = slices.AppendSeq(all, maps.Values(s.DependentSchemas))
	if s.DynamicRef != nil {
		all = append(all, s.DynamicRef.Ref)
	}
	for _, field := range slices.AppendSeq([]any{s.AdditionalProperties, s.Items, s.AdditionalItems}, maps.Values(s.Dependencies)) {
		switch field := field.(type) {
		case *jsonschema.Schema:
			all = append(all, field)
		case []*jsonschema.Schema:
			all = append(all, field...)
		}
	}
	return slices.DeleteFunc(all, func(sub *jsonschema.Schema) bool { return sub == nil })
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

// subschemaAt returns the part of a document that a compiled subschema was made from, or nil.
func subschemaAt(document any, location string) map[string]any {
	parsed, err := url.Parse(location)
	if err != nil || !strings.HasPrefix(location, schemaLocation+"#") {
		return nil
	}
	for _, token := range strings.Split(parsed.Fragment, "/")[1:] {
		switch parent := document.(type) {
		case map[string]any:
			document = parent[pointerEscapes.Replace(token)]
		case []any:
			index, _ := strconv.Atoi(token) // The compiler has followed this pointer.
			document = parent[index]
		}
	}
	node, _ := document.(map[string]any)
	return node
}
