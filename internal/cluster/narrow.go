package cluster

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// NarrowWatches keeps later watches to one namespace, if the connection's user may not list Secrets
// in all of them. It is for a process that serves one release.
func (c *Cluster) NarrowWatches(ctx context.Context, namespace string) {
	_, err := c.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("secrets")).List(ctx, metav1.ListOptions{Limit: 1})
	if apierrors.IsForbidden(err) {
		c.onlyNamespace.Store(&namespace)
	}
}

// narrow returns the query that is watched in place of one that spans all namespaces.
func (c *Cluster) narrow(query Query, resource Resource) Query {
	namespace := c.onlyNamespace.Load()
	if namespace != nil && resource.Namespaced && query.Namespace == "" {
		query.Namespace = *namespace
	}
	return query
}
