package bootstrap

import (
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
)

const (
	kustomization = "apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization"
	gitRepository = "apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository"
	configMap     = "apiVersion: v1, kind: ConfigMap"
	secret        = "apiVersion: v1, kind: Secret"
)

// node is an object of the entry. What is of one of Flux's kinds is an add-on.
func node(t *testing.T, file, name, fields string, reads ...*Node) *Node {
	t.Helper()
	u := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte("{metadata: {namespace: flux-system, name: "+name+"}, "+fields+"}"), u); err != nil {
		t.Fatal(err)
	}
	n := &Node{Object: object.FromUnstructured(u), Manifest: manifest.Object{Unstructured: u, Root: file}, Named: object.RefOf(u), Addon: strings.Contains(fields, "fluxcd.io")}
	for _, input := range reads {
		n.Reads = append(n.Reads, input.Object.Ref())
	}
	return n
}

func TestOnlyBootstrapObjectsStayOfTheFilesThatARootApplies(t *testing.T) {
	login := node(t, "login.yaml", "login", secret)
	encrypted := node(t, "sops.yaml", "encrypted", secret)
	encrypted.Encrypted = true
	variables := node(t, "vars.yaml", "variables", configMap)
	source := node(t, "sync.yaml", "source", gitRepository, login)
	root := node(t, "sync.yaml", "root", kustomization, source, variables, encrypted)
	root.Files = []string{"login.yaml", "sops.yaml", "vars.yaml", "sync.yaml", "apps.yaml"}
	nodes := []*Node{login, encrypted, variables, source, root, node(t, "apps.yaml", "apps", kustomization, source), node(t, "other.yaml", "unread", configMap)}
	files := append(slices.Clone(root.Files), "other.yaml")

	var entry Entry
	if !entry.Exclude(files, nodes) || entry.Exclude(files, nodes) {
		t.Error("the entry must be read again once, and only once")
	}
	var kept []string
	for _, n := range nodes {
		if !entry.Excludes(n.Manifest) {
			kept = append(kept, n.Object.Name)
		}
	}
	if got, want := strings.Join(kept, " "), "login source root unread"; got != want {
		t.Errorf("kept %s, want %s", got, want)
	}
	if got, want := strings.Join(slices.DeleteFunc(files, entry.SkipsFile), " "), "login.yaml sync.yaml other.yaml"; got != want {
		t.Errorf("the files to read are %s, want %s", got, want)
	}
}

func TestVariablesAreNotWrittenAsTheyAre(t *testing.T) {
	for _, c := range []struct {
		spec, file string
		refused    bool
	}{
		{"{path: ./apps, postBuild: {}}", "/repo/apps/a.yaml", true},
		{"{path: ./apps, postBuild: {}}", "/repo/other/a.yaml", false},
		{"{path: ./apps}", "/repo/apps/a.yaml", false},
	} {
		nodes := []*Node{node(t, "/repo/ks.yaml", "apps", kustomization+", spec: "+c.spec), node(t, c.file, "a", configMap+", data: {a: '${name}'}")}
		if problems := new(Entry).CheckVariables(nodes); problems.HasErrors() != c.refused {
			t.Errorf("%s with %s: got %v", c.spec, c.file, problems)
		}
	}
}
