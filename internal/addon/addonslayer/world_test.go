package addonslayer_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

func TestMain(m *testing.M) { os.Exit(keelsontest.Main(m)) }

const (
	layerAPI  = "kraan.io/v1alpha1"
	helmAPI   = "helm.toolkit.fluxcd.io/v2"
	sourceAPI = "source.toolkit.fluxcd.io/v1"

	state     = "{.status.state}"
	message   = "{.status.conditions[*].message}"
	resources = "{range .status.resources[*]}{.name} {.status};{end}"
	warnings  = `{.metadata.annotations.keelson\.dev/warnings}`
	orphaned  = "{.metadata.labels.orphaned}"
	// belongsTo gives an object's layer twice: by its label, and by its owner references.
	belongsTo = "{.metadata.labels.kraan/layer} {.metadata.ownerReferences[*].name}"
)

// chartFiles make a ConfigMap that is named after the release. The value pod adds a Deployment, and
// names what its pod simulates.
var chartFiles = map[string]string{
	"Chart.yaml": "apiVersion: v2\nname: app\nversion: 1.0.0\n",
	"templates/config.yaml": `
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Values.name | default .Release.Name }}}
data: {message: {{ .Values.message | default "none" | quote }}, layerVersion: {{ .Values.kraanVersion | default "none" | quote }}}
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
    metadata: {labels: {app: {{ $.Release.Name }}, ` + sandbox.SimulateLabel + `: {{ . }}}}
    spec: {containers: [{name: web, image: "example.test/web:1"}]}
{{- end }}`,
}

// files are those of a commit, by their paths.
type files = map[string]string

// world is a namespace with a Git repository, and a registry that has the chart. Its layers are named
// after the namespace, as in NAMESPACE-base, and each reads the folder of its short name.
type world struct {
	*keelsontest.Env
	git      *sourcetest.GitServer
	repo     *sourcetest.GitRepo
	registry *sourcetest.Registry
	// revision is that of the last commit.
	revision string
}

func newWorld(t *testing.T) *world { return worldOn(t, sandboxtest.Shared(t)) }

func worldOn(t *testing.T, cluster *sandboxtest.Cluster) *world {
	w := &world{Env: keelsontest.On(t, cluster), git: sourcetest.NewGitServer(t, sourcetest.Options{}), registry: sourcetest.NewRegistry(t, sourcetest.Options{})}
	w.repo = w.git.NewRepo("platform")
	w.registry.PushChart("charts", sourcetest.Pack(t, chartFiles))
	t.Cleanup(w.forget)
	return w
}

// forget removes the world's add-ons, whose servers are about to stop.
func (w *world) forget() {
	ctx := context.Background()
	for _, kind := range [][3]string{
		{layerAPI, "addonslayers", ""}, {helmAPI, "helmreleases", w.Namespace}, {sourceAPI, "helmrepositories", w.Namespace},
		{sourceAPI, "gitrepositories", w.Namespace}, {sourceAPI, "ocirepositories", w.Namespace},
	} {
		client := w.Dynamic.Resource(schema.FromAPIVersionAndKind(kind[0], "").GroupVersion().WithResource(kind[1])).Namespace(kind[2])
		list, err := client.List(ctx, metav1.ListOptions{})
		if err != nil {
			continue
		}
		for _, o := range list.Items {
			if kind[2] != "" || strings.HasPrefix(o.GetName(), w.Namespace) {
				_ = client.Delete(ctx, o.GetName(), metav1.DeleteOptions{})
				_, _ = client.Patch(ctx, o.GetName(), types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
			}
		}
	}
}

func document(apiVersion, kind, name, rest string) string {
	return fmt.Sprintf("---\napiVersion: %s\nkind: %s\nmetadata: {name: %s, namespace: NAMESPACE}\n%s\n", apiVersion, kind, name, rest)
}

func configMap(name, data string) string {
	return document("v1", "ConfigMap", name, "data: {"+data+"}")
}

// release is a HelmRelease of the chart, with more fields of its spec.
func release(name string, fields ...string) string {
	return document(helmAPI, "HelmRelease", name, "spec:\n  interval: 1h\n"+
		"  chart: {spec: {chart: app, version: 1.0.0, sourceRef: {kind: HelmRepository, name: charts}}}\n  "+strings.Join(fields, "\n  "))
}

func says(text string) string { return "values: {message: " + text + "}" }

// layer is an AddonsLayer of version 1 without an adoption window, unless the fields give one.
func layer(name string, fields ...string) string {
	if !slices.ContainsFunc(fields, func(field string) bool { return strings.HasPrefix(field, "interval") }) {
		fields = append(fields, "interval: 0s")
	}
	return fmt.Sprintf("---\napiVersion: %s\nkind: AddonsLayer\nmetadata: {name: NAMESPACE-%s}\nspec:\n  version: '1'\n"+
		"  source: {name: platform, namespace: NAMESPACE, path: ./%[2]s}\n  %s\n", layerAPI, name, strings.Join(fields, "\n  "))
}

func after(name string) string { return "prereqs: {dependsOn: [NAMESPACE-" + name + "@1]}" }

func (w *world) chartSource(name string) string {
	return document(sourceAPI, "HelmRepository", name, "spec: {type: oci, insecure: true, url: "+w.registry.URL+"/charts}")
}

func gitSource(url string, fields ...string) string {
	return document(sourceAPI, "GitRepository", "platform", "spec: {"+strings.Join(append(fields, "interval: 1h", "ref: {branch: main}", "url: "+url), ", ")+"}")
}

func (w *world) sshSource(identity, knownHosts []byte) string {
	return document("v1", "Secret", "ssh", fmt.Sprintf("stringData: {identity: %q, known_hosts: %q}", identity, knownHosts)) +
		gitSource(w.repo.SSHURL, "secretRef: {name: ssh}")
}

// begin commits the files, and creates the sources and the layers.
func (w *world) begin(content files, layers ...string) {
	w.T.Helper()
	w.commit(content)
	w.Create(gitSource(w.repo.URL) + w.chartSource("charts") + strings.Join(layers, ""))
}

func (w *world) expanded(content files) files {
	expanded := files{}
	for path, text := range content {
		expanded[path] = w.Expand(text)
	}
	return expanded
}

func (w *world) commit(content files) {
	w.revision = "main@sha1:" + w.repo.Commit("main", w.expanded(content))
}

// push commits the files in place of all others, and has the source look.
func (w *world) push(content files) {
	w.T.Helper()
	w.commit(content)
	w.poke(w.revision)
}

func (w *world) poke(token string) {
	w.T.Helper()
	w.source().Patch(fmt.Sprintf(`{"metadata":{"annotations":{"reconcile.fluxcd.io/requestedAt":%q}}}`, token))
}

func (w *world) source() keelsontest.Object { return w.Object(sourceAPI, "GitRepository", "platform") }
func (w *world) layer(name string) keelsontest.Object {
	return w.Object(layerAPI, "AddonsLayer", "NAMESPACE-"+name)
}
func (w *world) release(name string) keelsontest.Object {
	return w.Object(helmAPI, "HelmRelease", name)
}
func (w *world) config(name string) keelsontest.Object { return w.Object("v1", "ConfigMap", name) }

// awaitDeployed waits until the layers have deployed the last commit.
func (w *world) awaitDeployed(names ...string) {
	w.T.Helper()
	for _, name := range names {
		w.layer(name).Await(state+" {.status.revision}", "Deployed "+w.revision)
	}
}

// awaitState waits until a layer is in a state, with a message that contains the text.
func (w *world) awaitState(name, want, text string) {
	w.T.Helper()
	sandboxtest.Eventually(w.T, func() error {
		got := w.layer(name).Field(state + ": " + message)
		if !strings.HasPrefix(got, want+": ") || !strings.Contains(got, w.Expand(text)) {
			return fmt.Errorf("layer %s is %q, want %s with %q", name, got, want, w.Expand(text))
		}
		return nil
	})
}

// events lists those of a layer, as "Type Reason: message".
func (w *world) events(name string) []string {
	w.T.Helper()
	list, err := w.Cluster.Client.CoreV1().Events("default").List(w.T.Context(), metav1.ListOptions{FieldSelector: "involvedObject.name=" + w.Expand("NAMESPACE-"+name)})
	if err != nil {
		w.T.Fatal(err)
	}
	var events []string
	for _, event := range list.Items {
		events = append(events, event.Type+" "+event.Reason+": "+event.Message)
	}
	return events
}

// awaitEvent waits for an event of the layer "one".
func (w *world) awaitEvent(text string) {
	w.T.Helper()
	sandboxtest.Eventually(w.T, func() error {
		if events := strings.Join(w.events("one"), "\n"); !strings.Contains(events, w.Expand(text)) {
			return fmt.Errorf("no event says %q:\n%s", text, events)
		}
		return nil
	})
}

func (w *world) expectNeverFailed(names ...string) {
	w.T.Helper()
	for _, name := range names {
		if events := strings.Join(w.events(name), "\n"); strings.Contains(events, " Failed: ") {
			w.T.Fatalf("layer %s was Failed on the way:\n%s", name, events)
		}
	}
}

// identity is what changes if a release is touched or made again.
func (w *world) identity(name string) string {
	w.T.Helper()
	return fmt.Sprint(w.release(name).UID(), " generation ", w.release(name).Field("{.metadata.generation}"), ", ",
		w.config(name).UID(), " version ", w.config(name).Field("{.metadata.resourceVersion}"), ", ", w.History(name))
}

func (w *world) expectUntouched(name, before string) {
	w.T.Helper()
	if now := w.identity(name); now != before {
		w.T.Fatalf("release %s was\n%s, and is\n%s", name, before, now)
	}
}

// expectOrder fails the test unless the namespace's ConfigMaps were first written or deleted in this order.
func (w *world) expectOrder(writes []sandbox.Request, want ...string) {
	w.T.Helper()
	var got []string
	for _, write := range writes {
		if write.Namespace == w.Namespace && write.Resource == "configmaps" && slices.Contains(want, write.Name) && !slices.Contains(got, write.Name) {
			got = append(got, write.Name)
		}
	}
	if !slices.Equal(got, want) {
		w.T.Fatalf("the order was %v, want %v", got, want)
	}
}
