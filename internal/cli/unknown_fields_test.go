package cli_test

import (
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

const misspeltPolicy = `apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: only-web, namespace: NAMESPACE}
spec:
  podSelector: {}
  ingress:
  - form: [{podSelector: {matchLabels: {app: web}}}]`

// gatedPod has a field that Kubernetes 1.34 knows, and drops by default.
const gatedPod = "apiVersion: v1\nkind: Pod\nmetadata: {name: gated, namespace: NAMESPACE}\nspec: {hostnameOverride: x, containers: [{name: a, image: a}]}"

// sizedWidgetCRD has an object without properties, whose content the server drops without a word.
var sizedWidgetCRD = strings.Replace(keelsontest.WidgetCRD, "x-kubernetes-preserve-unknown-fields: true",
	"properties: {spec: {type: object, properties: {size: {type: integer}, options: {type: object}}}}", 1)

func TestAnUnknownFieldStopsTheCommand(t *testing.T) {
	e := keelsontest.New(t)
	flags := []string{"-f", "."}
	misspeltWidget := keelsontest.Widget("a") + "\nspec: {szie: 1}"
	const aboutWidget = `a.yaml:4: Widget "a": unknown field spec.szie; did you mean size?`

	e.Write("a.yaml", misspeltPolicy)
	e.Fails([]string{"validate", "-f", "."}, `a.yaml:7: NetworkPolicy "only-web": unknown field spec.ingress[0].form; did you mean from?`)
	expectRefusal(e, flags, "a.yaml:7", "did you mean from?")

	e.Write("a.yaml", misspeltWidget)
	e.Write("crd.yaml", sizedWidgetCRD)
	expectRefusal(e, flags, aboutWidget)

	e.WriteChart("crds", map[string]string{"crds/widget.yaml": sizedWidgetCRD})
	e.Write("crd.yaml", keelsontest.HelmChart("crds", ""))
	expectRefusal(e, flags, aboutWidget)

	e.Remove("crd.yaml")
	e.Create(keelsontest.Stream(sizedWidgetCRD, keelsontest.Widget("established")))
	expectRefusal(e, flags, aboutWidget)

	e.Write("a.yaml", gatedPod)
	e.Fails([]string{"plan", "-f", "."}, `a.yaml:4: Pod "gated": this cluster would drop spec.hostnameOverride`)

	// Kubernetes 1.34, which the sandbox runs, has no such field.
	e.Write("a.yaml", "apiVersion: storage.k8s.io/v1\nkind: CSIDriver\nmetadata: {name: NAMESPACE}\nspec: {serviceAccountTokenInSecrets: true}")
	e.OK("validate", "-f", ".")
	expectRefusal(e, flags, "a.yaml:4", "unknown field spec.serviceAccountTokenInSecrets: this cluster's Kubernetes v1.34")
}

func TestAnUnknownFieldInAChartOnlyWarns(t *testing.T) {
	e := keelsontest.Offline(t)
	e.ChartOf("app", misspeltPolicy)
	e.Write("app.yaml", keelsontest.HelmChart("app", ""))
	if result := e.OK("validate", "-f", ".", "--strict"); !strings.Contains(result.Stderr, "warning: HelmChart app: the chart renders NetworkPolicy") {
		t.Error(result)
	}
}

func TestAnUnknownFieldInACommitIsNotDropped(t *testing.T) {
	cluster := sandboxtest.New(t)
	keelsontest.On(t, cluster).Operator()
	repository := func(field string) string {
		return "apiVersion: source.toolkit.fluxcd.io/v1\nkind: HelmRepository\nmetadata: {name: charts, namespace: NAMESPACE}\n" +
			"spec: {type: oci, url: 'oci://registry.example.test/charts', " + field + "}"
	}
	for _, by := range followers {
		t.Run(by.kind, func(t *testing.T) {
			e := keelsontest.On(t, cluster)
			e.Create(keelsontest.Stream(sizedWidgetCRD, keelsontest.Widget("established")))
			f := follow(e, by, map[string]string{"one/a.yaml": objectNamed("a"), "two/.gitkeep": ""})

			f.push(map[string]string{"one/b.yaml": misspeltPolicy})
			f.awaitSaying(`one/b.yaml:7: NetworkPolicy "only-web": unknown field spec.ingress[0].form; did you mean from?`)
			e.Object("networking.k8s.io/v1", "NetworkPolicy", "only-web").ExpectAbsent()

			f.push(map[string]string{"one/b.yaml": repository("secretRefs: {name: login}")})
			f.awaitSaying("unknown field spec.secretRefs; did you mean secretRef?")

			f.push(map[string]string{"one/b.yaml": keelsontest.Widget("b") + "\nspec: {options: {fast: true}}"})
			f.awaitSaying("unknown field spec.options.fast")
			e.Object(e.Expand("NAMESPACE.example.com/v1"), "Widget", "b").ExpectAbsent()

			f.push(map[string]string{"one/b.yaml": gatedPod})
			f.awaitSaying("this cluster would drop spec.hostnameOverride")
			e.Object("v1", "Pod", "gated").ExpectAbsent()

			f.push(map[string]string{"one/b.yaml": repository("retiredLongAgo: true")})
			f.awaitApplied()
			e.Object("source.toolkit.fluxcd.io/v1", "HelmRepository", "charts").UID()

			e.Write("repo/one/b.yaml", repository("retiredLongAgo: true"))
			e.Write("entry.yaml", by.of("one"))
			validate := []string{"validate", "-f", "entry.yaml", "--source", "repo=repo"}
			e.OK(validate...)
			e.Fails(append(validate, "--strict"), `repo/one/b.yaml:4: HelmRepository "charts": unknown field spec.retiredLongAgo`)
		})
	}
}
