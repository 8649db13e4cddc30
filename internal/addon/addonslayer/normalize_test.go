package addonslayer

import (
	"reflect"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"

	fluxapi "github.com/keelson-dev/keelson/api/flux"
)

func TestNormalize(t *testing.T) {
	const values = `{values: {a: false, b: null, c: "", d: [], e: {}, f: 2m, g: 9007199254740993}}`
	for _, c := range []struct {
		kind          schema.GroupVersionKind
		written, want string
	}{
		{fluxapi.HelmRelease, `{interval: 90s, test: {timeout: 2m}, releaseName: 2m}`, `{interval: 1m30s, test: {timeout: 2m0s}, releaseName: 2m}`},
		{fluxapi.HelmRelease, `{suspend: false, dependsOn: [], install: {remediation: {retries: 0}}}`, `{install: {remediation: {}}}`},
		{fluxapi.HelmRelease, `{valuesFrom: [{kind: Secret, name: a, optional: false, targetPath: ""}]}`, `{valuesFrom: [{kind: Secret, name: a}]}`},
		// These zero values differ from the defaults.
		{fluxapi.HelmRelease, `{maxHistory: 0, persistentClient: false}`, `{maxHistory: 0, persistentClient: false}`},
		{fluxapi.HelmRelease, values, values},
		{fluxapi.HelmRelease, `{interval: 1h, later: {a: 1}}`, `{interval: 1h0m0s, later: {a: 1}}`},
		{fluxapi.HelmRelease, `{interval: soon, suspend: false}`, `{interval: soon, suspend: false}`},
		{fluxapi.HelmRepository, `{url: a, timeout: 60s, passCredentials: false}`, `{url: a, timeout: 1m0s}`},
		{fluxapi.OCIRepository, `{interval: 1h}`, `{interval: 1h}`},
	} {
		var written, want map[string]any
		for text, spec := range map[*string]*map[string]any{&c.written: &written, &c.want: &want} {
			if err := yaml.Unmarshal([]byte(*text), spec); err != nil {
				t.Fatal(err)
			}
		}
		u := &unstructured.Unstructured{Object: map[string]any{"spec": written}}
		u.SetGroupVersionKind(c.kind)
		normalize(u)
		if got := u.Object["spec"]; !reflect.DeepEqual(got, want) {
			t.Errorf("%s %s: got %v, want %v", c.kind.Kind, c.written, got, want)
		}
	}
}
