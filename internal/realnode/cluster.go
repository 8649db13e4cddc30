//go:build linux

package realnode

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

const (
	// patience is far above what any step takes, for machines that are busy.
	patience        = 5 * time.Minute
	adminKubeconfig = ConfigDir + "/super-admin.conf"
)

// Cluster is a running cluster. Its methods, and those of its nodes, fail the test that started it.
type Cluster struct {
	// Config and Client reach the cluster as its administrator. KUBECONFIG is set likewise.
	Config *rest.Config
	Client kubernetes.Interface
	// Nodes includes those that have yet to join.
	Nodes []*Node

	t *testing.T
	// logDir is outside the private mounts, so that it can outlive a failed test.
	logDir string
	// exits delivers the name of each launched program that has ended.
	exits chan string
	// images holds the archives that every node gets.
	images   [][]byte
	balancer balancer
	// joinArgs make kubeadm add a control-plane node.
	joinArgs []string
}

// Await repeats a check until it passes. It fails the test if that takes minutes, or one of the cluster's programs ends.
func (c *Cluster) Await(what string, check func() error) {
	c.t.Helper()
	overdue := time.After(patience)
	for err := check(); err != nil; err = check() {
		select {
		case name := <-c.exits:
			c.t.Fatalf("%s ended while waiting for %s:\n%s", name, what, tail(c.logOf(name)))
		case <-overdue:
			c.t.Fatalf("waited %s for %s: %v", patience, what, err)
		case <-time.After(200 * time.Millisecond):
		}
	}
}

func (c *Cluster) connect() {
	var err error
	c.Config, err = clientcmd.BuildConfigFromFlags("", adminKubeconfig)
	c.must(err)
	c.Config.QPS = -1
	c.Client, err = kubernetes.NewForConfig(c.Config)
	c.must(err)
}

func (c *Cluster) awaitControllers() {
	c.Await("the default service account", func() error {
		_, err := c.Client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(c.t.Context(), "default", metav1.GetOptions{})
		return err
	})
}

// launch starts a program beside this process, which it is to outlast.
func (c *Cluster) launch(program string, args ...string) {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = stateDir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + stateDir, "GOGC=200"}
	c.supervise(program, cmd)
}

func (c *Cluster) supervise(name string, cmd *exec.Cmd) {
	c.start(name, cmd)
	go func() {
		_ = cmd.Wait() // Any exit is a failure, and its log says why.
		c.exits <- name
	}()
}

// start sends a command's output to the log of the given name.
func (c *Cluster) start(name string, cmd *exec.Cmd) {
	log, err := os.Create(c.logOf(name))
	c.must(err)
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	c.must(cmd.Start())
}

func (c *Cluster) logOf(name string) string { return filepath.Join(c.logDir, name+".log") }

func (c *Cluster) launchEtcd() {
	c.launch("etcd", "--data-dir="+stateDir+"/etcd", "--listen-client-urls="+etcdURL, "--advertise-client-urls="+etcdURL)
}

// Copy copies a file, and makes its folder if need be. Node.Path gives the paths on nodes.
func (c *Cluster) Copy(from, to string) {
	c.t.Helper()
	content, err := os.ReadFile(from)
	c.must(err)
	c.must(writeFile(to, content))
}

// reportFailure shows the end of each container's log, and keeps them all beside the nodes' own.
func (c *Cluster) reportFailure() {
	if !c.t.Failed() {
		return
	}
	for _, node := range c.Nodes {
		podLogs := node.Path("/var/log/pods")
		logs, _ := filepath.Glob(podLogs + "/*/*/*.log")
		if len(logs) == 0 {
			continue
		}
		for _, log := range logs {
			c.t.Logf("on %s, %s ends with:\n%s", node.Name, strings.TrimPrefix(log, podLogs+"/"), tail(log))
		}
		if err := os.CopyFS(filepath.Join(c.logDir, node.Name, "pods"), os.DirFS(podLogs)); err != nil {
			c.t.Log("keep the pods' logs:", err)
		}
	}
}

func tail(path string) string {
	content, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	lines := strings.Split(strings.TrimSpace(string(content)), "\n")
	return strings.Join(lines[max(0, len(lines)-15):], "\n")
}

func (c *Cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *Cluster) output(cmd *exec.Cmd) string {
	c.t.Helper()
	printed, err := output(cmd)
	c.must(err)
	return printed
}
