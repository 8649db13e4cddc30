package helmchart_test

import (
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/internal/keelsontest"
)

// crdWith defines widgets whose spec has the fields, which are strings.
func crdWith(fields ...string) string {
	return strings.Replace(widgetCRD("", "v1"), `description: ""`, "properties: {spec: {type: object, properties: {"+strings.Join(fields, ": {type: string}, ")+": {type: string}}}}", 1)
}

const widgetFields = "{.spec.versions[0].schema.openAPIV3Schema.properties.spec.properties}"

func (s *site) expectFields(fields ...string) {
	s.t.Helper()
	s.crd().Expect(widgetFields, `{"`+strings.Join(fields, `":{"type":"string"},"`)+`":{"type":"string"}}`)
}

func (s *site) withCRD(crd, value string) []byte {
	return s.pack("1.0.0", map[string]string{"crds/widgets.yaml": crd, "templates/all.yaml": keelsontest.ConfigMap("{{ .Release.Name }}", value)})
}

func anotherToolsCRDStays(s *site) {
	s.Create(stream(crdWith("a", "b"), widget("precious")+"\nspec: {b: kept}"))
	s.put(content(s.withCRD(crdWith("a"), "1")))
	s.awaitRevision(1)
	s.expectFields("a", "b")
	s.put(content(s.withCRD(crdWith("a", "b", "c"), "2")))
	s.awaitRevision(2)
	s.chart.AwaitContains(warningText, "is left as it is because kubectl has written it")
	s.expectFields("a", "b")

	s.crd().Patch(`{"metadata":{"annotations":{"keelson.dev/crd-of":"NAMESPACE/app"}}}`)
	s.put(content(s.withCRD(crdWith("a", "b", "c"), "3")))
	s.awaitRevision(3)
	s.expectFields("a", "b", "c")
}

func anotherAddonsCRDStays(s *site) {
	s.put(content(s.withCRD(crdWith("a", "b"), "1")))
	s.awaitRevision(1)
	s.Create(helmChart("other", content(s.withCRD(crdWith("a", "b"), "1"))))
	s.Object("helm.cattle.io/v1", "HelmChart", "other").Await(readyStatus, "True")
	s.Write("app.yaml", helmChart("app", content(s.withCRD(crdWith("a"), "2"))))
	s.expectText(s.plan(), "HelmChart NAMESPACE/other has it too")
	s.Apply()
	s.expectFields("a", "b")
}

// createAsHelm makes a CRD as the helm command does for a crds folder.
func (s *site) createAsHelm(crd string) {
	var u unstructured.Unstructured
	s.check(yaml.Unmarshal([]byte(s.Expand(crd)), &u.Object))
	_, err := s.Dynamic.Resource(apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions")).
		Create(s.t.Context(), &u, metav1.CreateOptions{FieldManager: "helm"})
	s.check(err)
}

func anotherReleasesCRDStays(s *site) {
	s.createAsHelm(crdWith("a", "b"))
	s.check(s.installAsK3s(s.withCRD(crdWith("a"), "1"), nil))
	s.put(content(s.withCRD(crdWith("a", "c"), "2")))
	s.awaitRevision(2)
	s.chart.AwaitContains(warningText, "may belong to another release")
	s.expectFields("a", "b")
}

func aCRDThatHelmMadeIsUpdated(s *site) {
	s.check(s.installAsK3s(s.withCRD(crdWith("a", "b"), "1"), nil))
	s.put(content(s.withCRD(crdWith("a", "c"), "2")))
	s.awaitRevision(2)
	s.expectFields("a", "c")
}

func whatWasFilledInStays(s *site) {
	const conversion = "\n  conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {service: {namespace: system, name: webhook}}}}"
	s.put(content(s.withCRD(crdWith("a")+conversion, "1")))
	s.awaitRevision(1)
	s.crd().PatchAs("operator", `{"spec":{"conversion":{"webhook":{"clientConfig":{"service":{"namespace":"NAMESPACE"}}}}}}`)
	s.put(content(s.withCRD(crdWith("a", "b")+conversion, "2")))
	s.awaitRevision(2)
	s.expectFields("a", "b")
	s.crd().Expect("{.spec.conversion.webhook.clientConfig.service.namespace}", "NAMESPACE")
	s.put(content(s.withCRD(crdWith("a", "b"), "3")))
	s.awaitRevision(3)
	s.crd().Expect("{.spec.conversion}", `{"strategy":"None"}`)
}

func anotherReleasesVersionsStay(s *site) {
	older := strings.Replace(widgetCRD("", "v2", "v1"), "served: true", "served: false", 1)
	s.createAsHelm(widgetCRD("", "v1", "v2"))
	s.check(s.installAsK3s(s.withCRD(older, "1"), nil))
	s.put(content(s.withCRD(older, "2")))
	s.awaitRevision(2)
	s.crd().Expect("{.spec.versions[*].served}", "true true")
}

func theClustersCRDJudgesTheObjects(s *site) {
	s.Create(stream(crdWith("a"), widget("other")))
	stale := strings.Replace(crdWith("a"), "{type: string}", "{type: string, enum: [old]}", 1)
	s.Write("app.yaml", helmChart("app", content(s.pack("1.0.0", map[string]string{"crds/widgets.yaml": stale, "templates/all.yaml": widget("first") + "\nspec: {a: new}"}))))
	s.Apply()
	s.widget("first").Expect("{.spec.a}", "new")
}
