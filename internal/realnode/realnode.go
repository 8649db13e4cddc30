//go:build linux

// Package realnode gives a test a cluster on which pods really run.
//
//	func TestServe(t *testing.T) {
//		realnode.Run(t, func(cluster *realnode.Cluster) { ... })
//	}
//
// The test runs a second time, as the first process of new network, mount, process, host name and cgroup
// namespaces. Nothing outside can be reached, clusters share nothing, and all ends with the test. So whatever a
// test does before it calls Run or RunKubeadm is repeated with no network, and it may call only one of them, once.
//
// It needs root, and on PATH: etcd, kubeadm, kubelet, kube-apiserver, kube-controller-manager, kube-scheduler,
// containerd, ctr, runc, ip, unshare, nsenter and a static busybox. The CNI plugins must be in /usr/lib/cni or
// /opt/cni/bin.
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
)

// These are the same in every cluster, since each has namespaces of its own.
const (
	// Name is the first node's.
	Name = "node-1"
	// IP is the test's own address, where the cluster's API is served too.
	IP = "192.0.2.1"

	// ConfigDir holds a node's pki folder and kubeconfig files, and ManifestDir its static pods.
	ConfigDir   = "/etc/kubernetes"
	ManifestDir = ConfigDir + "/manifests"
)

const (
	// logDirVariable is set for every run of a test but the first.
	logDirVariable = "KEELSON_REALNODE_LOGS"
	// finishedFile shows that the second run reached the end of the body, and did not pass by matching no test.
	finishedFile = "finished"
)

// run calls body in the second run of the test.
func run(t *testing.T, body func(*Cluster)) {
	t.Helper()
	logDir := os.Getenv(logDirVariable)
	if logDir == "" || os.Getpid() != 1 {
		runAgain(t)
		return
	}
	c := &Cluster{t: t, logDir: logDir, exits: make(chan string, 1)}
	t.Cleanup(c.reportFailure)
	c.must(isolate())
	body(c)
	c.must(os.WriteFile(filepath.Join(logDir, finishedFile), nil, 0o600))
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

	cmd := isolatedTest(t, groups, logDir)
	cmd.Stdout = t.Output()
	cmd.Stderr = cmd.Stdout
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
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

// isolatedTest is a command that runs this test alone, in new namespaces and in the given control groups.
func isolatedTest(t *testing.T, groups cgroups, logDir string) *exec.Cmd {
	cmd := groups.command(os.Args[0], testArgs(t)...)
	cmd.Env = append(os.Environ(), logDirVariable+"="+logDir, "KUBECONFIG="+adminKubeconfig)
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC,
	}
	return cmd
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
	for _, program := range append([]string{"etcd", "kubeadm", "kubelet", "containerd", "ctr", "runc", "ip", "unshare", "nsenter", "busybox"}, controlPlane...) {
		_, err := exec.LookPath(program)
		problems = append(problems, err)
	}
	_, err := pluginDir()
	return errors.Join(append(problems, err)...)
}
