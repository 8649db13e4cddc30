package source

import (
	"encoding/json"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"helm.sh/helm/v4/pkg/chart/common/util"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

// Helm's own validation is the judge: it would ask the server, or read a file that allows nothing.
func TestOutsideReferencesAllowAnything(t *testing.T) {
	server := sourcetest.NewRepository(t, sourcetest.Options{Wrap: intercept(func(http.ResponseWriter, *http.Request) bool { return true })})
	file := "file:///" + strings.TrimPrefix(filepath.ToSlash(writeFiles(t, map[string]string{"no.json": "false"})), "/") + "/no.json"
	const (
		draft4 = `"$schema": "http://json-schema.org/draft-04/schema#", `
		draft7 = `"$schema": "http://json-schema.org/draft-07/schema#", `
		out    = `{"$ref": "SERVER/a.json"}`
		text   = `{"type": "string"}`
	)
	// Each schema also gets the rule that values have at most one key.
	for name, c := range map[string]struct{ schema, good, bad, unread string }{
		"a standard dialect":  {draft7 + `"properties": {"a": ` + text + `}`, `"x"`, `1`, ""},
		"a meta-schema":       {`"properties": {"a": {"$ref": "http://json-schema.org/draft-07/schema#"}}`, `{}`, `1`, ""},
		"its own $id":         {`"$id": "SERVER/s.json", "$defs": {"t": ` + text + `}, "properties": {"a": {"$ref": "s.json#/$defs/t"}}`, `"x"`, `1`, ""},
		"a default":           {`"default": ` + out, `1`, ``, ""},
		"a URL":               {`"properties": {"a": ` + out + `}`, `1`, ``, "SERVER/a.json"},
		"a login":             {`"$ref": "http://ann:` + secret + `@127.0.0.1:1/a.json?t=` + secret + `"`, `1`, ``, "http://127.0.0.1:1/a.json"},
		"a file":              {`"$ref": "` + file + `"`, `1`, ``, file},
		"a relative file":     {`"$ref": "other.json"`, `1`, ``, "file:///other.json"},
		"a URN":               {`"$ref": "urn:a:b#/c"`, `1`, ``, "urn:a:b"},
		"a pointer":           {`"$ref": "SERVER/a.json#/definitions/io.k8s.Pod"`, `1`, ``, "SERVER/a.json"},
		"an anchor":           {`"$dynamicRef": "SERVER/a.json#pod"`, `1`, ``, "SERVER/a.json"},
		"an escaped keyword":  {`"\u0024ref": "SERVER/a.json"`, `1`, ``, "SERVER/a.json"},
		"relative to $id":     {`"$id": "SERVER/s.json", "$ref": "a.json"`, `1`, ``, "SERVER/a.json"},
		"beside an inner $id": {`"allOf": [` + out + `], "$defs": {"t": {"$id": "SERVER/t.json", "type": "string"}}, "properties": {"a": {"$ref": "SERVER/t.json"}}`, `"x"`, `1`, "SERVER/a.json"},
		"beside an old id":    {draft4 + `"id": "SERVER/s.json", "allOf": [` + out + `], "definitions": {"t": ` + text + `}, "properties": {"a": {"$ref": "s.json#/definitions/t"}}`, `"x"`, `1`, "SERVER/a.json"},
		"beside a constant":   {`"allOf": [` + out + `], "properties": {"a": {"const": {"$ref": "b.json"}}}`, `{"$ref": "b.json"}`, `1`, "SERVER/a.json"},
		"in an odd property":  {`"properties": {"a": {"type": "object", "properties": {"default": ` + out + `}}}`, `{"default": 1}`, `1`, "SERVER/a.json"},
		"inside a default":    {`"default": ` + out + `, "$ref": "#/default"`, `1`, ``, "SERVER/a.json"},
		"siblings that count": {`"properties": {"a": {"$ref": "SERVER/a.json", "type": "string"}}`, `"x"`, `1`, "SERVER/a.json"},
		"ignored siblings":    {draft7 + `"properties": {"a": {"$ref": "SERVER/a.json", "type": "string"}}`, `1`, ``, "SERVER/a.json"},
		"another dialect":     {`"$schema": "SERVER/meta.json", "properties": {"a": ` + text + `}`, `"x"`, `1`, "SERVER/meta.json"},
		"an older dialect":    {`"$schema": "SERVER/meta.json", "properties": {"a": {"items": [` + text + `]}}`, `["x"]`, `[1]`, "SERVER/meta.json"},
		"oneOf":               {`"properties": {"a": {"oneOf": [` + text + `, {"type": "object", "allOf": [` + out + `]}, {"type": "object"}]}}`, `{}`, `1`, "SERVER/a.json"},
		"another oneOf":       {`"allOf": [` + out + `], "properties": {"a": {"oneOf": [{"minimum": 1}, {"minimum": 2}]}}`, `1`, `2`, "SERVER/a.json"},
		"not, by a pointer":   {`"$defs": {"a/b %": {"not": {"$ref": "#/$defs/c"}}, "c": ` + out + `}, "properties": {"a": {"$ref": "#/$defs/a~1b%20%25"}}`, `1`, ``, "SERVER/a.json"},
		"if":                  {`"if": ` + out + `, "then": false`, `1`, ``, "SERVER/a.json"},
		"then":                {`"properties": {"a": {"if": ` + text + `, "then": ` + out + `, "else": false}}`, `"x"`, `1`, "SERVER/a.json"},
		"maxContains":         {`"properties": {"a": {"contains": ` + out + `, "maxContains": 1}}`, `[1, 2]`, `[]`, "SERVER/a.json"},
		"unevaluated":         {`"$ref": "SERVER/a.json", "unevaluatedProperties": false`, `1`, ``, "SERVER/a.json"},
	} {
		t.Run(name, func(t *testing.T) {
			schema := strings.ReplaceAll(`{"maxProperties": 1, `+c.schema+`}`, "SERVER", server.URL)
			sub := sourcetest.Chart(t, "sub", "1.0.0", map[string]string{"values.schema.json": "\ufeff" + schema})
			packed := must.Get(ChartFromArchive(sourcetest.Chart(t, "app", "1.0.0", map[string]string{"charts/sub.tgz": string(sub)})))
			loaded := must.Get(packed.Load())
			validate := func(a string) error {
				var values map[string]any
				must.Succeed(t, json.Unmarshal([]byte(`{"sub": {"a": `+a+`}}`), &values))
				return util.ValidateAgainstSchema(loaded, values)
			}
			must.Succeed(t, validate(c.good))
			if validate(c.good+`, "b": 1`) == nil || c.bad != "" && validate(c.bad) == nil {
				t.Error("the rest of the schema does not bind")
			}
			want := ""
			if c.unread != "" {
				want = "app/charts/sub/values.schema.json refers to " + strings.ReplaceAll(c.unread, "SERVER", server.URL)
			}
			if got, _, _ := strings.Cut(strings.Join(packed.Warnings, "\n"), ", which"); got != want {
				t.Errorf("the warnings are %q, want %q", packed.Warnings, want)
			}
			if RestoreSchema(loaded.Dependencies()[0]); string(loaded.Dependencies()[0].Schema) != schema {
				t.Errorf("the restored schema is %s", loaded.Dependencies()[0].Schema)
			}
		})
	}

	t.Log("a schema with another fault keeps it, whichever the compiler meets first")
	broken := strings.ReplaceAll(`{"default": `+out+`, "properties": {"a": {"$ref": "#/default"}, "b": {"$ref": "#/absent"}}}`, "SERVER", server.URL)
	loaded := must.Get(must.Get(ChartFromArchive(sourcetest.Chart(t, "app", "1.0.0", map[string]string{"values.schema.json": broken}))).Load())
	for range 20 {
		if err := util.ValidateAgainstSchema(loaded, nil); err == nil || !strings.Contains(err.Error(), "#/absent") {
			t.Fatalf("got %v, want the broken pointer", err)
		}
	}
	if n := server.Requests(""); n != 0 {
		t.Errorf("validating made %d requests", n)
	}
}
