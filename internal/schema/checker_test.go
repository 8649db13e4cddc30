package schema_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/schema"
)

const widgetCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  names: {kind: Widget, plural: widgets}
  scope: Namespaced
  versions:
  - {name: v1beta1, served: false, storage: false, schema: {openAPIV3Schema: {type: object}}}
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          status: {type: object, required: [phase], properties: {phase: {type: string}}}
          spec:
            type: object
            required: [size, mode]
            properties:
              size: {type: integer, minimum: 1}
              mode: {type: string, default: fast, enum: [fast, slow]}
              code: {type: string, pattern: "^[a-z]+$"}
              since: {type: string, format: date-time}
              ratio: {type: number}
              note: {type: string, nullable: true}
              tags: {type: array, maxItems: 2, items: {type: string}}
              free: {type: object, x-kubernetes-preserve-unknown-fields: true, properties: {typed: {type: boolean}}}
              inner: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}
`

// Each of these takes three lines, so that a test's own text starts on line 4.
const (
	chart      = "apiVersion: helm.cattle.io/v1\nkind: HelmChart\nmetadata: {name: a}\n"
	widget     = "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: a}\n"
	secret     = "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\n"
	pod        = "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\n"
	deployment = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: a}\n"
)

func named(apiVersion, kind, metadata string) string {
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {%s}\n", apiVersion, kind, metadata)
}

func parse(t *testing.T, text string) manifest.Object {
	t.Helper()
	objects, problems := manifest.Parse("f", []byte(text))
	if len(objects) != 1 {
		t.Fatalf("got %d objects: %v", len(objects), problems)
	}
	return objects[0]
}

func asCRD(t *testing.T, o manifest.Object) *apiextensionsv1.CustomResourceDefinition {
	t.Helper()
	crd := &apiextensionsv1.CustomResourceDefinition{}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, crd); err != nil {
		t.Fatal(err)
	}
	return crd
}

// check returns each problem of o as "line severity cause".
func check(c *schema.Checker, o manifest.Object) []string {
	var lines []string
	for _, p := range c.Check(o) {
		cause := strings.TrimPrefix(p.Message, fmt.Sprintf("%s %q: ", o.GetKind(), o.GetName()))
		lines = append(lines, fmt.Sprint(p.Position.Line, " ", p.Severity, " ", cause))
	}
	return lines
}

// judged are objects on which the API server must agree with Check; see TestAgreesWithAPIServer.
var judged = map[string]struct {
	text string
	want []string
}{
	"full chart":      {chart + "spec: {chart: x, timeout: 1h30m, set: {a: 1, b: x}, values: {any: [thing, null]}, serverSide: 'true'}", nil},
	"null fields":     {chart + "spec: {version: null, set: {a: null}, values: null, failurePolicy: null}", nil},
	"numeric version": {chart + "spec:\n  version: 1.10", []string{"5 error spec.version must be a string, not a decimal number; quote it"}},
	"set": {chart + "spec:\n  set:\n    a.b: true\n    c: [hunter2]", []string{
		`6 error spec.set["a.b"] must be an integer or a string, not a boolean; quote it`,
		"7 error spec.set.c must be an integer or a string, not a list",
	}},
	"enum":      {chart + "spec: {failurePolicy: hunter2}", []string{"4 error spec.failurePolicy must be one of abort, reinstall, retry"}},
	"list item": {chart + "spec:\n  valuesSecrets:\n  - name: a\n  - keys: hunter2", []string{"7 error spec.valuesSecrets[1].keys must be a list, not a string"}},
	"unknown fields": {chart + "spec:\n  targetnamespace: a\n  rpeo: hunter2", []string{
		"5 error unknown field spec.targetnamespace; did you mean targetNamespace?",
		"6 error unknown field spec.rpeo; did you mean repo?",
	}},
	"retired field": {chart + "spec: {zzz: null}", []string{"4 warning unknown field spec.zzz is left out"}},

	"full widget":   {widget + "spec: {size: 1, ratio: 2, note: null, free: {a: {b: null}}, inner: {apiVersion: v1, kind: X, any: 1}}\nstatus: {}", nil},
	"required":      {widget + "spec: {}", []string{"4 error spec.size is required"}},
	"required null": {widget + "spec: {size: null}", []string{"4 error spec.size is required"}},
	"null item":     {widget + "spec: {size: 1, tags: [null]}", []string{"4 error spec.tags[0] must be a string, not null"}},
	"typed in free": {widget + "spec: {size: 1, free: {typed: 'true'}}", []string{"4 error spec.free.typed must be a boolean, not a string"}},
	"bounds": {widget + "spec:\n  size: 0\n  code: hunter2\n  since: hunter2\n  tags: [a, b, c]", []string{
		"5 error spec.size must be greater than or equal to 1",
		"6 error spec.code must match '^[a-z]+$'",
		"7 error spec.since must have the format date-time",
		"8 error spec.tags must have at most 2 items",
	}},
	"unserved version": {named("example.com/v1beta1", "Widget", "name: a"), []string{"1 error example.com/v1beta1 is not served; use example.com/v1"}},

	"CRD":    {widgetCRD, nil},
	"secret": {secret + "data: {a: hunter2, b: aGk=}\nstringData: {c: 1234}", []string{"4 error data.a must be base64", "5 error stringData.c must be a string, not an integer; quote it"}},
	"pod": {pod + "spec:\n  containers:\n  - image: a\n    imagePullPolicy: always\n    resources: {limits: {cpu: 0.5, memory: 1GB}}\n    ports: [{containerPort: 4294967296}]", []string{
		"6 error spec.containers[0].name is required",
		"7 error spec.containers[0].imagePullPolicy must be one of Always, IfNotPresent, Never",
		"8 error spec.containers[0].resources.limits.memory must be a quantity, such as 250m or 64Mi",
		"9 error spec.containers[0].ports[0].containerPort must be between -2147483648 and 2147483647",
	}},
	"generated deployment": {deployment + "spec:\n  selector: {matchLabels: {a: b}}\n  replicas: 1\n  template:\n    metadata: {creationTimestamp: null, labels: {a: b}}\n" +
		"    spec: {containers: [{name: a, image: a, env: null}], volumes: [{name: v, emptyDir: {}}]}\nstatus: {}", nil},
	"null selector": {deployment + "spec:\n  selector:\n  template: {spec: {containers: []}}", []string{"5 error spec.selector is required"}},
	"APIService":    {named("apiregistration.k8s.io/v1", "APIService", "name: v1.x.example.com") + "spec: {group: x.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1}", nil},

	"label types":   {named("v1", "ConfigMap", "name: a, labels: {v: 1}, annotations: {a: yes}"), []string{"3 error metadata.annotations.a must be a string, not a boolean; quote it", "3 error metadata.labels.v must be a string, not an integer; quote it"}},
	"label value":   {named("helm.cattle.io/v1", "HelmChart", "name: a, labels: {v: "+strings.Repeat("hunter2", 10)+"}"), []string{"3 error metadata.labels.v is not a valid label value: must be no more than 63 bytes"}},
	"annotation":    {named("v1", "ConfigMap", "name: a, annotations: {/a: b}"), []string{"3 error metadata.annotations./a is not a valid annotation key: prefix part must be non-empty"}},
	"large":         {named("v1", "ConfigMap", "name: a, annotations: {a: "+strings.Repeat("x", 256<<10)+"}"), []string{"3 error metadata.annotations must add up to at most 256 KiB"}},
	"dotted name":   {named("v1", "Namespace", "name: a.b"), []string{"3 error metadata.name is not a valid name: must not contain dots"}},
	"RBAC name":     {named("rbac.authorization.k8s.io/v1", "ClusterRole", "name: 'system:A'"), nil},
	"bad namespace": {named("v1", "ConfigMap", "name: a, namespace: a.b"), []string{"3 error metadata.namespace is not a valid namespace: must not contain dots"}},
	"removed":       {named("batch/v1beta1", "CronJob", "name: a"), []string{"1 error batch/v1beta1 was removed in Kubernetes 1.25; use batch/v1"}},
	"moved":         {named("extensions/v1beta1", "Ingress", "name: a"), []string{"1 error extensions/v1beta1 was removed in Kubernetes 1.22; use networking.k8s.io/v1"}},
	"no such":       {named("v2", "Secret", "name: a"), []string{"1 error v2 is not served; use v1"}},
}

func TestCheck(t *testing.T) {
	c := schema.NewChecker(asCRD(t, parse(t, widgetCRD)))
	for name, test := range judged {
		if diff := cmp.Diff(test.want, check(c, parse(t, test.text))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestCheckBeyondTheAPIServer(t *testing.T) {
	for text, want := range map[string][]string{
		chart + "spec: {timeout: 5 minutes}":    {"4 error spec.timeout must be a duration, such as 90s or 1h30m"},
		chart + "spec: {set: {id: 4294967296}}": {"4 error spec.set.id is too large for a 32-bit integer; quote it"},
		secret + "sops: {}":                     {"4 error the object is encrypted with SOPS; decrypt it first"},
		named("x/v1", "Unknown", "name: A_"):    nil,
	} {
		if diff := cmp.Diff(want, check(schema.NewChecker(), parse(t, text))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", text, diff)
		}
	}
}

func TestStrict(t *testing.T) {
	problems := schema.NewChecker().Check(parse(t, chart+"spec: {zzz: 1}"))
	problems.MakeStrict()
	got := problems.Err()
	if want := `f:4: HelmChart "a": unknown field spec.zzz is left out`; got == nil || got.Error() != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestWhatIsDropped(t *testing.T) {
	c := schema.NewChecker(asCRD(t, parse(t, widgetCRD)))
	for before, after := range map[string]string{
		chart + "x: 1\nspec: {x: 1, repo: null, values: {x: null}, valuesSecrets: [{name: a, x: 1}]}": chart + "spec: {values: {x: null}, valuesSecrets: [{name: a}]}",
		widget + "spec: {note: null, free: {x: 1}, size: wrong}":                                      widget + "spec: {note: null, free: {x: 1}, size: wrong}",
		pod + "spec: {containers: [{name: a, x: 1, env: null}]}":                                      pod + "spec: {containers: [{name: a, x: 1, env: null}]}",
		named("x/v1", "Unknown", "name: a, x: 1"):                                                     named("x/v1", "Unknown", "name: a, x: 1"),
	} {
		o := parse(t, before)
		c.Check(o)
		if diff := cmp.Diff(parse(t, before).Object, o.Object); diff != "" {
			t.Errorf("Check changed the object:\n%s", diff)
		}
		c.DropUnknown(o)
		c.DropNulls(o)
		if diff := cmp.Diff(parse(t, after).Object, o.Object); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	}
}

func TestNamespaced(t *testing.T) {
	c := schema.NewChecker(asCRD(t, parse(t, widgetCRD)))
	for kind, want := range map[string][2]bool{
		"Pod": {true, true}, "Namespace": {false, true}, "HelmChart.helm.cattle.io": {true, true}, "AddonSet.keelson.dev": {false, true},
		"Widget.example.com": {true, true}, "HelmChart.example.com": {false, false}, "Status": {false, false},
	} {
		if namespaced, known := c.Namespaced(runtimeschema.ParseGroupKind(kind)); [2]bool{namespaced, known} != want {
			t.Errorf("%s: got %t, %t, want %v", kind, namespaced, known, want)
		}
	}
}

func TestCorpus(t *testing.T) {
	paths, _ := filepath.Glob("../../../shared/corpus/manifests/HelmChart*/*.yaml")
	if len(paths) == 0 {
		t.Skip("no ../shared/corpus beside the checkout")
	}
	want := map[string][]string{
		"cert-manager-numeric-version.yaml": {"9 error spec.version must be a string, not a decimal number; quote it"},
		"rook-unknown-spec-field.yaml":      {"13 warning unknown field spec.pspEnable is left out"},
		"traefik-non-string-set.yaml": {
			"12 error spec.set.kubernetes must be an integer or a string, not a map",
			"16 error spec.set.deployment must be an integer or a string, not a map",
			"25 error spec.set.service must be an integer or a string, not a map",
		},
	}
	c := schema.NewChecker()
	for _, path := range paths {
		loaded := manifest.Load([]string{path}, nil, manifest.Options{})
		objects, problems := loaded.Objects, loaded.Problems
		if len(objects) == 0 || len(problems) > 0 {
			t.Fatalf("%s: %v", path, problems)
		}
		var got []string
		for _, o := range objects {
			got = append(got, check(c, o)...)
		}
		if diff := cmp.Diff(want[filepath.Base(path)], got, cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("%s (-want +got):\n%s", path, diff)
		}
	}
}

func TestAMisspeltKindIsNotLeftForTheCluster(t *testing.T) {
	for given, meant := range map[[2]string]string{
		{"v1", "configmap"}: "ConfigMap", {"apps/v1", "' Deployment.'"}: "Deployment", {"helm.cattle.io/v1", "ＨelmChart"}: "HelmChart",
		{"example.com/v1", "configmap"}: "", {"source.toolkit.fluxcd.io/v1", "Bucket"}: "",
	} {
		problems := schema.NewChecker().Check(parse(t, named(given[0], given[1], "name: a")))
		if problems.HasErrors() != (meant != "") || (meant != "" && !strings.HasSuffix(problems[0].Message, "did you mean "+meant+"?")) {
			t.Errorf("%v: %v", given, problems)
		}
	}
}
