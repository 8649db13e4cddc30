//go:build linux

package realnode

import (
	"os"
	"path/filepath"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Run calls body on a cluster of one node, whose control plane runs as plain processes, since that starts soonest.
// The test is on the node: it can reach pods by their addresses, and they can reach it on IP.
//
// As in a new cluster, the node is not Ready until a network configuration appears in /etc/cni/net.d, and there is
// no route to the kubernetes Service until RouteKubernetesService is called.
func Run(t *testing.T, body func(*Cluster)) {
	t.Helper()
	run(t, func(c *Cluster) {
		c.bootSingleNode()
		body(c)
	})
}

func (c *Cluster) bootSingleNode() {
	ctx, node := c.t.Context(), &Node{Name: Name, IP: IP, cluster: c, pid: os.Getpid()}
	c.must(createBridge())
	c.launchEtcd()
	c.launchRuntime(Name, IP)
	for _, phase := range []string{"certs", "kubeconfig"} {
		node.Kubeadm("init", "phase", phase, "all", "--config", kubeadmConfig)
	}
	c.launch("kube-apiserver", apiServerArgs()...)
	c.connect()
	c.register(node)
	c.importBusybox()
	c.Await("the API server", func() error {
		return c.Client.Discovery().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
	})

	controller := []string{"--kubeconfig=" + adminKubeconfig, "--leader-elect=false", "--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=1000"}
	c.launch("kube-scheduler", controller...)
	c.launch("kubelet", "--config="+kubeletConfig, "--kubeconfig="+ConfigDir+"/kubelet.conf", "--node-ip="+IP)
	c.launch("kube-controller-manager", append(controller, "--root-ca-file="+pki("ca.crt"),
		"--service-account-private-key-file="+pki("sa.key"), "--flex-volume-plugin-dir="+stateDir+"/volume-plugins")...)
	c.awaitControllers()
	// The kubelet may not set this label itself. It has no value, as with kubeadm.
	c.Await("the node", func() error {
		_, err := c.Client.CoreV1().Nodes().Patch(ctx, Name, "application/merge-patch+json",
			[]byte(`{"metadata":{"labels":{"node-role.kubernetes.io/control-plane":""}}}`), metav1.PatchOptions{})
		return err
	})
}

func pki(name string) string { return filepath.Join(ConfigDir, "pki", name) }

func apiServerArgs() []string {
	return []string{
		"--etcd-servers=" + etcdURL,
		"--advertise-address=" + IP,
		"--service-cluster-ip-range=" + serviceCIDR,
		"--authorization-mode=Node,RBAC",
		"--allow-privileged",
		"--client-ca-file=" + pki("ca.crt"),
		"--tls-cert-file=" + pki("apiserver.crt"),
		"--tls-private-key-file=" + pki("apiserver.key"),
		"--kubelet-client-certificate=" + pki("apiserver-kubelet-client.crt"),
		"--kubelet-client-key=" + pki("apiserver-kubelet-client.key"),
		"--kubelet-preferred-address-types=InternalIP",
		"--requestheader-client-ca-file=" + pki("front-proxy-ca.crt"),
		"--requestheader-allowed-names=front-proxy-client",
		"--requestheader-username-headers=X-Remote-User",
		"--service-account-issuer=https://kubernetes.default.svc.cluster.local",
		"--service-account-key-file=" + pki("sa.pub"),
		"--service-account-signing-key-file=" + pki("sa.key"),
		// An etcd before 3.4.31 cannot serve streaming lists, and clients stall unless they are refused outright.
		"--feature-gates=WatchList=false",
	}
}
