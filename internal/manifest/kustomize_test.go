package manifest_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestKustomize(t *testing.T) {
	const k = "d/kustomization.yaml"
	a, b := configMap("a"), configMap("b")
	for name, test := range map[string]struct {
		files files
		want  []string
	}{
		"the file decides": {files{"d/sub/Kustomization": "resources: [a.yaml]", "d/sub/a.yaml": a, "d/sub/b.yaml": b, "d/z.yaml": b}, []string{"d/sub/a.yaml:1 a", "d/z.yaml:1 b"}},
		"outside and renamed": {
			files{k: "namePrefix: x-\nresources: [../base, ../c.yaml]", "base/kustomization.yml": "resources: [f.yaml]", "base/f.yaml": configMap("web") + "---\n" + configMap("web-2"), "c.yaml": b},
			[]string{"base/f.yaml:1 x-web", "base/f.yaml:6 x-web-2", "c.yaml:1 x-b"},
		},
		"namesakes": {files{k: "resources: [f.yaml]", "d/f.yaml": a + "  namespace: one\n---\n" + a + "  namespace: two\n"}, []string{"d/f.yaml:1 a", "d/f.yaml:7 a"}},
		"generated": {files{k: "configMapGenerator: [{name: g, literals: [a=b]}]"}, []string{k + " g-"}},
		"nothing":   {files{k: "resources: []"}, nil},
		"component": {files{k: "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\nresources: [a.yaml]", "d/a.yaml": a}, []string{k + ": note: skipped: a Component"}},
		"own plugin": {
			files{k: "resources: [a.yaml]\ntransformers: [t.yaml]", "d/a.yaml": a, "d/t.yaml": "apiVersion: builtin\nkind: PrefixTransformer\nmetadata: {name: t}\nprefix: x-\nfieldSpecs: [{path: metadata/name}]"},
			[]string{"d/a.yaml:1 x-a"},
		},

		"empty":             {files{k: "# nothing"}, []string{k + ": kustomize: kustomization.yaml is empty"}},
		"missing resources": {files{k: "resources:\n- a.yaml\n- b"}, []string{k + ":2: cannot read a.yaml: no such file", k + ":3: cannot read b: no such file"}},
		"broken resources":  {files{k: "resources: [a.yaml, b.yaml]", "d/a.yaml": a + "k: 'hunter2", "d/b.yaml": "k: hunter2"}, []string{"d/a.yaml:5: invalid YAML", "d/b.yaml:1: a kustomization lists this"}},
		"unknown field":     {files{k: "namespace: a\nresorces: []"}, []string{k + `:2: a kustomization has no field "resorces"`}},
		"wrong type":        {files{k: "namespace: a\nresources: {}"}, []string{k + ":2: resources has the wrong type"}},
		"two documents":     {files{k: "resources: []\n---\nnamespace: a"}, []string{k + ":3: a kustomization file holds one document"}},
		"twice":             {files{k: "resources: [a.yaml, b.yaml]", "d/a.yaml": a, "d/b.yaml": a}, []string{k + ": kustomize: may not add resource with an already registered id: ConfigMap.v1"}},
		"cycle":             {files{k: "resources: [../e]", "e/kustomization.yaml": "resources: [../d]"}, []string{k + ": kustomize: cycle detected"}},
		"plain base":        {files{k: "resources: [e]", "d/e/a.yaml": a}, []string{k + ": kustomize: unable to find one of 'kustomization.yaml'"}},
		"bad literal":       {files{k: "secretGenerator: [{name: s, literals: [hunter2]}]"}, []string{k + ": kustomize: invalid literal source"}},
		"bad patch":         {files{k: "resources: []\npatches: [{patch: 'k: hunter2'}]"}, []string{k + ": kustomize: unable to parse SM or JSON patch"}},
		"patch of nothing":  {files{k: "patches: [{path: p.yaml}]", "d/p.yaml": a + "data: {k: hunter2}"}, []string{k + ": kustomize: no resource matches strategic merge patch"}},
		"other failure":     {files{k: "secretGenerator: [{name: s, envs: [e]}]", "d/e": "k=hunter2\xff"}, []string{k + ": kustomize: the build failed with a message that may quote secrets"}},
		"bomb in a patch":   {files{k: "patches: [{path: p.yaml}]", "d/p.yaml": aliasBomb()}, []string{"d/p.yaml:7: aliases expand"}},
		"bomb inline":       {files{k: fmt.Sprintf("patches:\n- patch: %q", aliasBomb())}, []string{k + ":2: aliases expand"}},
		"too many objects":  {files{k: "resources: [a.yaml]", "d/a.yaml": strings.Repeat(a+"---\n", 2001)}, []string{"d: the kustomization reads more objects than the limit"}},
		"helm":              {files{k: "helmCharts: [{name: x}]"}, []string{k + ":1: helmCharts would run the helm program"}},
		"other plugin":      {files{k: "generators: [g.yaml]", "d/g.yaml": "apiVersion: x/v1\nkind: G\nmetadata: {name: g}"}, []string{"d/g.yaml:1: this plugin would run a program"}},
		"plugin folder":     {files{k: "transformers: [t]", "d/t/kustomization.yaml": "resources: []"}, []string{k + ":1: t must be a file"}},
	} {
		t.Run(name, func(t *testing.T) { test.files.expectBoth(t, "d", test.want...) })
	}
}

func TestKustomizeContent(t *testing.T) {
	objects, problems := loadFS(files{
		"kustomization.yaml": "\ufeffnamespace: ns\r\nresources: [a.yaml]\r\npatches: [{path: p.json, target: {name: a}}]\r\n" +
			"configMapGenerator: [{name: g, files: [a.yaml], options: {disableNameSuffixHash: true}}]",
		"a.yaml": configMap("a") + "data:\r\n  flag: on\r\n--- # end",
		"p.json": "[\n\t{\"op\": \"add\", \"path\": \"\\/count\", \"value\": 3}\n]",
	}.fs(), ".")
	if len(objects) != 2 {
		t.Fatal(problems)
	}
	// kustomize reads "on" as text, and the generator gets the file's very bytes.
	want := []map[string]any{
		{"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"name": "a", "namespace": "ns"}, "data": map[string]any{"flag": "on"}, "count": int64(3)},
		{"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"name": "g", "namespace": "ns"}, "data": map[string]any{"a.yaml": configMap("a") + "data:\r\n  flag: on\r\n--- # end"}},
	}
	if diff := cmp.Diff(want, []map[string]any{objects[0].Object, objects[1].Object}); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if got := objects[0].At("data", "flag").String(); got != "a.yaml:6" {
		t.Errorf("data.flag is at %s, want a.yaml:6", got)
	}
}

func TestKustomizeKeepsOriginsThatWereAskedFor(t *testing.T) {
	objects, problems := loadFS(files{"kustomization.yaml": "resources: [a.yaml]\nbuildMetadata: [originAnnotations]", "a.yaml": configMap("a")}.fs(), ".")
	if len(objects) != 1 || objects[0].GetAnnotations()["config.kubernetes.io/origin"] != "path: a.yaml\n" {
		t.Errorf("got %v, %v", objects, problems)
	}
}

func TestKustomizeFetchesNothing(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("fetched %s", r.URL) }))
	defer server.Close()
	host := server.Listener.Addr().String()
	const plugin = "{apiVersion: builtin, kind: PatchTransformer, metadata: {name: p}, path: URL}"
	for _, text := range []string{
		"resources: [URL]", "Reſources: [URL]", "<<: {resources: [URL]}", "bases: [URL]", "components: [URL]", "crds: [URL]", "configurations: [URL]",
		"generators: [URL]", "validators: [URL]", "openapi: {path: URL}", "replacements: [{path: URL}]",
		"patches: [{path: URL}]", "patchesJson6902: [{path: URL}]", "patchesStrategicMerge: [URL]",
		"configMapGenerator: [{name: c, files: [k=URL]}]", "secretGenerator: [{name: s, envs: [URL]}]",
		"transformers: ['" + plugin + "']", "transformers: [plugin.yaml]", "resources: [base]",
		"resources: ['ssh://git@" + host + "/a/b']", "resources: ['git::URL']",
	} {
		url := strings.NewReplacer("URL", "http://user:hunter2@"+host+"/a/b")
		got := outline(loadFS(files{
			"kustomization.yaml": url.Replace(text), "plugin.yaml": url.Replace(plugin), "base/kustomization.yaml": url.Replace("resources: [URL]"),
		}.fs(), "."))
		if len(got) != 1 || !strings.HasSuffix(got[0], ".yaml:1: only a Flux Kustomization fetches remote content, and only resources and components; copy it into the folder") {
			t.Errorf("%s: got %q", text, got)
		}
	}

	folder := "git@127.0.0.1/a/b"
	got := outline(loadFS(files{folder + "/kustomization.yaml": "resources: [a.yaml]", folder + "/a.yaml": configMap("a")}.fs(), folder))
	expect(t, got, folder+"/a.yaml:1 a")
}

func BenchmarkKustomize(b *testing.B) {
	for _, count := range []int{100, 500, 2_000} {
		var text strings.Builder
		for i := range count {
			text.WriteString(configMap(fmt.Sprint("o", i)) + "---\n")
		}
		fsys := files{"kustomization.yaml": "namespace: ns\nresources: [a.yaml]", "a.yaml": text.String()}.fs()
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			for b.Loop() {
				if objects, problems := loadFS(fsys, "."); len(objects) != count {
					b.Fatal(problems)
				}
			}
		})
	}
}
