//go:build linux && e2e

package e2e

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/keelson-dev/keelson/internal/kcm/kubeadm"
	"github.com/keelson-dev/keelson/internal/realnode"
)

const (
	nodeDir       = kubeadm.Dir(realnode.ConfigDir)
	managerObject = "/apis/operator.openshift.io/v1/kubecontrollermanagers/cluster"
	goodFlag      = "--terminated-pod-gc-threshold=100"
	// badFlag names a file that is read only after the point at which a trial ends.
	badFlag = "--client-ca-file=/missing"
)

var (
	// With no delay, only the proof against each API server stands between publishing a signer and signing with it.
	withSigner = []string{`keelson.dev/rotate-csr-signer: "true"`, "keelson.dev/csr-signer-delay: 0s"}
	// With the signer, an API server gets trustFlag, and a controller manager signerFlag among others.
	trustFlag  = "--client-ca-file=" + nodeDir.ClientCA()
	signerFlag = "--cluster-signing-kubelet-client-cert-file=" + nodeDir.Signer()
)

// TestOneControlPlaneNode has no operator and no spare controller manager, so only the installer guards the cluster.
func TestOneControlPlaneNode(t *testing.T) {
	t.Parallel()
	realnode.RunKubeadm(t, 1, func(cluster *realnode.Cluster) {
		w, node := newWorld(t, cluster), cluster.Nodes[0]
		w.applyFlag(goodFlag).end(0)
		running, err := node.Process(kubeadm.ControllerManager, goodFlag)
		w.must(err)
		good := w.managerManifest(node)

		w.applyFlag("--no-such-flag=1").end(1, "nothing was changed", "unknown flag: --no-such-flag")
		w.must(syscall.Kill(running, 0))

		w.killHalfWay(node)
		w.Await("the rollback, with neither an operator nor a controller manager", func() error { return contains(w.managerManifest(node), goodFlag) })
		w.applyFlag(badFlag).end(1, "revision 3 was rolled back")
		w.must(contains(w.stored(managerObject), `"currentRevision":1`, `"lastFailedRevision":3`, "open /missing: no such file"))
		w.expect("the manifest", w.managerManifest(node), good)
		_, err = node.Process(kubeadm.ControllerManager, goodFlag)
		w.must(err)

		w.turnSignerOnAlone(node)
	})
}

// turnSignerOnAlone restarts the only API server, which may outlast the command's lease.
func (w *world) turnSignerOnAlone(node *realnode.Node) {
	user := w.startCertificateUser()
	user.awaitSigners(1)
	apply := w.applyFlag(goodFlag, withSigner...)
	if err := apply.Wait(); err != nil {
		apply.end(1, "lost the lease")
		w.Await("the new API server", func() error {
			_, err := node.Process(kubeadm.APIServer, trustFlag)
			return errors.Join(err, w.Client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(w.t.Context()).Error())
		})
		w.applyFlag(goodFlag, withSigner...).end(0)
	}
	user.awaitSigners(2)
}

// killHalfWay kills the command and the installer, between the change of the manifest and the verdict on it.
func (w *world) killHalfWay(node *realnode.Node) {
	apply := w.applyFlag(badFlag)
	var installer int
	w.Await("the installer", func() (err error) {
		installer, err = node.Process("keelson", kubeadm.InstallerCommand)
		return err
	})
	w.must(apply.Process.Kill())
	apply.end(-1)
	w.Await("the changed manifest", func() error { return contains(w.managerManifest(node), badFlag) })
	w.must(syscall.Kill(installer, syscall.SIGKILL))
	w.must(contains(w.managerManifest(node), badFlag))
}

func (w *world) read(node *realnode.Node, file string) string {
	w.t.Helper()
	text, err := os.ReadFile(node.Path(file))
	w.must(err)
	return string(text)
}

func (w *world) managerManifest(node *realnode.Node) string {
	return w.read(node, nodeDir.Manifest(kubeadm.ControllerManager))
}

// applyFlag takes further annotations in YAML's flow style.
func (w *world) applyFlag(flag string, annotations ...string) *command {
	name, value, _ := strings.Cut(strings.TrimPrefix(flag, "--"), "=")
	file := "/run/controller-manager.yaml"
	w.must(os.WriteFile(file, fmt.Appendf(nil, `apiVersion: operator.openshift.io/v1
kind: KubeControllerManager
metadata:
  name: cluster
  annotations: {keelson.dev/installer-image: %q, keelson.dev/soak: 1s, %s}
spec:
  unsupportedConfigOverrides: {extendedArguments: {%s: [%q]}}`, operatorImage, strings.Join(annotations, ", "), name, value), 0o600))
	return w.start("apply", "-f", file, "--timeout", "10m")
}
