package main

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strings"
	"testing"

	cdx "github.com/CycloneDX/cyclonedx-go"
	"github.com/google/go-cmp/cmp"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/keelson-dev/keelson/internal/must"
)

func says(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

// validateSBOM uses CycloneDX's own schema, which its Go module holds.
func validateSBOM(t *testing.T, document []byte) {
	t.Helper()
	const base = "http://cyclonedx.org/schema/"
	module := must.Get(exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/CycloneDX/cyclonedx-go").Output())
	compiler := jsonschema.NewCompiler()
	for name, fileName := range map[string]string{"bom-1.6.schema.json": "bom-1.6.schema.json", "spdx.schema.json": "spdx.schema.json", "jsf-0.82.schema.json": "jsf-0.82.schemax.json"} {
		text := must.Get(os.ReadFile(filepath.Join(strings.TrimSpace(string(module)), "schema", fileName)))
		must.Succeed(t, compiler.AddResource(base+name, must.Get(jsonschema.UnmarshalJSON(bytes.NewReader(text)))))
	}
	must.Succeed(t, must.Get(compiler.Compile(base+"bom-1.6.schema.json")).Validate(must.Get(jsonschema.UnmarshalJSON(bytes.NewReader(document)))))
}

func TestSBOM(t *testing.T) {
	document := must.Get(sbom(&debug.BuildInfo{
		GoVersion: "go1.26.8", Main: debug.Module{Path: "example.test/program", Version: "(devel)"},
		Settings: []debug.BuildSetting{{Key: "GOOS", Value: "linux"}},
		Deps: []*debug.Module{
			{Path: "example.test/old", Version: "v2.0.0+incompatible", Sum: "h1:a="},
			{Path: "example.test/replaced", Version: "v1.0.0", Replace: &debug.Module{Path: "example.test/fork", Version: "v1.0.1", Sum: "h1:b="}},
		},
	}, "v1.2.3"))
	validateSBOM(t, document)

	var bom cdx.BOM
	must.Succeed(t, json.Unmarshal(document, &bom))
	got := []string{bom.Metadata.Component.PackageURL}
	for _, library := range *bom.Components {
		got = append(got, library.PackageURL)
		if library.Licenses != nil {
			t.Errorf("%s has a licence, which the build does not record", library.Name)
		}
	}
	want := []string{
		"pkg:golang/example.test/program@v1.2.3", "pkg:golang/stdlib@1.26.8",
		"pkg:golang/example.test/old@v2.0.0%2Bincompatible", "pkg:golang/example.test/fork@v1.0.1",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
