//go:build linux && e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/realnode"
)

// killLeaderDuringUpgrade loses the leader of two replicas, as with its node, while a hook of an
// upgrade runs. It returns the calls that pods have made meanwhile.
func (w *world) killLeaderDuringUpgrade() string {
	ctx := w.t.Context()
	// One node has one host port, so the replicas go on the pod network.
	w.install("--replicas", "2", "--set", "hostNetwork=false", "--api-server", realnode.IP+":6443")
	var leader, standby corev1.Pod
	w.Await("a leader and a standby", func() error {
		pods, err := w.Client.CoreV1().Pods("").List(ctx, metav1.ListOptions{LabelSelector: operatorPod})
		if err != nil || len(pods.Items) != 2 {
			return fmt.Errorf("there are not two pods: %w", err)
		}
		leader, standby = pods.Items[0], pods.Items[1]
		if w.role(standby) == "leading" {
			leader, standby = standby, leader
		}
		return contains(w.role(leader)+", "+w.role(standby), "leading, standing by")
	})

	before, release := w.called(), w.holdCalls()
	w.must(w.Client.Discovery().RESTClient().Patch(types.MergePatchType).AbsPath("/apis/helm.cattle.io/v1/namespaces/default/helmcharts/store").
		Param("fieldManager", "e2e").Body([]byte(`{"spec":{"set":{"edition":"second"}}}`)).Do(ctx).Error())
	w.Await("the hook to run", func() error { return contains(w.called(), before+" store-hook") })
	w.expect("the revisions", w.revisions("store"), "1 deployed, 2 pending-upgrade")

	// Stopped, it cannot tidy up. The kill is left to the kubelet, which would restart a container that
	// died before it had heard of the deletion, and that one would take the lease back.
	w.must(syscall.Kill(w.processOf(leader), syscall.SIGSTOP))
	w.must(w.Client.CoreV1().Pods(keelsonv1.SystemNamespace).Delete(ctx, leader.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}))
	release()

	w.Await("the upgrade", func() error { return contains(w.revisions("store"), "3 deployed") })
	w.expect("the revisions", w.revisions("store"), "1 superseded, 2 failed, 3 deployed")
	// Helm runs a hook once for each revision.
	return "store-hook store-hook"
}

func (w *world) role(pod corev1.Pod) string {
	return w.get("http://" + pod.Status.PodIP + ":9780/readyz")
}

// processOf finds an operator among the node's processes, which are the only ones that the test can see.
func (w *world) processOf(pod corev1.Pod) int {
	files, err := filepath.Glob("/proc/[0-9]*/environ")
	w.must(err)
	for _, file := range files {
		if environment, _ := os.ReadFile(file); strings.Contains(string(environment), "POD_UID="+string(pod.UID)) {
			pid, err := strconv.Atoi(filepath.Base(filepath.Dir(file)))
			w.must(err)
			return pid
		}
	}
	w.t.Fatalf("pod %s has no process", pod.Name)
	return 0
}

// revisions describes a release as "1 superseded, 2 deployed".
func (w *world) revisions(name string) string {
	records, err := w.Client.CoreV1().Secrets("").List(w.t.Context(), metav1.ListOptions{LabelSelector: "owner=helm,name=" + name})
	w.must(err)
	var parts []string
	for _, record := range records.Items {
		parts = append(parts, record.Labels["version"]+" "+record.Labels["status"])
	}
	return strings.Join(parts, ", ")
}
