//go:build linux && e2e

package e2e

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/realnode"
)

const (
	operatorPod = "app.kubernetes.io/name=keelson"
	allCalls    = "store-hook store-started web-started web-test"
)

var applyCluster = []string{"apply", "-f", "testdata/cluster", "--source", "charts=testdata/repository", "--timeout", "4m"}

// TestBootstrap follows a cluster from no network to running add-ons, and on to the operator's removal.
func TestBootstrap(t *testing.T) {
	t.Parallel()
	t.Run("from source, with Helm in process", func(t *testing.T) {
		t.Parallel()
		realnode.Run(t, func(cluster *realnode.Cluster) {
			w := newWorld(t, cluster)
			w.installWithoutNetwork("--image", operatorImage)
			served := w.serveAddons(false)
			calls := allCalls + " " + w.killLeaderDuringUpgrade()
			w.uninstall()
			w.expectUndisturbed(served, calls)
		})
	})
	t.Run("from a release, with Jobs", func(t *testing.T) {
		t.Parallel()
		realnode.Run(t, func(cluster *realnode.Cluster) {
			w, registry := newWorldWithoutImage(t, cluster), cluster.StartRegistry()
			released := w.useRelease()
			w.installWithoutNetwork("--", "--helm-executor", "job")
			w.expect("what the node has pulled", fmt.Sprint(registry.Pulled()), "[team/keelson]")
			w.expectOperatorImage(released)
			served := w.serveAddons(true)
			w.uninstall()
			w.installWithHelm()
			w.expectOperatorImage(released)
			w.expectImageChoices(released)
			w.expectUndisturbed(served, allCalls)
		})
	})
}

// serveAddons brings the add-ons up and upgrades the operator. It returns the servingPods from before the upgrade.
func (w *world) serveAddons(withJobs bool) string {
	w.bringUp()
	w.expectJobs(withJobs)
	served := w.servingPods()
	w.reportFailures()
	w.upgradeOperator()
	return served
}

func (w *world) expectUndisturbed(served, calls string) {
	w.t.Helper()
	w.expect("the pods that serve", w.servingPods(), served)
	w.expectCalls(calls)
}

func (w *world) install(args ...string) string {
	w.t.Helper()
	output := w.start(append([]string{"install"}, args...)...).end(0, "the operator is ready")
	if strings.Contains(output, "warning") {
		w.t.Fatal("install has warned")
	}
	return output
}

func (w *world) installWithoutNetwork(args ...string) {
	w.install(append([]string{"--timeout", "3m"}, args...)...)
	ready, err := w.Nodes[0].Ready()
	w.must(err)
	w.expect("whether the node is Ready", fmt.Sprint(ready), "false")
	w.expect("the operator's readiness", w.get("http://"+realnode.IP+":9780/readyz"), "leading")
}

func (w *world) bringUp() {
	apply := w.start(applyCluster...)
	w.Await("the node to be Ready", func() error {
		if ready, err := w.Nodes[0].Ready(); !ready {
			return errors.Join(err, errors.New(apply.output()))
		}
		return nil
	})
	// Up to here nothing could use the kubernetes Service, as before kube-proxy runs.
	w.RouteKubernetesService()
	apply.end(0, "the operator on "+realnode.Name+" holds the lease", "cluster is ready")
	w.expectCalls(allCalls)
	w.must(contains(w.get("http://"+realnode.IP+":9780/metrics"),
		`keelson_addon_ready{kind="HelmChart.helm.cattle.io",name="network",namespace="kube-system"} 1`, "keelson_leader 1"))
}

func (w *world) expectJobs(used bool) {
	jobs, err := w.Client.BatchV1().Jobs("").List(w.t.Context(), metav1.ListOptions{})
	w.must(err)
	var got []string
	for _, job := range jobs.Items {
		got = append(got, fmt.Sprint(job.Name, ":", job.Status.Succeeded))
	}
	want := "store-hook:1"
	if used {
		want = "helm-install-store:1 store-hook:1 helm-install-network:1"
	}
	w.expect("the Jobs and their successes", strings.Join(got, " "), want)
}

// servingPods asks each server for its page, and identifies the containers that answered.
func (w *world) servingPods() (identities string) {
	for _, name := range []string{"store", "web"} {
		pod := w.pod("app=" + name)
		w.expect("the page of "+name, w.get("http://"+pod.Status.PodIP), "this is "+name)
		identities += pod.Status.ContainerStatuses[0].ContainerID + " "
	}
	return identities
}

func (w *world) reportFailures() {
	apply := w.start("apply", "-f", "testdata/broken")
	w.Await("the crash loop and the failed hook", func() error {
		return contains(apply.output(), "is in a crash loop (exit code 3)", "Job default/migration")
	})
	w.Await("the hook's log", func() error {
		why := w.start("why", "migration")
		_ = why.Wait() // What it says tells.
		return contains(why.output(), "fatal: column exists")
	})
	w.must(apply.Process.Signal(os.Interrupt))
	if report := apply.end(1, "| line 22\n", "| line 30\n", "| fatal: no database\n"); strings.Contains(report, "line 21") {
		w.t.Fatal("more than the last ten lines are shown")
	}
}

func (w *world) upgradeOperator() {
	before := w.pod(operatorPod)
	w.must(contains(w.install("--set", "podAnnotations.upgraded=yes"), "the operator is ready: revision 2"))
	after := w.pod(operatorPod)
	if after.UID == before.UID {
		w.t.Fatal("the operator's pod was not replaced")
	}
	w.expect("the operator's flags", fmt.Sprint(after.Spec.Containers[0].Args), fmt.Sprint(before.Spec.Containers[0].Args))
	w.expect("the operator's readiness", w.get("http://"+realnode.IP+":9780/readyz"), "leading")
	w.start(applyCluster...).end(0, "the operator on")
}

func (w *world) uninstall() {
	if output := w.start("uninstall").end(0, "removed the operator"); strings.Contains(output, "waiting for the lease") {
		w.t.Fatal("the operator did not release its lease")
	}
	for _, list := range []string{
		"helm.cattle.io/v1/helmcharts", "helm.toolkit.fluxcd.io/v2/helmreleases", "source.toolkit.fluxcd.io/v1/gitrepositories", "keelson.dev/v1alpha1/addonsets",
	} {
		if text := w.stored("/apis/" + list); strings.Contains(text, `"finalizers":[`) || !strings.Contains(text, `"uid"`) {
			w.t.Fatalf("%s should be there, without finalizers: %s", list, text)
		}
	}
}
