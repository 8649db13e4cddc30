package source

import (
	"archive/tar"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

func filesOf(a *Artifact) map[string]string {
	found := map[string]string{}
	must.Get(0, fs.WalkDir(a.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			found[name] = string(must.Get(fs.ReadFile(a.FS(), name)))
		}
		return err
	}))
	return found
}

func wantFiles(t *testing.T, a *Artifact, names string) {
	t.Helper()
	if diff := cmp.Diff(slices.Sorted(strings.FieldsSeq(names)), slices.Sorted(maps.Keys(filesOf(a)))); diff != "" {
		t.Errorf("files (-want +got):\n%s", diff)
	}
}

func TestIgnoreRulesAreTheSameForEverySource(t *testing.T) {
	repo, registry, f := sourcetest.NewGitServer(t, sourcetest.Options{}).NewRepo("fleet"), sourcetest.NewRegistry(t, sourcetest.Options{}), newFetcher(t)
	for name, test := range map[string]struct {
		ruleFiles    map[string]string
		ignore, want string
	}{
		"defaults":       {want: "a.yaml app/a.yaml app/b.md app/deep/b.md"},
		"only a comment": {ignore: "# none\n\n", want: "a.yaml app/a.yaml app/b.md app/deep/b.md"},
		"a rule ends the defaults": {
			ignore: "*.md",
			want:   ".github/ci.yaml a.yaml app/.sops.yaml app/a.yaml app/logo.png",
		},
		"allow list": {ignore: "/*\n!/app/deep\n", want: "app/deep/b.md"},
		"scoped file with CRLF and BOM": {
			ruleFiles: map[string]string{"app/.sourceignore": "\ufeff*.yaml\r\n/b.md\r\n"},
			want:      ".github/ci.yaml a.yaml app/.sourceignore app/deep/b.md app/logo.png",
		},
		"last match wins": {
			ruleFiles: map[string]string{".sourceignore": ".*\n*.md\n*.png", "app/.sourceignore": "!b.md\n!*.png"},
			ignore:    "deep/",
			want:      "a.yaml app/a.yaml app/b.md app/logo.png",
		},
	} {
		t.Run(name, func(t *testing.T) {
			content := map[string]string{}
			for name := range strings.FieldsSeq(".github/ci.yaml .gitignore a.yaml app/.sops.yaml app/a.yaml app/b.md app/deep/b.md app/logo.png") {
				content[name] = "text of " + name + "\r\n"
			}
			maps.Copy(content, test.ruleFiles)
			repo.Commit("master", content)
			registry.PushFiles("fleet", "latest", content)

			local := must.Get(wholeFolder(writeFiles(t, content), test.ignore))
			wantFiles(t, local, test.want)
			for name, text := range filesOf(local) {
				if text != content[name] {
					t.Errorf("%s holds %q", name, text)
				}
			}
			git := must.Get(f.Git(t.Context(), GitRef{URL: repo.URL, Ignore: test.ignore}))
			oci := must.Get(f.OCI(t.Context(), OCIRef{URL: registry.URL + "/fleet", Ignore: test.ignore, Access: Access{PlainHTTP: true}}))
			if git.Digest != oci.Digest || !cmp.Equal(filesOf(git), filesOf(local)) {
				t.Errorf("the trees differ: folder %v, Git %v as %s, OCI %s", filesOf(local), filesOf(git), git.Digest, oci.Digest)
			}
		})
	}
}

func TestAWholeFolder(t *testing.T) {
	outside := writeFiles(t, map[string]string{"key": secret})
	dir := writeFiles(t, map[string]string{"app/a.yaml": "a", "emptied/.gitignore": "", ".git/config": secret, "app/.git": "gitdir: " + outside})
	symlink(t, outside, filepath.Join(dir, "out"))
	symlink(t, "app/a.yaml", filepath.Join(dir, "in"))

	a := must.Get(wholeFolder(dir))
	wantFiles(t, a, "app/a.yaml")
	if err := fstest.TestFS(a.FS(), "app/a.yaml", "emptied", "out"); err != nil {
		t.Error(err)
	}
	if a.Revision != "local@"+a.ContentDigest || a.Digest != digestOf(a.Archive()) || a.Size != int64(len(a.Archive())) {
		t.Errorf("got %+v", a)
	}
	stored := must.Get(ArtifactFromArchive(a.Archive(), a.Revision))
	if stored.Digest != a.Digest || stored.Revision != a.Revision || !cmp.Equal(filesOf(stored), filesOf(a)) {
		t.Errorf("read back as %+v, want %+v", stored, a)
	}
	wantFiles(t, must.Get(wholeFolder(t.TempDir())), "")
	wantFailure(t, errorOf(wholeFolder(filepath.Join(dir, "absent"))), refused, "absent")
	wantFailure(t, errorOf(wholeFolder(dir, strings.Repeat("rule\n", maxIgnoreRules+1))), permanent, "more ignore rules")
}

func TestArtifactFromArchive(t *testing.T) {
	linked := must.Get(ArtifactFromArchive(rawArchive(t, tar.Header{Name: "app/link", Typeflag: tar.TypeSymlink, Linkname: "../../x"}), ""))
	wantFiles(t, linked, "app/Chart.yaml")
	for want, archive := range map[string][]byte{
		"leads outside":            rawArchive(t, tar.Header{Name: "../x"}),
		"both a file and a folder": rawArchive(t, tar.Header{Name: "app/Chart.yaml/deep/x"}),
		"100 MiB":                  rawArchive(t, repeatEntry(1, MaxUnpackedSize+1)...),
		"not a gzipped tar":        []byte("kind: A"),
	} {
		wantFailure(t, errorOf(ArtifactFromArchive(archive, "")), permanent, want)
	}
}

func TestChartInATree(t *testing.T) {
	repo := sourcetest.NewRepository(t, sourcetest.Options{Username: "ann", Password: secret})
	repo.Add(sourcetest.Chart(t, "db", "1.2.0", nil))
	tree := must.Get(wholeFolder(writeFiles(t, map[string]string{
		"charts/app/Chart.yaml":    chartYAML("app", `dependencies: [{name: common, repository: "file://../common"}]`),
		"charts/app/values.yaml":   "own: 1\nimage: {name: a, tag: old}",
		"charts/app/large.yaml":    "size: 10000000",
		"charts/common/Chart.yaml": chartYAML("common", "type: library"),
		"charts/shop/Chart.yaml":   chartYAML("shop", "dependencies: [{name: db, version: 1.x, repository: \""+repo.URL+"\"}]"),
		"charts/packed.tgz":        string(sourcetest.Chart(t, "packed", "1.0.0", nil)),
		"env/prod.yaml":            "\ufeffimage: {tag: new}\r\n",
		"env/broken.yaml":          "a: [",
	})))
	f := newFetcher(t)
	wantValues := func(c *Chart, want map[string]any) {
		t.Helper()
		if diff := cmp.Diff(want, must.Get(c.Load()).Values); diff != "" {
			t.Errorf("values (-want +got):\n%s", diff)
		}
	}

	app := must.Get(f.ChartFromTree(t.Context(), tree, "./charts/app"))
	if got := subchartVersions(app); !slices.Equal(got, []string{"common 1.0.0"}) {
		t.Errorf("subcharts %v", got)
	}
	wantValues(must.Get(f.ChartFromTree(t.Context(), tree, "charts/app", "./env/prod.yaml")), map[string]any{"image": map[string]any{"tag": "new"}})
	wantValues(must.Get(f.ChartFromTree(t.Context(), tree, "/charts/app/", "charts/app/values.yaml", "env/prod.yaml")),
		map[string]any{"own": 1.0, "image": map[string]any{"name": "a", "tag": "new"}})
	wantValues(must.Get(app.WithValuesFiles(ValuesFiles{Paths: []string{"absent.yaml", "large.yaml"}, IgnoreMissing: true})), map[string]any{"size": 1e7})
	wantValues(must.Get(app.WithValuesFiles(ValuesFiles{Paths: []string{"absent.yaml"}, IgnoreMissing: true})), must.Get(app.Load()).Values)
	if got := must.Get(f.ChartFromTree(t.Context(), tree, "charts/packed.tgz")).Name; got != "packed" {
		t.Errorf("the packed chart is %s", got)
	}

	shop := TreeChartRef{Path: "charts/shop", Repositories: map[string]Access{repo.URL + "/": {Username: "ann", Password: secret}}}
	if got := subchartVersions(must.Get(f.TreeChart(t.Context(), tree, shop))); !slices.Equal(got, []string{"db 1.2.0"}) {
		t.Errorf("subcharts %v", got)
	}
	wantFailure(t, errorOf(f.ChartFromTree(t.Context(), tree, "charts/shop")), refused, "dependency db", "401")
	wantFailure(t, errorOf(f.ChartFromTree(t.Context(), tree, "charts/absent")), refused, "charts/absent")
	wantFailure(t, errorOf(f.ChartFromTree(t.Context(), tree, "charts/common")), permanent, "library")
	wantFailure(t, errorOf(f.ChartFromTree(t.Context(), tree, "../app")), permanent, "outside")
	wantFailure(t, errorOf(f.ChartFromTree(t.Context(), tree, "charts/app", "absent.yaml")), refused, "absent.yaml")
	wantFailure(t, errorOf(f.ChartFromTree(t.Context(), tree, "charts/app", "../values.yaml")), permanent, "outside")
	wantFailure(t, errorOf(f.ChartFromTree(t.Context(), tree, "charts/app", "env/broken.yaml")), permanent, "env/broken.yaml", "line 1")
}
