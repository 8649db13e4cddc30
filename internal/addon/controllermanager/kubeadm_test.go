package controllermanager_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	coordinationv1 "k8s.io/client-go/applyconfigurations/coordination/v1"

	"github.com/keelson-dev/keelson/internal/kcm/kubeadm"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

// controlPlane has no kubelets: the test plays the installers.
const controlPlane = `{apiVersion: v1, kind: Node, metadata: {name: a, labels: {node-role.kubernetes.io/control-plane: ""}}}
---
{apiVersion: v1, kind: Node, metadata: {name: b, labels: {node-role.kubernetes.io/control-plane: ""}}}
---
{apiVersion: v1, kind: Node, metadata: {name: c, labels: {node-role.kubernetes.io/control-plane: ""}}}
---
{apiVersion: v1, kind: Node, metadata: {name: worker}}
---
{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: kube-controller-manager, namespace: kube-system}, spec: {holderIdentity: b_1}}`

// keepReachable renews the nodes' leases. Without that they count as lost after a minute, which a busy machine can take.
func (s *site) keepReachable(nodes ...string) {
	leases := s.Cluster.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease)
	go wait.UntilWithContext(s.T.Context(), func(ctx context.Context) {
		for _, node := range nodes {
			lease := coordinationv1.Lease(node, corev1.NamespaceNodeLease).WithSpec(coordinationv1.LeaseSpec().WithRenewTime(metav1.NowMicro()))
			_, _ = leases.Apply(ctx, lease, metav1.ApplyOptions{FieldManager: "test"}) // The next round tries again.
		}
	}, 5*time.Second)
}

// installer waits for the one installer that has not ended, which must be for the node, the revision and the leaders.
func (s *site) installer(node string, revision int32, leaders string) *corev1.Pod {
	s.T.Helper()
	var pods []corev1.Pod
	sandboxtest.Eventually(s.T, func() error {
		all := must.Get(s.Cluster.Client.CoreV1().Pods(kubeadm.Namespace).List(s.T.Context(), metav1.ListOptions{}))
		if pods = slices.DeleteFunc(all.Items, func(pod corev1.Pod) bool { return pod.Status.Phase == corev1.PodSucceeded }); len(pods) == 0 {
			return fmt.Errorf("there is no installer: %s", s.object.Field("{.status}"))
		}
		return nil
	})
	order := must.Get(kubeadm.ParseOrder(pods[0].Spec.Containers[0].Args[1]))
	if got, want := fmt.Sprint(len(pods), pods[0].Spec.NodeName, order.Revision, strings.Join(order.Leaders, "")), fmt.Sprint(1, node, revision, leaders); got != want {
		s.T.Fatalf("the number of installers, and the first's node, revision and leaders are %s, want %s", got, want)
	}
	s.object.Await("{.status.nodeStatuses[?(@.targetRevision)].nodeName}", node)
	return &pods[0]
}

func (s *site) end(pod *corev1.Pod, reason, cause string) {
	result := must.Get(json.Marshal(kubeadm.Result{Version: kubeadm.FormatVersion, Reason: reason, Cause: cause}))
	s.Object("v1", "Pod", pod.Namespace+"/"+pod.Name).Patch(fmt.Sprintf(
		`{"status": {"phase": "Succeeded", "containerStatuses": [{"name": "installer", "state": {"terminated": {"message": %q}}}]}}`, result), "status")
}

func TestThreeKubeadmNodes(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	const current = "{.status.nodeStatuses[*].currentRevision}"
	s.Create(controlPlane)
	s.keepReachable("a", "b", "c")
	s.Write("kcm.yaml", manifest(withFlags(`kube-api-qps: ["50"]`)))
	args := []string{"apply", "-f", ".", "--timeout", "3m"}
	apply := s.Start(args...)
	s.end(s.installer("a", 1, ""), "", "")

	t.Log("the rollout outlives its operator and its installer's pod")
	lost := s.installer("c", 1, "ca")
	apply.Kill()
	if err := s.Cluster.Client.CoreV1().Pods(lost.Namespace).Delete(t.Context(), lost.Name, *metav1.NewDeleteOptions(0)); err != nil {
		t.Fatal(err)
	}
	apply = s.Start(args...)
	successor := s.installer("c", 1, "ca")
	if !slices.Equal(successor.Spec.Containers[0].Args, lost.Spec.Containers[0].Args) {
		t.Fatal("the new installer has another order, and so cannot resume")
	}
	s.Object("v1", "Pod", lost.Namespace+"/"+lost.Name).Patch(`{"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}`, "status")
	const progress = "installs revision 1 on c (1 of 3 nodes done)"
	s.object.AwaitContains(message("Ready"), progress) // Until then, the status is the one that the killed command left.
	expectIn(t, s.OK("status").Stdout, progress)
	s.end(successor, "", "")
	s.end(s.installer("b", 1, ""), "", "")
	if result := apply.Wait(); result.Code != 0 {
		t.Fatal(result)
	}
	s.object.Expect(current+" "+is("Ready")+is("StaticPodsAvailable")+is("NodeInstallerProgressing"), "1 1 1 TrueTrueFalse")
	s.ExpectNoWrites(func() {
		s.Apply()
		s.OK("plan", "-f", ".", "--exit-code")
	})

	t.Log("a revision that fails its proof is taken back")
	s.Write("kcm.yaml", manifest(withFlags(`kube-api-qps: ["60"]`)))
	expectIn(t, s.OK("plan", "-f", ".").Stdout, "keelson-controller-manager")
	apply = s.Start(args...)
	s.end(s.installer("a", 2, ""), "", "")
	s.end(s.installer("c", 2, "ca"), kubeadm.OperandFailedFallback, "it exited")
	for _, node := range []string{"a", "c", "b"} {
		s.end(s.installer(node, 3, ""), "", "")
	}
	const cause = "revision 2 was rolled back on c: it exited"
	expectIn(t, apply.Wait().String(), "exit 1", cause)
	s.object.Expect(current+" {.status.nodeStatuses[2].lastFailedRevisionErrors[0]} "+message("NodeInstallerDegraded"), "3 3 3 it exited "+cause)
	expectIn(t, s.Run("status").Stdout, "Failed", cause)
	for _, write := range s.Writes(func() { s.Fails(args, cause) }) {
		if write.Resource != "addonsets" { // A stalled set counts its attempts.
			t.Fatalf("applying the failed revision again wrote %s", write.URI)
		}
	}

	t.Log("retry makes a new revision")
	retry := s.Start("retry", "KubeControllerManager/cluster")
	s.end(s.installer("a", 4, ""), "", "")
	s.end(s.installer("c", 4, "ca"), "", "")
	s.end(s.installer("b", 4, ""), "", "")
	if result := retry.Wait(); result.Code != 0 {
		t.Fatal(result)
	}
	s.object.Expect(current+" "+is("NodeInstallerDegraded"), "4 4 4 False")
}

func TestKubeadmsConfigurationIsPatchedAndStaysKubeadms(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Create(`{apiVersion: v1, kind: Node, metadata: {name: a, labels: {node-role.kubernetes.io/control-plane: ""}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: kubeadm-config, namespace: kube-system}, data: {ClusterConfiguration: "clusterName: mine", other: kept}}`)
	config := s.Object("v1", "ConfigMap", "kube-system/kubeadm-config")
	s.Write("kcm.yaml", strings.Replace(manifest(""), "name: cluster", `name: cluster, annotations: {keelson.dev/rotate-csr-signer: "true"}`, 1))
	expectIn(t, s.OK("plan", "-f", ".").Stdout, "kubeadm-config")

	apply := s.Start("apply", "-f", ".", "--timeout", "3m")
	var trust corev1.Pod
	sandboxtest.Eventually(t, func() error {
		pods := must.Get(s.Cluster.Client.CoreV1().Pods(kubeadm.Namespace).List(t.Context(), metav1.ListOptions{})).Items
		if len(pods) == 0 {
			return fmt.Errorf("there is no installer: %s", apply.Stderr())
		}
		trust = pods[0]
		return nil
	})
	config.Expect("{.data.ClusterConfiguration}", "clusterName: mine")
	s.end(&trust, "", "")
	config.AwaitContains("{.data.ClusterConfiguration}", "value: /etc/kubernetes/pki/keelson/client-ca.crt\nclusterName: mine")
	config.Expect("{.data.other}{.metadata.ownerReferences}{.metadata.labels}{.metadata.annotations}", "kept")
}
