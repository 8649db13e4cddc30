package helmrelease_test

import (
	"context"
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

func TestMain(m *testing.M) { os.Exit(keelsontest.Main(m)) }

const (
	helmAPI   = "helm.toolkit.fluxcd.io/v2"
	sourceAPI = "source.toolkit.fluxcd.io/v1"
	shared    = "../../../../shared"
)

// templates make a ConfigMap named after the release. The values pod and test add a Deployment and
// a test, and name what their pods simulate.
var templates = map[string]string{
	"values.yaml": "message: default\n",
	"templates/config.yaml": `
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}}
data:
  message: {{ .Values.message | quote }}
  values: {{ toJson .Values | quote }}
  version: {{ .Chart.Version | quote }}
  random: {{ randAlpha 8 | quote }}
`,
	"templates/web.yaml": `
{{- with .Values.pod }}
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ $.Release.Name }}}
spec:
  replicas: 1
  selector: {matchLabels: {app: {{ $.Release.Name }}}}
  template:
    metadata: {labels: {app: {{ $.Release.Name }}, sandbox.keelson.dev/simulate: {{ . }}}}
    spec: {containers: [{name: web, image: "example.test/web:1"}]}
{{- end }}`,
	"templates/test.yaml": `
{{- with .Values.test }}
apiVersion: batch/v1
kind: Job
metadata: {name: {{ $.Release.Name }}-test, annotations: {helm.sh/hook: test}}
spec:
  backoffLimit: 0
  template:
    metadata: {labels: {sandbox.keelson.dev/simulate: {{ . }}}}
    spec: {restartPolicy: Never, containers: [{name: test, image: "example.test/test:1"}]}
{{- end }}`,
}

func chart(t testing.TB, name, version string, more map[string]string) []byte {
	files := maps.Clone(templates)
	maps.Copy(files, more)
	return sourcetest.Chart(t, name, version, files)
}

// chartFolder is the chart as files under charts/app.
func chartFolder(version, message string) map[string]string {
	files := map[string]string{"charts/app/Chart.yaml": "apiVersion: v2\nname: app\nversion: " + version + "\n"}
	for name, text := range templates {
		files["charts/app/"+name] = text
	}
	files["charts/app/values.yaml"] = "message: " + message + "\n"
	return files
}

// world is a namespace with a chart repository that has app 1.0.0.
type world struct {
	*keelsontest.Env
	repo *sourcetest.Repository
}

func newWorld(t *testing.T) *world { return worldOn(t, sandboxtest.Shared(t)) }

func worldOn(t *testing.T, cluster *sandboxtest.Cluster) *world {
	w := &world{Env: keelsontest.On(t, cluster), repo: sourcetest.NewRepository(t, sourcetest.Options{})}
	w.repo.Add(chart(t, "app", "1.0.0", nil))
	t.Cleanup(w.forget)
	return w
}

type cases map[string]func(*testing.T, *world)

// together gives each case its own world.
func together(t *testing.T, cluster *sandboxtest.Cluster, all cases) {
	keelsontest.Together(t, all, func(t *testing.T, test func(*testing.T, *world)) { test(t, worldOn(t, cluster)) })
}

// forget removes the namespace's add-ons, whose servers are about to stop.
func (w *world) forget() {
	ctx := context.Background()
	for resource, api := range map[string]string{
		"helmreleases": helmAPI, "helmrepositories": sourceAPI, "gitrepositories": sourceAPI, "ocirepositories": sourceAPI, "helmcharts": sourceAPI,
	} {
		client := w.Dynamic.Resource(schema.FromAPIVersionAndKind(api, "").GroupVersion().WithResource(resource)).Namespace(w.Namespace)
		_ = client.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{})
		if left, err := client.List(ctx, metav1.ListOptions{}); err == nil {
			for _, o := range left.Items {
				_, _ = client.Patch(ctx, o.GetName(), types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
			}
		}
	}
}

func sourceOf(kind, name, spec string) string {
	return fmt.Sprintf("---\napiVersion: %s\nkind: %s\nmetadata: {name: %s, namespace: NAMESPACE}\nspec: {%s}\n", sourceAPI, kind, name, spec)
}

func (w *world) repository() string {
	return sourceOf("HelmRepository", "charts", "interval: 1h, url: "+w.repo.URL)
}

// helmRelease is a HelmRelease with the given fields of its spec. Its chart is app 1.0.0 unless they name one.
func helmRelease(name string, fields ...string) string {
	spec := strings.Join(fields, "\n  ")
	if !strings.HasPrefix(spec, "chart") {
		spec = fromRepository("1.0.0") + "\n  " + spec
	}
	return fmt.Sprintf("---\napiVersion: %s\nkind: HelmRelease\nmetadata: {name: %s, namespace: NAMESPACE}\nspec:\n  interval: 1h\n  %s\n", helmAPI, name, spec)
}

func fromRepository(version string) string {
	return fmt.Sprintf("chart: {spec: {chart: app, version: %q, sourceRef: {kind: HelmRepository, name: charts}}}", version)
}

func fromGit(more string) string {
	return "chart: {spec: {chart: ./charts/app, sourceRef: {kind: GitRepository, name: git}, " + more + "}}"
}

func configMap(name, data string) string {
	return fmt.Sprintf("---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s}\ndata: {%s}\n", name, data)
}

func secret(name, data string) string {
	return fmt.Sprintf("---\napiVersion: v1\nkind: Secret\nmetadata: {name: %s}\nstringData: {%s}\n", name, data)
}

// install creates the HelmRelease app beside its repository.
func (w *world) install(fields ...string) keelsontest.Object {
	w.T.Helper()
	w.Create(w.repository() + helmRelease("app", fields...))
	return w.release("app")
}

func (w *world) release(name string) keelsontest.Object {
	return w.Object(helmAPI, "HelmRelease", name)
}
func (w *world) config(name string) keelsontest.Object { return w.Object("v1", "ConfigMap", name) }

// appliedBy returns the operation by which the release wrote a ConfigMap: Apply if server-side, and else Update.
func (w *world) appliedBy(config string) string {
	return w.config(config).Field(`{.metadata.managedFields[?(@.manager=="helm-controller")].operation}`)
}

// says is the path of a condition's status and reason, as in "True InstallSucceeded".
func says(condition string) string {
	return keelsontest.Condition(condition, "status") + " " + keelsontest.Condition(condition, "reason")
}

var (
	ready        = says("Ready")
	readyMessage = keelsontest.Condition("Ready", "message")
)

const (
	installed = "True InstallSucceeded"
	upgraded  = "True UpgradeSucceeded"
	history   = "{range .status.history[*]}{.version} {.status} {.action};{end}"
)

// request sets requestedAt, and the other annotations named, to a token.
func request(o keelsontest.Object, token string, others ...string) {
	var annotations []string
	for _, name := range append(others, "requestedAt") {
		annotations = append(annotations, fmt.Sprintf(`"reconcile.fluxcd.io/%s":%q`, name, token))
	}
	o.Patch(`{"metadata":{"annotations":{` + strings.Join(annotations, ",") + `}}}`)
}

// settle returns once the operator has looked at the object again.
func settle(o keelsontest.Object, token string) {
	request(o, token)
	o.Await("{.status.lastHandledReconcileAt}", token)
}

func (w *world) awaitEvent(reason, text string) {
	w.T.Helper()
	sandboxtest.Eventually(w.T, func() error {
		events, err := w.Cluster.Client.CoreV1().Events(w.Namespace).List(w.T.Context(), metav1.ListOptions{FieldSelector: "reason=" + reason})
		if err != nil {
			return err
		}
		for _, event := range events.Items {
			if strings.Contains(event.Message, w.Expand(text)) {
				return nil
			}
		}
		return fmt.Errorf("no event %s says %q, of %d", reason, text, len(events.Items))
	})
}

// digestOfTwo is the SHA-256 of "message: two\n".
const digestOfTwo = "sha256:c87483b438faa2a93f3245f5b3a0c010b698e2d7f6da949b454eec35c7a2224e"
