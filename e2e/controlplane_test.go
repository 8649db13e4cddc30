//go:build linux && e2e

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	openshiftv1 "github.com/keelson-dev/keelson/api/openshift/v1"
	"github.com/keelson-dev/keelson/internal/kcm/kubeadm"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/pki"
	"github.com/keelson-dev/keelson/internal/realnode"
)

// TestThreeControlPlaneNodes follows a cluster that kubeadm made, with the operator installed in it.
func TestThreeControlPlaneNodes(t *testing.T) {
	t.Parallel()
	realnode.RunKubeadm(t, 3, func(cluster *realnode.Cluster) {
		w := newWorld(t, cluster)
		w.install("--image", operatorImage, "--timeout", "5m")
		w.rollBackBadFlag()
		w.rollOutGoodFlag()

		user := w.startCertificateUser()
		user.awaitSigners(1)
		w.rotateSigner(user)

		// Keelson leaves a rewritten manifest alone for a while, in which the node can join.
		rewritten, joining := w.Nodes[1], w.AddNode()
		user.presentTo(joining)
		joined := joining.Join()
		w.rewriteManifests(rewritten)
		w.copyClientCA(joining)
		joined()
		w.awaitSettings(rewritten)
		w.expectSameSigner(joining)
		user.awaitSigners(3)
		user.expectStrangerRefused()
	})
}

func (w *world) rollBackBadFlag() {
	manifests := func() (all string) {
		for _, node := range w.Nodes {
			all += w.managerManifest(node)
		}
		return all
	}
	before, history := manifests(), w.recordHistory()
	w.applyFlag(badFlag).end(1, "revision 1 was rolled back", "open /missing: no such file")
	w.must(contains(w.stored(managerObject), `"lastFailedReason":"OperandFailedFallback"`))
	w.expect("the manifests", manifests(), before)
	if nodes := history.restarts(2); nodes[0] != nodes[1] {
		w.t.Fatalf("the controller managers restarted on %v, want twice on one node", nodes)
	}
}

func (w *world) rollOutGoodFlag() {
	history := w.recordHistory()
	w.applyFlag(goodFlag).end(0)
	w.expect("the restarted nodes", fmt.Sprint(slices.Sorted(slices.Values(history.restarts(3)))), "[node-1 node-2 node-3]")
	w.must(w.allRun(kubeadm.ControllerManager, goodFlag))
	w.must(w.readyAt(2, 2, 2))
	w.must(contains(w.stored(managerObject), `"status":"False","type":"NodeInstallerDegraded"`))
}

func (w *world) rotateSigner(user *certificateUser) {
	clusterCA := w.read(w.Nodes[0], nodeDir.PKI()+"/ca.crt")
	w.applyFlag(goodFlag, withSigner...).end(0)
	user.awaitSigners(2)

	before := w.staticPods()
	w.start("certs", "rotate", kubeadm.SignerRef.Name, "--timeout", "10m").end(0)
	newest := user.awaitSigners(3)
	w.expect("the static pods after a rotation", w.staticPods(), before)
	w.start("certs").end(0, newest, " keelson\n")
	for _, node := range w.Nodes {
		w.expect("the cluster's CA on "+node.Name, w.read(node, nodeDir.PKI()+"/ca.crt"), clusterCA)
	}
}

// rewriteManifests has kubeadm write a node's manifests from the cluster's stored configuration, as an upgrade does.
func (w *world) rewriteManifests(node *realnode.Node) {
	const file = "/run/stored.yaml"
	config, err := w.Client.CoreV1().ConfigMaps(kubeadm.Namespace).Get(w.t.Context(), kubeadm.KubeadmConfigRef.Name, metav1.GetOptions{})
	w.must(err)
	w.must(os.WriteFile(node.Path(file), []byte(config.Data[kubeadm.ClusterConfigurationKey]), 0o600))
	node.Kubeadm("init", "phase", "control-plane", "all", "--config", file)
	if strings.Contains(w.managerManifest(node), goodFlag) {
		w.t.Fatal("kubeadm has not rewritten the manifest")
	}
}

// copyClientCA supplies the one file that kubeadm join does not copy. It comes late, to show that the new API
// server waits for it and refuses nobody meanwhile.
func (w *world) copyClientCA(node *realnode.Node) {
	w.Await("the new API server to miss its client CAs", func() error {
		var logs []byte
		for _, file := range must.Get(filepath.Glob(node.Path("/var/log/pods/*/kube-apiserver/*.log"))) {
			log, _ := os.ReadFile(file) // The kubelet removes old ones.
			logs = append(logs, log...)
		}
		return contains(string(logs), nodeDir.ClientCA()+": no such file")
	})
	w.Copy(w.Nodes[0].Path(nodeDir.ClientCA()), node.Path(nodeDir.ClientCA()))
}

// awaitSettings runs no command, so all is the operator's own doing.
func (w *world) awaitSettings(rewritten *realnode.Node) {
	w.Await("the settings to be laid over the rewritten manifest", func() error { return contains(w.managerManifest(rewritten), goodFlag) })
	w.Await("every node to run with the settings", func() error {
		return errors.Join(w.allRun(kubeadm.ControllerManager, goodFlag), w.allRun(kubeadm.ControllerManager, signerFlag),
			w.allRun(kubeadm.APIServer, trustFlag), w.readyAt(3, 3, 3, 3))
	})
}

// expectSameSigner checks that a node's controller manager has the newest signer, and its kubelet a certificate from that.
func (w *world) expectSameSigner(node *realnode.Node) {
	signer := w.read(w.Nodes[0], nodeDir.Signer())
	if w.read(node, nodeDir.Signer()) != signer {
		w.t.Fatal(node.Name, "has another signer")
	}
	files := must.Get(filepath.Glob(node.Path("/var/lib/kubelet/pki/kubelet-client-[0-9]*.pem")))
	w.expect("the number of the kubelet's certificates", fmt.Sprint(len(files)), "1")
	kubelet := pki.Pair{Cert: must.Get(os.ReadFile(files[0]))}
	w.must(kubelet.Leaf().CheckSignatureFrom(pki.Pair{Cert: []byte(signer)}.Leaf()))
}

func (w *world) allRun(program, flag string) error {
	for _, node := range w.Nodes {
		if _, err := node.Process(program, flag); err != nil {
			return err
		}
	}
	return nil
}

// staticPods identifies the manifests that the kubelets run.
func (w *world) staticPods() (identities string) {
	pods, err := w.Client.CoreV1().Pods(kubeadm.Namespace).List(w.t.Context(), metav1.ListOptions{LabelSelector: "tier=control-plane"})
	w.must(err)
	w.expect("the number of static pods", fmt.Sprint(len(pods.Items)), fmt.Sprint(3*len(w.Nodes)))
	for _, pod := range pods.Items {
		identities += fmt.Sprintln(pod.Name, pod.UID)
	}
	return identities
}

// readyAt passes if the KubeControllerManager is ready, and its nodes have the given revisions.
func (w *world) readyAt(revisions ...int32) error {
	var manager openshiftv1.KubeControllerManager
	text, err := w.Client.Discovery().RESTClient().Get().AbsPath(managerObject).DoRaw(w.t.Context())
	if err != nil {
		return err
	}
	w.must(json.Unmarshal(text, &manager))
	var current []int32
	for _, node := range manager.Status.NodeStatuses {
		current = append(current, node.CurrentRevision)
	}
	ready := slices.ContainsFunc(manager.Status.Conditions, func(c openshiftv1.OperatorCondition) bool {
		return c.Type == "Ready" && c.Status == openshiftv1.ConditionTrue
	})
	if !ready || !slices.Equal(current, revisions) {
		return fmt.Errorf("it is not ready at the revisions %v: %s", revisions, text)
	}
	return nil
}
