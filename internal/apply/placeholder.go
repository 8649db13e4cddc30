package apply

import (
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/object"
)

// CRDManager is the field manager of the CRDs of the APIs that Keelson serves.
const CRDManager = "keelson-crds"

// IsPlaceholder reports whether a live object is a CRD that Keelson made for another project's kind,
// and whose versions nobody else has written since. That project's own definition takes its place.
func IsPlaceholder(live *unstructured.Unstructured) bool {
	byKeelson, byOthers := versionWriters(live)
	return byKeelson && !byOthers && !strings.HasSuffix(live.GetName(), "."+keelsonv1.GroupName)
}

// DefinedByOthers reports whether another tool has written the versions of a CRD of another project's
// kind. Keelson's annotations outlast such a write, so they do not tell.
func DefinedByOthers(live *unstructured.Unstructured) bool {
	_, byOthers := versionWriters(live)
	return byOthers && !strings.HasSuffix(live.GetName(), "."+keelsonv1.GroupName)
}

// versionWriters says who manages spec.versions of a CRD. Keelson creates Calico's CRDs as Manager,
// whereas it applies those of a user's manifests.
func versionWriters(live *unstructured.Unstructured) (keelson, others bool) {
	if object.RefOf(live).GroupKind() != object.CRD {
		return false, false
	}
	for _, entry := range live.GetManagedFields() {
		if !fieldsOf(entry).Has(fieldpath.MakePathOrDie("spec", "versions")) {
			continue
		}
		own := entry.Manager == CRDManager || (entry.Manager == Manager && entry.Operation == metav1.ManagedFieldsOperationUpdate)
		keelson, others = keelson || own, others || !own
	}
	return keelson, others
}

// ReplacePlaceholder writes a CRD over Keelson's placeholder for it, in place, so that its objects
// stay. It does nothing if there is no such placeholder, or the account may not see it.
func (a Applier) ReplacePlaceholder(ctx context.Context, crd *unstructured.Unstructured) error {
	ref := object.RefOf(crd)
	if ref.GroupKind() != object.CRD {
		return nil
	}
	live, err := a.Cluster.Fetch(ctx, ref, "")
	if apierrors.IsForbidden(err) {
		return nil
	}
	if live == nil || !IsPlaceholder(live) {
		return err
	}
	if _, err := a.Apply(ctx, crd, Options{Force: true}); err != nil {
		return err
	}
	if err := a.withdrawPlaceholder(ctx, ref); err != nil {
		return fmt.Errorf("remove Keelson's fields from %s: %w", ref, err)
	}
	return nil
}

// withdrawPlaceholder removes the fields that only the placeholder had, by applying nothing as their manager.
func (a Applier) withdrawPlaceholder(ctx context.Context, ref object.Ref) error {
	client, err := a.Cluster.Client(ref, "v1")
	if err != nil {
		return err
	}
	err = retryIfChanged(func() error {
		live, err := client.Get(ctx, ref.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		patch, err := csaupgrade.UpgradeManagedFieldsPatch(live, sets.New(CRDManager, Manager), CRDManager)
		if patch != nil {
			_, err = client.Patch(ctx, ref.Name, types.JSONPatchType, patch, metav1.PatchOptions{FieldManager: CRDManager})
		}
		return err
	})
	if err != nil {
		return err
	}
	nothing := &unstructured.Unstructured{}
	nothing.SetGroupVersionKind(object.CRD.WithVersion("v1"))
	nothing.SetName(ref.Name)
	_, err = Applier{Cluster: a.Cluster, Owner: Owner{Manager: CRDManager}}.Apply(ctx, nothing, Options{})
	return err
}
