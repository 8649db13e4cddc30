package manifest_test

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/keelson-dev/keelson/internal/manifest"
)

// files maps names to content. Content that starts with "-> " is a link.
type files map[string]string

func (f files) fs() fs.FS {
	fsys := fstest.MapFS{}
	for name, content := range f {
		fsys[name] = &fstest.MapFile{Data: []byte(content)}
		if target, isLink := strings.CutPrefix(content, "-> "); isLink {
			fsys[name] = &fstest.MapFile{Data: []byte(target), Mode: fs.ModeSymlink}
		}
	}
	return fsys
}

// enter writes the files to a new folder and makes that the working one.
func (f files) enter(t *testing.T) {
	t.Helper()
	dir := t.TempDir()
	if err := os.CopyFS(dir, f.fs()); err != nil {
		t.Fatal(err)
	}
	t.Chdir(dir)
}

func loadFS(fsys fs.FS, dir string) ([]manifest.Object, manifest.Problems) {
	result := manifest.LoadFS(fsys, dir)
	return result.Objects, result.Problems
}

// expectBoth loads path from disk and as a source tree, which must agree.
func (f files) expectBoth(t *testing.T, path string, want ...string) {
	t.Helper()
	f.enter(t)
	expect(t, outline(load([]string{path}, nil)), want...)
	expect(t, outline(loadFS(os.DirFS("."), path)), want...)
}

func TestFolders(t *testing.T) {
	a, b := configMap("a"), configMap("b")
	for name, test := range map[string]struct {
		files files
		want  []string
	}{
		"order and extensions": {files{"d/z.YML": a, "d/m/x.Json": b, "d/a.yaml": b, "d/README.md": "a: ["}, []string{"d/a.yaml:1 b", "d/m/x.Json:1 b", "d/z.YML:1 a"}},
		"hidden and charts":    {files{"d/.a.yaml": a, "d/.git/a.yaml": a, "d/c/Chart.yaml": "", "d/c/templates/a.yaml": "{{"}, nil},
		"named chart":          {files{"d/Chart.yaml": ""}, []string{"d: this is a Helm chart"}},
		"named file":           {files{"d": a}, []string{"d:1 a"}},
		"missing":              {files{}, []string{"d: no such file or folder"}},
		"every problem":        {files{"d/a.yaml": "a: [", "d/b.yaml": b, "d/c.yaml": "a: 1"}, []string{"d/b.yaml:1 b", "d/a.yaml:1: invalid YAML", "d/c.yaml:1: note"}},
		"links":                {files{"d/a.yaml": a, "d/b.yaml": "-> a.yaml", "d/loop": "-> .", "d/out": "-> ../e", "e/b.yaml": b, "e/back": "-> ../d"}, []string{"d/a.yaml:1 a", "d/out/b.yaml:1 b"}},
		"mounted ConfigMap":    {files{"d/..2026/a.yaml": a, "d/..data": "-> ..2026", "d/a.yaml": "-> ..data/a.yaml"}, []string{"d/a.yaml:1 a"}},
		"broken links":         {files{"d/a.yaml": "-> gone", "d/apps": "-> apps", "d/b.png": "-> gone"}, []string{"d/a.yaml: cannot follow the link: no such file", "d/apps: cannot follow the link"}},
	} {
		t.Run(name, func(t *testing.T) { test.files.expectBoth(t, "d", test.want...) })
	}
}

func TestLoadReadsEachInputOnce(t *testing.T) {
	files{".d/a.yaml": configMap("a")}.enter(t)
	absolute, err := filepath.Abs(".d")
	if err != nil {
		t.Fatal(err)
	}
	got := outline(load([]string{"-", ".d/a.yaml", "gone", ".d", absolute, "-"}, strings.NewReader(configMap("b"))))
	expect(t, got, "<stdin>:1 b", ".d/a.yaml:1 a", "gone: no such file or folder")
}

func TestLoadFSCannotBeLeft(t *testing.T) {
	outside := filepath.Join(t.TempDir(), "s.yaml")
	if err := os.WriteFile(outside, []byte(configMap("hunter2")), 0o600); err != nil {
		t.Fatal(err)
	}
	files{
		"s.yaml":                    configMap("hunter2"),
		"root/links/relative.yaml":  "-> ../../s.yaml",
		"root/links/absolute.yaml":  "-> " + outside,
		"root/links/up":             "-> ../..",
		"root/k/kustomization.yaml": "resources:\n- ../../s.yaml\n- ../links/up/s.yaml\nsecretGenerator:\n- name: s\n  files: ['k=" + outside + "']",
	}.enter(t)
	expect(t, outline(loadFS(os.DirFS("root"), ".")),
		"k/kustomization.yaml:2: cannot read ../../s.yaml: the path leads outside the source",
		"k/kustomization.yaml:3: cannot read ../links/up/s.yaml: the path leads outside",
		"k/kustomization.yaml:6: cannot read this entry: the path leads outside",
		"links/absolute.yaml: cannot follow the link: the path leads outside",
		"links/relative.yaml: cannot follow the link: the path leads outside",
		"links/up: cannot follow the link: the path leads outside")
	expect(t, outline(loadFS(os.DirFS("root"), "..")), "..: the path leads outside")
}

func TestLimitsAcrossFiles(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	many := fstest.MapFS{}
	for i := range 20_002 {
		many[fmt.Sprintf("%05d.yaml", i)] = &fstest.MapFile{}
	}
	expect(t, outline(loadFS(many, ".")), "20000.yaml: there are more files than the limit of 20000")

	// Invalid text is counted like any other, and costs no parsing.
	large, content := fstest.MapFS{}, &fstest.MapFile{Data: append([]byte("\xe9\n"), make([]byte, 30<<20)...)}
	for i := range 10 {
		large[fmt.Sprintf("%d.yaml", i)] = content
	}
	expect(t, outline(loadFS(large, "."))[8:], "8.yaml: the files add up to more than the limit of 256 MiB")
}

func TestCorpusReadsAsKubectlDoes(t *testing.T) {
	paths, _ := filepath.Glob("../../../shared/corpus/manifests/*/*.yaml")
	if len(paths) == 0 {
		t.Skip("no ../shared/corpus beside the checkout")
	}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		var want, got []map[string]any
		for text := range strings.SplitSeq(string(data), "\n---") {
			if object, err := asKubectl(text + "\n"); err != nil {
				t.Fatalf("%s: %v", path, err)
			} else if object != nil {
				want = append(want, object)
			}
		}
		objects, problems := load([]string{path}, nil)
		for _, o := range objects {
			got = append(got, o.Object)
		}
		if diff := cmp.Diff(want, got); diff != "" || len(problems) > 0 {
			t.Errorf("%s: %v (-kubectl +got):\n%s", path, problems, diff)
		}
	}
}

func load(paths []string, stdin io.Reader) ([]manifest.Object, manifest.Problems) {
	result := manifest.Load(paths, stdin, manifest.Options{})
	return result.Objects, result.Problems
}
