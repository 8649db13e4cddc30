package apply

import (
	"context"
	"fmt"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/retry"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// Applier writes objects for one owner.
type Applier struct {
	Cluster *cluster.Cluster
	Owner   Owner
	// AllowDataLoss, if set, picks the objects whose update may lose data.
	AllowDataLoss func(object.Ref) bool
}

// Options change how Apply writes.
type Options struct {
	// Force takes fields from other managers.
	Force  bool
	DryRun bool
	// Merge has Write leave an object that it adopts all that the manifest lacks, even if kubectl applied that.
	Merge bool
}

func (o Options) dryRun() []string {
	if o.DryRun {
		return []string{metav1.DryRunAll}
	}
	return nil
}

// Apply sends the object as it is, and returns the server's answer. Unless it is a dry run, it must pass CheckUpdate.
func (a Applier) Apply(ctx context.Context, u *unstructured.Unstructured, options Options) (*unstructured.Unstructured, error) {
	ref := object.RefOf(u)
	client, err := a.Cluster.Client(ref, u.GroupVersionKind().Version)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", ref, err)
	}
	if !options.DryRun {
		if err := a.CheckUpdate(ctx, u); err != nil {
			return nil, err
		}
	}
	request := metav1.ApplyOptions{FieldManager: a.Owner.Manager, Force: options.Force, DryRun: options.dryRun()}
	// Admission updates a namespace's quota optimistically, so parallel writes can collide there.
	collided := func(err error) bool { return apierrors.IsConflict(err) && !fault.IsFieldConflict(err) }
	var result *unstructured.Unstructured
	if err := retry.OnError(retry.DefaultBackoff, collided, func() (err error) {
		result, err = a.applyOrCreate(ctx, client, u, request)
		if err == nil && !options.DryRun && nullsAnEmptyMap(u.Object, result.Object) {
			result, err = client.Apply(ctx, ref.Name, u, request)
		}
		return err
	}); err != nil {
		return nil, fmt.Errorf("%s: %w", ref, err)
	}
	if !options.DryRun {
		a.Cluster.Remember(result)
		result = a.afterApply(ctx, result)
	}
	return result, nil
}

// nullsAnEmptyMap reports whether the server stored null where an empty map was sent. It does so in a field
// without a schema when the map's last key is removed, and not when the same is sent again. In Helm
// values, null removes the chart's default and an empty map keeps it.
func nullsAnEmptyMap(sent, stored map[string]any) bool {
	for key, value := range sent {
		sentMap, isMap := value.(map[string]any)
		got, found := stored[key]
		storedMap, _ := got.(map[string]any)
		if isMap && found && (got == nil || nullsAnEmptyMap(sentMap, storedMap)) {
			return true
		}
	}
	return false
}

// WouldChange has the server say whether applying u would change live, which it leaves unfit for use.
func (a Applier) WouldChange(ctx context.Context, u, live *unstructured.Unstructured) (bool, error) {
	u, _ = a.Owner.withIgnored(a.Owner.withEmptyStructs(u, live), live)
	applied, err := a.Apply(ctx, u, Options{Force: true, DryRun: true})
	if err != nil {
		return false, err
	}
	return changed(live, applied), nil
}

// changed compares the content of two states of an object, which it leaves unfit for use.
func changed(live, applied *unstructured.Unstructured) bool {
	for _, side := range []*unstructured.Unstructured{live, applied} {
		side.SetManagedFields(nil)
		side.SetResourceVersion("")
		side.SetGeneration(0)
		delete(side.Object, "status")
	}
	return !reflect.DeepEqual(live.Object, applied.Object)
}
