package sandbox

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/volume"

	"github.com/keelson-dev/keelson/internal/object"
)

// volumeDriver is the CSI driver that stand-in volumes name. Nothing implements it, as nothing is mounted.
const volumeDriver = "sandbox.keelson.dev"

// reconcileClaim does the work of a provisioner and a resizer, for every storage class.
func (s *standIns) reconcileClaim(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	switch {
	case claim.DeletionTimestamp != nil:
		return nil
	case claim.Spec.VolumeName == "":
		return s.provisionVolume(ctx, claim)
	case claim.Status.Phase == corev1.ClaimBound && claim.Spec.Resources.Requests.Storage().Cmp(*claim.Status.Capacity.Storage()) > 0:
		return s.expandClaim(ctx, claim)
	}
	return nil
}

func (s *standIns) provisionVolume(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	ref := object.NewRef(object.PVC, claim.Namespace, claim.Name)
	message := "is bound to a stand-in volume, because no storage is provisioned"
	if owner := metav1.GetControllerOf(claim); owner != nil && owner.Kind == object.Pod.Kind {
		// The claim of an ephemeral volume has its pod's random name.
		workload, err := s.workloadOf(ctx, object.PVC, claim)
		if err != nil {
			return err
		}
		ref, message = workload, "gets stand-ins for its ephemeral volumes, because no storage is provisioned"
	}
	s.made.add(ref, message)

	_, err := s.client.CoreV1().PersistentVolumes().Create(ctx, volumeFor(claim), metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// volumeFor describes a volume that is pre-bound to a claim. The controller manager completes such a binding as soon
// as it sees the volume, even if the class waits for a first consumer.
func volumeFor(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolume {
	name := "pvc-" + string(claim.UID)
	return &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{volume.AnnDynamicallyProvisioned: volumeDriver}},
		Spec: corev1.PersistentVolumeSpec{
			ClaimRef: &corev1.ObjectReference{
				APIVersion: "v1", Kind: object.PVC.Kind, Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID,
			},
			Capacity:                  corev1.ResourceList{corev1.ResourceStorage: *claim.Spec.Resources.Requests.Storage()},
			AccessModes:               claim.Spec.AccessModes,
			VolumeMode:                claim.Spec.VolumeMode,
			StorageClassName:          volume.GetPersistentVolumeClaimClass(claim),
			VolumeAttributesClassName: claim.Spec.VolumeAttributesClassName,
			// Delete is the default of storage classes, so deleting the claim counts as losing its data.
			PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimDelete,
			PersistentVolumeSource: corev1.PersistentVolumeSource{
				CSI: &corev1.CSIPersistentVolumeSource{Driver: volumeDriver, VolumeHandle: name},
			},
		},
	}
}

// expandClaim reports the requested size as reached. It leaves the volume alone, which may belong to a manifest.
func (s *standIns) expandClaim(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	s.made.add(object.NewRef(object.PVC, claim.Namespace, claim.Name), "is expanded, whether or not its storage class allows that")
	claim = claim.DeepCopy()
	claim.Status.Capacity = corev1.ResourceList{corev1.ResourceStorage: *claim.Spec.Resources.Requests.Storage()}
	_, err := s.client.CoreV1().PersistentVolumeClaims(claim.Namespace).UpdateStatus(ctx, claim, metav1.UpdateOptions{})
	return err
}
