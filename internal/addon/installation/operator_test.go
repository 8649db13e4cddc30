package installation_test

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/sandbox"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

func TestUnderAnOperator(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Operator("--apis", "installation")
	edit := func(spec string) {
		s.Create(installation(spec))
		s.status.Await(keelsontest.Condition("Available", "observedGeneration"), s.installation.Field("{.metadata.generation}"))
	}
	const pool = "calicoNetwork: {ipPools: [{name: a, cidr: 10.1.0.0/16}]}, "

	step(t, "an invalid Installation makes nothing but its status", func() {
		edit("calicoNetwork: {ipPools: [{cidr: 10.0.0.0/16, blockSize: 8}]}")
		s.status.Expect(degradedReason, "InvalidConfigurationError")
		s.pools.AwaitContains(message("Degraded"), "spec.calicoNetwork.ipPools[0].blockSize")
		s.Object("v1", "Namespace", "tigera-operator").ExpectAbsent()
		s.namespace.ExpectAbsent()
		edit("typhaDeployment: {spec: {template: {spec: {affinity: {nodeAffinity: 7}}}}}")
		s.installation.AwaitContains(message("Degraded"), "nodeAffinity")
	})
	step(t, "without a pool it waits", func() {
		edit("calicoNetwork: {ipPools: []}")
		s.status.AwaitContains(message("Progressing"), "waits for an enabled IPPool")
		s.namespace.ExpectAbsent()
		edit(pool)
		s.status.Await(is("Available"), "True")
		s.installation.Expect(is("Ready"), "True")
	})
	step(t, "TigeraStatus follows all four workloads", func() {
		for _, name := range []string{"calico-node", "calico-typha", "calico-kube-controllers", "csi-node-driver"} {
			pod := s.podOf(t, name)
			pod.Patch(`{"metadata":{"labels":{"` + sandbox.SimulateLabel + `":"crash-loop"}}}`)
			s.status.AwaitContains(message("Degraded"), "calico-system/"+name)
			s.status.Expect(degradedReason+is("Available"), "PodFailureFalse")
			pod.Delete()
			s.status.Await(is("Available"), "True")
		}
	})
	step(t, "edits are undone, whoever makes them, unless the object asks not to be updated", func() {
		s.typha.PatchAs("an-autoscaler", `{"spec":{"replicas":1}}`)
		s.typha.Await("{.spec.replicas}", "2")
		s.status.Delete()
		s.status.Await(is("Available"), "True")
		before := s.rights.UID()
		s.rights.Delete()
		sandboxtest.Eventually(t, func() error {
			if uid := s.rights.Field("{.metadata.uid}"); uid == "" || uid == before {
				return fmt.Errorf("%s has not been made again", s.rights)
			}
			return nil
		})
		s.csi.Patch(`{"metadata":{"annotations":{"unsupported.operator.tigera.io/ignore":"true"}}}`)
		edit(pool + "imagePullPolicy: Never")
		s.controllers.Await("{..imagePullPolicy}", "Never")
		s.installation.AwaitContains(message("Warning"), "csi-node-driver is not updated")
		s.csi.Expect("{..imagePullPolicy}", "IfNotPresent IfNotPresent")
		if said := s.OK("status", "-o", "json").Stdout; !strings.Contains(said, `"drifted"`) {
			t.Errorf("status does not tell of the change that waits:\n%s", said)
		}
	})
	step(t, "a broken pair of the user's is reported and not overwritten", func() {
		s.secret("node-certs").Patch(`{"stringData":{"tls.crt":"mine"}}`)
		s.status.Await(degradedReason, "CertificateError")
		s.secret("node-certs").Expect(`{.data.tls\.crt}`, "bWluZQ==")
		s.secret("node-certs").Delete()
		s.status.Await(is("Available"), "True")
	})
	step(t, "a pool that is dropped is deleted, and eBPF stops kube-proxy", func() {
		s.Create(kubeProxy + apiEndpoints)
		selector, proxy := "{.spec.template.spec.nodeSelector}", s.Object("apps/v1", "DaemonSet", "kube-system/kube-proxy")
		const network = "calicoNetwork: {kubeProxyManagement: Enabled, ipPools: [{name: b, cidr: 10.2.0.0/16}], "
		edit(network + "linuxDataplane: BPF, bpfNetworkBootstrap: Enabled}")
		s.Object(calicoAPI, "IPPool", "a").AwaitAbsent()
		proxy.AwaitContains(selector, "disable-kube-proxy")
		s.felix.Expect("{.spec.bpfEnabled}", "true")
		s.node.Expect(`{..env[?(@.name=="KUBERNETES_APISERVER_ENDPOINTS")].value}`, "192.0.2.1:6443")
		edit(network + "}")
		proxy.Await(selector, "")
		proxy.Delete()
	})
	step(t, "an invalid Installation is removed in order, even in the foreground", func() {
		s.status.Await(is("Available"), "True")
		pod := s.podOf(t, "calico-kube-controllers")
		pod.Patch(`{"metadata":{"finalizers":["example.com/slow"]}}`)
		edit("flexVolumePath: relative")
		s.deleteInstallation(t, metav1.DeletePropagationForeground)
		s.status.AwaitContains(message("Progressing"), "calico-kube-controllers")
		s.rights.Expect("{.metadata.finalizers[*]}", "tigera.io/cni-protector")
		pod.Patch(`{"metadata":{"finalizers":null}}`)
		s.installation.AwaitAbsent()
		s.rights.ExpectAbsent()
		s.status.ExpectAbsent()
		s.Object(calicoAPI, "IPPool", "b").UID()
		s.felix.UID()
	})
}

func TestTyphaFollowsTheNodes(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Operator("--apis", "installation")
	// The DaemonSets stay on the first nodes, since hundreds of pods would only slow the test down.
	s.Create(installation(`kubeletVolumePluginPath: None,
  calicoNodeDaemonSet: {spec: {template: {spec: {nodeSelector: {node-role.kubernetes.io/control-plane: ""}}}}}`))
	s.status.Await(is("Available"), "True")
	s.typha.Expect("{.spec.replicas}", "2")

	nodes := s.Cluster.Client.CoreV1().Nodes()
	_, err := nodes.Patch(t.Context(), "node-3", types.MergePatchType, []byte(`{"spec":{"unschedulable":true}}`), metav1.PatchOptions{})
	must.Succeed(t, err)
	s.typha.Await("{.spec.replicas}", "1")

	model, err := nodes.Get(t.Context(), "node-2", metav1.GetOptions{})
	must.Succeed(t, err)
	var group errgroup.Group
	group.SetLimit(8)
	for i := 4; i <= 300; i++ {
		group.Go(func() error {
			status := *model.Status.DeepCopy()
			status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: fmt.Sprintf("198.18.%d.%d", i/250+1, i%250+1)}}
			_, err := nodes.Create(t.Context(), &corev1.Node{
				ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("node-", i), Labels: model.Labels},
				Status:     status,
			}, metav1.CreateOptions{})
			return err
		})
	}
	must.Succeed(t, group.Wait())
	s.typha.Await("{.spec.replicas} {.status.readyReplicas}", "3 3")
	s.status.Await(is("Available"), "True")
}

func (s *site) podOf(t *testing.T, workload string) keelsontest.Object {
	pods, err := s.Cluster.Client.CoreV1().Pods("calico-system").List(t.Context(), metav1.ListOptions{LabelSelector: "k8s-app=" + workload})
	must.Succeed(t, err)
	return s.Object("v1", "Pod", "calico-system/"+pods.Items[0].Name)
}

const kubeProxy = `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: kube-proxy, namespace: kube-system}
spec:
  selector: {matchLabels: {app: proxy}}
  template:
    metadata: {labels: {app: proxy}}
    spec: {hostNetwork: true, containers: [{name: proxy, image: proxy}]}
`

// apiEndpoints stands in for the slice that a sandbox lacks, since its server listens on loopback.
const apiEndpoints = `---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: api, namespace: default, labels: {kubernetes.io/service-name: kubernetes}}
addressType: IPv4
endpoints: [{addresses: [192.0.2.1], conditions: {ready: true}}]
ports: [{name: https, port: 6443}]
`
