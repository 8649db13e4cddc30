package differential_test

import (
	"math/rand/v2"
	"path"
	"testing"

	"github.com/google/go-cmp/cmp"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

const helmRelease = `apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: repo, namespace: NAMESPACE}
spec: {interval: 1h, url: "https://git.example.test/repo"}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: app, namespace: NAMESPACE}
spec:
  interval: 1h
  chart:
    spec: {chart: ./charts/app, sourceRef: {kind: GitRepository, name: repo}}
  upgrade: {crds: CreateReplace}`

// TestHelm installs a chart in two namespaces, and upgrades it with helm in one and with Keelson in the other.
func TestHelm(t *testing.T) {
	needPrograms(t, "helm", "helm3", "kubectl")
	eachPair(t, func(t *testing.T, cluster *sandboxtest.Cluster, random *rand.Rand) bool {
		charts := newChartPair(random)
		installer, upgrader := pick(random, "helm3", "helm", "keelson"), "helm"
		if installer == "helm3" {
			upgrader = pick(random, "helm3", "helm")
		}
		byFlux := random.IntN(3) == 0
		if byFlux { // Flux takes a chart from Git only if it has a new version.
			charts.files[1]["Chart.yaml"] = "apiVersion: v2\nname: app\nversion: 3.0.0"
		}
		t.Logf("installed by %s, upgraded by %s and by a HelmRelease: %t; with %q", installer, upgrader, byFlux, charts.features)
		theirs, ours := side{keelsontest.On(t, cluster), charts, byFlux}, side{keelsontest.On(t, cluster), charts, byFlux}

		if installer == "keelson" && byFlux { // The helm command would meet Flux's field manager.
			theirs.install("helm")
		} else {
			theirs.install(installer)
		}
		if err := theirs.upgradeWith(upgrader); err != nil {
			t.Logf("not compared: %v", err)
			return false
		}
		ours.install(installer)
		ours.apply(1)

		expectSame(t, upgrader, takeSnapshot(theirs.Env), takeSnapshot(ours.Env))
		ours.ExpectHistory("app", theirs.History("app"))
		if diff := cmp.Diff(theirs.hookRuns(), ours.hookRuns()); diff != "" {
			t.Errorf("the hooks ran differently (-%s +Keelson):\n%s", upgrader, diff)
		}
		return true
	})
}

// side is one of a pair's two namespaces.
type side struct {
	*keelsontest.Env
	charts *chartPair
	byFlux bool
}

func (s side) write(version int) {
	s.Remove("charts")
	for name, text := range s.charts.files[version] {
		s.Write(path.Join("charts/app", name), text)
	}
}

func (s side) apply(version int) {
	s.T.Helper()
	s.write(version)
	args := []string{"apply", "-f", "app.yaml", "--name", "NAMESPACE", "--timeout", "2m"}
	if s.byFlux {
		s.Write("app.yaml", helmRelease)
		s.OK(append(args, "--source", "repo=.")...)
	} else {
		s.Write("app.yaml", keelsontest.HelmChart("app", ""))
		s.OK(args...)
	}
}

func (s side) install(installer string) {
	s.T.Helper()
	if installer == "keelson" {
		s.apply(0)
		return
	}
	s.write(0)
	if err := run(s.Env, installer, "install", "app", "charts/app", "--namespace", "NAMESPACE"); err != nil {
		s.T.Fatal(err)
	}
}

// upgradeWith also does by hand the two things that Keelson does and helm does not: it updates the crds folder, and
// removes a key that has left stringData.
func (s side) upgradeWith(helm string) error {
	s.suspend()
	s.write(1)
	if crd := s.charts.files[1]["crds/widgets.yaml"]; crd != "" {
		s.Create(crd)
	}
	err := run(s.Env, helm, "upgrade", "app", "charts/app", "--namespace", "NAMESPACE", "--timeout", "2m")
	if err == nil && s.charts.droppedKey {
		s.Object("v1", "Secret", "login").Patch(`{"data": {"token": null}}`)
	}
	return err
}

func (s side) suspend() {
	if s.Object("helm.cattle.io/v1", "HelmChart", "app").Get() != nil {
		s.OK("suspend", "app", "--namespace", "NAMESPACE")
	}
}

// hookRuns gives the result of each hook of the last revision.
func (s side) hookRuns() map[string]string {
	runs, revisions := map[string]string{}, s.Releases("app")
	for _, hook := range revisions[len(revisions)-1].Hooks {
		runs[hook.Name] = hook.LastRun.Phase.String()
	}
	return runs
}

// playHooks does the work of the Jobs that have labelDeletes, since the sandbox runs no containers.
func playHooks(t *testing.T, cluster *sandboxtest.Cluster) {
	ctx, client := t.Context(), cluster.Client
	factory := informers.NewSharedInformerFactoryWithOptions(client, 0,
		informers.WithTweakListOptions(func(options *metav1.ListOptions) { options.LabelSelector = labelDeletes }))
	_, err := factory.Batch().V1().Jobs().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(added any) {
		job := added.(*batchv1.Job)
		err := client.AppsV1().StatefulSets(job.Namespace).Delete(ctx, job.Labels[labelDeletes], metav1.DeleteOptions{})
		if err == nil {
			_, err = client.BatchV1().Jobs(job.Namespace).Patch(ctx, job.Name, types.MergePatchType, []byte(`{"spec": {"suspend": false}}`), metav1.PatchOptions{})
		}
		if err != nil {
			t.Errorf("play Job %s/%s: %v", job.Namespace, job.Name, err)
		}
	}})
	if err != nil {
		t.Fatal(err)
	}
	factory.Start(ctx.Done())
	t.Cleanup(factory.Shutdown)
}
