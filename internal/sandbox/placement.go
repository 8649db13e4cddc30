package sandbox

import (
	"context"
	"fmt"
	"regexp"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/component-helpers/storage/ephemeral"

	"github.com/keelson-dev/keelson/internal/lazy"
	"github.com/keelson-dev/keelson/internal/object"
)

// nodeConstraints are the scheduler's reasons that a real cluster's nodes may not give. CPU and memory are not among
// them: a request that exceeds a simulated node is more likely a mistake of units.
var nodeConstraints = []struct {
	reason func() *regexp.Regexp
	name   string
}{
	{lazy.Regexp(`Pod's node affinity/selector|available: \d+ node\(s\) didn't satisfy plugin\(s\) \[NodeAffinity]\.`), "node selector or node affinity"},
	{lazy.Regexp(`pods? (anti-)?affinity rules`), "pod affinity or anti-affinity"},
	{lazy.Regexp(`topology spread constraints`), "topology spread constraints"},
	{lazy.Regexp(`Insufficient (\S+/|hugepages-)`), "request for extended resources"},
	{lazy.Regexp(`free ports`), "host ports"},
	{lazy.Regexp(`volume node affinity|PersistentVolume's node affinity|plugin\(s\) \[VolumeBinding`), "volumes' node affinity"},
}

// unmetConstraint names what the scheduler found no node for. It is empty if the pod is not waiting for such a reason.
func unmetConstraint(pod *corev1.Pod) string {
	if pod.Spec.NodeName != "" || pod.DeletionTimestamp != nil {
		return ""
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type != corev1.PodScheduled || condition.Reason != corev1.PodReasonUnschedulable {
			continue
		}
		for _, constraint := range nodeConstraints {
			if constraint.reason().MatchString(condition.Message) {
				return constraint.name
			}
		}
	}
	return ""
}

// reconcilePod binds a pod that only the sandbox's nodes keep from being scheduled.
func (s *standIns) reconcilePod(ctx context.Context, pod *corev1.Pod) error {
	constraint := unmetConstraint(pod)
	if constraint == "" {
		return nil
	}
	// The scheduler reports only the first filter that fails, which can hide a claim that is not bound.
	if err := s.claimsBound(ctx, pod); err != nil {
		return err
	}
	nodes, err := s.client.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: SimulatedNodeLabel})
	if err != nil || len(nodes.Items) == 0 {
		return err
	}
	workload, err := s.workloadOf(ctx, object.Pod, pod)
	if err != nil {
		return err
	}
	s.made.add(workload, "is scheduled although no node of the sandbox satisfies its "+constraint)
	return s.client.CoreV1().Pods(pod.Namespace).Bind(ctx, &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name, UID: pod.UID},
		Target:     corev1.ObjectReference{Kind: object.Node.Kind, Name: chooseNode(pod, nodes.Items)},
	}, metav1.CreateOptions{})
}

func (s *standIns) claimsBound(ctx context.Context, pod *corev1.Pod) error {
	for _, volume := range pod.Spec.Volumes {
		var name string
		switch {
		case volume.PersistentVolumeClaim != nil:
			name = volume.PersistentVolumeClaim.ClaimName
		case volume.Ephemeral != nil:
			name = ephemeral.VolumeClaimName(pod, &volume)
		default:
			continue
		}
		claim, err := s.client.CoreV1().PersistentVolumeClaims(pod.Namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if claim.Status.Phase != corev1.ClaimBound || claim.DeletionTimestamp != nil {
			return fmt.Errorf("PersistentVolumeClaim %s is not bound", name)
		}
	}
	return nil
}

// chooseNode prefers a node that the pod's affinity allows, since a DaemonSet deletes a pod that is on another's node.
func chooseNode(pod *corev1.Pod, nodes []corev1.Node) string {
	affinity := nodeaffinity.GetRequiredNodeAffinity(pod)
	for _, node := range nodes {
		if allowed, err := affinity.Match(&node); err == nil && allowed {
			return node.Name
		}
	}
	return nodes[0].Name
}
