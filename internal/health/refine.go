package health

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

var (
	endpointSlice = schema.GroupKind{Group: discoveryv1.GroupName, Kind: "EndpointSlice"}
	storageClass  = schema.GroupKind{Group: storagev1.GroupName, Kind: "StorageClass"}
)

// Refine corrects the result of Compute where the object alone misleads: a load balancer without an
// address, a DaemonSet in a cluster without nodes, a webhook without endpoints, a claim that only
// waits for its first pod, and a custom resource that its controller has yet to judge.
func Refine(ctx context.Context, view *cluster.View, o *object.Object, judged Result) (Result, error) {
	kind := o.Ref().GroupKind()
	switch {
	case kind == object.PVC && !judged.Ready && !o.Deleting():
		return refineClaim(ctx, view, o, judged)
	case !judged.Ready:
		return judged, nil
	case kind == object.Service:
		return refineService(o)
	case kind == object.DaemonSet:
		return refineDaemonSet(ctx, view, o, judged)
	case object.IsWebhookConfiguration(kind):
		return refineWebhooks(ctx, view, o)
	case reportsStatus(view.Cluster().APIs(), o):
		return refineCustom(ctx, view, o)
	}
	return judged, nil
}

func refineService(o *object.Object) (Result, error) {
	var service corev1.Service
	if err := o.Decode(&service); err != nil {
		return Result{}, err
	}
	if service.Spec.Type == corev1.ServiceTypeLoadBalancer && len(service.Status.LoadBalancer.Ingress)+len(service.Spec.ExternalIPs) == 0 {
		result := unready(o.Ref(), "has no load balancer address; the cluster may have no controller that assigns one")
		result.AwaitsAddress = true
		return result, nil
	}
	return ready, nil
}

func refineDaemonSet(ctx context.Context, view *cluster.View, o *object.Object, judged Result) (Result, error) {
	var daemonSet appsv1.DaemonSet
	if err := o.Decode(&daemonSet); err != nil || daemonSet.Status.DesiredNumberScheduled > 0 {
		return judged, err
	}
	// With nodes that it does not select, such as a driver for absent hardware, it has nothing to do.
	nodes, err := view.List(ctx, cluster.Query{Kind: object.Node, MetadataOnly: true})
	if err != nil || len(nodes) > 0 {
		return ready, err
	}
	return unready(o.Ref(), "has no pods: the cluster has no nodes"), nil
}

func refineWebhooks(ctx context.Context, view *cluster.View, o *object.Object) (Result, error) {
	for _, webhook := range o.ClosedWebhooks() {
		service := webhook.ClientConfig.Service
		if service == nil {
			continue
		}
		serving, err := hasEndpoints(ctx, view, service.Namespace, service.Name)
		if err != nil {
			return Result{}, err
		}
		if !serving {
			message := "webhook " + webhook.Name + " has no ready endpoints behind Service " + service.Namespace + "/" + service.Name
			return Result{Message: message, Cause: fault.Cause{Type: fault.Webhook}}, nil
		}
	}
	return ready, nil
}

func hasEndpoints(ctx context.Context, view *cluster.View, namespace, service string) (bool, error) {
	found, err := view.List(ctx, cluster.Query{Kind: endpointSlice, Namespace: namespace, Labels: discoveryv1.LabelServiceName + "=" + service})
	for _, o := range found {
		var slice discoveryv1.EndpointSlice
		if err := o.Decode(&slice); err != nil {
			return false, err
		}
		for _, endpoint := range slice.Endpoints {
			if ptr.Deref(endpoint.Conditions.Ready, true) {
				return true, nil
			}
		}
	}
	return false, err
}

func refineClaim(ctx context.Context, view *cluster.View, o *object.Object, judged Result) (Result, error) {
	var claim corev1.PersistentVolumeClaim
	if err := o.Decode(&claim); err != nil {
		return Result{}, err
	}
	className := ptr.Deref(claim.Spec.StorageClassName, "")
	if className == "" || o.Annotations["volume.kubernetes.io/selected-node"] != "" {
		return judged, nil
	}
	classRef := object.NewRef(storageClass, "", className)
	found, err := view.Get(ctx, classRef)
	if err != nil {
		return judged, err
	} else if found == nil {
		return judged.because(fault.Missing(classRef)), nil
	}
	var class storagev1.StorageClass
	if err := found.Decode(&class); err != nil || ptr.Deref(class.VolumeBindingMode, "") != storagev1.VolumeBindingWaitForFirstConsumer {
		return judged, err
	}
	return ready, nil
}
