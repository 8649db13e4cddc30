//go:build linux

package realnode

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Node is a set of namespaces with a containerd and a kubelet.
type Node struct {
	Name, IP string

	cluster *Cluster
	// pid is that of the node's first process.
	pid int
}

// Path is where the test finds one of the node's files.
func (n *Node) Path(file string) string { return fmt.Sprintf("/proc/%d/root%s", n.pid, file) }

// Ready reports the node's Ready condition.
func (n *Node) Ready() (bool, error) {
	node, err := n.cluster.Client.CoreV1().Nodes().Get(n.cluster.t.Context(), n.Name, metav1.GetOptions{})
	return err == nil && slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	}), err
}

// Process finds a program that has an argument, among those on the node's own network.
func (n *Node) Process(program, argument string) (pid int, err error) {
	network, err := os.Readlink(fmt.Sprintf("/proc/%d/ns/net", n.pid))
	if err != nil {
		return 0, err
	}
	dirs, _ := filepath.Glob("/proc/[0-9]*") // The pattern is valid.
	for _, dir := range dirs {
		// The process may have ended.
		commandLine, _ := os.ReadFile(dir + "/cmdline")
		itsNetwork, _ := os.Readlink(dir + "/ns/net")
		argv := strings.Split(string(commandLine), "\x00")
		if itsNetwork == network && filepath.Base(argv[0]) == program && slices.Contains(argv, argument) {
			return strconv.Atoi(filepath.Base(dir))
		}
	}
	return 0, fmt.Errorf("no %s runs with %s on %s", program, argument, n.Name)
}

// Kubeadm runs kubeadm on the node, and returns what it printed.
func (n *Node) Kubeadm(args ...string) string {
	n.cluster.t.Helper()
	return n.cluster.output(n.command("kubeadm", args...))
}

func (n *Node) command(program string, args ...string) *exec.Cmd {
	return exec.Command("nsenter", append([]string{fmt.Sprint("--target=", n.pid), "--mount", "--net", "--uts", program}, args...)...)
}

// launchRuntime is called by the first process of a node.
func (c *Cluster) launchRuntime(name, address string) {
	c.must(syscall.Sethostname([]byte(name)))
	c.must(writeConfig(address))
	c.launch("containerd", "--config="+containerdConfig)
}

// register waits for a node's containerd, and gives it the cluster's images.
func (c *Cluster) register(n *Node) {
	c.Nodes = append(c.Nodes, n)
	c.Await("containerd on "+n.Name, func() error {
		_, err := output(n.command("ctr", "version"))
		return err
	})
	for _, archive := range c.images {
		n.load(archive)
	}
}
