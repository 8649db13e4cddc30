package internal

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// layers lists the packages from the top. One may import from its own layer and from those below.
var layers = [][]string{
	{"keelsontest", "docgen", "realnode"},
	{"cli", "ui"},
	{"workflow"},
	{"operator", "install", "takeover", "plan", "preflight", "rehearsal", "explain", "metrics", "receiver", "notify", "helmimport", "outdated", "scaffold"},
	{"addon/*"},
	{"flux", "fleet"},
	{"engine"},
	{"changeset"},
	{"addon"},
	{"lease", "release", "apply", "health", "graph", "content", "source", "manifest", "schema", "pki", "settings", "sops", "cloud", "substitute", "program", "calico", "kcm", "image", "bundle", "sandbox"},
	{"cluster", "object", "secret", "fault", "format", "version", "startup", "lazy", "must"},
}

const module = "github.com/keelson-dev/keelson/"

// Package flux/bootstrap answers all that the checks of a folder need to know of Flux.
func TestPreflightKnowsNoFluxKind(t *testing.T) {
	names, err := filepath.Glob("preflight/*.go")
	if err != nil || len(names) == 0 {
		t.Fatalf("no files: %v", err)
	}
	ofFlux := regexp.MustCompile(`(?i:flux)|postBuild|kubeConfig|(Git|OCI|Helm)Repository|HelmRelease|Kustomization|ExternalArtifact|Bucket`)
	for _, name := range names {
		if strings.HasSuffix(name, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		// Import paths are string literals too.
		for node := range ast.Preorder(file) {
			if text, ok := node.(*ast.BasicLit); ok && ofFlux.MatchString(text.Value) && text.Value != strconv.Quote(module+"internal/flux/bootstrap") {
				t.Errorf("%s has %s, which belongs in package flux", name, text.Value)
			}
		}
	}
}

func TestImportsPointDownwards(t *testing.T) {
	listing, err := exec.Command("go", "list", "-f", "{{.ImportPath}} {{join .Imports \" \"}}", "./...", "../api/...").Output()
	if err != nil {
		t.Fatal(err)
	}
	layerOf := func(path string) int {
		parts := strings.Split(strings.TrimPrefix(path, module), "/")
		if parts[0] == "api" || len(parts) == 1 {
			return len(layers)
		}
		name := parts[1]
		if name == "addon" && len(parts) > 2 {
			name = "addon/*"
		}
		at := slices.IndexFunc(layers, func(layer []string) bool { return slices.Contains(layer, name) })
		if at < 0 {
			t.Fatalf("%s has no layer; give it one here and in docs/internals/architecture.md", path)
		}
		return at
	}
	frontendOf := func(path string) string {
		_, rest, _ := strings.Cut(path, "/internal/addon/")
		name, _, _ := strings.Cut(rest, "/")
		return name
	}
	for line := range strings.Lines(string(listing)) {
		paths := strings.Fields(line)
		for _, imported := range paths[1:] {
			if !strings.HasPrefix(imported, module) {
				continue
			}
			from, to := frontendOf(paths[0]), frontendOf(imported)
			if layerOf(imported) < layerOf(paths[0]) || (from != "" && to != "" && from != to) {
				t.Errorf("%s must not import %s", paths[0], imported)
			}
		}
	}
}
