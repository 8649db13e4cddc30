package source

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	repo "helm.sh/helm/v4/pkg/repo/v1"

	"github.com/keelson-dev/keelson/internal/must"
)

func TestIndexSpellings(t *testing.T) {
	const plain = `apiVersion: v1
entries:
  app:
  - version: 2.0.0
    description: |
      A text that looks like an index.
      - version: 9.9.9

      other:
    dependencies:
    - version: 8.8.8
    urls:
    - app.tgz
  # comment
  - {version: 1.10, digest: abc, urls: [old.tgz]}
  other:
  - version: 7.0.0
generated: "2026-01-01T00:00:00Z"
`
	want := []indexEntry{{Version: "2.0.0", URLs: []string{"app.tgz"}}, {Version: "1.10", Digest: "abc", URLs: []string{"old.tgz"}}}
	for name, text := range map[string]string{
		"plain":         plain,
		"CRLF and BOM":  "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"),
		"document mark": "# made by hand\n---\n" + plain + "...\n",
		"quoted key":    strings.Replace(plain, "  app:", `  "app":`, 1),
		"key comments":  strings.NewReplacer("  app:", "  app: # ours", "entries:", "entries: # all").Replace(plain),
		"indented list": "entries:\n    app:\n        -\n            version: 2.0.0\n            urls: [app.tgz]\n        -   version: '1.10'\n            digest: abc\n            urls: [old.tgz]\napiVersion: v1",
		"aliases":       "apiVersion: v1\nentries:\n  a:\n  - urls: &u [app.tgz]\n  app:\n  - version: 2.0.0\n    urls: *u\n  - {version: 1.10, digest: abc, urls: [old.tgz]}\n",
		"JSON":          `{"apiVersion": "v1",` + "\n" + `"entries": {"app": [{"version": "2.0.0", "urls": ["app.tgz"]}, {"version": "1.10", "digest": "abc", "urls": ["old.tgz"]}]}}`,
	} {
		t.Run(name, func(t *testing.T) {
			idx, err := parseIndex([]byte(text))
			if err != nil || idx.charts["app"] == nil {
				t.Fatalf("no chart app; error %v", err)
			}
			if diff := cmp.Diff(want, must.Get(idx.charts["app"]())); diff != "" {
				t.Error(diff)
			}
		})
	}
	for _, text := range []string{"", "<html>\n<a href=\"x:y\">", "entries:\n  app: []\n", `{"message": "sign in"}`} {
		wantFailure(t, errorOf(parseIndex([]byte(text))), refused, "not a readable chart repository index")
	}
	wantFailure(t, errorOf(must.Get(parseIndex([]byte("apiVersion: v1\nentries: {}\n"))).find("app", "")), refused, "no chart of that name")
}

func TestVersionsAreChosenAsHelmChoosesThem(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	oneOf := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	for range 300 {
		var versions []string
		helm := repo.NewIndexFile()
		for _, n := range random.Perm(27)[:1+random.IntN(8)] {
			version := fmt.Sprintf("%s%d.%d.%d%s", oneOf("", "", "v"), n/9, n/3%3, n%3, oneOf("", "", "-rc.1", "+up1"))
			versions = append(versions, version)
			helm.Entries["app"] = append(helm.Entries["app"], &repo.ChartVersion{Metadata: &chart.Metadata{Version: version}})
		}
		helm.SortEntries()
		wanted := oneOf("", "*", "1.x", "^1.1", "~0.2", ">=1.0.0-0", ">0.1 <2", "0.x || 2.x", oneOf(versions...))
		var want string
		if found, err := helm.Get("app", wanted); err == nil {
			want = found.Version
		}
		if got, _ := pickVersion(versions, wanted); got != want {
			t.Errorf("%q of %v: got %q, Helm takes %q", wanted, versions, got, want)
		}
	}
}

func BenchmarkIndex(b *testing.B) {
	var text strings.Builder
	text.WriteString("apiVersion: v1\nentries:\n")
	for c := range 120 {
		fmt.Fprintf(&text, "  chart%d:\n", c)
		for v := range 250 {
			fmt.Fprintf(&text, "  - annotations:\n      images: |\n%s    name: chart%d\n    urls:\n    - chart.tgz\n    version: 1.%d.0\n",
				strings.Repeat("        - image: registry.example/team/image:1.2.3-r4\n", 16), c, v)
		}
	}
	data := []byte(text.String())
	b.SetBytes(int64(len(data)))
	b.ReportAllocs()
	for b.Loop() {
		must.Get(must.Get(parseIndex(data)).find("chart60", "1.x"))
	}
}
