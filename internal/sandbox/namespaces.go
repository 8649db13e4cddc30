package sandbox

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// reconcileNamespace finishes a deletion that waits only for the discovery of an aggregated API. That fails if the API
// has no pods or trusts only a CA whose key is unknown, but no such API holds objects here.
func (s *standIns) reconcileNamespace(ctx context.Context, namespace *corev1.Namespace) error {
	if !waitsOnlyForDiscovery(namespace) {
		return nil
	}
	namespace = namespace.DeepCopy()
	namespace.Spec.Finalizers = slices.DeleteFunc(namespace.Spec.Finalizers, func(name corev1.FinalizerName) bool {
		return name == corev1.FinalizerKubernetes
	})
	_, err := s.client.CoreV1().Namespaces().Finalize(ctx, namespace, metav1.UpdateOptions{})
	return err
}

func waitsOnlyForDiscovery(namespace *corev1.Namespace) bool {
	var obstacles []corev1.NamespaceConditionType
	for _, condition := range namespace.Status.Conditions {
		if condition.Status == corev1.ConditionTrue {
			obstacles = append(obstacles, condition.Type)
		}
	}
	return slices.Contains(namespace.Spec.Finalizers, corev1.FinalizerKubernetes) &&
		slices.Equal(obstacles, []corev1.NamespaceConditionType{corev1.NamespaceDeletionDiscoveryFailure})
}
