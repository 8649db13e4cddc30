package source

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	chart "helm.sh/helm/v4/pkg/chart/v2"
)

const (
	schemaFile = "values.schema.json"
	// schemaLocation is the URL under which Helm compiles a schema.
	schemaLocation = "file:///" + schemaFile

	// unreadKey is where a confined schema has the definition that its outside references lead to instead.
	unreadKey = "keelson-unread"
	unreadURL = schemaLocation + "#/" + unreadKey
)

// fallbackDrafts are tried in order in the place of a $schema that is not a standard one.
var fallbackDrafts = []*jsonschema.Draft{jsonschema.Draft2020, jsonschema.Draft7, jsonschema.Draft4}

// confineSchemas rewrites the values schemas of a chart and its subcharts so that Helm, inside this
// process, reads neither a file nor the network for them. It returns a warning for each that it changed.
func confineSchemas(c *chart.Chart) (warnings []string) {
	if confined, unread := confineSchema(c.Schema); len(unread) > 0 {
		const shown = 3
		if len(unread) > shown {
			unread = append(unread[:shown], fmt.Sprintf("%d more", len(unread)-shown))
		}
		c.Schema = confined
		warnings = append(warnings, fmt.Sprintf("%s/%s refers to %s, which Keelson does not read; values are checked against the rest of the schema",
			c.ChartFullPath(), schemaFile, strings.Join(unread, ", ")))
	}
	for _, sub := range c.Dependencies() {
		warnings = append(warnings, confineSchemas(sub)...)
	}
	return warnings
}

// RestoreSchema gives a chart from Load the schema that it was published with, which is the one that
// helm stores. No values may be validated against the chart afterwards.
func RestoreSchema(c *chart.Chart) {
	for _, file := range c.Raw {
		if file.Name == schemaFile {
			c.Schema = file.Data
		}
	}
}

// confineSchema returns a schema in which each reference to another document allows anything, and
// those documents. Other faults are left to Helm, since schema validation can be turned off.
func confineSchema(schema []byte) (confined []byte, unread []string) {
	if _, err := jsonschema.UnmarshalJSON(bytes.NewReader(schema)); err != nil {
		return schema, nil
	}
	if _, err := compileSchema(schema); err == nil {
		return schema, nil
	}
	for _, draft := range fallbackDrafts {
		r := newSchemaRewrite(schema, draft)
		r.walk(r.document, schemaScope{base: &url.URL{Scheme: "file", Path: "/" + schemaFile}})
		r.redirectReferences()
		confined = r.text()
		if compiled, err := compileSchema(confined); err == nil {
			loosenAroundUnread(r.document, compiled)
			if _, err := compileSchema(r.text()); err == nil { // A pointer may lead into what was loosened.
				confined = r.text()
			}
			return confined, slices.Sorted(maps.Keys(r.unread))
		}
	}
	// The compiler stops at a schema's first fault, so it cannot vouch for the other references.
	r := newSchemaRewrite(schema, jsonschema.Draft7)
	r.redirectEverything(r.document)
	return r.text(), slices.Sorted(maps.Keys(r.unread))
}

// compileSchema compiles as Helm does, but fails where Helm would read something.
func compileSchema(schema []byte) (*jsonschema.Schema, error) {
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(schema))
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	if err := compiler.AddResource(schemaLocation, document); err != nil {
		return nil, err
	}
	return compiler.Compile(schemaLocation)
}

// isMetaSchema reports whether an address is that of a standard meta-schema, which the compiler has built in.
func isMetaSchema(address string) bool {
	if !strings.HasPrefix(address, "http://json-schema.org/") && !strings.HasPrefix(address, "https://json-schema.org/") {
		return false
	}
	_, err := compileSchema(fmt.Appendf(nil, `{"$ref": %q}`, address))
	return err == nil
}

var referenceKeywords = []string{"$ref", "$dynamicRef", "$recursiveRef"}

// A schemaRewrite is one attempt to confine a schema.
type schemaRewrite struct {
	document any
	fallback *jsonschema.Draft
	// defined holds the URLs that the document itself defines, by $id.
	defined    map[string]bool
	references []schemaReference
	unread     map[string]bool
}

type schemaReference struct {
	in      map[string]any
	keyword string
	// target is the URL of the document that it names.
	target string
}

// schemaScope is what a subschema inherits.
type schemaScope struct {
	base    *url.URL
	dialect string
}

func newSchemaRewrite(schema []byte, fallback *jsonschema.Draft) *schemaRewrite {
	document, _ := jsonschema.UnmarshalJSON(bytes.NewReader(schema)) // The caller has parsed it.
	return &schemaRewrite{document: document, fallback: fallback, defined: map[string]bool{schemaLocation: true}, unread: map[string]bool{}}
}

// walk notes the identifiers and references of a subschema. Unknown keywords count, since a pointer can lead into one.
func (r *schemaRewrite) walk(value any, scope schemaScope) {
	if list, isList := value.([]any); isList {
		for _, item := range list {
			r.walk(item, scope)
		}
	}
	node, isMap := value.(map[string]any)
	if !isMap {
		return
	}
	r.replaceDialect(node)
	if dialect, ok := node["$schema"].(string); ok {
		scope.dialect = dialect
	}
	if id, err := scope.resolve(scope.idOf(node)); err == nil {
		scope.base, r.defined[id.String()] = id, true
	}
	for keyword, child := range node {
		switch keyword {
		case "const", "enum", "default", "examples":
		case "properties", "patternProperties", "$defs", "definitions", "dependencies", "dependentSchemas":
			byName, _ := child.(map[string]any)
			r.walk(slices.Collect(maps.Values(byName)), scope)
		default:
			r.walk(child, scope)
		}
	}
	for _, keyword := range referenceKeywords {
		if target, err := scope.resolve(node[keyword]); err == nil {
			r.references = append(r.references, schemaReference{node, keyword, target.String()})
		}
	}
}

// idOf follows the drafts before 2019, in which nothing beside $ref counts.
func (s schemaScope) idOf(node map[string]any) any {
	switch {
	case strings.Contains(s.dialect, "/draft-0") && node["$ref"] != nil:
		return nil
	case strings.Contains(s.dialect, "/draft-04"):
		return node["id"]
	}
	return node["$id"]
}

// resolve returns the document that a reference names.
func (s schemaScope) resolve(reference any) (*url.URL, error) {
	text, isText := reference.(string)
	if !isText {
		return nil, errors.New("no reference")
	}
	if text, _, _ = strings.Cut(text, "#"); text == "" {
		return s.base, nil
	}
	return s.base.Parse(text)
}

func (r *schemaRewrite) replaceDialect(node map[string]any) {
	if dialect, ok := node["$schema"].(string); ok && !isMetaSchema(dialect) {
		node["$schema"], r.unread[shownReference(dialect)] = r.fallback.String(), true
	}
}

func (r *schemaRewrite) redirectReferences() {
	for _, reference := range r.references {
		if !r.defined[reference.target] && !isMetaSchema(reference.target) {
			reference.in[reference.keyword], r.unread[shownReference(reference.target)] = unreadURL, true
		}
	}
}

// redirectEverything leaves only references that are bare fragments, wherever they stand.
func (r *schemaRewrite) redirectEverything(value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			r.redirectEverything(item)
		}
	case map[string]any:
		r.replaceDialect(value)
		for key, child := range value {
			if target, ok := child.(string); ok && slices.Contains(referenceKeywords, key) && !strings.HasPrefix(target, "#") {
				value[key], r.unread[shownReference(target)] = unreadURL, true
			}
			r.redirectEverything(child)
		}
	}
}

func (r *schemaRewrite) text() []byte {
	if root, isMap := r.document.(map[string]any); isMap {
		// It looks at every property and item, so that unevaluatedProperties beside a reference refuses none.
		root[unreadKey] = json.RawMessage(`{"additionalProperties": {}, "items": {}}`)
	}
	text, _ := json.Marshal(r.document) // It was read from JSON.
	return text
}

// shownReference leaves out what could be a credential.
func shownReference(address string) string {
	parsed, err := url.Parse(address)
	if err != nil {
		return "an invalid URL"
	}
	parsed.User, parsed.RawQuery, parsed.Fragment = nil, "", ""
	return parsed.String()
}
