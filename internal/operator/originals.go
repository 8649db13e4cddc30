package operator

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/lease"
	"github.com/keelson-dev/keelson/internal/object"
)

// WithOriginals returns the options with the original controllers that run now, and the means to look again.
func WithOriginals(ctx context.Context, options engine.Options) (engine.Options, error) {
	c, frontends := options.Cluster, options.Frontends
	options.FindOriginals = func(ctx context.Context) (map[string]string, error) { return FindOriginals(ctx, c, frontends) }
	var err error
	options.Originals, err = options.FindOriginals(ctx)
	return options, err
}

// FindOriginals finds the original controllers that are running, and describes each by the name of its API.
// The evidence is a workload, a live lease or a server that embeds one, and is never such that the
// tenant of a namespace could make it. A CRD is none.
func FindOriginals(ctx context.Context, c *cluster.Cluster, frontends []addon.Frontend) (map[string]string, error) {
	s := &originalSearch{cluster: c, found: map[string]string{}}
	for _, frontend := range frontends {
		api := frontend.API()
		if len(api.Original.Images) > 0 && c.APIs().Serves(api.Kind.GroupKind().WithVersion("")) {
			s.apis = append(s.apis, api)
		}
	}
	if len(s.apis) == 0 {
		return s.found, nil
	}
	for _, step := range []func(context.Context) error{s.listWorkloads, s.searchWorkloads, s.searchLeases, s.searchNodes} {
		if err := step(ctx); err != nil {
			return nil, fmt.Errorf("look for other controllers: %w", err)
		}
	}
	return s.found, nil
}

type originalSearch struct {
	cluster   *cluster.Cluster
	apis      []addon.API
	workloads []workload
	found     map[string]string
}

// record notes the evidence for each API that has none yet and that it holds for.
func (s *originalSearch) record(evidence string, holds func(addon.API) (bool, error)) error {
	for _, api := range s.apis {
		if s.found[api.Name] != "" {
			continue
		}
		proven, err := holds(api)
		if err != nil {
			return err
		}
		if proven {
			s.found[api.Name] = evidence
		}
	}
	return nil
}

func eachItem[List runtime.Object](ctx context.Context, list func(context.Context, metav1.ListOptions) (List, error), selector metav1.ListOptions, visit func(runtime.Object) error) error {
	return pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return list(ctx, options)
	}).EachListItem(ctx, selector, visit)
}

// listWorkloads needs the right to list Deployments, and does without the two rarer kinds.
func (s *originalSearch) listWorkloads(ctx context.Context) error {
	apps, all := s.cluster.Typed.AppsV1(), metav1.ListOptions{}
	if err := eachItem(ctx, apps.Deployments("").List, all, s.addWorkload); err != nil {
		return err
	}
	for _, err := range []error{eachItem(ctx, apps.StatefulSets("").List, all, s.addWorkload), eachItem(ctx, apps.DaemonSets("").List, all, s.addWorkload)} {
		if err != nil && !apierrors.IsForbidden(err) {
			return err
		}
	}
	return nil
}

func (s *originalSearch) addWorkload(item runtime.Object) error {
	metadata := item.(metav1.Object)
	w := workload{Ref: object.Ref{Group: appsv1.GroupName, Namespace: metadata.GetNamespace(), Name: metadata.GetName()}}
	var pod *corev1.PodSpec
	switch item := item.(type) {
	case *appsv1.Deployment:
		w.Kind, w.stopped, pod = "Deployment", addon.ScaledToZero(item.Spec.Replicas, item.Status.Replicas), &item.Spec.Template.Spec
	case *appsv1.StatefulSet:
		w.Kind, w.stopped, pod = "StatefulSet", addon.ScaledToZero(item.Spec.Replicas, item.Status.Replicas), &item.Spec.Template.Spec
	case *appsv1.DaemonSet:
		w.Kind, pod = "DaemonSet", &item.Spec.Template.Spec
	default:
		return fmt.Errorf("%T is not a workload", item)
	}
	w.account = accountOf(pod)
	for _, api := range s.apis {
		if api.Original.ContainerIn(pod) != nil {
			w.hasImage = append(w.hasImage, api.Name)
		}
	}
	s.workloads = append(s.workloads, w)
	return nil
}

func (s *originalSearch) searchWorkloads(ctx context.Context) error {
	for _, w := range s.workloads {
		err := s.record(w.String(), func(api addon.API) (bool, error) {
			if w.stopped || !slices.Contains(w.hasImage, api.Name) {
				return false, nil
			}
			return isInstalled(ctx, s.cluster, api, w.Namespace, w.account)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// searchLeases finds an original whose image has another name, or whose pods have only just ended.
func (s *originalSearch) searchLeases(ctx context.Context) error {
	selector := metav1.ListOptions{FieldSelector: "metadata.namespace!=" + corev1.NamespaceNodeLease}
	return eachItem(ctx, s.cluster.Typed.CoordinationV1().Leases("").List, selector, func(item runtime.Object) error {
		held := item.(*coordinationv1.Lease)
		return s.record("the holder of Lease "+held.Namespace+"/"+held.Name, func(api addon.API) (bool, error) {
			if !slices.Contains(api.Original.Leases, held.Name) || !lease.IsLive(held) {
				return false, nil
			}
			return s.mayHoldLeaseIn(ctx, api, held.Namespace)
		})
	})
}

func (s *originalSearch) mayHoldLeaseIn(ctx context.Context, api addon.API, namespace string) (bool, error) {
	if slices.Contains(api.Original.Namespaces, namespace) {
		return true, nil
	}
	for _, w := range s.workloads {
		if w.Namespace != namespace {
			continue
		}
		rights, err := rightsOf(ctx, s.cluster, api, namespace, w.account)
		if err != nil || w.vouchesForLease(api, rights) {
			return err == nil, err
		}
	}
	return false, nil
}

func (s *originalSearch) searchNodes(ctx context.Context) error {
	nodes := s.cluster.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("nodes"))
	return eachItem(ctx, nodes.List, metav1.ListOptions{LabelSelector: "node-role.kubernetes.io/control-plane"}, func(item runtime.Object) error {
		node := item.(*metav1.PartialObjectMetadata)
		return s.record("the server on Node "+node.Name, func(api addon.API) (bool, error) {
			return api.Original.Embedded != nil && api.Original.Embedded(&object.Object{ObjectMeta: node.ObjectMeta}), nil
		})
	})
}
