package manifest

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
)

func TestAddressesAreReadAsKustomizeReadsThem(t *testing.T) {
	for address, want := range map[string]string{
		"github.com/org/repo/a/b?ref=v1":                    "https://github.com/org/repo v1 a/b true",
		"GitHub.com:org/repo":                               "https://github.com/org/repo  . true",
		"https://example.com/org/repo/a?version=v2":         "https://example.com/org/repo v2 a true",
		"https://example.com/group/sub/repo//a?ref=x/y":     "https://example.com/group/sub/repo x/y a true",
		"https://example.com/repo.git//a/?submodules=false": "https://example.com/repo.git  a false",
		"https://example.com/a.github/repo.git/a":           "https://example.com/a.github/repo.git  a true",
		"https://example.com/org/project/_git/repo//a/b":    "https://example.com/org/project/_git/repo  a/b true",
		"git::https://user:token@example.com/org/repo":      "https://user:token@example.com/org/repo  . true",
		"ssh://git@example.com:2222/org/repo.git/a":         "ssh://git@example.com:2222/org/repo.git  a true",
		"git@example.com:org/repo//a":                       "git@example.com:org/repo  a true",
		"https://example.com/org/repo/raw/a.yaml?ref=v1":    "",
		"https://example.com/org/repo//../a":                "",
		"https://example.com/install":                       "",
		"file:///org/repo//a":                               "",
	} {
		var got string
		if base, ok := (Remote{URL: address}).Base(); ok {
			got = fmt.Sprint(base.URL, " ", base.Ref, " ", base.Path, " ", base.Submodules)
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", address, got, want)
		}
	}
}

func treeOf(files map[string]string) fstest.MapFS {
	tree := fstest.MapFS{}
	for name, text := range files {
		tree[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return tree
}

func account(name, more string) string {
	return "{apiVersion: v1, kind: ServiceAccount, metadata: {name: " + name + more + "}}\n"
}

// built runs a build as often as it asks, and lists its objects and problems.
func built(files map[string]string, remote map[string]Fetched) (lines []string) {
	result := BuildFS(treeOf(files), "app", Overlay{}, Options{Remote: remote})
	for result.Incomplete != nil {
		result = BuildFS(treeOf(files), "app", Overlay{}, Options{Remote: remote, Incomplete: result.Incomplete})
	}
	for _, o := range result.Objects {
		lines = append(lines, fmt.Sprint(o.Position, " ", o.GetName(), " ", o.GetLabels()))
	}
	for _, problem := range result.Problems {
		if !problem.IsDeprecation() {
			lines = append(lines, problem.String())
		}
	}
	return lines
}

func TestRemoteBases(t *testing.T) {
	const address = "https://user:hunter2@example.com/org/repo"
	repository := Fetched{Repository: treeOf(map[string]string{
		"base/kustomization.yaml":   "resources: [../a.yaml]",
		"a.yaml":                    account("a", ""),
		"label/kustomization.yaml":  "kind: Component\napiVersion: kustomize.config.k8s.io/v1alpha1\nlabels: [{pairs: {from: component}}]",
		"reader/kustomization.yaml": "configMapGenerator: [{name: copy, files: [../../private.txt]}]",
		"parent/kustomization.yaml": "resources: [../../other]",
		"loop/kustomization.yaml":   "resources: ['" + address + "//loop']",
	})}
	remote := map[string]Fetched{}
	for _, folder := range []string{"base", "label", "reader", "parent", "loop", "absent"} {
		remote[address+"//"+folder] = repository
	}
	for kustomization, want := range map[string]string{
		"resources: [URL//base]\nnamePrefix: p-":           "https://example.com/org/repo//a.yaml:1 p-a map[]",
		"resources: [URL//base]\ncomponents: [URL//label]": "https://example.com/org/repo//a.yaml:1 a map[from:component]",
		"resources: [URL//reader]":                         "https://example.com/org/repo//reader/kustomization.yaml:1: this path leads out of its repository",
		"resources: [URL//parent]":                         "https://example.com/org/repo//parent/kustomization.yaml:1: this path leads out of its repository",
		"resources: [URL//absent]":                         "app/kustomization.yaml:1: https://example.com/org/repo has no kustomization file in absent",
		"resources: [URL//loop]":                           "app/kustomization.yaml: kustomize: cycle detected",
	} {
		got := built(map[string]string{
			"app/kustomization.yaml": strings.ReplaceAll(kustomization, "URL", address), "private.txt": "hunter2", "other/kustomization.yaml": "namePrefix: x",
		}, remote)
		if len(got) != 1 || !strings.HasPrefix(got[0], want) || strings.Contains(got[0], "hunter2") {
			t.Errorf("%s:\ngot  %q\nwant %s", kustomization, got, want)
		}
	}
}

func TestABuildGoesOnWithoutWhatWasNotFetched(t *testing.T) {
	const url, labelled = "'https://example.com/all.yaml'", ", labels: {patched: x}"
	patched := []string{"app/a.yaml:1 a map[patched:x]"}
	for kustomization, want := range map[string][]string{
		"resources: [a.yaml, " + url + "]\npatches: [{path: both.yaml}]":                              patched,
		"resources: [a.yaml, " + url + "]\npatchesStrategicMerge: [both.yaml]":                        patched,
		"resources: [a.yaml, ../vendored]\npatches: [{path: both.yaml}]":                              patched,
		"resources: [a.yaml, ../vendored]\ncomponents: [../component]":                                patched,
		"resources: [a.yaml, ../vendored]\npatches: [{patch: '" + account("remote", labelled) + "'}]": {"app/a.yaml:1 a map[]"},
		"resources: [../vendored]\nconfigMapGenerator: [{name: remote, behavior: merge}]": {
			"app/kustomization.yaml: warning: this folder is not built, since it may need an object that was not fetched: does not exist; cannot merge or replace",
		},
		"resources: [../vendored]\nreplicas: [{name: remote, count: 2}]": {
			"app/kustomization.yaml: warning: this folder is not built, since it may need an object that was not fetched: resource with name remote does not match a config",
		},
		"resources: [../vendored, ../mistaken]": {
			`app/kustomization.yaml: kustomize: no resource matches strategic merge patch "ServiceAccount.v1.[noGrp]/remote.[noNs]"`,
		},
	} {
		got := built(map[string]string{
			"app/kustomization.yaml":       kustomization,
			"app/a.yaml":                   account("a", ""),
			"app/both.yaml":                account("remote", labelled) + "---\n" + account("a", labelled),
			"vendored/kustomization.yaml":  "resources: [" + url + "]\npatches: [{patch: '" + account("remote", labelled) + "'}]",
			"component/kustomization.yaml": "kind: Component\napiVersion: kustomize.config.k8s.io/v1alpha1\npatches: [{path: ../app/both.yaml}]",
			"mistaken/kustomization.yaml":  "resources: [../app/a.yaml]\npatches: [{path: ../app/both.yaml}]",
		}, nil)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", kustomization, diff)
		}
	}
}
