package takeover_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/kube"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/api/crds"
	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

func TestMain(m *testing.M) { os.Exit(keelsontest.Main(m)) }

// Helm's library would name the manager after the test's binary.
func init() { kube.ManagedFieldsManager = "helm" }

const (
	chartAPI   = "helm.cattle.io/v1"
	releaseAPI = "helm.toolkit.fluxcd.io/v2"
	sourceAPI  = "source.toolkit.fluxcd.io/v1"
	replicas   = "{.spec.replicas}"
)

// The random value would restart the pod at any upgrade.
const appTemplate = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name }}}
spec:
  selector: {matchLabels: {app: {{ .Release.Name }}}}
  template:
    metadata: {labels: {app: {{ .Release.Name }}}, annotations: {token: a{{ randAlpha 8 }}}}
    spec: {containers: [{name: web, image: "example.test/web:1", args: [{{ .Values.message | quote }}]}]}
`

// world is a cluster in which Keelson has not been, and a repository with the chart app.
type world struct {
	*keelsontest.Env
	archive []byte
	charts  *sourcetest.Repository
}

func newWorld(t *testing.T, cluster *sandboxtest.Cluster) *world {
	w := &world{Env: keelsontest.On(t, cluster), charts: sourcetest.NewRepository(t, sourcetest.Options{})}
	w.archive = sourcetest.Chart(t, "app", "1.0.0", map[string]string{"templates/web.yaml": appTemplate})
	w.charts.Add(w.archive)
	w.Create(keelsontest.ClusterAdmin("controller"))
	return w
}

func (w *world) must(err error) {
	w.T.Helper()
	if err != nil {
		w.T.Fatal(err)
	}
}

// define installs CRDs as an original does, without Keelson's mark.
func (w *world) define(kinds ...string) {
	w.T.Helper()
	for _, kind := range kinds {
		crd, _ := crds.For(schema.ParseGroupKind(kind))
		crd.APIVersion, crd.Kind = "apiextensions.k8s.io/v1", "CustomResourceDefinition"
		text, err := yaml.Marshal(crd)
		w.must(err)
		w.Create(string(text))
	}
}

// helmInstall installs app with Helm's own client.
func (w *world) helmInstall(name, values string) {
	w.T.Helper()
	chart, err := loader.LoadArchive(bytes.NewReader(w.archive))
	w.must(err)
	var parsed map[string]any
	w.must(yaml.Unmarshal([]byte(values), &parsed))
	config := action.NewConfiguration(action.ConfigurationSetLogger(slog.DiscardHandler))
	w.must(config.Init(&genericclioptions.ConfigFlags{KubeConfig: &w.Cluster.Kubeconfig, Namespace: &w.Namespace, CacheDir: new(w.T.TempDir())}, w.Namespace, "secret"))
	install := action.NewInstall(config)
	install.ReleaseName, install.Namespace, install.WaitStrategy = name, w.Namespace, kube.HookOnlyStrategy
	install.ServerSideApply, install.DisableOpenAPIValidation = false, true
	_, err = install.Run(chart, parsed)
	w.must(err)
}

// controller is an original's Deployment. Each field is one of its container, in YAML's flow style.
func controller(name, image, labels string, fields ...string) string {
	return fmt.Sprintf(`---
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s, namespace: NAMESPACE, labels: {%[3]s}}
spec:
  replicas: 2
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec: {serviceAccountName: controller, containers: [{%[2]s}]}
`, name, strings.Join(append(fields, "name: manager", "image: 'registry.example.test/"+image+"'"), ", "), labels)
}

// lease is one that its holder has just renewed.
func lease(name string, seconds int) string {
	return fmt.Sprintf("---\napiVersion: coordination.k8s.io/v1\nkind: Lease\nmetadata: {name: %s}\nspec: {holderIdentity: original, leaseDurationSeconds: %d, renewTime: %q}\n",
		name, seconds, time.Now().UTC().Format(metav1.RFC3339Micro))
}

func (w *world) deployment(name string) keelsontest.Object {
	return w.Object("apps/v1", "Deployment", name)
}

// expectUndisturbed fails the test if a release has had another revision, or its pods another template.
func (w *world) expectUndisturbed(names ...string) {
	w.T.Helper()
	for _, name := range names {
		w.ExpectHistory(name, "1 deployed")
		w.deployment(name).Expect("{.metadata.generation}", "1")
	}
}

func (w *world) expectAdopted(names ...string) {
	w.T.Helper()
	w.expectUndisturbed(names...)
	for _, name := range names {
		w.says(w.Object("v1", "Secret", "sh.helm.release.v1."+name+".v1").Field("{.metadata.annotations}"), "keelson.dev/release")
	}
}

// says fails the test unless the text has the parts, in their order.
func (w *world) says(text string, parts ...string) {
	w.T.Helper()
	rest := text
	for _, part := range parts {
		var found bool
		if _, rest, found = strings.Cut(rest, w.Expand(part)); !found {
			w.T.Fatalf("%q is not at its place in:\n%s", w.Expand(part), text)
		}
	}
}

// look runs a takeover that must end with code and change nothing, and returns what it printed.
func (w *world) look(code int, args ...string) string {
	w.T.Helper()
	var result keelsontest.Result
	for _, write := range w.Writes(func() { result = w.Run(append([]string{"takeover", "--timeout", "1m"}, args...)...) }) {
		if !strings.Contains(write.URI, "dryRun=All") {
			w.T.Fatalf("takeover has written: %s %s\n%s", write.Verb, write.URI, result)
		}
	}
	if result.Code != code {
		w.T.Fatalf("takeover %v should exit with %d: %s", args, code, result)
	}
	return result.Stdout + result.Stderr
}

func (w *world) refused(original string, reasons ...string) {
	w.T.Helper()
	w.says(w.look(1, original), append(append([]string{"Refused:"}, reasons...), "nothing was changed")...)
}

func (w *world) takeOver(args ...string) string {
	w.T.Helper()
	result := w.OK(append([]string{"takeover", "--timeout", "1m"}, args...)...)
	w.T.Log(result)
	return result.Stdout + result.Stderr
}

func TestBadRequests(t *testing.T) {
	w := newWorld(t, sandboxtest.Shared(t))
	for says, args := range map[string][]string{
		"flux, k3s, klusterlet, kraan or tigera":       {"argo"},
		"name what to take over from":                  {},
		"the controllers are kraan-controller, helm-c": {"kraan", "--keep", "kustomize-controller"},
		"leave out --namespace":                        {"flux", "-n", "flux-system"},
		"is not of the form":                           {"flux", "--accept", "a/b/c/d"},
	} {
		w.Fails(append([]string{"takeover"}, args...), says)
	}
}

func (w *world) newerChart() []byte {
	return sourcetest.Chart(w.T, "app", "1.1.0", map[string]string{"templates/web.yaml": appTemplate})
}
