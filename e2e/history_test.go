//go:build linux && e2e

package e2e

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/keelson-dev/keelson/internal/kcm/kubeadm"
	"github.com/keelson-dev/keelson/internal/must"
)

// A history holds every change to the controller managers' mirror pods and lease. They are in one etcd, so their
// resource versions give the true order, however late a busy machine delivers them.
type history struct {
	w    *world
	stop context.CancelFunc
	// leader and running are the state that the events start from. Both name nodes.
	leader  string
	running map[string]bool

	mu     sync.Mutex
	events []watch.Event
}

func (w *world) recordHistory() *history {
	ctx, stop := context.WithCancel(w.t.Context())
	h := &history{w: w, stop: stop, running: map[string]bool{}}
	pods, leases := w.Client.CoreV1().Pods(kubeadm.Namespace), w.Client.CoordinationV1().Leases(kubeadm.Namespace)
	podOptions := metav1.ListOptions{LabelSelector: "component=" + kubeadm.ControllerManager}
	w.Await("a controller manager on every node", func() error {
		list, err := pods.List(ctx, metav1.ListOptions{LabelSelector: podOptions.LabelSelector})
		if err != nil {
			return err
		}
		for _, pod := range list.Items {
			h.running[pod.Spec.NodeName] = isRunning(&pod)
		}
		podOptions.ResourceVersion = list.ResourceVersion
		return h.othersRun("")
	})
	lease := must.Get(leases.Get(ctx, kubeadm.ControllerManager, metav1.GetOptions{}))
	h.leader = leaderOf(lease)
	go h.collect(must.Get(pods.Watch(ctx, podOptions)))
	go h.collect(must.Get(leases.Watch(ctx, metav1.SingleObject(lease.ObjectMeta))))
	return h
}

func (h *history) collect(changes watch.Interface) {
	for event := range changes.ResultChan() {
		if event.Type != watch.Error {
			h.mu.Lock()
			h.events = append(h.events, event)
			h.mu.Unlock()
		}
	}
}

// restarts returns the nodes whose controller manager got a new manifest, of which there must be the given number.
// Each must have got it while all the others were running, and one of those led.
func (h *history) restarts(count int) []string {
	h.w.t.Helper()
	var nodes []string
	for _, event := range h.finish(count) {
		switch object := event.Object.(type) {
		case *coordinationv1.Lease:
			h.leader = leaderOf(object)
		case *corev1.Pod:
			node := object.Spec.NodeName
			h.running[node] = event.Type != watch.Deleted && isRunning(object)
			if event.Type != watch.Added {
				continue
			}
			nodes = append(nodes, node)
			h.w.t.Logf("%s restarted while %s led", node, h.leader)
			h.w.must(h.othersRun(node))
			if !h.running[h.leader] || h.leader == node {
				h.w.t.Fatal("no other node's controller manager held the lease")
			}
		}
	}
	h.w.expect("the number of restarts", fmt.Sprint(len(nodes)), fmt.Sprint(count))
	return nodes
}

// finish returns the events in order, once they include a number of new pods and a later renewal of the lease.
func (h *history) finish(newPods int) (events []watch.Event) {
	defer h.stop()
	version := func(event watch.Event) int {
		return must.Get(strconv.Atoi(event.Object.(metav1.Object).GetResourceVersion()))
	}
	h.w.Await("the history to be complete", func() error {
		h.mu.Lock()
		defer h.mu.Unlock()
		events = slices.SortedFunc(slices.Values(h.events), func(a, b watch.Event) int { return cmp.Compare(version(a), version(b)) })
		added, renewed := 0, false
		for _, event := range events {
			if _, isLease := event.Object.(*coordinationv1.Lease); isLease {
				renewed = true
			} else if event.Type == watch.Added {
				added, renewed = added+1, false
			}
		}
		if added < newPods || !renewed {
			return fmt.Errorf("it has %d new pods of %d, and a later renewal: %t", added, newPods, renewed)
		}
		return nil
	})
	return events
}

func (h *history) othersRun(except string) error {
	for _, node := range h.w.Nodes {
		if node.Name != except && !h.running[node.Name] {
			return fmt.Errorf("the controller manager on %s is not running", node.Name)
		}
	}
	return nil
}

func isRunning(pod *corev1.Pod) bool {
	return len(pod.Status.ContainerStatuses) > 0 && pod.Status.ContainerStatuses[0].State.Running != nil
}

func leaderOf(lease *coordinationv1.Lease) string {
	host, _, _ := strings.Cut(*lease.Spec.HolderIdentity, "_")
	return host
}
