package objects

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// checkOwners keeps a write from giving a live object an owner that is being deleted. The garbage collector may
// have just orphaned the object, before the watches show why, and would then delete it after all.
func (x *executor) checkOwners(m *member) error {
	rc, owner := x.rc, x.set.Owner
	if m.Live == nil || !rc.Writing() {
		return nil
	}
	references := m.desired.OwnerReferences
	if owner.Controller != nil && (owner.Standalone == nil || !owner.Standalone(m.desired)) {
		references = append(slices.Clip(references), *owner.Controller)
	}
	for _, reference := range references {
		if slices.ContainsFunc(m.Live.OwnerReferences, func(other metav1.OwnerReference) bool { return other.UID == reference.UID }) {
			continue
		}
		kind := schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind).GroupKind()
		ref := rc.APIs.Place(object.NewRef(kind, "", reference.Name), m.Ref.Namespace)
		// An owner that cannot be read is left to the garbage collector to judge.
		if live, err := rc.Target.Fetch(rc.Ctx, ref, ""); err == nil && (live == nil || live.GetDeletionTimestamp() != nil) {
			return fault.Waitf("is left as it is, because its manifest names the owner %s, which has been deleted", ref)
		}
	}
	return nil
}
