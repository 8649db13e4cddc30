package installation

import (
	"context"
	"encoding/pem"
	"slices"
	"sync"

	"golang.org/x/crypto/x509roots/fallback/bundle"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/calico"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
)

func inventoryOf(installation *object.Object) ([]object.Ref, error) {
	refs, err := addon.AnnotatedInventory(installation)
	return slices.DeleteFunc(refs, func(ref object.Ref) bool { return !deletable(ref) }), err
}

// inheritedPools starts the inventory, so that a pool which is no longer listed goes even if it predates Keelson.
func inheritedPools(facts *calico.Facts) []object.Ref {
	var refs []object.Ref
	kind, names := facts.OwnPools()
	for _, name := range names {
		refs = append(refs, object.NewRef(kind, "", name))
	}
	return refs
}

// prepareRemoval reads no spec, so that an invalid Installation can be deleted too.
func prepareRemoval(ctx context.Context, env addon.Env, installation *object.Object, unit *addon.Unit) error {
	node, err := env.Get(ctx, object.NewRef(object.DaemonSet, calico.Namespace, calico.NodeName))
	if err != nil {
		return err
	}
	// The garbage collector may have done its part of the orphaning already.
	if slices.Contains(installation.Finalizers, metav1.FinalizerOrphanDependents) || (node != nil && !metav1.IsControlledBy(node, installation)) {
		unit.Orphan = "it was deleted without its dependents"
		return nil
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
			if metav1.IsControlledBy(o, installation) && deletable(o.Ref()) {
				unit.Objects().Inventory = append(unit.Objects().Inventory, o.Ref())
			}
		}
	}
	return nil
}

// calicoKinds are needed for as long as Calico runs, so that CRDs of the user's own are removed after it.
func calicoKinds() []graph.Fact {
	var facts []graph.Fact
	for _, kind := range calico.StorageKinds() {
		facts = append(facts, graph.KindFact(kind))
	}
	return facts
}

func policyOf(ref object.Ref, _, live *object.Object) addon.ObjectPolicy {
	own := calico.PolicyOf(ref.GroupKind(), ref.Namespace, ref.Name)
	policy := addon.ObjectPolicy{Stage: int(own.Stage) + 1}
	switch own.Ownership {
	case calico.CreateOnly:
		policy.Ownership = addon.CreateOnly
	case calico.Shared:
		policy.Ownership = addon.Shared
	case calico.Orphaned:
		policy.Orphan = true
	}
	if own.Protected {
		policy.Finalizer = calico.CNIProtector
	}
	if live != nil && live.Annotations[ignoreAnnotation] == "true" {
		policy.NoUpdate = "it has the annotation " + ignoreAnnotation
	}
	return policy
}

// toObject keeps the status of a patch, which may be all that it sets.
func toObject(o calico.Object) (*object.Object, error) {
	if patch, ok := o.KubeObject.(*unstructured.Unstructured); ok {
		return object.FromUnstructured(patch), nil
	}
	return object.FromTyped(o.KubeObject)
}

// systemRoots are Mozilla's and not this machine's, which may be a laptop that trusts much else.
var systemRoots = sync.OnceValue(func() []byte {
	var roots []byte
	for root := range bundle.Roots() {
		// PEM cannot say that a root is trusted only in part.
		if root.Constraint == nil {
			roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return roots
})

func deletable(ref object.Ref) bool { return policyOf(ref, nil, nil).Ownership == addon.Owned }
