package release

import (
	"slices"
	"sync"

	"helm.sh/helm/v4/pkg/kube"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/object"
)

// Create is called for each hook, and for the objects of an install if none of them exists.
func (k *kubeClient) Create(resources kube.ResourceList, _ ...kube.ClientCreateOption) (*kube.Result, error) {
	k.s.watchJobs(resources)
	return &kube.Result{Created: resources}, k.s.fail(byKind(resources, func(info *resource.Info) error {
		err := k.s.repeatIfDeferred(refOf(info), func() error { return k.create(info) })
		if err == nil {
			k.s.reportJob(info)
		}
		return err
	}))
}

// create applies over a hook that Helm would have deleted by now, and that the guard has kept.
func (k *kubeClient) create(info *resource.Info) error {
	s, manifest := k.s, info.Object.(*unstructured.Unstructured)
	if s.serverSide && info.Name != "" { // Server-side apply cannot generate a name.
		return k.apply(info)
	}
	created, err := resource.NewHelper(info.Client, info.Mapping).WithFieldManager(s.applier.Owner.Manager).Create(info.Namespace, true, manifest.DeepCopy())
	if apierrors.IsAlreadyExists(err) && isHook(manifest) && (s.spared[refOf(info)] || !runsPods(refOf(info))) {
		_, err = patch(info, Baseline{}, false)
	} else if err == nil {
		err = info.Refresh(created, true)
	}
	if err == nil {
		s.Cluster.Remember(info.Object.(*unstructured.Unstructured))
	}
	return err
}

func (k *kubeClient) apply(info *resource.Info) error {
	options := apply.Options{Force: k.s.options.ForceConflicts}
	written, err := k.s.applier.WriteRevision(k.s.ctx, info.Object.(*unstructured.Unstructured), k.s.lastManifest(refOf(info)), options)
	if err == nil {
		info.Object = written.Object
	}
	return err
}

// Update deletes nothing. What a revision drops is noted on its record, and is pruned by its add-on. Helm calls it, and
// not Create, whenever one of the objects exists, after it has stored the revision and run the pre-hooks.
func (k *kubeClient) Update(originals, targets kube.ResourceList, _ ...kube.ClientUpdateOption) (*kube.Result, error) {
	s, result := k.s, &kube.Result{}
	if s.Step == Rollback && s.Spec.RollbackTo == 0 {
		targets = targets.Filter(func(info *resource.Info) bool { return !s.movedAway(refOf(info)) })
	}
	targets = targets.Filter(func(info *resource.Info) bool { return !s.skips(refOf(info)) })
	s.watchJobs(targets)
	if err := s.checkAfterHooks(); err != nil {
		return result, s.fail(err)
	}
	if err := s.outdateReplaced(refsOf(targets)); err != nil {
		return result, s.fail(err)
	}
	if s.serverSide { // cleanupOnFail deletes what counts as created.
		result.Created = targets.Difference(originals).Filter(func(info *resource.Info) bool {
			return !s.adopted[refOf(info)] && (s.Step != Rollback || !s.Record.holds(refOf(info)))
		})
	}
	var mu sync.Mutex
	err := byKind(targets, func(info *resource.Info) error {
		created, err := k.update(info)
		if err == nil {
			s.reportJob(info)
		}
		if created {
			mu.Lock()
			defer mu.Unlock()
			result.Created.Append(info)
		}
		return err
	})
	if err == nil && s.Applied != nil {
		s.Applied(slices.DeleteFunc(object.Without(s.note.Leftovers, s.note.Adopted), func(ref object.Ref) bool { return !mayObstruct(ref) }))
	}
	return result, s.fail(err)
}

// update writes one object by the release's method. Only client-side apply tells whether it was created.
func (k *kubeClient) update(info *resource.Info) (created bool, err error) {
	s, ref := k.s, refOf(info)
	if info.Name == "" {
		return false, k.create(info)
	}
	if err := s.handOver(ref); err != nil {
		return false, err
	}
	_, moved := s.moving[ref]
	if s.serverSide && (moved || s.Record == nil || !s.Record.ServerSide) {
		if err := s.applier.TakeClientSideFields(s.ctx, ref, info.Mapping.GroupVersionKind.Version); err != nil {
			return false, err
		}
	}
	manifest := info.Object.(*unstructured.Unstructured)
	err = s.repeatIfDeferred(ref, func() (err error) {
		if s.serverSide {
			return k.apply(info)
		}
		if created, err = patch(info, s.baseline, s.options.ForceReplace); err == nil {
			s.Cluster.Remember(info.Object.(*unstructured.Unstructured))
			return nil
		}
		patched, err := s.applier.PatchRevision(s.ctx, manifest, s.baseline.Of(ref), err, apply.Options{})
		if err == nil {
			info.Object = patched
		}
		return err
	})
	if err != nil {
		return created, err
	}
	removed := map[string]*string{}
	for _, key := range s.baseline.DroppedSecretKeys(manifest, info.Object.(*unstructured.Unstructured)) {
		removed[key] = nil
	}
	if len(removed) > 0 {
		_, err = s.Cluster.Patch(s.ctx, ref, types.MergePatchType, map[string]map[string]*string{"data": removed})
	}
	return created, err
}

func runsPods(ref object.Ref) bool { return object.PodSpecPath(ref.GroupKind()) != nil }

// mayObstruct reports whether an object can keep its successor from getting ready, by holding a host port, a volume,
// a lock or an address, or by refusing requests or traffic. A rollback can make each of these again.
func mayObstruct(ref object.Ref) bool {
	switch ref.Group {
	case "":
		return runsPods(ref) || slices.Contains([]string{"Service", "ResourceQuota", "LimitRange"}, ref.Kind)
	case "networking.k8s.io":
		return ref.Kind == "Ingress" || ref.Kind == "NetworkPolicy"
	}
	return runsPods(ref) || ref.Group == admissionGroup
}
