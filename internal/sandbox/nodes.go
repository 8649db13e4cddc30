package sandbox

import (
	"context"
	"fmt"
	"runtime"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// SimulatedNodeLabel marks the nodes that the sandbox plays. Other nodes, and their pods, are left alone.
const SimulatedNodeLabel = "sandbox.keelson.dev/simulated"

// newNode describes a large Linux machine. The first also has the control plane's role, without its taint.
func newNode(index int, kubeletVersion string) *corev1.Node {
	name := fmt.Sprintf("node-%d", index+1)
	podRange := fmt.Sprintf("10.244.%d.0/24", index)
	capacity := corev1.ResourceList{
		corev1.ResourceCPU:              resource.MustParse("64"),
		corev1.ResourceMemory:           resource.MustParse("256Gi"),
		corev1.ResourceEphemeralStorage: resource.MustParse("1Ti"),
		corev1.ResourcePods:             resource.MustParse("250"),
	}
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
			SimulatedNodeLabel:     "true",
			corev1.LabelHostname:   name,
			corev1.LabelOSStable:   "linux",
			corev1.LabelArchStable: runtime.GOARCH,
		}},
		Spec: corev1.NodeSpec{PodCIDR: podRange, PodCIDRs: []string{podRange}},
		Status: corev1.NodeStatus{
			Capacity:    capacity,
			Allocatable: capacity,
			Addresses: []corev1.NodeAddress{
				{Type: corev1.NodeInternalIP, Address: fmt.Sprintf("198.18.0.%d", index+1)},
				{Type: corev1.NodeHostName, Address: name},
			},
			NodeInfo: corev1.NodeSystemInfo{
				OperatingSystem:         "linux",
				Architecture:            runtime.GOARCH,
				OSImage:                 "Simulated Linux",
				KernelVersion:           "6.12.0",
				ContainerRuntimeVersion: "containerd://2.1.0",
				KubeletVersion:          kubeletVersion,
			},
		},
	}
	if index == 0 {
		node.Labels["node-role.kubernetes.io/control-plane"] = ""
	}
	return node
}

// nodesSchedulable passes once kwok has reported every node ready and the controller manager has untainted it.
func nodesSchedulable(ctx context.Context, client kubernetes.Interface) error {
	nodes, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, node := range nodes.Items {
		ready := slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		})
		if !ready || len(node.Spec.Taints) > 0 {
			return fmt.Errorf("%s is not ready", node.Name)
		}
	}
	return nil
}
