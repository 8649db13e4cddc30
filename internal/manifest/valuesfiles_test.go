package manifest_test

import (
	"math/rand/v2"
	"os"
	"reflect"
	"strings"
	"testing"

	helmloader "helm.sh/helm/v4/pkg/chart/v2/loader"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
)

// chartWith returns a HelmChart that lists its values files on line 6, and has its spec on line 7.
func chartWith(list, spec string) string {
	return "apiVersion: helm.cattle.io/v1\nkind: HelmChart\nmetadata:\n  name: app\n  annotations:\n    keelson.dev/values-files: " + list + "\nspec: {" + spec + "}\n"
}

// everyLoad reads the folder d as a command, a layer and a Flux Kustomization do.
func (f files) everyLoad(t *testing.T) map[string]manifest.Result {
	f.enter(t)
	return map[string]manifest.Result{
		"folder":        manifest.Load([]string{"d"}, nil, manifest.Options{}),
		"layer":         manifest.LoadFS(os.DirFS("."), "d"),
		"Kustomization": manifest.BuildFS(os.DirFS("."), "d", manifest.Overlay{}, manifest.Options{}),
	}
}

func TestValuesFilesBecomeValuesContent(t *testing.T) {
	for name, test := range map[string]struct {
		files files
		want  string
	}{
		"read before or after its chart": {files{"d/a.yaml": "a: 1", "d/m.yaml": chartWith("a.yaml, z.yaml", ""), "d/z.yaml": "z: 2"}, "a: 1\nz: 2\n"},
		"later files and valuesContent win": {
			files{"d/app.yaml": chartWith("1.yaml,2.yaml", `valuesContent: "m: {c: 3}"`), "d/1.yaml": "m: {a: 1, b: 1, c: 1}\nl: [1, 2]\ngone: 1", "d/2.yaml": "m: {b: 2, c: 2}\nl: [3]\ngone: null"},
			"gone: null\nl:\n  - 3\nm:\n  a: 1\n  b: 2\n  c: 3\n",
		},
		"keys of an object":          {files{"d/app.yaml": chartWith("v.yaml", ""), "d/v.yaml": configMap("x")}, "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: x\n"},
		"keys of a broken object":    {files{"d/app.yaml": chartWith("v.yaml", ""), "d/v.yaml": "kind: DaemonSet\nmetadata: {}"}, "kind: DaemonSet\nmetadata: {}\n"},
		"as people save it":          {files{"d/app.yaml": chartWith("v.YML", ""), "d/v.YML": "\ufeff---\r\na: &x yes\r\n---\r\n---\r\nb: |\r\n  one\r\n  two"}, "a: true\nb: |\n  one\n  two\n"},
		"only a comment":             {files{"d/app.yaml": chartWith("v.yaml", ""), "d/v.yaml": "# none yet"}, "{}\n"},
		"in a parent folder":         {files{"d/a/app.yaml": chartWith("../v.json", ""), "d/v.json": `{"a": 1e6}`}, "a: 1000000\n"},
		"variables keep their quote": {files{"d/app.yaml": chartWith("v.yaml", ""), "d/v.yaml": "a: '${A}'\nb: ${B}"}, "a: \"${A}\"\nb: ${B}\n"},
		"beside a kustomize base":    {files{"d/kustomization.yaml": "resources: [../base]", "base/kustomization.yaml": "resources: [app.yaml]", "base/app.yaml": chartWith("v.yaml", ""), "base/v.yaml": "a: 1"}, "a: 1\n"},
	} {
		t.Run(name, func(t *testing.T) {
			for how, result := range test.files.everyLoad(t) {
				if problems := result.Problems.With(result.Contents.Suspicious()); len(problems) > 0 || len(result.Objects) != 1 {
					t.Fatalf("%s: got %q", how, outline(result.Objects, problems))
				}
				chart := result.Objects[0]
				if got, _, _ := unstructured.NestedString(chart.Object, "spec", "valuesContent"); got != test.want || chart.GetAnnotations() != nil {
					t.Errorf("%s: valuesContent is %q, want %q; the annotations are %v", how, got, test.want, chart.GetAnnotations())
				}
			}
		})
	}
}

func TestBadValuesFiles(t *testing.T) {
	chart := chartWith("v.yaml", "")
	for name, test := range map[string]struct {
		files files
		want  string
	}{
		"missing":           {files{"d/app.yaml": chart}, "d/app.yaml:6: values file d/v.yaml: no such file"},
		"outside":           {files{"d/app.yaml": chartWith("../../v.yaml", "")}, "d/app.yaml:6: values file ../v.yaml: "},
		"absolute":          {files{"d/app.yaml": chartWith("/v.yaml", "")}, "d/app.yaml:6: values file /v.yaml: the path must be relative"},
		"a folder":          {files{"d/app.yaml": chartWith("sub", ""), "d/sub/.keep": ""}, "d/app.yaml:6: values file d/sub: not a regular file"},
		"itself":            {files{"d/app.yaml": chartWith("app.yaml", "")}, "d/app.yaml:6: values file d/app.yaml: this is a manifest"},
		"an empty list":     {files{"d/app.yaml": chartWith(`" , "`, "")}, "d/app.yaml:6: keelson.dev/values-files must be a string"},
		"bad YAML":          {files{"d/app.yaml": chart, "d/v.yaml": "a: 1\nb: hunter2: x\n"}, "d/v.yaml:2: "},
		"a duplicate key":   {files{"d/app.yaml": chart, "d/v.yaml": "a: 1\na: hunter2\n"}, "d/v.yaml:2: duplicate key"},
		"a list":            {files{"d/app.yaml": chart, "d/v.yaml": "# c\n- hunter2\n"}, "d/v.yaml:2: a values file must be a YAML map"},
		"empty":             {files{"d/app.yaml": chart, "d/v.yaml": ""}, "d/v.yaml: this values file is empty"},
		"an error page":     {files{"d/app.yaml": chart, "d/v.yaml": "404: Not Found"}, "d/v.yaml:1: this is a server's error message"},
		"an LFS pointer":    {files{"d/app.yaml": chart, "d/v.yaml": lfsPointer}, "d/v.yaml: this is a Git LFS pointer"},
		"encrypted":         {files{"d/app.yaml": chart, "d/v.yaml": "a: ENC[x]\nsops: {mac: x}"}, "d/v.yaml:1: a values file cannot be encrypted"},
		"bad valuesContent": {files{"d/app.yaml": chartWith("v.yaml", "valuesContent: hunter2"), "d/v.yaml": "a: 1"}, "d/app.yaml:7: valuesContent must be"},
	} {
		t.Run(name, func(t *testing.T) {
			for _, result := range test.files.everyLoad(t) {
				expect(t, outline(nil, result.Problems), test.want)
			}
		})
	}
}

func TestValuesFileOutsideTheFolder(t *testing.T) {
	files{"d/app.yaml": chartWith("../v.yaml", ""), "e/app.yaml": chartWith(".link", ""), "e/.link": "-> ../v.yaml", "v.yaml": "a: hunter2"}.enter(t)
	for folder, want := range map[string]string{"d": "d/app.yaml:6: values file v.yaml", "e": "e/app.yaml:6: values file e/.link"} {
		_, problems := load([]string{folder}, nil)
		expect(t, outline(nil, problems), want+": the path leads outside the folder")
	}
}

func TestAManifestNamedAsValuesIsNoRemoval(t *testing.T) {
	before := files{"d/app.yaml": chartWith("v.yaml", ""), "d/v.yaml": "a: 1", "d/other.yaml": configMap("other")}
	records := map[string]manifest.Record{}
	for how, result := range before.everyLoad(t) {
		verdict := manifest.Record{}.Judge(result.Contents)
		if got := positions(verdict.Unexplained); got != "" {
			t.Errorf("%s: %s stops pruning", how, got)
		}
		records[how] = verdict.Next(false)
	}
	for how, result := range before.with(files{"d/app.yaml": chartWith("v.yaml, other.yaml", "")}).everyLoad(t) {
		if got := positions(records[how].Judge(result.Contents).Broken); got != "d/other.yaml" {
			t.Errorf("%s: the broken files are %q", how, got)
		}
	}
}

func TestHelmReadsEncodedValuesBack(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	pieces := []string{
		"", " ", "\t", "\n", "\r", "\u0085", "\u2028", "\ufeff", "\x00", "\x7f", "a", "é😀", "y", "No", "off", "~", "null", "1e6", "010", "0x1F", "0o7", "0b1", "1_000", "1:30",
		".inf", "2001-12-14", "<<", "=", "---", "...", "#", ": ", "- ", "'", `"`, `\`, "|", "{", "${A}", "%", "!", "&", "*", "-", "+", ".", strings.Repeat("word ", 30),
	}
	for range 5000 {
		var text string
		for range 1 + r.IntN(4) {
			text += pieces[r.IntN(len(pieces))]
		}
		values := map[string]any{text: []any{text, map[string]any{"k": text}}, "numbers": []any{1e6, 1e21, -1.5e-9, float64(1 << 62)}, "other": randomValue(r, 2), "zz": text}
		encoded, err := manifest.EncodeValues(values)
		if err != nil {
			t.Fatal(err)
		}
		got, err := helmloader.LoadValues(strings.NewReader(string(encoded)))
		if err != nil || object.Digest(got) != object.Digest(values) || !reflect.DeepEqual(got[text], values[text]) {
			t.Fatalf("%q is read back as %q, with the error %v, from:\n%s", text, got, err, encoded)
		}
	}
}
