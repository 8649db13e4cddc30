//go:build linux

package realnode

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// nodeVariable holds a name and an address, in a run of the test that only serves as a node's first process.
const nodeVariable = "KEELSON_REALNODE_NODE"

var controlPlane = []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler"}

// RunKubeadm calls body on a cluster that kubeadm init and kubeadm join have made, with the given number of
// control-plane nodes. Each has namespaces of its own inside the test's, which holds etcd and a load balancer and
// sees the nodes' processes. There is no pod network, kube-proxy or DNS, so the nodes are not Ready.
func RunKubeadm(t *testing.T, nodes int, body func(*Cluster)) {
	t.Helper()
	run(t, func(c *Cluster) {
		if name, address, isNode := strings.Cut(os.Getenv(nodeVariable), " "); isNode {
			c.serveAsNode(name, address)
		}
		c.bootWithKubeadm(nodes)
		body(c)
	})
}

func (c *Cluster) bootWithKubeadm(nodes int) {
	c.must(createBridge())
	c.launchEtcd()
	c.proxy(IP+apiPort, c.balancer.pick)
	version, err := kubernetesVersion()
	c.must(err)
	c.importBusybox()
	for _, program := range controlPlane {
		c.importProgram(registry+"/"+program+":"+version, program)
	}

	first := c.AddNode()
	initialized := first.startKubeadm("init", "--config", kubeadmConfig, "--upload-certs")
	for range nodes - 1 {
		c.AddNode()
	}
	initialized()
	join := first.Kubeadm("token", "create", "--print-join-command", "--certificate-key", certificateKey)
	c.joinArgs = strings.Fields(strings.TrimPrefix(join, "kubeadm") + " --patches " + patchDir)
	c.Copy(first.Path(adminKubeconfig), adminKubeconfig)
	c.connect()
	c.awaitControllers()

	var joins []func()
	for _, node := range c.Nodes[1:] {
		joins = append(joins, node.Join())
	}
	for _, joined := range joins {
		joined()
	}
}

// AddNode starts a node that has yet to join the cluster of RunKubeadm.
func (c *Cluster) AddNode() *Node {
	c.t.Helper()
	number := len(c.Nodes) + 1
	n := &Node{Name: fmt.Sprint("node-", number), IP: fmt.Sprint("192.0.2.", 10+number), cluster: c}
	groups, err := newCgroups(n.Name) // They are removed with the test's own, in which they nest.
	c.must(err)
	logDir := filepath.Join(c.logDir, n.Name)
	c.must(os.Mkdir(logDir, 0o755))
	cmd := isolatedTest(c.t, groups, logDir)
	cmd.Env = append(cmd.Env, nodeVariable+"="+n.Name+" "+n.IP)
	c.supervise(n.Name, cmd)
	n.pid = cmd.Process.Pid
	c.must(n.attachToBridge())
	c.balancer.add(n.IP + apiPort)
	c.register(n)
	return n
}

// Join starts kubeadm join --control-plane, and returns a function that waits for its success.
func (n *Node) Join() (wait func()) { return n.startKubeadm(n.cluster.joinArgs...) }

// startKubeadm skips the preflight checks, which want a whole machine, a newer etcd and a registry.
func (n *Node) startKubeadm(args ...string) (wait func()) {
	c, name := n.cluster, filepath.Join(n.Name, "kubeadm")
	cmd := n.command("kubeadm", append(slices.Clip(args), "--skip-phases=preflight")...)
	c.start(name, cmd)
	return func() {
		c.t.Helper()
		if err := cmd.Wait(); err != nil {
			c.t.Fatalf("kubeadm %s on %s: %v\n%s", args[0], n.Name, err, tail(c.logOf(name)))
		}
	}
}

// serveAsNode does the work of a node's init system, and never returns.
func (c *Cluster) serveAsNode(name, address string) {
	c.launchRuntime(name, address)
	const config, flagsFile = kubeletDir + "/config.yaml", kubeletDir + "/kubeadm-flags.env"
	var flags string
	c.Await("kubeadm to configure the kubelet", func() error {
		// One that is empty is still being written.
		text, _ := os.ReadFile(config)
		variable, _ := os.ReadFile(flagsFile)
		if len(text) == 0 || len(variable) == 0 {
			return fmt.Errorf("it has not written both %s and %s", config, flagsFile)
		}
		_, flags, _ = strings.Cut(strings.ReplaceAll(string(variable), `"`, ""), "=")
		return nil
	})
	c.launch("kubelet", append(strings.Fields(flags), "--config="+config, "--config-dir="+filepath.Dir(kubeletConfig), "--node-ip="+address,
		"--kubeconfig="+ConfigDir+"/kubelet.conf", "--bootstrap-kubeconfig="+ConfigDir+"/bootstrap-kubelet.conf")...)
	program := <-c.exits
	c.t.Fatalf("%s ended:\n%s", program, tail(c.logOf(program)))
}
