package apply

import (
	"bytes"
	"context"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// AnnotationDecrypted identifies decrypted content. A set holds only the name of such an object, with
// this annotation; the command that has the key writes it.
const AnnotationDecrypted = "keelson.dev/sealed"

// Successor marks objects as an API's original controller does, under its field manager. Its
// objects are watched by the presence of the label watched, so those that it left need no change.
func Successor(addon object.Ref, manager string, labels map[string]string, watched string) Owner {
	return Owner{Manager: manager, Annotations: map[string]string{AnnotationOwner: addon.ID()}, Labels: labels, watchLabel: watched}
}

// Inherits reports whether an object is a Successor's by the original's marks alone.
func (o Owner) Inherits(live metav1.Object) bool {
	return o.watchValue == "" && OwnerOf(live) == "" && o.Owns(live)
}

// Original returns the owner without the marks that Keelson adds.
func (o Owner) Original() Owner {
	o.Annotations = nil
	return o
}

// Keeps reports whether an object is to outlive its manifest.
func (o Owner) Keeps(live metav1.Object) bool {
	return Kept(live) || (o.SkipPrune != nil && o.SkipPrune(live))
}

func (o Owner) watchSelector() string {
	if o.watchValue == "" {
		return o.watchLabel
	}
	return o.watchLabel + "=" + o.watchValue
}

// TakeHandEdits gives the owner the fields that people set with kubectl, so that the next apply
// removes those that the manifest lacks.
func (a Applier) TakeHandEdits(ctx context.Context, live *unstructured.Unstructured) error {
	taken, edited := fieldpath.NewSet(), false
	entries := slices.DeleteFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		own := entry.Manager == a.Owner.Manager && entry.Operation == metav1.ManagedFieldsOperationApply
		hand := strings.HasPrefix(entry.Manager, "kubectl") || entry.Manager == "before-first-apply"
		var fields fieldpath.Set
		if (!own && !hand) || entry.Subresource != "" || entry.FieldsV1 == nil || fields.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())) != nil {
			return false
		}
		taken, edited = taken.Union(&fields), edited || hand
		return true
	})
	if !edited {
		return nil
	}
	entries = append(entries, metav1.ManagedFieldsEntry{
		Manager: a.Owner.Manager, Operation: metav1.ManagedFieldsOperationApply,
		APIVersion: live.GetAPIVersion(), FieldsType: "FieldsV1", FieldsV1: encodeFields(taken),
	})
	patch := map[string]any{"metadata": map[string]any{"resourceVersion": live.GetResourceVersion(), "managedFields": entries}}
	_, err := a.Cluster.Patch(ctx, object.RefOf(live), types.MergePatchType, patch)
	return err
}

// OnlyImmutable reports whether u was refused for changing an immutable field, and would be
// accepted as a new object. Otherwise deleting the old one would lose it for nothing.
func (a Applier) OnlyImmutable(ctx context.Context, u *unstructured.Unstructured, refusal error) bool {
	if !apierrors.IsInvalid(refusal) || !fault.SaysImmutable(refusal.Error()) {
		return false
	}
	client, err := a.Cluster.Client(object.RefOf(u), u.GroupVersionKind().Version)
	if err == nil {
		// Validation and admission come before the name is found taken.
		_, err = client.Create(ctx, u, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}, FieldManager: a.Owner.Manager})
	}
	return apierrors.IsAlreadyExists(err)
}
