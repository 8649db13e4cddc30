package kubeadm

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	openshiftv1 "github.com/keelson-dev/keelson/api/openshift/v1"
)

// ControlPlaneLabel marks the nodes that have the static pods.
const ControlPlaneLabel = "node-role.kubernetes.io/control-plane"

// Facts are what the next step depends on, besides what is wanted and the time.
type Facts struct {
	// Ledger is the stored text, or empty.
	Ledger string
	Status openshiftv1.KubeControllerManagerStatus
	// Nodes are the control plane's, by name. Mirrors are the mirror pods of both programs.
	Nodes   []corev1.Node
	Mirrors []corev1.Pod
	// Installers are the pods with InstallerLabels.
	Installers []corev1.Pod
	// Leader is the holder of the controller manager's lease.
	Leader string
	// ClusterConfiguration is kubeadm's, if the cluster has one.
	ClusterConfiguration string

	// Signer is the Secret SignerRef, or nil.
	Signer *corev1.Secret
	// APIServers counts the endpoints of the Service default/kubernetes. It is needed only with a Signer.
	APIServers int

	// Preview is set when the plan is only shown. No key is made then.
	Preview bool
}

// mirror returns nil if the node reports no such static pod.
func (f *Facts) mirror(program, node string) *corev1.Pod {
	return podWhere(f.Mirrors, func(pod corev1.Pod) bool {
		return pod.Name == program+"-"+node && pod.Annotations[corev1.MirrorPodAnnotationKey] != ""
	})
}

func podWhere(pods []corev1.Pod, matches func(corev1.Pod) bool) *corev1.Pod {
	if at := slices.IndexFunc(pods, matches); at >= 0 {
		return &pods[at]
	}
	return nil
}

// reachable is also true of a node that is not ready, as one without a pod network is: it runs installers.
func (f *Facts) reachable(name string) bool {
	return slices.ContainsFunc(f.Nodes, func(node corev1.Node) bool {
		return node.Name == name && !slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionUnknown
		})
	})
}

// Health returns how many nodes have a ready controller manager, and the names of those with an unready one.
func (f *Facts) Health() (ready int32, unready []string) {
	for _, node := range f.Nodes {
		switch mirror := f.mirror(ControllerManager, node.Name); {
		case mirror == nil:
		case isReady(mirror):
			ready++
		default:
			unready = append(unready, node.Name)
		}
	}
	return ready, unready
}

// broken reports whether a node has no controller manager to lose.
func (f *Facts) broken(name string) bool {
	ready, unready := f.Health()
	return slices.Contains(unready, name) || (ready > 0 && f.mirror(ControllerManager, name) == nil)
}

func isReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
