package source

import (
	"reflect"
	"testing"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

func TestChartAt(t *testing.T) {
	tree := must.Get(ArtifactFromArchive(sourcetest.Tarball(t, map[string]string{
		"charts/app/Chart.yaml": "\ufeff" + chartYAML("app", "dependencies: [{name: base, version: 1.x, repository: 'https://example.test'}]\n"),
		"packed.tgz":            string(sourcetest.Chart(t, "packed", "2.0.0", nil)),
		"broken/Chart.yaml":     "name: [",
		"nameless/Chart.yaml":   "apiVersion: v2\nversion: 1.0.0\n",
		"notes.txt":             "text",
	}), "main@sha1:abc"))
	app := ChartInfo{Name: "app", Version: "1.0.0", Repositories: []string{"https://example.test"}}
	for path, want := range map[string]ChartInfo{"charts/app": app, "./charts/app/": app, "packed.tgz": {Name: "packed", Version: "2.0.0"}} {
		if got, err := tree.ChartAt(path); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v, %v; want %v", path, got, err, want)
		}
	}
	wantFailure(t, errorOf(tree.ChartAt("absent")), refused, "absent/Chart.yaml is not in revision main@sha1:abc")
	wantFailure(t, errorOf(tree.ChartAt("../charts/app")), refused, "is not in revision")
	wantFailure(t, errorOf(tree.ChartAt("broken")), permanent, "broken/Chart.yaml")
	wantFailure(t, errorOf(tree.ChartAt("nameless")), permanent, "name is required")
	wantFailure(t, errorOf(tree.ChartAt("notes.txt")), permanent, "notes.txt")
}

func TestATreeDescribesTheChartThatItLoadsAs(t *testing.T) {
	for _, archive := range [][]byte{sourcetest.Chart(t, "app", "1.0.0", nil), sourcetest.Tarball(t, map[string]string{"Chart.yaml": chartYAML("app", "")})} {
		tree := must.Get(ArtifactFromArchive(archive, ""))
		if info, loaded := must.Get(tree.Chart()), must.Get(ChartFromArtifact(tree)); info.Name != "app" || info.Name != loaded.Name || info.Version != loaded.Version {
			t.Errorf("described as %v, loaded as %s %s", info, loaded.Name, loaded.Version)
		}
	}
}

func TestWithVersionChangesNothingElse(t *testing.T) {
	original := must.Get(ChartFromArchive(sourcetest.Pack(t, map[string]string{
		"Chart.yaml": chartYAML("app", "appVersion: '1.10'\nannotations: {a: b}\n"), "values.yaml": "a: 1\n", "templates/a.yaml": "# a\n",
		"charts/sub/Chart.yaml": chartYAML("sub", ""),
	})))
	before, after := must.Get(original.Load()), must.Get(must.Get(original.WithVersion("1.0.0+abc")).Load())
	before.Metadata.Version = "1.0.0+abc"
	if !reflect.DeepEqual(before.Metadata, after.Metadata) || !reflect.DeepEqual(before.Values, after.Values) ||
		len(after.Templates) != 1 || after.Dependencies()[0].Metadata.Version != "1.0.0" {
		t.Errorf("got %+v, want %+v", after, before)
	}
	if original.Version != "1.0.0" || must.Get(original.Load()).Metadata.Version != "1.0.0" {
		t.Error("the original was changed")
	}
}

func TestVersionHelpers(t *testing.T) {
	for _, c := range [][3]string{{"1.2.3", "abc", "1.2.3+abc"}, {"v1.2.3-rc.1+old", "abc.2", "1.2.3-rc.1+abc.2"}, {"v1.2.3+old", "", "v1.2.3+old"}, {"latest", "abc", "latest"}} {
		if got := WithBuild(c[0], c[1]); got != c[2] {
			t.Errorf("WithBuild(%q, %q) = %q, want %q", c[0], c[1], got, c[2])
		}
	}
	for _, c := range []struct {
		wanted, version string
		exact, allows   bool
	}{{"1.2.3", "1.2.3", true, true}, {"1.2", "1.2.9", false, true}, {"1.x", "2.0.0", false, false}, {"*", "", false, false}, {"", "1.0.0-rc.1", false, false}} {
		if ref := (ChartRef{Version: c.wanted}); ref.Exact() != c.exact || ref.Allows(c.version) != c.allows {
			t.Errorf("%q: exact %t, allows %q %t", c.wanted, ref.Exact(), c.version, ref.Allows(c.version))
		}
	}
}

func TestPublishedTreesAreCheckedAgainstTheirDigest(t *testing.T) {
	archive := sourcetest.Tarball(t, stamp("one"))
	address := sourcetest.NewRepository(t, sourcetest.Options{}).Put("tree.tar.gz", archive)
	if got, want := must.Get(newFetcher(t).Published(t.Context(), address, digestOf(archive))), must.Get(ArtifactFromArchive(archive, "")); got.ContentDigest != want.ContentDigest {
		t.Errorf("got the tree %s, want %s", got.ContentDigest, want.ContentDigest)
	}
	wantFailure(t, errorOf(newFetcher(t).Published(t.Context(), address, digestOf(nil))), 0, "was announced")
	wantFailure(t, errorOf(newFetcher(t).Published(t.Context(), address, "md5:0")), permanent, "cannot be checked")
}
