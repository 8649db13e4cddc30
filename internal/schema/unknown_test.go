package schema_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/schema"
)

func TestUnknownFields(t *testing.T) {
	release, layer := named("helm.toolkit.fluxcd.io/v2", "HelmRelease", "name: a"), named("kraan.io/v1alpha1", "AddonsLayer", "name: a")
	policy := named("networking.k8s.io/v1", "NetworkPolicy", "name: a")
	git := named("source.toolkit.fluxcd.io/v1", "GitRepository", "name: a")
	c := schema.NewChecker(asCRD(t, parse(t, widgetCRD)))
	for text, want := range map[string]string{
		policy + "spec: {ingress: [{form: []}]}":             "error unknown field spec.ingress[0].form; did you mean from?",
		policy + "spec: {zzz: 1}":                            "error unknown field spec.zzz",
		policy + "ingress: []":                               "error unknown field ingress; did you mean spec.ingress?",
		pod + "spec: {containers: [{name: a, limits: {}}]}":  "error unknown field spec.containers[0].limits; did you mean spec.containers[0].resources.limits?",
		named("v1", "ConfigMap", "name: a, lables: {}"):      "error unknown field metadata.lables; did you mean labels?",
		named("x/v1", "Unknown", "name: a, namespce: b"):     "error unknown field metadata.namespce; did you mean namespace?",
		widget + "spec: {zzz: 1}":                            "error unknown field spec.zzz",
		widget + "spec: {free: {zzz: 1}}":                    "",
		pod + "spec: {'${key}': 1}":                          "",
		chart + "spec: {TargetNamespace: a}":                 "error unknown field spec.TargetNamespace; did you mean targetNamespace?",
		chart + "spec: {failure_policies: a}":                "error unknown field spec.failure_policies; did you mean failurePolicy?",
		chart + "spec: {namespace: a}":                       "error unknown field spec.namespace; did you mean metadata.namespace?",
		chart + "valuesContent: a":                           "error unknown field valuesContent; did you mean spec.valuesContent?",
		release + "spec: {version: '1'}":                     "error unknown field spec.version; did you mean spec.chart.spec.version?",
		release + "spec: {chart: {spec: {values: {}}}}":      "error unknown field spec.chart.spec.values; did you mean spec.values?",
		release + "spec: {upgrade: {createNamespace: true}}": "error unknown field spec.upgrade.createNamespace; did you mean spec.install.createNamespace?",
		layer + "spec: {dependsOn: [a]}":                     "error unknown field spec.dependsOn; did you mean spec.prereqs.dependsOn?",
		release + "spec: {serviceAccount: a}":                "error unknown field spec.serviceAccount; did you mean serviceAccountName?",
		chart + "spec: {chartVersion: '1'}":                  "error unknown field spec.chartVersion; did you mean version?",
		git + "spec: {reference: {tag: v1}}":                 "error unknown field spec.reference; did you mean ref?",
		git + "spec: {verification: {}}":                     "error unknown field spec.verification; did you mean verify?",
		git + "spec: {ref: {}, refPolicy: {}}":               "warning unknown field spec.refPolicy is left out",
		release + "spec: {somethingNew: true}":               "warning unknown field spec.somethingNew is left out",
		release + "spec: {values: {vlaues: 1}}":              "",
	} {
		var got []string
		for _, p := range c.CheckFields(parse(t, text)) {
			_, cause, _ := strings.Cut(p.Message, ": ")
			got = append(got, p.Severity.String()+" "+cause)
		}
		if diff := cmp.Diff(want, strings.Join(got, "\n")); diff != "" {
			t.Errorf("%s (-want +got):\n%s", text, diff)
		}
	}
}

func TestRetiredFieldsOfTheCorpusOnlyWarn(t *testing.T) {
	paths, _ := filepath.Glob("../../../shared/corpus/manifests/*/*.yaml")
	if len(paths) == 0 {
		t.Skip("no ../shared/corpus beside the checkout")
	}
	objects := manifest.Load(paths, nil, manifest.Options{}).Objects
	warnings := 0
	for _, o := range objects {
		problems := schema.NewChecker().CheckFields(o)
		if err := problems.Err(); err != nil {
			t.Error(err)
		}
		warnings += len(problems)
	}
	if warnings == 0 {
		t.Error("no retired field was reported")
	}
}
