package sandbox

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestUnmetConstraint(t *testing.T) {
	for message, want := range map[string]string{
		"3 node(s) didn't match Pod's node affinity/selector.":                                                             "node selector or node affinity",
		"3 node(s) didn't match pod affinity rules.":                                                                       "pod affinity or anti-affinity",
		"3 node(s) didn't satisfy existing pods anti-affinity rules.":                                                      "pod affinity or anti-affinity",
		"3 node(s) didn't match pod topology spread constraints (missing required label).":                                 "topology spread constraints",
		"3 Insufficient example.com/gpu.":                                                                                  "request for extended resources",
		"3 Insufficient hugepages-2Mi.":                                                                                    "request for extended resources",
		"1 node(s) didn't have free ports for the requested pod ports, 2 node(s) didn't satisfy plugin(s) [NodeAffinity].": "host ports",
		"3 node(s) had volume node affinity conflict.":                                                                     "volumes' node affinity",
		"3 Insufficient cpu. preemption: 0/3 nodes are available":                                                          "",
		"1 Insufficient cpu, 2 node(s) didn't satisfy plugin(s) [NodeAffinity].":                                           "",
		`persistentvolumeclaim "data" not found.`:                                                                          "",
		"pod has unbound immediate PersistentVolumeClaims.":                                                                "",
	} {
		pod := &corev1.Pod{Status: corev1.PodStatus{Conditions: []corev1.PodCondition{
			{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable, Message: "0/3 nodes are available: " + message},
		}}}
		if got := unmetConstraint(pod); got != want {
			t.Errorf("%s: got %q, want %q", message, got, want)
		}
	}
}

func TestChooseNode(t *testing.T) {
	nodes := []corev1.Node{*newNode(0, ""), *newNode(1, "")}
	for selected, want := range map[string]string{"node-2": "node-2", "absent": "node-1"} {
		pod := &corev1.Pod{Spec: corev1.PodSpec{NodeSelector: map[string]string{corev1.LabelHostname: selected}}}
		if got := chooseNode(pod, nodes); got != want {
			t.Errorf("selecting %s: got %s, want %s", selected, got, want)
		}
	}
}
