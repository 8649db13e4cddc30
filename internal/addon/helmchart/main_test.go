package helmchart_test

import (
	"encoding/base64"
	"fmt"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

func TestMain(m *testing.M) { os.Exit(keelsontest.Main(m)) }

var (
	readyStatus   = keelsontest.Condition("Ready", "status")
	readyMessage  = keelsontest.Condition("Ready", "message")
	failedStatus  = keelsontest.Condition("Failed", "status")
	failedReason  = keelsontest.Condition("Failed", "reason")
	warningText   = keelsontest.Condition("Warning", "message")
	applyAll      = []string{"apply", "-f", ".", "--timeout", "1m"}
	shownValues   = "{.data.values}"
	upstreamCRDs  = "../../../../shared/crds/k3s/*.yaml"
	managedByPath = `{.metadata.annotations.helmcharts\.cattle\.io/managed-by}`
)

// A site is one test's namespace, in which the HelmChart and its release are named "app".
type site struct {
	*keelsontest.Env
	t *testing.T
	// chart is the HelmChart, and shown the ConfigMap in which the release shows its values.
	chart, shown keelsontest.Object
}

func newSite(t *testing.T, cluster *sandboxtest.Cluster) *site {
	e := keelsontest.On(t, cluster)
	return &site{Env: e, t: t, chart: e.Object("helm.cattle.io/v1", "HelmChart", "app"), shown: e.Object("v1", "ConfigMap", "shown")}
}

func together(t *testing.T, cluster *sandboxtest.Cluster, tests map[string]func(*site)) {
	keelsontest.Together(t, tests, func(t *testing.T, test func(*site)) { test(newSite(t, cluster)) })
}

func (s *site) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

var stream = keelsontest.Stream

func helmChart(name string, spec ...string) string {
	return fmt.Sprintf("apiVersion: helm.cattle.io/v1\nkind: HelmChart\nmetadata: {name: %s, namespace: NAMESPACE}\nspec: {%s}", name, strings.Join(spec, ", "))
}

func annotated(manifest, annotations string) string {
	return strings.Replace(manifest, "namespace: NAMESPACE}", "namespace: NAMESPACE, annotations: {"+annotations+"}}", 1)
}

func config(spec string) string {
	return "apiVersion: helm.cattle.io/v1\nkind: HelmChartConfig\nmetadata: {name: app, namespace: NAMESPACE}\nspec: {" + spec + "}"
}

func secret(name, data string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata: {name: %s, namespace: NAMESPACE}\nstringData: {%s}", name, data)
}

const showValues = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: shown}\ndata: {values: {{ toJson .Values | quote }}}"

// hook is a pod that has the trouble named by the value "hook", if any.
func hook(events string) string {
	return `apiVersion: v1
kind: Pod
metadata:
  name: hook
  labels: {` + sandbox.SimulateLabel + `: "{{ .Values.hook }}"}
  annotations: {helm.sh/hook: "` + events + `"}
spec: {restartPolicy: Never, containers: [{name: main, image: registry.example.com/hook}]}`
}

const deployment = `apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: {{ .Values.replicas | default 1 }}
  selector: {matchLabels: {app: {{ .Values.label | default "web" }}}}
  template:
    metadata: {labels: {app: {{ .Values.label | default "web" }}, ` + sandbox.SimulateLabel + `: "{{ .Values.pods }}"}}
    spec: {containers: [{name: main, image: registry.example.com/web, ports: [{containerPort: 80}]}]}`

const service = `apiVersion: v1
kind: Service
metadata: {name: web}
spec: {type: {{ .Values.type | default "ClusterIP" }}, selector: {app: {{ .Values.label | default "web" }}}, ports: [{port: 80}]}`

const claim = `apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}`

// widgetCRD defines a kind in a group of the test's own, and stores it in the last version.
func widgetCRD(description string, versions ...string) string {
	text := `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.NAMESPACE.example.com}
spec:
  group: NAMESPACE.example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:`
	for i, version := range versions {
		text += fmt.Sprintf("\n  - {name: %s, served: true, storage: %t, schema: {openAPIV3Schema: {type: object, description: %q}}}", version, i == len(versions)-1, description)
	}
	return text
}

func widget(name string) string {
	return "apiVersion: NAMESPACE.example.com/v1\nkind: Widget\nmetadata: {name: " + name + ", namespace: NAMESPACE}"
}

func (s *site) crd() keelsontest.Object {
	return s.Object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.NAMESPACE.example.com")
}

func (s *site) widget(name string) keelsontest.Object {
	return s.Object(s.Expand("NAMESPACE.example.com/v1"), "Widget", name)
}

func (s *site) record(revision int) keelsontest.Object {
	return s.Object("v1", "Secret", fmt.Sprint("sh.helm.release.v1.app.v", revision))
}

func templates(objects ...string) map[string]string {
	return map[string]string{"templates/all.yaml": stream(objects...)}
}

func (s *site) pack(version string, files map[string]string) []byte {
	expanded := map[string]string{}
	for name, text := range files {
		expanded[name] = s.Expand(text)
	}
	return sourcetest.Chart(s.t, "demo", version, expanded)
}

func content(archive []byte) string {
	return "chartContent: " + base64.StdEncoding.EncodeToString(archive)
}

// inline is the chartContent field of a chart with these objects.
func (s *site) inline(objects ...string) string {
	return content(s.pack("1.0.0", templates(objects...)))
}

// put stores the HelmChart.
func (s *site) put(spec ...string) {
	s.t.Helper()
	s.Create(helmChart("app", spec...))
}

func (s *site) awaitRevision(number int) {
	s.t.Helper()
	s.chart.AwaitContains(readyMessage, fmt.Sprintf("revision %d of", number))
}

func (s *site) awaitHistory(want string) {
	s.t.Helper()
	sandboxtest.Eventually(s.t, func() error {
		if got := s.History("app"); got != want {
			return fmt.Errorf("the history is %q, want %q; the status: %s", got, want, s.chart.Field("{.status}"))
		}
		return nil
	})
}

// events has a line "Type Reason source: message" for each event of the HelmChart.
func (s *site) events() string {
	list, err := s.Cluster.Client.CoreV1().Events(s.Namespace).List(s.t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.kind=HelmChart"})
	s.check(err)
	var lines strings.Builder
	for _, event := range list.Items {
		fmt.Fprintf(&lines, "%s %s %s: %s\n", event.Type, event.Reason, event.Source.Component, event.Message)
	}
	return lines.String()
}

func (s *site) awaitEvent(text string) {
	s.t.Helper()
	sandboxtest.Eventually(s.t, func() error {
		if events := s.events(); !strings.Contains(events, s.Expand(text)) {
			return fmt.Errorf("no event says %q:\n%s", text, events)
		}
		return nil
	})
}

// release lets a pod that is held, or in trouble, go on.
func (s *site) release(pod string) {
	s.Object("v1", "Pod", pod).Patch(`{"metadata":{"labels":{"` + sandbox.SimulateLabel + `":null}}}`)
}

// awaitPod returns a pod with the labels that has not ended.
func (s *site) awaitPod(selector string) *corev1.Pod {
	s.t.Helper()
	var pod *corev1.Pod
	sandboxtest.Eventually(s.t, func() error {
		pods, err := s.Cluster.Client.CoreV1().Pods(s.Namespace).List(s.t.Context(), metav1.ListOptions{
			LabelSelector: selector, FieldSelector: "status.phase!=Succeeded,status.phase!=Failed",
		})
		s.check(err)
		for i := range pods.Items {
			if pod = &pods.Items[i]; pod.DeletionTimestamp == nil {
				return nil
			}
		}
		return fmt.Errorf("no pod has the labels %s; the status: %s", selector, s.chart.Field("{.status}"))
	})
	return pod
}
