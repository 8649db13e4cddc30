package source

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

// rawArchive packs a valid chart followed by the given entries, filled with zeros.
func rawArchive(t testing.TB, headers ...tar.Header) []byte {
	t.Helper()
	var out bytes.Buffer
	zipped := must.Get(gzip.NewWriterLevel(&out, gzip.BestSpeed))
	w := tar.NewWriter(zipped)
	write := func(header tar.Header, data []byte) {
		if err := w.WriteHeader(&header); err != nil {
			t.Fatal(err)
		}
		must.Get(w.Write(data))
	}
	metadata := chartYAML("app", "")
	write(tar.Header{Name: "app/Chart.yaml", Size: int64(len(metadata))}, []byte(metadata))
	for _, header := range headers {
		write(header, make([]byte, header.Size))
	}
	if w.Close() != nil || zipped.Close() != nil {
		t.Fatal("cannot finish the archive")
	}
	return out.Bytes()
}

func repeatEntry(n int, size int64) (headers []tar.Header) {
	for i := range n {
		headers = append(headers, tar.Header{Name: fmt.Sprintf("app/f%d", i), Size: size})
	}
	return headers
}

func TestBadArchivesAreRefused(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	app := func(files map[string]string) []byte { return sourcetest.Chart(t, "app", "1.0.0", files) }
	half := string(rawArchive(t, repeatEntry(6, 10<<20)...))
	deep := app(nil)
	for range maxNesting + 1 {
		deep = app(map[string]string{"charts/app.tgz": string(deep)})
	}
	for name, test := range map[string]struct {
		archive []byte
		want    string
	}{
		"empty":          {nil, "not a gzipped tar"},
		"web page":       {[]byte("<html>sign in</html>"), "not a gzipped tar"},
		"cut short":      {app(nil)[:60], "damaged"},
		"no Chart.yaml":  {sourcetest.Pack(t, map[string]string{"values.yaml": ""}), "Chart.yaml"},
		"bad version":    {sourcetest.Chart(t, "app", "one", nil), "version"},
		"bad values":     {app(map[string]string{"values.yaml": "a: ["}), "values.yaml"},
		"unknown format": {app(map[string]string{"Chart.yaml": "apiVersion: v9\nname: a\nversion: 1.0.0"}), `"v9"`},
		"library":        {app(map[string]string{"Chart.yaml": chartYAML("app", "type: library")}), "library chart"},
		"checkout":       {app(map[string]string{"Chart.yaml": chartYAML("app", "dependencies: [{name: db}, {name: cache}]")}), "db, cache; a checkout is not a package"},
		"parent path":    {rawArchive(t, tar.Header{Name: "app/../../x"}), "leads outside"},
		"backslash path": {rawArchive(t, tar.Header{Name: `app\..\..\x`}), "leads outside"},
		"absolute path":  {rawArchive(t, tar.Header{Name: "/app/x"}), "leads outside"},
		"drive path":     {rawArchive(t, tar.Header{Name: `c:\x`}), "leads outside"},
		"long path":      {rawArchive(t, tar.Header{Name: "app/" + strings.Repeat("a/", maxPathLength) + "x"}), "longer than the limit"},
		"link":           {rawArchive(t, tar.Header{Name: "app/x", Typeflag: tar.TypeSymlink, Linkname: "../../y"}), "is a link"},
		"large archive":  {make([]byte, MaxChartSize+1), "archive is larger than the limit of 100 MiB"},
		"large values":   {app(map[string]string{"charts/db/values.yaml": string(make([]byte, MaxValuesSize+1))}), "charts/db/values.yaml is larger than the limit of 32 MiB"},
		"large unpacked": {rawArchive(t, repeatEntry(11, 10<<20)...), "limit of 100 MiB"},
		"large together": {app(map[string]string{"charts/a.tgz": half, "charts/b/charts/c.tgz": half}), "limit of 100 MiB"},
		"many files":     {rawArchive(t, repeatEntry(MaxFiles, 0)...), "more files"},
		"deep nesting":   {deep, "nested deeper"},
	} {
		t.Run(name, func(t *testing.T) {
			wantFailure(t, errorOf(ChartFromArchive(test.archive)), permanent, test.want)
		})
	}
}

func TestDamagedArchivesNeverPanic(t *testing.T) {
	good := sourcetest.Chart(t, "app", "1.0.0", map[string]string{"values.yaml": "a: 1", "templates/a.yaml": "kind: A"})
	want := must.Get(ChartFromArchive(good)).ContentDigest
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		damaged := bytes.Clone(good)
		damaged[random.IntN(len(damaged))] ^= 1 << random.IntN(8)
		if c, err := ChartFromArchive(damaged); err != nil {
			wantFailure(t, err, permanent)
		} else if c.ContentDigest != want {
			t.Fatal("a damaged archive was accepted with other content")
		}
	}
}

// outline is everything about a chart that rendering can see.
type outline struct {
	Path      string
	Metadata  *chart.Metadata
	Values    map[string]any
	Schema    string
	Files     map[string]string
	Subcharts map[string]outline
}

func outlineOf(c *chart.Chart) outline {
	o := outline{c.ChartFullPath(), c.Metadata, c.Values, string(c.Schema), map[string]string{}, map[string]outline{}}
	for _, f := range append(c.Templates[:len(c.Templates):len(c.Templates)], c.Files...) {
		o.Files[f.Name] = string(f.Data)
	}
	for _, sub := range c.Dependencies() {
		o.Subcharts[sub.Name()+"-"+sub.Metadata.Version] = outlineOf(sub)
	}
	return o
}

func TestLoadGivesIndependentCopies(t *testing.T) {
	archive := sourcetest.Pack(t, map[string]string{
		"Chart.yaml":              chartYAML("app", "dependencies:\n- {name: db, version: 1.0.0, alias: store, import-values: [data]}\n- {name: cache, version: 1.0.0, condition: cache.enabled}"),
		"values.yaml":             "cache: {enabled: false}\nlist: [{a: 1}]",
		"templates/a.yaml":        "kind: A",
		"charts/db/Chart.yaml":    chartYAML("db", ""),
		"charts/db/values.yaml":   "exports: {data: {port: 5432}}",
		"charts/cache/Chart.yaml": chartYAML("cache", ""),
	})
	c := must.Get(ChartFromArchive(archive))
	together(8, func(int) {
		used := must.Get(c.Load())
		if err := chartutil.ProcessDependencies(used, nil); err != nil || used.Values["port"] != 5432.0 {
			t.Errorf("processing dependencies: values %v, error %v", used.Values, err)
		}
		used.Metadata.Version = "9.9.9"
		used.Templates[0].Name = "changed"
		used = must.Get(c.Load())
		used.Values["list"].([]any)[0].(map[string]any)["a"] = 2
		used.Dependencies()[1].Values["exports"] = nil
	})
	if diff := cmp.Diff(outlineOf(must.Get((&Chart{Archive: archive}).Load())), outlineOf(must.Get(c.Load()))); diff != "" {
		t.Errorf("a copy changed the original (-want +got):\n%s", diff)
	}
}

func BenchmarkLoad(b *testing.B) {
	files := map[string]string{"values.yaml": ""}
	for i := range 200 {
		files["values.yaml"] += fmt.Sprintf("part%d: {image: {name: a, tag: b}, replicas: 1, args: [a, b]}\n", i)
		files[fmt.Sprintf("templates/t%d.yaml", i)] = strings.Repeat("key: {{ .Values.a }}\n", 100)
	}
	c := must.Get(ChartFromArchive(sourcetest.Chart(b, "app", "1.0.0", files)))
	b.ReportAllocs()
	for b.Loop() {
		must.Get(c.Load())
	}
}
