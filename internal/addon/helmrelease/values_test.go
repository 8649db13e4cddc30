package helmrelease

import (
	"encoding/json"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"sigs.k8s.io/yaml"
)

func TestValuesMergeAsInFlux(t *testing.T) {
	type entry struct{ path, text string }
	for name, c := range map[string]struct {
		entries      []entry
		inline, want string
	}{
		"later entries win, and inline last": {[]entry{{"", "{a: 1, b: {c: 1, d: [1]}}"}, {"", "{a: 2, b: {d: [2]}}"}}, "{a: 3}", `{"a":3,"b":{"c":1,"d":[2]}}`},
		"paths are typed":                    {[]entry{{"a", "1"}, {"b", "true"}, {"c", "{x,z}"}, {"d", `"1"`}, {"e", "'true'"}}, "", `{"a":1,"b":true,"c":["x","z"],"d":"1","e":"true"}`},
		"a nested path beats inline":         {[]entry{{"a.b", "path"}}, "{a: {b: inline}}", `{"a":{"b":"path"}}`},
		"inline beats a top-level path":      {[]entry{{"a", "path"}}, "{a: inline}", `{"a":"inline"}`},
		"inline beats a touched parent":      {[]entry{{"", "a: {c: 1}"}, {"a.b", "path"}}, "{a: {b: inline}}", `{"a":{"b":"inline","c":1}}`},
		"a path touches its parent too":      {[]entry{{"a.b", "path"}, {"a.c", "path"}}, "{a: {b: inline, c: inline}}", `{"a":{"b":"path","c":"inline"}}`},
	} {
		var merged, inline map[string]any
		err := yaml.Unmarshal([]byte(c.inline), &inline)
		for _, e := range c.entries {
			if err == nil {
				merged, err = new(build).addValues(merged, inline, helmv2.ValuesReference{Kind: "ConfigMap", TargetPath: e.path}, e.text)
			}
		}
		if got, _ := json.Marshal(loader.MergeMaps(merged, inline)); err != nil || string(got) != c.want {
			t.Errorf("%s: got %s, %v; want %s", name, got, err, c.want)
		}
	}
}

func TestLiteralValuesStayAsTheyAre(t *testing.T) {
	for _, text := range []string{"", "1", "null", `{"a":[1,2]}`, `a,b=c`, `back\slash\`, "two\nlines", `'quoted'`, "{"} {
		values := map[string]any{}
		if err := setPath(values, helmv2.ValuesReference{TargetPath: `a\.b`, Literal: true}, text); err != nil || values["a.b"] != text {
			t.Errorf("%q became %#v, %v", text, values, err)
		}
	}
}

func TestLongReleaseNamesAreShortened(t *testing.T) {
	hr := &helmv2.HelmRelease{Spec: helmv2.HelmReleaseSpec{TargetNamespace: strings.Repeat("n", 30)}}
	for name, want := range map[string]string{
		strings.Repeat("a", 22): hr.Spec.TargetNamespace + "-" + strings.Repeat("a", 22),
		strings.Repeat("a", 23): hr.Spec.TargetNamespace + "-aaaaaaaaa-2af66375da02",
	} {
		hr.Name = name
		if releaseName(hr) != want {
			t.Errorf("got %s, want %s", releaseName(hr), want)
		}
	}
}
