package flux

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/internal/manifest"
)

func parse(t *testing.T, apiVersion, kind, spec string) *unstructured.Unstructured {
	t.Helper()
	u := new(unstructured.Unstructured)
	if err := yaml.Unmarshal([]byte("{apiVersion: "+apiVersion+", kind: "+kind+", spec: "+spec+"}"), u); err != nil {
		t.Fatal(err)
	}
	return u
}

func TestConvert(t *testing.T) {
	const helm, sources = "helm.toolkit.fluxcd.io/v2", "source.toolkit.fluxcd.io/v1"
	for name, c := range map[string]struct {
		api, beta, kind, spec, want string
		warnings                    int
	}{
		"values file first": {helm, "beta1", "HelmRelease", "{chart: {spec: {valuesFile: a, valuesFiles: [b]}}, other: 1}", "{chart: {spec: {valuesFiles: [a, b]}}, other: 1}", 1},
		"patches in kustomize's order": {helm, "beta2", "HelmRelease",
			"{postRenderers: [{kustomize: {patchesJson6902: [{target: {kind: A}, patch: [{op: remove, path: /a}]}], patches: [{patch: p}], patchesStrategicMerge: [{kind: B}]}}]}",
			`{postRenderers: [{kustomize: {patches: [{patch: '{"kind":"B"}'}, {patch: p}, {target: {kind: A}, patch: '[{"op":"remove","path":"/a"}]'}]}}]}`, 1},
		"no spec":          {helm, "beta1", "HelmRelease", "null", "null", 1},
		"a HelmChart":      {sources, "beta2", "HelmChart", "{valuesFile: a}", "{valuesFiles: [a]}", 1},
		"dead Git fields":  {sources, "beta1", "GitRepository", "{url: u, gitImplementation: libgit2, accessFrom: {}}", "{url: u}", 3},
		"a served version": {helm, "", "HelmRelease", "{chart: {spec: {valuesFile: a}}}", "{chart: {spec: {valuesFile: a}}}", 0},
		"another group":    {"flux.weave.works/v1beta1", "", "HelmRelease", "{a: b}", "{a: b}", 0},
	} {
		got, want := parse(t, c.api+c.beta, c.kind, c.spec), parse(t, c.api, c.kind, c.want)
		if warnings, err := Convert(got); err != nil || len(warnings) != c.warnings || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v, %q, %v; want %v", name, got, warnings, err, want)
		}
	}
	for _, spec := range []string{
		"{postRenderers: text}", "{postRenderers: [{kustomize: {patchesJson6902: [text]}}]}", "{chart: {spec: {valuesFile: a, valuesFiles: b}}}",
	} {
		got, untouched := parse(t, helm+"beta1", "HelmRelease", spec), parse(t, helm+"beta1", "HelmRelease", spec)
		if _, err := Convert(got); err == nil || !reflect.DeepEqual(got, untouched) {
			t.Errorf("%s: got %v, %v; want an error and no change", spec, got, err)
		}
	}
}

func TestRealBetaFilesLoseNoField(t *testing.T) {
	paths, _ := filepath.Glob("../../../shared/corpus/manifests/HelmRe*/*beta*.yaml")
	if len(paths) == 0 {
		t.Skip("no ../shared/corpus beside the checkout")
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		objects, _ := manifest.Parse(path, text)
		converted := 0
		for _, o := range objects {
			if !strings.Contains(o.GetAPIVersion(), "beta") {
				continue
			}
			before := o.DeepCopy()
			warnings, err := Convert(o.Unstructured)
			converted++
			if err != nil || len(warnings) != 1 || !reflect.DeepEqual(o.Object["spec"], before.Object["spec"]) {
				t.Errorf("%s: %q, %v, %v", path, warnings, err, o.Object["spec"])
			}
			data, _ := json.Marshal(o.Object)
			decoder := json.NewDecoder(bytes.NewReader(data))
			decoder.DisallowUnknownFields()
			if err := decoder.Decode(map[string]any{"HelmRelease": new(helmv2.HelmRelease), "HelmRepository": new(sourcev1.HelmRepository)}[o.GetKind()]); err != nil {
				t.Errorf("%s does not fit the served version: %v", path, err)
			}
		}
		if converted == 0 {
			t.Errorf("%s: nothing was converted", path)
		}
	}
}
