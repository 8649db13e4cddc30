//go:build linux && e2e

package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/keelson-dev/keelson/internal/kcm/kubeadm"
	"github.com/keelson-dev/keelson/internal/realnode"
)

const (
	managerManifest = realnode.ManifestDir + "/kube-controller-manager.yaml"
	managerObject   = "/apis/operator.openshift.io/v1/kubecontrollermanagers/cluster"
	goodFlag        = "--terminated-pod-gc-threshold=100"
)

// TestControllerManager changes the flags of the static pod that kubeadm wrote, on the cluster's only node.
func TestControllerManager(t *testing.T) {
	t.Parallel()
	realnode.Run(t, realnode.Options{NoControllerManager: true}, func(node *realnode.Node) {
		w := newWorld(t, node)
		w.startControllerManager()

		w.applyFlag(goodFlag).end(0)
		w.must(contains(w.stored(managerObject), `"currentRevision":1`))
		running, err := processWith(kubeadm.ControllerManager, goodFlag)
		w.must(err)
		good := w.managerManifest()
		expectGood := func() {
			t.Helper()
			w.expect("the manifest", w.managerManifest(), good)
			_, err := processWith(kubeadm.ControllerManager, goodFlag)
			w.must(err)
		}

		w.applyFlag("--no-such-flag=1").end(1, "nothing was changed", "unknown flag: --no-such-flag")
		w.must(syscall.Kill(running, 0))
		expectGood()

		// The file is read only after the point at which a trial ends.
		w.applyFlag("--client-ca-file=/missing-1").end(1, "revision 3 was rolled back")
		w.must(contains(w.stored(managerObject), `"lastFailedReason":"OperandFailedFallback"`, "open /missing-1: no such file"))
		expectGood()

		w.killHalfWay("--client-ca-file=/missing-2")
		w.Await("the rollback, with neither an operator nor a controller manager", func() error { return contains(w.managerManifest(), goodFlag) })
		w.applyFlag("--client-ca-file=/missing-2").end(1, "revision 4 was rolled back")
		w.must(contains(w.stored(managerObject), `"currentRevision":1`, `"lastFailedRevision":4`, "open /missing-2: no such file"))
		expectGood()
	})
}

func (w *world) startControllerManager() {
	server, err := w.Client.Discovery().ServerVersion()
	w.must(err)
	release := "v" + version.MustParseGeneric(server.GitVersion).String()
	w.ImportProgram("example.test/kube-controller-manager:"+release, kubeadm.ControllerManager)
	// The kubelet would create the plugins' usual folder on the machine. A short lease shortens each restart.
	output, err := exec.Command("kubeadm", "init", "phase", "control-plane", "controller-manager", "--image-repository=example.test", "--kubernetes-version="+release,
		"--controller-manager-extra-args=flex-volume-plugin-dir=/run/volume-plugins,kube-api-qps=500,kube-api-burst=1000,"+
			"leader-elect-lease-duration=7s,leader-elect-renew-deadline=6s,leader-elect-retry-period=1s").CombinedOutput()
	if err != nil {
		w.t.Fatalf("kubeadm: %v\n%s", err, output)
	}
	w.Await("the controller manager to work", func() error {
		return w.Client.CoreV1().RESTClient().Get().Namespace(kubeadm.Namespace).Resource("configmaps").Name("kube-root-ca.crt").Do(w.t.Context()).Error()
	})
}

func (w *world) managerManifest() string {
	text, err := os.ReadFile(managerManifest)
	w.must(err)
	return string(text)
}

func (w *world) applyFlag(flag string) *command {
	name, value, _ := strings.Cut(strings.TrimPrefix(flag, "--"), "=")
	file := "/run/controller-manager.yaml"
	w.must(os.WriteFile(file, fmt.Appendf(nil, `apiVersion: operator.openshift.io/v1
kind: KubeControllerManager
metadata:
  name: cluster
  annotations: {keelson.dev/installer-image: %q, keelson.dev/soak: 1s}
spec:
  unsupportedConfigOverrides: {extendedArguments: {%s: [%q]}}`, operatorImage, name, value), 0o600))
	return w.start("apply", "-f", file, "--timeout", "3m")
}

// killHalfWay kills the command and the installer, between the change of the manifest and the verdict on it.
func (w *world) killHalfWay(flag string) {
	apply := w.applyFlag(flag)
	var installer int
	w.Await("the installer", func() (err error) {
		installer, err = processWith("keelson", kubeadm.InstallerCommand)
		return err
	})
	w.must(apply.Process.Kill())
	apply.end(-1)
	w.Await("the changed manifest", func() error { return contains(w.managerManifest(), flag) })
	w.must(syscall.Kill(installer, syscall.SIGKILL))
	w.must(contains(w.managerManifest(), flag))
}

// processWith finds a program that has an argument. The test sees no processes but those of its node.
func processWith(program, argument string) (pid int, err error) {
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range files {
		text, _ := os.ReadFile(file) // It may have ended.
		if name, rest, _ := strings.Cut(string(text), "\x00"); filepath.Base(name) == program && strings.Contains("\x00"+rest, "\x00"+argument+"\x00") {
			return strconv.Atoi(filepath.Base(filepath.Dir(file)))
		}
	}
	return 0, errors.New("no " + program + " runs with " + argument)
}
