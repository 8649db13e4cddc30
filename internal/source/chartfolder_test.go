package source

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"
	"time"

	"github.com/google/go-cmp/cmp"
	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

func subchartVersions(c *Chart) (versions []string) {
	for _, sub := range must.Get(c.Load()).Dependencies() {
		versions = append(versions, sub.Name()+" "+sub.Metadata.Version)
	}
	return versions
}

func TestFolderLoadsAsHelmLoadsIt(t *testing.T) {
	dir := writeFiles(t, map[string]string{
		"Chart.yaml":            "\ufeffapiVersion: v2\r\nname: app\r\nversion: 1.0.0\r\n",
		".helmignore":           "\ufeff*.bak\r\nci/\r\n/top.txt\r\nbroken\r\n",
		"templates/a.yaml":      "\ufeffkind: A\r\n",
		"templates/.a.yaml.swp": "hidden",
		"templates/a.bak":       "ignored",
		"ci/values.yaml":        "ignored",
		"top.txt":               "ignored",
		"files/top.txt":         "kept",
		"charts/db/Chart.yaml":  chartYAML("db", ""),
	})
	symlink(t, "../files/top.txt", filepath.Join(dir, "templates", "linked.txt"))
	symlink(t, "files", filepath.Join(dir, "again"))
	want := outlineOf(must.Get(loader.Load(dir)))
	symlink(t, "nowhere", filepath.Join(dir, "broken"))

	c := must.Get(ChartFromPath(dir))
	if diff := cmp.Diff(want, outlineOf(must.Get(c.Load()))); diff != "" {
		t.Errorf("folder (-helm +got):\n%s", diff)
	}
	if diff := cmp.Diff(want, outlineOf(must.Get(loader.LoadArchive(bytes.NewReader(c.Archive))))); diff != "" {
		t.Errorf("Helm reads the archive differently:\n%s", diff)
	}
	if got := string(must.Get(unpackChart(c.Archive, newBudget(MaxUnpackedSize), 0))["templates/a.yaml"]); got != "\ufeffkind: A\r\n" {
		t.Errorf("the archive changed a file's bytes to %q", got)
	}
}

// KEELSON_TEST_CHARTS names a folder of real chart checkouts.
func TestRealChartsLoadAsHelmLoadsThem(t *testing.T) {
	root := os.Getenv("KEELSON_TEST_CHARTS")
	if root == "" {
		t.Skip("KEELSON_TEST_CHARTS is not set")
	}
	for _, entry := range must.Get(os.ReadDir(root)) {
		dir := filepath.Join(root, entry.Name())
		c, err := ChartFromPath(dir)
		if err != nil {
			t.Error(err)
		} else if diff := cmp.Diff(outlineOf(must.Get(loader.Load(dir))), outlineOf(must.Get(c.Load()))); diff != "" {
			t.Errorf("%s (-helm +got):\n%s", dir, diff)
		}
	}
}

func TestALargeFileLoads(t *testing.T) {
	const size = 11 << 20
	dir := writeFiles(t, map[string]string{"Chart.yaml": chartYAML("app", ""), "files/large": string(make([]byte, size))})
	c := must.Get(must.Get(ChartFromPath(dir)).WithVersion("2.0.0"))
	if got := len(must.Get(c.Load()).Files[0].Data); got != size {
		t.Errorf("the file has %d bytes, want %d", got, size)
	}
}

func TestAChartNeedsNoAPIVersion(t *testing.T) {
	tree := must.Get(ArtifactFromFiles(map[string][]byte{"app/Chart.yaml": []byte("name: app\nversion: 1.0.0")}))
	if info, err := tree.ChartAt("app"); err != nil || info.Version != "1.0.0" {
		t.Errorf("got %+v, %v", info, err)
	}
}

func TestSameContentSameDigest(t *testing.T) {
	content := map[string]string{"Chart.yaml": chartYAML("app", ""), "templates/a.yaml": "kind: A\n"}
	first, second := writeFiles(t, content), writeFiles(t, content)
	touched := filepath.Join(second, "Chart.yaml")
	if os.Chtimes(touched, time.Time{}, time.Unix(1e9, 0)) != nil || os.Chmod(touched, 0o700) != nil || os.Mkdir(filepath.Join(second, "empty"), 0o700) != nil {
		t.Fatal("cannot vary the second folder")
	}
	a, b := must.Get(ChartFromPath(first)), must.Get(ChartFromPath(second))
	if a.Digest != b.Digest || a.Digest != digestOf(a.Archive) {
		t.Errorf("digests %s and %s, of an archive with %s", a.Digest, b.Digest, digestOf(a.Archive))
	}

	// Releases store this digest, so its definition must never change.
	want := digestOf([]byte("10:Chart.yaml40:" + content["Chart.yaml"] + "16:templates/a.yaml8:kind: A\n"))
	file := filepath.Join(writeFiles(t, map[string]string{"app.tgz": string(sourcetest.Chart(t, "other", "", content))}), "app.tgz")
	if repacked := must.Get(ChartFromPath(file)); a.ContentDigest != want || repacked.ContentDigest != want {
		t.Errorf("content digests %s and, repacked, %s; want %s", a.ContentDigest, repacked.ContentDigest, want)
	}
}

func TestFolderRefusals(t *testing.T) {
	needs := func(name, dependency string) string { return chartYAML(name, "dependencies: ["+dependency+"]") }
	root := writeFiles(t, map[string]string{
		"outside.txt":       secret,
		"plain/values.yaml": "",
		"out/Chart.yaml":    chartYAML("out", ""),
		"loop/Chart.yaml":   chartYAML("loop", ""),
		"large/Chart.yaml":  chartYAML("large", ""),
		"large/blob":        "",
		"a/Chart.yaml":      needs("a", `{name: b, repository: "file://../b"}`),
		"b/Chart.yaml":      needs("b", `{name: a, repository: "file://../a"}`),
		"db/Chart.yaml":     chartYAML("db", ""),
		"old/Chart.yaml":    needs("old", `{name: db, version: 2.x, repository: "file://../db"}`),
		"remote/Chart.yaml": needs("remote", `{name: db, repository: "http://127.0.0.1:1"}`),
	})
	must.Succeed(t, os.Truncate(filepath.Join(root, "large", "blob"), MaxUnpackedSize+1))
	symlink(t, "../outside.txt", filepath.Join(root, "out", "link"))
	symlink(t, ".", filepath.Join(root, "loop", "self"))
	for dir, want := range map[string]string{
		"plain":       "no Chart.yaml",
		"outside.txt": "not a gzipped tar",
		"out":         "link is a link that leads outside the chart",
		"loop":        "loops",
		"large":       "blob is larger",
		"a":           "cycle",
		"old":         "db 2.x is in fact db 1.0.0",
		"remote":      "helm dependency build",
	} {
		t.Run(dir, func(t *testing.T) {
			wantFailure(t, errorOf(ChartFromPath(filepath.Join(root, dir))), permanent, want)
		})
	}
	wantFailure(t, errorOf(ChartFromPath(filepath.Join(root, "absent"))), refused, "absent", "check the path")
}

func TestSharedDependenciesCannotMultiplyWithoutEnd(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	fsys := fstest.MapFS{"c14/Chart.yaml": {Data: []byte(chartYAML("c14", ""))}}
	for i := range 14 {
		dependencies := fmt.Sprintf(`dependencies: [{name: c%d, repository: "file://../c%[1]d"}, {name: c%[1]d, alias: b, repository: "file://../c%[1]d"}]`, i+1)
		fsys[fmt.Sprintf("c%d/Chart.yaml", i)] = &fstest.MapFile{Data: []byte(chartYAML(fmt.Sprint("c", i), dependencies))}
	}
	wantFailure(t, errorOf(ChartFromFS(fsys, "c0")), permanent, "more dependencies")
}

func TestFileDependenciesStayInTheirFS(t *testing.T) {
	outside := filepath.ToSlash(writeFiles(t, map[string]string{"Chart.yaml": chartYAML("db", "")}))
	for _, place := range []string{"../../db", outside} {
		fsys := fstest.MapFS{"app/Chart.yaml": {Data: []byte(chartYAML("app", `dependencies: [{name: db, repository: "file://`+place+`"}]`))}}
		if c, err := ChartFromFS(fsys, "./app/"); err == nil {
			t.Errorf("file://%s gave %v", place, subchartVersions(c))
		}
	}
}

func TestFolderDependencies(t *testing.T) {
	repo, other := sourcetest.NewRepository(t, sourcetest.Options{}), sourcetest.NewRepository(t, sourcetest.Options{})
	for _, version := range []string{"1.0.0", "1.1.0", "2.0.0"} {
		repo.Add(sourcetest.Chart(t, "db", version, nil))
	}
	other.Add(sourcetest.Pack(t, map[string]string{"Chart.yaml": chartYAML("helpers", "type: library")}))
	root := writeFiles(t, map[string]string{
		"app/Chart.yaml": chartYAML("app", `dependencies:
- {name: common, version: 1.x, repository: "file://../common"}
- {name: db, version: 1.x, repository: "`+repo.URL+`"}
- {name: db, version: 2.x, alias: next, repository: "`+repo.URL+`"}
- {name: vendored, version: 1.x, repository: "`+repo.URL+`"}`),
		"app/charts/vendored/Chart.yaml": chartYAML("vendored", ""),
		"common/Chart.yaml":              chartYAML("common", "type: library\ndependencies: [{name: helpers, repository: \""+other.URL+"\"}]"),
	})
	app, f := filepath.Join(root, "app"), newFetcher(t)
	lock := func(text string) {
		if err := os.WriteFile(filepath.Join(app, "Chart.lock"), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}

	c := must.Get(f.ChartFromFolder(t.Context(), app))
	if diff := cmp.Diff([]string{"common 1.0.0", "db 1.1.0", "db 2.0.0", "vendored 1.0.0"}, subchartVersions(c)); diff != "" {
		t.Errorf("without a lock:\n%s", diff)
	}
	if nested := must.Get(c.Load()).Dependencies()[0].Dependencies(); len(nested) != 1 {
		t.Errorf("the file:// dependency has %d dependencies of its own, want 1", len(nested))
	}
	lock("dependencies: [{name: db, version: 1.0.0}, {name: db, version: 2.0.0}]")
	if diff := cmp.Diff([]string{"common 1.0.0", "db 1.0.0", "db 2.0.0", "vendored 1.0.0"}, subchartVersions(must.Get(f.ChartFromFolder(t.Context(), app)))); diff != "" {
		t.Errorf("with a lock:\n%s", diff)
	}
	lock("dependencies: [{name: db, version: 1.0.0}]")
	wantFailure(t, errorOf(f.ChartFromFolder(t.Context(), app)), permanent, "dependency db", "helm dependency update")
	if written := must.Get(fs.Glob(os.DirFS(root), "*/charts/*")); len(written) != 1 {
		t.Errorf("charts/ now holds %v", written)
	}
}

func TestADamagedChartIsRefused(t *testing.T) {
	const declaring = `dependencies: [{name: sub, repository: "file://../sub"}]`
	for name, c := range map[string]struct{ file, text, emptyFolder, refusal string }{
		"no templates":             {"values.yaml", "", "templates", "templates/ is empty"},
		"only CRDs":                {"crds/a.yaml", "", "templates", ""},
		"a placeholder":            {"templates/.gitkeep", "", "templates", ""},
		"an error as values":       {"values.yaml", "404: Not Found", "files", "values.yaml: this is a server's error message"},
		"an error as a template":   {"templates/a.yaml", "<!DOCTYPE html><title>Sign in</title>", "files", "templates/a.yaml: this is an HTML"},
		"a page among its files":   {"files/404.html", "<!DOCTYPE html>", "docs", ""},
		"a page as a helper":       {"templates/_page.yaml", "<!DOCTYPE html>", "docs", ""},
		"a link in a source":       {"templates/a.yaml", "", "templates/b.yaml", "templates/b.yaml is a link"},
		"a submodule":              {"templates/a.yaml", "", "charts/sub", "charts/sub is empty"},
		"a link to its dependency": {"Chart.yaml", chartYAML("app", declaring), "charts/sub", ""},
	} {
		content := map[string]string{"app/Chart.yaml": chartYAML("app", ""), "sub/Chart.yaml": chartYAML("sub", "")}
		content["app/"+c.file] = c.text
		dir := filepath.Join(writeFiles(t, content), "app")
		must.Succeed(t, os.MkdirAll(filepath.Join(dir, c.emptyFolder), 0o755))
		_, err := ChartFromPath(dir)
		if c.refusal != "" {
			wantFailure(t, err, permanent, c.refusal)
		} else if err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	tree := must.Get(wholeFolder(writeFiles(t, map[string]string{"app/Chart.yaml": chartYAML("app", ""), "prod.yaml": "404: Not Found"})))
	wantFailure(t, errorOf(newFetcher(t).ChartFromTree(t.Context(), tree, "app", "prod.yaml")), permanent, "values file prod.yaml: this is a server's error")
}
