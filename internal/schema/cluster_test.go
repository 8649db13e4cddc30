package schema

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/must"
)

// laterOpenAPI describes a ConfigMap that has gained the field future, and has lost immutable.
const laterOpenAPI = `{"components": {"schemas": {
	"ConfigMap": {
		"x-kubernetes-group-version-kind": [{"group": "", "version": "v1", "kind": "ConfigMap"}],
		"properties": {"apiVersion": {}, "kind": {}, "metadata": {}, "future": {"items": {"allOf": [{"$ref": "#/components/schemas/Future"}]}}}
	},
	"Future": {"properties": {"level": {}, "next": {"$ref": "#/components/schemas/Future"}}}
}}}`

func TestTheClustersSchemaDecides(t *testing.T) {
	var document openAPIDocument
	must.Succeed(t, json.Unmarshal([]byte(laterOpenAPI), &document))
	laterHelmChart := &shape{fields: map[string]*shape{"spec": {fields: map[string]*shape{"repos": anything()}, others: anything()}}}
	checker := NewChecker().Against(&Cluster{
		version: "v1.99.0", readOpenAPI: document.kinds, readCRD: func(schema.GroupVersionKind) *shape { return laterHelmChart },
		builtin: map[schema.GroupVersion]map[string]*shape{}, custom: map[schema.GroupVersionKind]*shape{},
	})
	const configMap, chart = "apiVersion: v1\nkind: ConfigMap\n", "apiVersion: helm.cattle.io/v1\nkind: HelmChart\n"
	for text, want := range map[string][]string{
		configMap + "future: [{next: {level: 1}}]": nil,
		configMap + "future: [{next: {levvl: 1}}]": {`error ConfigMap "a": unknown field future[0].next.levvl; did you mean level?`},
		configMap + "immutable: true":              {`error ConfigMap "a": unknown field immutable: this cluster's Kubernetes v1.99.0 does not have it`},
		chart + "spec: {repos: x}":                 {`warning HelmChart "a": spec.repos is applied, since its CRD has it, but Keelson does not act on it`},
		chart + "spec: {rpeo: x}":                  {`error HelmChart "a": unknown field spec.rpeo; did you mean repo?`},
	} {
		objects, _ := manifest.Parse("f", []byte(text+"\nmetadata: {name: a}"))
		o, before := objects[0], objects[0].DeepCopy()
		var got []string
		for _, problem := range append(checker.CheckFields(o), checker.CheckInCluster(o, false)...) {
			got = append(got, fmt.Sprint(problem.Severity, " ", problem.Message))
		}
		checker.DropUnknown(o)
		if diff := cmp.Diff(want, got) + cmp.Diff(before.Object, o.Object); diff != "" {
			t.Errorf("%s (-want +got):\n%s", text, diff)
		}
	}
}
