package release

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/source"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

func TestNearMisses(t *testing.T) {
	chart := must.Get(source.ChartFromArchive(sourcetest.Chart(t, "app", "1.0.0", map[string]string{
		"Chart.yaml": "apiVersion: v2\nname: app\nversion: 1.0.0\ndependencies: [{name: db, version: 1.0.0, alias: database, condition: database.enabled}]",
		"values.yaml": `replicaCount: 1
# replicaCounts: {}
port: 80
image: {repository: a, pullPolicy: a, mirror1: a}
podLabels: {component: a}
extra: {}
listeners: {websecure: {}}
config: {timeout: 1}
database: {enabled: true, tuning: {buffers: 1}}`,
		"values.schema.json": `{"properties": {"image": {"properties": {"pullPolicies": {}}}}}`,
		"templates/a.yaml": `{{ .Values.replicaCount }} {{ .Values.image.repository }} {{ .Values.image.repositories }} {{ .Values.image.pullPolicy }}
{{ .Values.image.mirror1 }} {{ .Values.podLabels.component }} {{ .Values.listeners.websecure }} {{ toYaml .Values.config }}
{{ range $name, $each := .Values.listeners }}{{ end }}`,
		"charts/db/Chart.yaml":       "apiVersion: v2\nname: db\nversion: 1.0.0",
		"charts/db/values.yaml":      "storage: {className: a}\ntuning: {}\nglobal: {registry: a}",
		"charts/db/templates/a.yaml": "{{ .Values.storage.className }} {{ .Values.global.registry }} {{ .Values.tuning.buffers }}",
	})))
	for values, want := range map[string]string{
		"replicaCont: 2":                        "replicaCont replicaCount",
		"ReplicaCount: 2":                       "ReplicaCount replicaCount",
		"image: {repostory: b}":                 "image.repostory repository",
		"databse: {}":                           "databse database",
		"database: {enabeld: false}":            "database.enabeld enabled",
		"database: {storage: {clasName: b}}":    "database.storage.clasName className",
		"global: {regisry: b}":                  "global.regisry registry",
		"database: {global: {regisry: b}}":      "database.global.regisry registry",
		"globals: {registry: b}":                "globals global",
		"replicaCount: 2\nsomethingElse: 1":     "",
		"prot: 1":                               "", // Short.
		"replicaCounts: {}":                     "", // In a comment.
		"image: {repositories: []}":             "", // In a template.
		"image: {pullPolicies: []}":             "", // In the schema.
		"image: {mirror2: b}":                   "", // Numbered.
		"podLabels: {components: b}":            "",
		"extra: {replicaCont: 1}":               "",
		"database: {tuning: {bufers: 1}}":       "", // Empty in the subchart's defaults.
		"listeners: {websecured: {}}":           "", // The templates range over it.
		"config: {timeouts: 1}":                 "", // They take it as a whole.
		"image: [{repostory: b}]\nport: {a: 1}": "",
	} {
		var spec Spec
		must.Succeed(t, yaml.Unmarshal([]byte(values), &spec.Values))
		var got []string
		for _, miss := range spec.NearMisses(chart) {
			got = append(got, strings.Join(miss.Path, "."), miss.Meant)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %q, want %q", values, got, want)
		}
	}
}
