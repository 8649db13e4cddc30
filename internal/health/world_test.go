package health_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-dev/keelson/internal/keelsontest"
)

// The tests share a cluster and so its lease, and run one at a time.
func TestMain(m *testing.M) { os.Exit(keelsontest.Main(m)) }

var (
	readyStatus = keelsontest.Condition("Ready", "status")

	stream, helmChart             = keelsontest.Stream, keelsontest.HelmChart
	configMap, deployment, widget = keelsontest.ConfigMap, keelsontest.Deployment, keelsontest.Widget
)

const gitRepository = `apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: repo, namespace: NAMESPACE}
spec: {url: "http://127.0.0.1:1/repo", interval: 1h}`

func kustomization(name, fields string) string {
	return fmt.Sprintf(`apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: %[1]s, namespace: NAMESPACE}
spec: {interval: 1h, prune: true, path: ./%[1]s, sourceRef: {kind: GitRepository, name: repo}, %s}`, name, fields)
}

func helmRelease(name, fields string) string {
	return fmt.Sprintf(`apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: %[1]s, namespace: NAMESPACE}
spec: {interval: 1h, chart: {spec: {chart: ./%[1]s, reconcileStrategy: Revision, sourceRef: {kind: GitRepository, name: repo}}}, %s}`, name, fields)
}

// writeRepoChart writes a chart into the folder that stands in for the source.
func writeRepoChart(e *keelsontest.Env, name string, objects ...string) {
	e.Write("repo/"+name+"/Chart.yaml", "{apiVersion: v2, name: "+name+", version: 1.0.0}")
	e.Write("repo/"+name+"/templates/all.yaml", stream(objects...))
}

// installer is one way to have objects installed.
type installer struct {
	// write puts the objects into an add-on, and returns what else the applied folder needs for that.
	write func(e *keelsontest.Env, objects ...string) string
	// The add-on's object. An empty name stands for the set.
	apiVersion, kind, name string
}

var installers = map[string]installer{
	"set": {func(_ *keelsontest.Env, objects ...string) string { return stream(objects...) }, "keelson.dev/v1alpha1", "AddonSet", ""},
	"HelmChart": {func(e *keelsontest.Env, objects ...string) string {
		writeRepoChart(e, "app", objects...)
		return strings.Replace(helmChart("app", ""), "charts/app", "../repo/app", 1)
	}, "helm.cattle.io/v1", "HelmChart", "app"},
	"HelmRelease": {func(e *keelsontest.Env, objects ...string) string {
		writeRepoChart(e, "app", objects...)
		return helmRelease("app", "")
	}, "helm.toolkit.fluxcd.io/v2", "HelmRelease", "app"},
	"Kustomization": {func(e *keelsontest.Env, objects ...string) string {
		e.Write("repo/app/all.yaml", stream(objects...))
		return kustomization("app", "wait: true")
	}, "kustomize.toolkit.fluxcd.io/v1", "Kustomization", "app"},
	"healthChecks": {func(e *keelsontest.Env, objects ...string) string {
		e.Write("repo/app/all.yaml", stream(objects...))
		return kustomization("app", "healthChecks: [{apiVersion: batch/v1, kind: Job, name: migrate, namespace: NAMESPACE}]")
	}, "kustomize.toolkit.fluxcd.io/v1", "Kustomization", "app"},
	"layer": {func(e *keelsontest.Env, objects ...string) string {
		e.Write("repo/app/all.yaml", stream(objects...))
		return `{apiVersion: kraan.io/v1alpha1, kind: AddonsLayer, metadata: {name: NAMESPACE-layer}, spec: {version: "1", source: {name: repo, namespace: NAMESPACE, path: ./app}}}`
	}, "kraan.io/v1alpha1", "AddonsLayer", "NAMESPACE-layer"},
}

// folder is a set with a source, whose files are in top and repo.
type folder struct {
	*keelsontest.Env
	installer
}

func newFolder(t *testing.T, installer string) folder {
	f := folder{keelsontest.New(t), installers[installer]}
	t.Cleanup(f.forget)
	return f
}

// forget removes every add-on of the cluster and leaves what they installed, so that the next test's commands see only its own.
func (f folder) forget() {
	ctx := context.Background()
	for resource, api := range map[string]string{
		"addonsets": "keelson.dev/v1alpha1", "addonslayers": "kraan.io/v1alpha1", "helmcharts": "helm.cattle.io/v1", "helmreleases": "helm.toolkit.fluxcd.io/v2",
		"kustomizations": "kustomize.toolkit.fluxcd.io/v1", "gitrepositories": "source.toolkit.fluxcd.io/v1",
	} {
		client := f.Dynamic.Resource(schema.FromAPIVersionAndKind(api, "").GroupVersion().WithResource(resource))
		all, err := client.List(ctx, metav1.ListOptions{})
		if err != nil {
			continue // The kind is not served.
		}
		for _, o := range all.Items {
			_, _ = client.Namespace(o.GetNamespace()).Patch(ctx, o.GetName(), types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
			_ = client.Namespace(o.GetNamespace()).Delete(ctx, o.GetName(), metav1.DeleteOptions{})
		}
	}
}

func (f folder) command(verb string, more ...string) []string {
	return append([]string{verb, "-f", "top", "--name", f.Namespace, "--source", "repo=repo"}, more...)
}

func (f folder) applying(more ...string) []string {
	return f.command("apply", append(more, "--timeout", "1m")...)
}

func (f folder) put(objects ...string) {
	f.Write("repo/README", "")
	f.Write("top/all.yaml", stream(append(objects, gitRepository)...))
}

func (f folder) addonName() string {
	if f.name == "" {
		return f.Namespace
	}
	return f.Expand(f.name)
}

func (f folder) addon() keelsontest.Object { return f.Object(f.apiVersion, f.kind, f.addonName()) }

func (f folder) retrying() []string {
	name := f.kind + "/" + f.addonName()
	if f.name == "app" {
		name = f.kind + "/" + f.Namespace + "/app"
	}
	return []string{"retry", name, "--timeout", "1m"}
}

func forInstallers(t *testing.T, names []string, test func(folder)) {
	for _, name := range names {
		t.Run(name, func(t *testing.T) { test(newFolder(t, name)) })
	}
}
