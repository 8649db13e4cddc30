package source

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/go-git/go-git/v5"
	"github.com/google/go-cmp/cmp"
	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

var linkedRepository = map[string]string{
	".gitignore":               "*.key\n",
	"charts/app/Chart.yaml":    chartYAML("app", ""),
	"charts/app/files/own.txt": "own",
	"charts/db/Chart.yaml":     chartYAML("db", ""),
	"common/values.yaml":       "a: 1",
	"common/templates/a.yaml":  "kind: A",
	"common/deep/er/b.yaml":    "kind: B",
	"common/deep/c.conf":       "c",
}

// checkoutWith returns a checkout of linkedRepository with links. The folder above it has outside.txt.
func checkoutWith(t *testing.T, links map[string]string) string {
	content := map[string]string{"outside.txt": secret, "repo/common/private.key": secret}
	for name, text := range linkedRepository {
		content["repo/"+name] = text
	}
	root := filepath.Join(writeFiles(t, content), "repo")
	must.Get(git.PlainInit(root, false))
	for name, target := range links {
		must.Succeed(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o755))
		symlink(t, target, filepath.Join(root, name))
	}
	return root
}

// treesOf returns the checkout as a Git source has it, as it stands in for one, and as that is stored.
func treesOf(t *testing.T, root string, links map[string]string) map[string]fs.FS {
	committed := maps.Clone(linkedRepository)
	for name, target := range links {
		committed[name] = sourcetest.Symlink(target)
	}
	repo := sourcetest.NewGitServer(t, sourcetest.Options{}).NewRepo("charts")
	repo.Commit("master", committed)
	checkout := must.Get(FindCheckout(root))
	folder := must.Get(checkout.Folder(checkout.Root, ""))
	_, _ = ChartFromFS(folder, "charts/app") // Only what has been read is stored.
	return map[string]fs.FS{
		"Git":    must.Get(newFetcher(t).Git(t.Context(), GitRef{URL: repo.URL})).FS(),
		"folder": folder,
		"stored": must.Get(ArtifactFromFolder(must.Get(folder.Pack()))).FS(),
	}
}

func TestAChartsLinksAreFollowedAsHelmFollowsThem(t *testing.T) {
	links := map[string]string{
		"charts/app/values.yaml":  "../../common/values.yaml",
		"charts/app/templates":    "../../common/templates/",
		"charts/app/charts/db":    "../../db",
		"charts/app/files/same":   "own.txt",
		"charts/app/files/c.conf": "../../../shortcut/../c.conf",
		"common/templates/b.yaml": "../deep/er/b.yaml",
		"shortcut":                "common/deep/er",
	}
	root := checkoutWith(t, links)
	dir := filepath.Join(root, "charts", "app")
	want := outlineOf(must.Get(loader.Load(dir)))
	charts := map[string]*Chart{"path": must.Get(ChartFromPath(dir))}
	for name, tree := range treesOf(t, root, links) {
		charts[name] = must.Get(ChartFromFS(tree, "charts/app"))
		if _, err := fs.Stat(tree, "shortcut/b.yaml"); err == nil {
			t.Errorf("%s: a link outside every chart was followed", name)
		}
	}
	for name, c := range charts {
		if diff := cmp.Diff(want, outlineOf(must.Get(c.Load()))); diff != "" {
			t.Errorf("%s (-helm +got):\n%s", name, diff)
		}
	}
}

func TestLinksThatAreNotFollowed(t *testing.T) {
	for target, want := range map[string]string{
		"../../../../outside.txt":     "leads outside the checkout",
		"../../../away/outside.txt":   "leads outside the checkout",
		"../../../.git/config":        "leads outside the checkout",
		"../../../common/private.key": "which Git ignores",
		"absent":                      "broken or loops",
		"x.yaml":                      "broken or loops",
		"..":                          "loops",
	} {
		t.Run(target, func(t *testing.T) {
			links := map[string]string{"charts/app/templates/x.yaml": target, "away": ".."}
			root := checkoutWith(t, links)
			wantFailure(t, errorOf(ChartFromPath(filepath.Join(root, "charts", "app"))), permanent, "templates/x.yaml", want)
			for _, tree := range treesOf(t, root, links) {
				wantFailure(t, errorOf(ChartFromFS(tree, "charts/app")), permanent, "templates/x.yaml is a link")
			}
		})
	}
}
