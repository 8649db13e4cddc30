package release

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/version"
	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/source"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

func TestExposures(t *testing.T) {
	for name, c := range map[string]struct {
		values, defaults, field string
		published               bool
		// want has the chart and the value of each exposure.
		want string
	}{
		"a value":                  {values: "{a: hunter2, b: other}", field: "{{ .Values.a }}", want: ":a"},
		"a changed value":          {values: "a: {b: [hunter2]}", field: `{{ index .Values.a.b 0 | sha256sum }}`, want: ":a.b.0"},
		"a salted value":           {values: "a: hunter2", field: `{{ htpasswd "me" .Values.a }}`, want: ":a"},
		"beside a random one":      {values: "a: hunter2", field: `{{ randAlpha 5 }}{{ .Values.a }}`, want: ":a"},
		"only in an upgrade":       {values: "a: hunter2", field: `"{{ if .Release.IsUpgrade }}{{ .Values.a }}{{ end }}"`, want: ":a"},
		"only with an API":         {values: "a: hunter2", field: `'{{ if .Capabilities.APIVersions.Has "example.com/v1" }}{{ .Values.a }}{{ end }}'`, want: ":a"},
		"a number":                 {values: "a: 123456", field: `"{{ .Values.a }}"`, want: ":a"},
		"a default":                {defaults: "a: hunter2", field: "{{ .Values.a }}", want: "app:a"},
		"an unused password":       {defaults: "password: hunter2", field: "''", want: "app:password"},
		"a literal":                {field: "hunter2", want: "app:"},
		"a literal as a fallback":  {field: `{{ .Values.a | default "hunter2" }}`, want: "app:"},
		"a literal within a text":  {field: `postgres://app:hunter2@{{ .Release.Name }}`, want: "app:"},
		"a published default":      {defaults: "a: changeme", field: "{{ .Values.a }}", published: true},
		"generated":                {values: "{a: other, length: 32}", field: `{{ randAlphaNum (int .Values.length) }}`},
		"a generated certificate":  {values: "cn: example.test", field: `{{ (genSelfSignedCert .Values.cn nil nil 1).Key | quote }}`},
		"names":                    {values: "{fullnameOverride: other, username: admin}", field: `{{ .Values.fullnameOverride }}-{{ .Values.username }}`},
		"an encrypted value":       {values: "b: other", field: `"postgres://app:{{ .Values.a }}@db"`},
		"a nested encrypted value": {values: "b: other", field: `{{ required "a.b" .Values.a.b | b64enc }}`},
		"an encoded absent value":  {values: "b: other", field: `{{ .Values.a | b64enc }}`},
	} {
		t.Run(name, func(t *testing.T) {
			chart, err := source.ChartFromArchive(sourcetest.Chart(t, "app", "1.0.0", map[string]string{
				"values.yaml":      c.defaults,
				"templates/s.yaml": "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData:\n  username: admin\n  x: " + c.field,
			}))
			must.Succeed(t, err)
			spec := &Spec{Identity: Identity{Name: "web", Namespace: "default"}}
			must.Succeed(t, yaml.Unmarshal([]byte(c.values), &spec.Values))
			apis := cluster.NewAPIs(version.Info{GitVersion: "v1.34.0"}, nil)
			exposures, err := spec.Exposures(t.Context(), chart, apis, !c.published)
			must.Succeed(t, err)
			var got []string
			for _, e := range exposures {
				got = append(got, fmt.Sprint(e.Chart, ":", e.Value))
			}
			if strings.Join(got, " ") != c.want {
				t.Errorf("got %v, want %q", exposures, c.want)
			}
		})
	}
}
