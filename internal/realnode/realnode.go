//go:build linux

// Package realnode gives a test a cluster of one node on which pods really run, laid out as kubeadm does it.
//
//	func TestServe(t *testing.T) {
//		realnode.Run(t, realnode.Options{}, func(node *realnode.Node) { ... })
//	}
//
// The test runs a second time, as the first process of new network, mount, process, host name and cgroup
// namespaces. There it is on the node: it can reach pods by their addresses, listen on IP, and read and write
// ConfigDir. Nothing outside can be reached, nodes share nothing, and all ends with the test.
//
// It needs root, and on PATH: etcd, kubeadm, kubelet, kube-apiserver, kube-controller-manager, kube-scheduler,
// containerd, ctr, runc, ip, unshare and a static busybox. The CNI plugins must be in /usr/lib/cni or /opt/cni/bin.
package realnode

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// These are the same on every node, since each has namespaces of its own.
const (
	// Name and IP are the node's.
	Name = "node-1"
	IP   = "192.0.2.1"
	// PodCIDR is the range that BridgeNetwork hands out, and ServiceCIDR that of Services.
	PodCIDR     = "198.51.100.0/24"
	ServiceCIDR = "10.96.0.0/12"

	// ConfigDir holds kubeadm's pki folder and kubeconfig files, and Kubeconfig is the administrator's.
	ConfigDir  = "/etc/kubernetes"
	Kubeconfig = ConfigDir + "/super-admin.conf"
	// ManifestDir is where the kubelet looks for static pods.
	ManifestDir = ConfigDir + "/manifests"
	// CNIDir is where the container runtime looks for a network configuration.
	CNIDir = "/etc/cni/net.d"

	// BridgeNetwork is a network configuration that works on the node.
	BridgeNetwork = `{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "bridge", "isDefaultGateway": true,
"ipam": {"type": "host-local", "subnet": "` + PodCIDR + `"}}]}`

	// Busybox is an image that the node already has, with every applet in /bin.
	Busybox = "example.test/busybox:1"
)

// Options shape a node.
type Options struct {
	// NoNetwork leaves the node as a new cluster is: NotReady until a configuration appears in CNIDir, and with
	// no route to the kubernetes Service until RouteKubernetesService is called.
	NoNetwork bool
	// NoControllerManager leaves it to the test to run kube-controller-manager, as a static pod.
	NoControllerManager bool
}

// Node is a running node. Its methods fail the test that started it.
type Node struct {
	// Config and Client reach the cluster as its administrator. KUBECONFIG is set likewise.
	Config *rest.Config
	Client kubernetes.Interface

	t *testing.T
	// logDir is outside the node's own mounts, so that it can outlive a failed test.
	logDir string
	// exits delivers the name of each of the node's programs that has ended.
	exits chan string
}

const (
	// logDirVariable is set for the second run of a test.
	logDirVariable = "KEELSON_REALNODE_LOGS"
	// finishedFile shows that the second run reached the end of the body, and did not pass by matching no test.
	finishedFile = "finished"
)

// Run starts a node and calls body on it. Whatever the test does before calling Run is done twice, the
// second time with no network. A test may call Run only once, but parallel tests may each call it.
func Run(t *testing.T, options Options, body func(*Node)) {
	t.Helper()
	logDir := os.Getenv(logDirVariable)
	if logDir == "" || os.Getpid() != 1 {
		runAgain(t)
		return
	}
	node := &Node{t: t, logDir: logDir, exits: make(chan string, len(daemons))}
	t.Cleanup(node.reportFailure)
	node.must(isolate())
	node.boot(options)
	body(node)
	node.must(os.WriteFile(filepath.Join(logDir, finishedFile), nil, 0o600))
}

// runAgain runs this test alone in new namespaces. The kernel ends their other processes when it exits.
func runAgain(t *testing.T) {
	t.Helper()
	if err := checkMachine(); err != nil {
		t.Fatalf("this machine cannot run a real node:\n%v", err)
	}
	logDir, err := os.MkdirTemp("", "keelson-node-")
	if err != nil {
		t.Fatal(err)
	}
	groups, err := newCgroups(filepath.Base(logDir))
	defer func() {
		if err := groups.remove(); err != nil {
			t.Error(err)
		}
	}()
	if err != nil {
		t.Fatal(err)
	}

	cmd := groups.command(os.Args[0], testArgs(t)...)
	cmd.Env = append(os.Environ(), logDirVariable+"="+logDir, "KUBECONFIG="+Kubeconfig)
	cmd.Stdout = t.Output()
	cmd.Stderr = cmd.Stdout
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC,
		Pdeathsig:  syscall.SIGKILL,
	}
	// Linux sends the parent-death signal when the starting thread ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err = cmd.Run(); err == nil {
		_, err = os.Stat(filepath.Join(logDir, finishedFile))
	}
	if err != nil {
		t.Fatalf("on the node: %v; its logs are in %s", err, logDir)
	}
	if err := os.RemoveAll(logDir); err != nil {
		t.Error(err)
	}
}

func testArgs(t *testing.T) []string {
	levels := strings.Split(t.Name(), "/")
	for i, level := range levels {
		levels[i] = "^" + regexp.QuoteMeta(level) + "$"
	}
	args := []string{"-test.run=" + strings.Join(levels, "/")}
	if testing.Verbose() {
		args = append(args, "-test.v")
	}
	if deadline, set := t.Deadline(); set {
		// The second run times out first, so that its stacks are shown and this one cleans up.
		args = append(args, "-test.timeout="+(time.Until(deadline)*9/10).String())
	}
	return args
}

func checkMachine() error {
	var problems []error
	if os.Geteuid() != 0 {
		problems = append(problems, errors.New("it needs root"))
	}
	for _, program := range append([]string{"kubeadm", "ctr", "runc", "ip", "unshare", "busybox"}, daemons...) {
		_, err := exec.LookPath(program)
		problems = append(problems, err)
	}
	_, err := pluginDir()
	return errors.Join(append(problems, err)...)
}

func (n *Node) must(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}
