package keelsontest

import (
	"fmt"
	"strings"

	"github.com/keelson-dev/keelson/internal/sandbox"
)

// Stream joins YAML documents.
func Stream(documents ...string) string { return strings.Join(documents, "\n---\n") }

// HelmChart is an add-on of the local chart with the same name. Each spec is a field in YAML's flow style.
func HelmChart(name, dependsOn string, spec ...string) string {
	return fmt.Sprintf(`apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata: {name: %s, namespace: NAMESPACE, annotations: {keelson.dev/depends-on: %q}}
spec: {%s}`, name, dependsOn, strings.Join(append(spec, "chart: charts/"+name), ", "))
}

// ConfigMap holds a value under "key".
func ConfigMap(name, value string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s, namespace: NAMESPACE}\ndata: {key: %q}", name, value)
}

// Deployment runs one pod, with a simulated trouble if one is named.
func Deployment(name, trouble string) string {
	return fmt.Sprintf(`apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s, namespace: NAMESPACE}
spec:
  replicas: 1
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s, %[2]s: %[3]q}}
    spec:
      containers:
      - {name: main, image: "registry.example.com/app:1", ports: [{containerPort: 80}], resources: {requests: {cpu: 0.1}}}`,
		name, sandbox.SimulateLabel, trouble)
}

// WidgetCRD defines a kind in a group of the test's own.
const WidgetCRD = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.NAMESPACE.example.com}
spec:
  group: NAMESPACE.example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}`

// Widget is an object of WidgetCRD.
func Widget(name string) string {
	return "apiVersion: NAMESPACE.example.com/v1\nkind: Widget\nmetadata: {name: " + name + ", namespace: NAMESPACE}"
}

// ChartOf writes a chart whose one template holds the objects.
func (e *Env) ChartOf(name string, objects ...string) {
	e.T.Helper()
	e.WriteChart(name, map[string]string{"templates/all.yaml": Stream(objects...)})
}
