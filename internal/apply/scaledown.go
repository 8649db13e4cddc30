package apply

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// CheckUpdate refuses, without consent, a manifest whose write would lose data. Apply calls it for
// each write; a caller that writes several objects calls it first, so that none is written.
func (a Applier) CheckUpdate(ctx context.Context, u *unstructured.Unstructured) error {
	switch object.RefOf(u).GroupKind() {
	case object.CRD:
		return a.checkCRD(ctx, u)
	case statefulSet:
		return a.checkScaleDown(ctx, u)
	}
	return nil
}

// UpdateMayLoseData reports whether CheckUpdate can refuse an object of this kind.
func UpdateMayLoseData(ref object.Ref) bool {
	return ref.GroupKind() == object.CRD || ref.GroupKind() == statefulSet
}

// hasConsent reports whether the update to a manifest may lose data.
func (a Applier) hasConsent(u *unstructured.Unstructured) bool {
	return expendable(u) || (a.AllowDataLoss != nil && a.AllowDataLoss(object.RefOf(u)))
}

func (a Applier) checkScaleDown(ctx context.Context, u *unstructured.Unstructured) error {
	ref, reader := object.RefOf(u), a.Cluster.Unimpersonated()
	next := decodeStatefulSet(u)
	policy := next.Spec.PersistentVolumeClaimRetentionPolicy
	if policy == nil || policy.WhenScaled != appsv1.DeletePersistentVolumeClaimRetentionPolicyType || a.hasConsent(u) {
		return nil
	}
	live, err := reader.Fetch(ctx, ref, "")
	if live == nil || expendable(live) {
		return err
	}
	for _, name := range claimsScaledAway(decodeStatefulSet(live), next, a.Owner.Manager) {
		claim, err := reader.Fetch(ctx, object.NewRef(object.PVC, ref.Namespace, name), "")
		if err != nil {
			return err
		}
		if claim != nil && !expendable(claim) {
			return fault.Stall(&DataLossError{Ref: ref, Loss: Loss{Type: LossScaleDown, Object: object.RefOf(claim)}})
		}
	}
	return nil
}

func decodeStatefulSet(u *unstructured.Unstructured) *appsv1.StatefulSet {
	set := &appsv1.StatefulSet{}
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, set) // The server refuses a malformed one.
	return set
}

// claimsScaledAway names the PVCs of the pods that live has, and would not have once manager has applied next.
func claimsScaledAway(live, next *appsv1.StatefulSet, manager string) (names []string) {
	ownsReplicas := func(pick func(metav1.ManagedFieldsEntry) bool) bool {
		for _, entry := range live.ManagedFields {
			if pick(entry) && fieldsOf(entry).Has(fieldpath.MakePathOrDie("spec", "replicas")) {
				return true
			}
		}
		return false
	}
	before, after := ptr.Deref(live.Spec.Replicas, 1), ptr.Deref(next.Spec.Replicas, 1)
	scaledByOthers := ownsReplicas(func(entry metav1.ManagedFieldsEntry) bool { return entry.Subresource == "scale" })
	// A number that the manifest no longer has goes back to its default.
	if scaledByOthers || (next.Spec.Replicas == nil && !ownsReplicas(func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == manager })) {
		after = before
	}
	first, nextFirst := ptr.Deref(live.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start, ptr.Deref(next.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start
	for ordinal := first; ordinal < first+before; ordinal++ {
		if ordinal >= nextFirst && ordinal < nextFirst+after {
			continue
		}
		for _, template := range live.Spec.VolumeClaimTemplates {
			names = append(names, fmt.Sprintf("%s-%s-%d", template.Name, live.Name, ordinal))
		}
	}
	return names
}
