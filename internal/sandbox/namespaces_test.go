package sandbox

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestWaitsOnlyForDiscovery(t *testing.T) {
	const yes, no = corev1.ConditionTrue, corev1.ConditionFalse
	for _, tc := range []struct {
		discoveryFails, contentRemains corev1.ConditionStatus
		want                           bool
	}{{yes, no, true}, {yes, yes, false}, {no, yes, false}, {no, no, false}} {
		namespace := &corev1.Namespace{
			Spec: corev1.NamespaceSpec{Finalizers: []corev1.FinalizerName{corev1.FinalizerKubernetes}},
			Status: corev1.NamespaceStatus{Conditions: []corev1.NamespaceCondition{
				{Type: corev1.NamespaceDeletionDiscoveryFailure, Status: tc.discoveryFails},
				{Type: corev1.NamespaceContentRemaining, Status: tc.contentRemains},
			}},
		}
		if got := waitsOnlyForDiscovery(namespace); got != tc.want {
			t.Errorf("%+v: got %t", tc, got)
		}
	}
}
