package manifest_test

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/internal/manifest"
)

// configMap returns an object of four lines.
func configMap(name string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: " + name + "\n"
}

// outline lists each object as "position name", then each problem, with slashes on every system.
func outline(objects []manifest.Object, problems manifest.Problems) []string {
	var lines []string
	for _, o := range objects {
		lines = append(lines, o.Position.String()+" "+o.GetName())
	}
	for _, p := range problems {
		lines = append(lines, p.String())
	}
	for i := range lines {
		lines[i] = strings.ReplaceAll(lines[i], `\`, "/")
	}
	return lines
}

// expect compares an outline with the start of each line. Inputs spell their secrets "hunter2".
func expect(t *testing.T, got []string, want ...string) {
	t.Helper()
	cut := make([]string, len(got))
	for i, line := range got {
		if strings.Contains(line, "hunter2") {
			t.Errorf("a secret is quoted: %s", line)
		}
		cut[i] = line
		if i < len(want) && strings.HasPrefix(line, want[i]) {
			cut[i] = want[i]
		}
	}
	if diff := cmp.Diff(want, cut, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestParse(t *testing.T) {
	a, b := configMap("a"), configMap("b")
	const jsonA = `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}`
	for name, test := range map[string]struct {
		text string
		want []string
	}{
		"empty":              {"", nil},
		"empty documents":    {"---\n# nothing\n--- # still\n" + a + "...\n---\n\n---\n" + b + "---", []string{"f:4 a", "f:12 b"}},
		"version directive":  {"%YAML 1.2\n---\n" + a, []string{"f:3 a"}},
		"content on marker":  {b + "--- " + jsonA, []string{"f:1 b", "f:5 a"}},
		"dashes in a key":    {a + "---x: 1\n", []string{"f:1 a"}},
		"joined BOM files":   {"\ufeff" + a + "---\n\ufeff" + b, []string{"f:1 a", "f:6 b"}},
		"carriage returns":   {strings.ReplaceAll(a+"---\n"+b, "\n", "\r"), []string{"f:1 a", "f:6 b"}},
		"typed list":         {"apiVersion: v1\nkind: SecretList\nitems:\n- metadata: {name: a}\n", []string{"f:4 a"}},
		"empty lists":        {"apiVersion: v1\nkind: List\nitems: []\n---\nkind: List\nitems:\n---\n[]", nil},
		"kind ending List":   {"apiVersion: x/v1\nkind: AllowList\nmetadata: {name: a}", []string{"f:1 a"}},
		"list without items": {"apiVersion: v1\nkind: List\nitem: []", []string{"f:1: a List needs a list"}},
		"list of junk":       {"kind: List\nitems:\n- hunter2\n- {kind: X}", []string{"f:3: the list item is not", "f:4: the object has no apiVersion", "f:4: the object has no metadata.name"}},

		"code fence":     {"```yaml\na: 1\n", []string{"f:1: invalid YAML: found character that cannot start any token (remove the ```"}},
		"no-break space": {"a:\u00a0b\nc: d\n", []string{"f:2: invalid YAML: mapping values are not allowed in this context (line 1 of the document has a no-break space"}},
		"values file":    {"replicas: 1\nreplicas: 2\nkind: DaemonSet\n", []string{"f:1: note: skipped: not a Kubernetes object"}},
		"Chart.yaml":     {"apiVersion: v2\nname: x\n", []string{"f:1: note: skipped"}},
		"scalar":         {"hunter2", []string{"f:1: note: skipped"}},
		"JSON patch":     {`[{"op": "add"}, {"op": "remove"}]`, []string{"f:1: note: skipped"}},
		"kustomization":  {"apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n", []string{"f:1: note: skipped: kustomize"}},

		"no apiVersion":      {"kind: Kustomization\nmetadata: {name: a}\nspec: {}", []string{"f:1: the object has no apiVersion"}},
		"no kind":            {"apiVersion: v1\nmetadata: {name: a}", []string{"f:1: the object has no kind"}},
		"no name":            {"apiVersion: v1\nkind: X\nmetadata: {}", []string{"f:3: the object has no metadata.name"}},
		"wrong case":         {"apiversion: v1\nKind: X\nMetadata: {name: a}", []string{`f:1: "apiversion" must be spelled "apiVersion"`, `f:2: "Kind" must`, `f:3: "Metadata" must`}},
		"generateName":       {"apiVersion: v1\nkind: X\nmetadata:\n  generateName: a-", []string{"f:4: an object with only generateName"}},
		"numeric name":       {configMap("123"), []string{"f:4: metadata.name must be a string; quote it"}},
		"boolean namespace":  {a + "  namespace: no", []string{"f:5: metadata.namespace must be a string; quote it"}},
		"bad apiVersion":     {"apiVersion: a/b/c\nkind: X\nmetadata: {name: a}", []string{"f:1: apiVersion must be"}},
		"duplicate key":      {a + "data:\n  k: hunter2\n  'k': hunter2", []string{`f:7: duplicate key "k", first on line 6`}},
		"duplicate as JSON":  {a + "data: {yes: 1, 'true': 2}", []string{`f:5: duplicate key "true"`}},
		"duplicate in JSON":  {"{\"kind\": \"X\", \"apiVersion\": \"v1\",\n\"kind\": \"Y\", \"metadata\": {\"name\": \"a\"}}", []string{`f:2: duplicate key "kind"`}},
		"duplicate anchored": {a + "x: &x {k: 1, k: 2}\nz: *x", []string{`f:5: duplicate key "k"`}},
		"late merge":         {a + "data:\n  k: 1\n  <<: {k: hunter2}", []string{"f:1 a", `f:7: warning: the merge replaces "k" of line 6`}},
		"merge of a scalar":  {a + "<<: hunter2", []string{"f:5: << needs a map"}},
		"template":           {a + "x: {{ hunter2 }}", []string{"f:5: a key must be"}},
		"infinity":           {a + "x: .inf", []string{"f:5: Kubernetes has no infinite"}},
		"bad tag":            {a + "x: !!int hunter2", []string{"f:5: the value is not a valid !!int"}},

		"bad indentation":  {a + "---\n" + b + "data:\n  k: 1\n j: 2\n---\n" + a, []string{"f:1 a", "f:14 a", "f:12: invalid YAML: did not find expected key"}},
		"tab":              {a + "data:\n\tk: hunter2\n", []string{"f:6: invalid YAML: found character that cannot start any token (a tab"}},
		"open quote":       {a + "k: 'hunter2\nj: 1\ni: 2\n", []string{"f:5: invalid YAML: found unexpected end of stream"}},
		"colon in a value": {a + "k: hunter2: x\n", []string{"f:5: invalid YAML: mapping values are not allowed"}},
		"star in a value":  {a + "k: *hunter2\n", []string{"f:5: invalid YAML: an alias has no anchor"}},
		"control":          {a + "k: a\x00\n", []string{"f:5: invalid YAML: control characters"}},
		"Latin-1":          {a + "k: caf\xe9\n", []string{"f:5: the text is not valid UTF-8"}},

		"alias cycle": {a + "x: &x [*x]", []string{"f:5: an alias refers to a value that contains it"}},
		"alias bomb":  {aliasBomb(), []string{"f:7: aliases expand to more than the limit"}},
		"deep":        {a + "x: " + strings.Repeat("[", 300) + strings.Repeat("]", 300), []string{"f:5: values are nested deeper"}},
		"deep alias":  {a + "x: &x " + strings.Repeat("[", 150) + strings.Repeat("]", 150) + "\nz: " + strings.Repeat("[", 150) + "*x" + strings.Repeat("]", 150), []string{"f:6: values are nested deeper"}},
		"endless":     {strings.Repeat("[", 1<<20), []string{"f:1: values are nested deeper"}},
		"large":       {strings.Repeat("#", 32<<20+1), []string{"f: the file is larger than the limit of 32 MiB"}},
	} {
		t.Run(name, func(t *testing.T) { expect(t, outline(manifest.Parse("f", []byte(test.text))), test.want...) })
	}
}

func aliasBomb() string {
	text := "a0: &a0 x\n"
	for i := range 30 {
		text += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 10))
	}
	return text
}

func TestJSONSyntaxErrors(t *testing.T) {
	expect(t, outline(manifest.Parse("f.JSON", []byte("{\n\"a\": \"hunter2\"\n\"b\": 1}"))), "f.JSON:3: invalid JSON: unexpected character")
	expect(t, outline(manifest.Parse("f.json", []byte("{\n\"a\": [1"))), "f.json:2: invalid JSON: the text ends too early")
	expect(t, outline(manifest.Parse("f.json", []byte("// note\n{\"kind\":\"Secret\"}"))), "f.json:1: invalid JSON: unexpected character")
}

func TestObjectLimit(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	text := `{"apiVersion":"v1","kind":"XList","items":[` + strings.Repeat(`{"metadata":{"name":"a"}},`, 100_005) + `{}]}`
	objects, problems := manifest.Parse("f", []byte(text))
	if len(objects) != 100_000 {
		t.Errorf("got %d objects, want 100000", len(objects))
	}
	expect(t, outline(nil, problems), "f:1: there are more objects than the limit of 100000")
}

func asKubectl(text string) (map[string]any, error) {
	data, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		return nil, err
	}
	var object map[string]any
	return object, utiljson.Unmarshal(data, &object)
}

func TestValuesAreKubectls(t *testing.T) {
	values := strings.Fields(`yes No ON off y N true False tRue 'yes' ~ null Null 0 -0 -0.0 +1 0777 0o17 0x1F 0b11 08 1_000 1.0 1.10
		1e3 1e30 .5 1:30 9223372036854775807 9223372036854775808 4611686018427387904.0 2001-12-14 2001-12-14T21:59:43Z <<`)
	values = append(values, "", "!!str 1", "!!float 1", `!!bool "yes"`, "!!binary aGk=", "!custom 1", "|\n  a\n\n", ">-\n  a\n  b",
		"{1: a, 0x10: b, 1.50: c, yes: d, 2001-12-14: e}", "[&a {k: 1, j: 1}, &b {k: 2, i: 2}, {<<: [*a, *b], j: 3}, {k: 4, <<: *a}]", "{&k a: 1, b: {*k : 2}}")
	for _, value := range values {
		text := configMap("a") + "x: " + value + "\n"
		want, err := asKubectl(text)
		if err != nil {
			t.Fatalf("%s: %v", value, err)
		}
		objects, problems := manifest.Parse("f", []byte(text))
		if len(objects) != 1 {
			t.Fatalf("%s: %v", value, problems)
		}
		if diff := cmp.Diff(want, objects[0].Object); diff != "" {
			t.Errorf("%s (-kubectl +got):\n%s", value, diff)
		}
	}
}

func TestAliasesShareNothing(t *testing.T) {
	objects, _ := manifest.Parse("f", []byte("kind: List\nitems:\n- &a {apiVersion: v1, kind: X, metadata: {name: a}}\n- *a\n"))
	objects[0].SetName("b")
	expect(t, outline(objects, nil), "f:3 b", "f:4 a")
}

func TestAt(t *testing.T) {
	objects, _ := manifest.Parse("f", []byte("# one\n---\n"+configMap("a")+"base: &base\n  merged: 1\nspec:\n  <<: *base\n  list:\n  - x\n  - other: 1\n    name: n\n"))
	for path, want := range map[string]int{
		"": 3, "absent": 3, "metadata name": 6, "metadata name deeper": 6, "spec merged": 8,
		"spec list": 11, "spec list 1": 13, "spec list 1 name": 14, "spec list 1 absent": 13, "spec list 2": 11, "spec list -1": 11,
	} {
		if got := objects[0].At(strings.Fields(path)...); got != (manifest.Position{File: "f", Line: want}) {
			t.Errorf("At(%s) = %s, want line %d", path, got, want)
		}
	}
	if got := (manifest.Object{Unstructured: &unstructured.Unstructured{}}).At("spec", "0"); got != (manifest.Position{}) {
		t.Errorf("with no file, At = %+v", got)
	}
}

func TestProblems(t *testing.T) {
	var problems manifest.Problems
	problems.Warnf(manifest.Position{File: "b", Line: 10}, "w%d", 1)
	problems.Notef(manifest.Position{File: "b", Line: 9}, "n")
	if problems.HasErrors() || problems.Err() != nil {
		t.Errorf("a warning or note counts as an error: %v", problems.Err())
	}
	problems.Errorf(manifest.Position{File: "a"}, "e1")
	problems.Errorf(manifest.Position{}, "e2")
	problems.Sort()
	expect(t, outline(nil, problems), "e2", "a: e1", "b:9: note: n", "b:10: warning: w1")
	if err := problems.Err(); !problems.HasErrors() || err == nil || err.Error() != "e2\na: e1" {
		t.Errorf("Err() = %v", err)
	}
}

func inUTF16(text string, order binary.AppendByteOrder) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func randomValue(r *rand.Rand, depth int) any {
	scalars := []any{nil, true, int64(0), int64(-1 << 53), 1.5, "", "yes", "0777", "1.0", "2001-12-14", "a: b", "---", "é😀/", "a\n---\nb\n", "\t", "# c"}
	switch choice := r.IntN(4); {
	case depth > 0 && choice == 0:
		list := []any{}
		for range r.IntN(4) {
			list = append(list, randomValue(r, depth-1))
		}
		return list
	case depth > 0 && choice == 1:
		fields := map[string]any{}
		for range r.IntN(4) {
			fields[[]string{"a", "on", "1", "a.b/c", "items"}[r.IntN(5)]] = randomValue(r, depth-1)
		}
		return fields
	default:
		return scalars[r.IntN(len(scalars))]
	}
}

// respell writes objects in one of the ways that people and tools save them.
func respell(t *testing.T, r *rand.Rand, objects []any) string {
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	for range r.IntN(3) {
		objects = []any{map[string]any{"apiVersion": "v1", "kind": "List", "items": objects}}
	}
	marshal, separator := yaml.Marshal, pick("---\n", "--- # next\n", "...\n---\n", "---\n\n# none\n---  \n")
	if r.IntN(2) == 0 {
		marshal = func(v any) ([]byte, error) {
			data, err := json.MarshalIndent(v, "", pick("\t", "  "))
			return []byte(strings.NewReplacer("/", `\/`, "😀", `\ud83d\ude00`).Replace(string(data)) + "\n"), err
		}
		separator = pick("", separator)
		if r.IntN(2) == 0 {
			objects = []any{objects}
		}
	}
	text := pick("", separator)
	for _, object := range objects {
		data, err := marshal(object)
		if err != nil {
			t.Fatal(err)
		}
		text += string(data) + separator
	}
	text = pick(text, strings.TrimSuffix(text, separator))
	text = pick(text, strings.TrimSuffix(text, "\n"))
	text = pick(text, strings.ReplaceAll(text, "\n", "\r\n"))
	return pick(text, "\ufeff"+text, inUTF16(text, binary.LittleEndian), inUTF16(text, binary.BigEndian))
}

func TestRespellingsGiveEqualObjects(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	for seed := range uint64(500) {
		r := rand.New(rand.NewPCG(seed, 0))
		var want []any
		for i := range 1 + r.IntN(3) {
			want = append(want, map[string]any{"apiVersion": "x/v1", "kind": "X", "metadata": map[string]any{"name": fmt.Sprint("o", i)}, "spec": randomValue(r, 4)})
		}
		text := respell(t, r, want)
		for way, load := range map[string]func() ([]manifest.Object, manifest.Problems){
			"alone": func() ([]manifest.Object, manifest.Problems) { return manifest.Parse("f", []byte(text)) },
			"through kustomize": func() ([]manifest.Object, manifest.Problems) {
				return loadFS(files{"kustomization.yaml": "resources: [f]", "f": text}.fs(), ".")
			},
		} {
			objects, problems := load()
			var got []any
			for _, o := range objects {
				got = append(got, o.Object)
			}
			if diff := cmp.Diff(want, got); diff != "" || len(problems) > 0 {
				t.Fatalf("seed %d, %s: %q: %v (-want +got):\n%s", seed, way, text, problems, diff)
			}
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		configMap("a") + "x: &x {k: [1, yes, 0.5]}\nz: {<<: *x}\n---\n" + configMap("b"),
		`[{"apiVersion":"v1","kind":"XList","items":[{"metadata":{"name":"a"}}]}]`,
		"\xff\xfea\x00", "a: 'b\n", aliasBomb(),
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		objects, _ := manifest.Parse("f", data)
		for _, o := range objects {
			if o.GetName() == "" || o.GetKind() == "" || o.At("metadata", "name").Line < 1 {
				t.Fatalf("no identity or line: %v", o)
			}
			encoded, err := json.Marshal(o.Object)
			if err != nil {
				t.Fatal(err)
			}
			again, problems := manifest.Parse("f", encoded)
			if len(again) != 1 || !cmp.Equal(o.Object, again[0].Object) {
				t.Fatalf("%s reads back as %v: %v", encoded, again, problems)
			}
		}
	})
}

func BenchmarkParse(b *testing.B) {
	for _, count := range []int{1_000, 10_000, 100_000} {
		text := []byte(strings.Repeat(configMap("a")+"  labels: {app: a}\ndata:\n  one: text\n  two: |\n    more text\n---\n", count))
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				if objects, problems := manifest.Parse("f", text); len(objects) != count {
					b.Fatal(problems)
				}
			}
		})
	}
}
