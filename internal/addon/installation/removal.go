package installation

import (
	"context"
	"slices"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/calico"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

var nodeRef = object.NewRef(object.DaemonSet, calico.Namespace, calico.NodeName)

// prepareRemoval reads no spec, so that an invalid object can be deleted too. Its main workload tells
// whether it was deleted with its dependents.
func prepareRemoval(ctx context.Context, env addon.Env, deleted *object.Object, workload object.Ref, unit *addon.Unit) error {
	if orphans, err := orphans(ctx, env, deleted, workload); orphans || err != nil {
		if orphans {
			unit.Orphan = "it was deleted without its dependents"
		}
		return err
	}
	if len(unit.Objects().Inventory) > 0 {
		return nil
	}
	// Keelson has applied nothing, but tigera-operator may have. These are the kinds whose order matters.
	for _, kind := range []schema.GroupKind{
		object.DaemonSet, object.Deployment, object.Namespace, {Kind: rbacv1.ServiceAccountKind},
		{Group: rbacv1.GroupName, Kind: "ClusterRole"}, {Group: rbacv1.GroupName, Kind: "ClusterRoleBinding"},
	} {
		found, err := env.List(ctx, cluster.Query{Kind: kind, Labels: labels.FormatLabels(calico.ManagedByLabels()), MetadataOnly: true})
		if err != nil {
			return err
		}
		for _, o := range found {
			if metav1.IsControlledBy(o, deleted) && deletable(o.Ref()) {
				unit.Objects().Inventory = append(unit.Objects().Inventory, o.Ref())
			}
		}
	}
	return nil
}

func orphans(ctx context.Context, env addon.Env, deleted *object.Object, workload object.Ref) (bool, error) {
	live, err := env.Live(ctx, workload)
	// The garbage collector may have done its part of the orphaning already.
	return slices.Contains(deleted.Finalizers, metav1.FinalizerOrphanDependents) || (live != nil && !metav1.IsControlledBy(live, deleted)), err
}

// calicoIsLeaving reports whether the Installation is being removed, with whatever consent that needs.
// Its first deletions show that. The companions then remove their objects, though their own may stay.
func calicoIsLeaving(ctx context.Context, env addon.Env) (bool, error) {
	installation, err := env.Live(ctx, installationRef)
	if installation == nil || !installation.Deleting() {
		return false, err
	}
	controllers, err := env.Live(ctx, object.NewRef(object.Deployment, calico.Namespace, calico.KubeControllersName))
	if err != nil || (controllers != nil && !controllers.Deleting()) {
		return false, err
	}
	stays, err := orphans(ctx, env, installation, nodeRef)
	return !stays, err
}

// awaitCompanions keeps the pod network until the companions' objects are gone, since their pods need it to stop.
func awaitCompanions(ctx context.Context, env addon.Env, set *addon.ObjectSet) error {
	if leaves, err := calicoIsLeaving(ctx, env); !leaves || err != nil {
		return err
	}
	var remaining []string
	for _, k := range calico.Companions() {
		found, err := env.List(ctx, cluster.Query{Kind: companionRef(k, "").GroupKind()})
		if err != nil {
			return err
		}
		for _, o := range found {
			if inventory, err := addon.AnnotatedInventory(o); len(inventory) > 0 || err != nil {
				remaining = append(remaining, o.Ref().String())
			}
		}
	}
	if len(remaining) == 0 {
		return nil
	}
	set.Prune.Grace = func(live *object.Object, _ time.Time) (map[string]string, time.Time, error) {
		if ref := live.Ref(); calico.PolicyOf(ref.GroupKind(), ref.Namespace, ref.Name).Stage < calico.StagePods {
			return nil, time.Time{}, fault.Waitf("waits for the objects of %s to be removed first", object.ListBriefly(remaining))
		}
		return nil, time.Time{}, nil
	}
	return nil
}
