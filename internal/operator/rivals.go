package operator

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"
	"k8s.io/utils/ptr"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/object"
)

// Rivals finds the original controllers that are running, and describes each by the name of its API.
// The evidence is a live lease, a running Deployment or a server that embeds one; a CRD is none.
func Rivals(ctx context.Context, c *cluster.Cluster, frontends []engine.Frontend) (map[string]string, error) {
	var apis []engine.API
	for _, frontend := range frontends {
		if api := frontend.API(); c.APIs().Serves(api.Kind.GroupKind().WithVersion("")) {
			apis = append(apis, api)
		}
	}
	rivals := map[string]string{}
	search := func(selector metav1.ListOptions, list pager.ListPageFunc, evidence func(runtime.Object, engine.Original) string) error {
		return pager.New(list).EachListItem(ctx, selector, func(item runtime.Object) error {
			for _, api := range apis {
				if found := evidence(item, api.Original); found != "" && rivals[api.Name] == "" {
					rivals[api.Name] = found
				}
			}
			return nil
		})
	}
	if len(apis) == 0 {
		return rivals, nil
	}
	err := search(metav1.ListOptions{}, func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return c.Typed.AppsV1().Deployments("").List(ctx, options)
	}, deploymentEvidence)
	if err == nil {
		err = search(metav1.ListOptions{FieldSelector: "metadata.namespace!=" + corev1.NamespaceNodeLease}, func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return c.Typed.CoordinationV1().Leases("").List(ctx, options)
		}, leaseEvidence)
	}
	if err == nil {
		err = search(metav1.ListOptions{LabelSelector: "node-role.kubernetes.io/control-plane"}, func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return c.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("nodes")).List(ctx, options)
		}, nodeEvidence)
	}
	if err != nil {
		return nil, fmt.Errorf("look for other controllers: %w", err)
	}
	return rivals, nil
}

func deploymentEvidence(item runtime.Object, original engine.Original) string {
	deployment := item.(*appsv1.Deployment)
	if ptr.Deref(deployment.Spec.Replicas, 1) == 0 && deployment.Status.Replicas == 0 {
		return ""
	}
	if ContainerOf(deployment, original) == nil {
		return ""
	}
	return "Deployment " + deployment.Namespace + "/" + deployment.Name
}

// ContainerOf returns the container in which a Deployment runs an original controller, or nil.
func ContainerOf(deployment *appsv1.Deployment, original engine.Original) *corev1.Container {
	for _, container := range deployment.Spec.Template.Spec.Containers {
		if slices.ContainsFunc(original.Images, func(name string) bool { return isImage(container.Image, name) }) {
			return &container
		}
	}
	return nil
}

// isImage reports whether a reference is to the named image, in any registry and with any tag.
func isImage(reference, name string) bool {
	repository, _, _ := strings.Cut(reference, "@")
	if colon := strings.LastIndexByte(repository, ':'); colon > strings.LastIndexByte(repository, '/') {
		repository = repository[:colon]
	}
	return repository == name || strings.HasSuffix(repository, "/"+name)
}

func leaseEvidence(item runtime.Object, original engine.Original) string {
	if lease := item.(*coordinationv1.Lease); slices.Contains(original.Leases, lease.Name) && isLive(lease) {
		return "the holder of Lease " + lease.Namespace + "/" + lease.Name
	}
	return ""
}

func isLive(lease *coordinationv1.Lease) bool {
	duration := time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
	return ptr.Deref(lease.Spec.HolderIdentity, "") != "" && lease.Spec.RenewTime != nil && time.Since(lease.Spec.RenewTime.Time) < duration
}

func nodeEvidence(item runtime.Object, original engine.Original) string {
	if node := item.(*metav1.PartialObjectMetadata); original.Embedded != nil && original.Embedded(&object.Object{ObjectMeta: node.ObjectMeta}) {
		return "the server on Node " + node.Name
	}
	return ""
}
