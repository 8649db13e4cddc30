package calico_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/keelson-dev/keelson/internal/addon"
	frontend "github.com/keelson-dev/keelson/internal/addon/installation"
	"github.com/keelson-dev/keelson/internal/calico"
	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/operator"
	"github.com/keelson-dev/keelson/internal/pki"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

// TestPodsKeepTalkingUnderTheOperator leaves the order of writes and restarts to the real engine and
// controllers, and then replays what the API server saw.
func TestPodsKeepTalkingUnderTheOperator(t *testing.T) {
	t.Parallel()
	s := &site{Env: keelsontest.On(t, sandboxtest.New(t, sandboxtest.WithNodes(3)))}
	var ahead atomic.Int64
	now := func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	keelson := &operator.Operator{Config: s.Cluster.Config, Frontends: []addon.Frontend{&frontend.Frontend{Now: now}}, Log: slog.New(slog.DiscardHandler)}
	go func() { ended <- keelson.Run(ctx) }()
	defer func() { stop(); must.Succeed(t, <-ended) }()

	h := record(t, s)
	s.Create("---\n" + installation("kubeletVolumePluginPath: None"))
	h.awaitNewPairs()
	h.replay(now())

	t.Log("renewal")
	ahead.Store(int64(800 * day))
	s.installation().Patch(`{"metadata":{"annotations":{"example.com/clock":"moved"}}}`)
	h.awaitNewPairs()
	h.replay(now())

	t.Log("a new CA, after the first pairs have expired")
	ahead.Store(int64(900 * day))
	before := h.anyPod(calico.NodeName)
	ca := s.Object("v1", "Secret", home+"/tigera-ca-private")
	fingerprint := pki.Fingerprint(pki.FromSecret(as[corev1.Secret](t, ca.Get())).Leaf())
	ca.Patch(fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, pki.RotateAnnotation, fingerprint))
	h.awaitNewPairs()
	h.replay(now())
	before.roots = h.anyPod(calico.NodeName).roots
	if handshake(t, before, h.anyPod(calico.TyphaName), now()) == nil {
		t.Error("the old CA is still trusted")
	}
}

// A history is every change to the Secrets, ConfigMaps and pods of Calico's namespace.
type history struct {
	*world
	site    *site
	streams []chan watch.Event
	// pods holds the running peers by workload and name, and pairs the certificates last awaited.
	pods  map[string]map[string]peer
	pairs map[string]string
}

func record(t *testing.T, s *site) *history {
	h := &history{world: newWorld(t), site: s, pairs: map[string]string{}}
	h.pods = map[string]map[string]peer{calico.NodeName: {}, calico.TyphaName: {}}
	for _, resource := range []string{"secrets", "configmaps", "pods"} {
		client := s.Dynamic.Resource(corev1.SchemeGroupVersion.WithResource(resource)).Namespace(calico.Namespace)
		watcher, err := client.Watch(t.Context(), metav1.ListOptions{ResourceVersion: "0"})
		must.Succeed(t, err)
		stream := make(chan watch.Event, 10000)
		h.streams = append(h.streams, stream)
		go func() {
			defer close(stream)
			for event := range watcher.ResultChan() {
				stream <- event
			}
		}()
	}
	return h
}

func (h *history) livePods() []corev1.Pod {
	options := metav1.ListOptions{LabelSelector: "k8s-app in (calico-node, calico-typha)"}
	pods, err := h.site.Cluster.Client.CoreV1().Pods(calico.Namespace).List(h.Context(), options)
	must.Succeed(h.T, err)
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
}

// awaitNewPairs waits until both pairs have been replaced, one CA is trusted, and all five pods have started since.
func (h *history) awaitNewPairs() {
	h.Helper()
	pairs := map[string]string{}
	sandboxtest.Eventually(h.T, func() error {
		for _, name := range []string{"node-certs", "typha-certs"} {
			if pairs[name] = h.site.Object("v1", "Secret", calico.Namespace+"/"+name).Field(`{.data.tls\.crt}`); pairs[name] == h.pairs[name] {
				return fmt.Errorf("%s is not new", name)
			}
		}
		bundle := as[corev1.ConfigMap](h.T, h.site.Object("v1", "ConfigMap", "calico-system/tigera-ca-bundle").Get())
		if bundle == nil || strings.Count(bundle.Data["ca.crt"], "BEGIN") != 1 {
			return errors.New("the bundle is not one CA")
		}
		const caHash = home + ".hash.operator.tigera.io/tigera-ca-private"
		pods := h.livePods()
		if len(pods) != 5 || slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
			_, old := h.pods[pod.Labels["k8s-app"]][pod.Name]
			return old || pod.Annotations[caHash] != bundle.Annotations[caHash]
		}) {
			return fmt.Errorf("the pods have not all been replaced: %s", h.site.installation().Field("{.status.conditions}"))
		}
		return nil
	})
	h.site.installation().Await(keelsontest.Condition("Ready", "status"), "True")
	h.pairs = pairs
}

// changes returns the events since the last call in the order of the server's one etcd. It marks an
// object of each kind, to know when it has them all.
func (h *history) changes(mark string) []watch.Event {
	const key = "example.com/mark"
	for kind, name := range map[string]string{"Secret": "node-certs", "ConfigMap": "cni-config", "Pod": h.livePods()[0].Name} {
		h.site.Object("v1", kind, calico.Namespace+"/"+name).Patch(fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, key, mark))
	}
	var events []watch.Event
	for _, stream := range h.streams {
		for marked := false; !marked; {
			event := <-stream
			o, ok := event.Object.(*unstructured.Unstructured)
			if !ok || event.Type == watch.Error {
				h.Fatalf("a watch has ended: %v", event)
			}
			events, marked = append(events, event), o.GetAnnotations()[key] == mark
		}
	}
	revision := func(event watch.Event) int {
		number, err := strconv.Atoi(event.Object.(metav1.Object).GetResourceVersion())
		must.Succeed(h.T, err)
		return number
	}
	slices.SortFunc(events, func(a, b watch.Event) int { return cmp.Compare(revision(a), revision(b)) })
	return events
}

// replay starts each pod with the files of its moment, and has it shake hands with all its running peers.
func (h *history) replay(now time.Time) {
	h.Helper()
	handshakes := 0
	for _, event := range h.changes(strconv.FormatInt(now.UnixNano(), 10)) {
		o := event.Object.(*unstructured.Unstructured)
		workload := o.GetLabels()["k8s-app"]
		switch {
		case o.GetKind() != "Pod":
			h.stored[id(o)] = o
		case h.pods[workload] == nil:
		case event.Type == watch.Deleted || o.GetDeletionTimestamp() != nil:
			delete(h.pods[workload], o.GetName())
		case event.Type == watch.Added:
			handshakes += h.start(workload, o, now)
		}
	}
	if handshakes < 6 {
		h.Fatalf("only %d handshakes", handshakes)
	}
	h.Logf("%d handshakes", handshakes)
}

func (h *history) start(workload string, pod *unstructured.Unstructured, now time.Time) (handshakes int) {
	controller, others := nodeID, calico.TyphaName
	if workload == calico.TyphaName {
		controller, others = typhaID, calico.NodeName
	}
	h.stored[controller] = &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"template": pod.Object}}}
	started := h.startPeer(controller)
	h.pods[workload][pod.GetName()] = started
	for name, other := range h.pods[others] {
		felix, typha := started, other
		if workload == calico.TyphaName {
			felix, typha = other, started
		}
		if err := handshake(h.T, felix, typha, now); err != nil {
			h.Fatalf("%s cannot talk to %s: %v", pod.GetName(), name, err)
		}
	}
	return len(h.pods[others])
}

func (h *history) anyPod(workload string) peer {
	for _, p := range h.pods[workload] {
		return p
	}
	h.Fatalf("no pod of %s runs", workload)
	return peer{}
}
