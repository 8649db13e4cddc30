package installation

import (
	"context"
	"encoding/pem"
	"sync"
	"time"

	"golang.org/x/crypto/x509roots/fallback/bundle"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/calico"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
)

// newUnit returns the empty set of an Installation or a companion.
func newUnit(o *object.Object) *addon.Unit {
	marks := apply.SetOwner(o.Ref())
	marks.Labels, marks.Exclusive = calico.LabelsOf(o.Ref().Kind), true
	owner := marks
	owner.Recognizes = func(live metav1.Object) bool {
		return marks.Owns(live) || (apply.OwnerOf(live) == "" && calico.IsSystemPolicy(live))
	}
	return &addon.Unit{Content: &addon.ObjectSet{Owner: owner, Policy: policyOf, Prune: addon.PrunePolicy{Mode: addon.PruneLast}}}
}

// readStored returns the object as the cluster has it, or else o, and gives the unit its inventory.
func readStored(ctx context.Context, env addon.Env, o *object.Object, unit *addon.Unit) (*object.Object, error) {
	stored, err := env.Stored(ctx)
	if err != nil {
		return nil, err
	} else if stored == nil || (stored.Deleting() && o.UID == "") {
		stored = o
	}
	refs, err := addon.AnnotatedInventory(stored)
	for _, ref := range refs {
		// A policy that is listed under Calico's API is the same object, and must not be pruned as another.
		if deletable(ref) {
			unit.Objects().Inventory = append(unit.Objects().Inventory, object.NewRef(calico.StorageKindOf(ref.GroupKind()), ref.Namespace, ref.Name))
		}
	}
	return stored, err
}

// render gives the unit its objects, and what it has still to do once they are ready.
func render(unit *addon.Unit, computed *calico.Computed, facts *calico.Facts, certificates *calico.Certificates, now time.Time) error {
	warn(unit, certificates.Warnings)
	if !certificates.WakeAt.IsZero() {
		// A timer stands still while its machine sleeps.
		unit.Recheck = min(certificates.WakeAt.Sub(now), time.Hour)
	}
	if rest := calico.Unfinished(computed, facts, certificates); rest != "" {
		unit.Objects().Unfinished = fault.Waitf("%s", rest)
	}
	return load(unit, calico.Render(computed, facts, certificates))
}

func load(unit *addon.Unit, rendered []calico.Object) error {
	var objects []*object.Object
	for _, o := range rendered {
		converted, err := toObject(o)
		if err != nil {
			return err
		}
		objects = append(objects, converted)
	}
	set := unit.Objects()
	set.Revision, set.Load = object.Digest(objects), func(context.Context) ([]*object.Object, error) { return objects, nil }
	return nil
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

func kindFacts(kinds []schema.GroupKind) []graph.Fact {
	var facts []graph.Fact
	for _, kind := range kinds {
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
