package manifest_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/must"
)

func TestPlaceholdersLoadAsTheirFilesDo(t *testing.T) {
	folder := files{
		"d/stray-settings.yaml":    "password: private",
		"d/stray-text.yaml":        "# private\n\nprivate\n---\n\nuser: private\n---\nspec: private",
		"d/stray-key.json":         "{\n\"key\": \"private\"}",
		"d/stray-comment.yaml":     "# password: private",
		"d/stray-empty.yaml":       "\n",
		"d/values.yaml":            "replicas: 2",
		"d/input.yaml":             "level: debug",
		"d/sub/kustomization.yaml": "configMapGenerator: [{name: input, files: [../input.yaml]}]",
		"d/chart.yaml":             "apiVersion: helm.cattle.io/v1\nkind: HelmChart\nmetadata: {name: web, annotations: {keelson.dev/values-files: values.yaml}}\nspec: {chart: web}",
	}
	folder.enter(t)
	load := func() (manifest.Result, string) {
		result := manifest.Load([]string{"d"}, nil, manifest.Options{})
		return result, manifest.Record{}.Judge(result.Contents).Next(false).String()
	}
	before, record := load()
	if len(before.Objects) != 2 {
		t.Fatalf("it has read %d objects: %v", len(before.Objects), before.Problems)
	}
	placeholders := before.Placeholders()
	for name, text := range placeholders {
		if !strings.HasPrefix(filepath.Base(name), "stray-") || strings.Contains(string(text), "private") {
			t.Errorf("%s has the placeholder %q", name, text)
		}
		must.Succeed(t, os.WriteFile(name, text, 0o600))
	}
	if len(placeholders) != 5 {
		t.Errorf("the placeholders are %q", placeholders)
	}
	after, now := load()
	if diff := cmp.Diff(before.Problems.With(before.Contents.Suspicious()), after.Problems.With(after.Contents.Suspicious())); diff != "" || now != record {
		t.Errorf("the record %s has become %s, and the problems (-before +after):\n%s", record, now, diff)
	}
}
