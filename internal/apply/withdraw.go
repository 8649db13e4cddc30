package apply

import (
	"context"
	"fmt"
	"slices"

	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"github.com/keelson-dev/keelson/internal/object"
)

// partlyOwned reports whether only the owner's fields are to be withdrawn from an object. It takes
// the live object, or else o must have its managedFields.
func (p Pruner) partlyOwned(ctx context.Context, o *object.Object, live *unstructured.Unstructured) (bool, error) {
	ref, reader := o.Ref(), p.Cluster.Unimpersonated()
	var metadata metav1.Object = o
	if live != nil {
		metadata = live
	}
	fields := ownershipOf(ref, metadata, p.Owner)
	if p.Owner.NeverWithdraws || !fields.partial(func(path fieldpath.Path) bool { return isBuiltinDefault(ref, path) }) {
		return false, nil
	}
	// What is left of a custom resource may all be its CRD's defaults.
	structural, err := p.batch.schemas.get(o.GroupVersionKind(), func() (*structuralschema.Structural, error) {
		return readSchema(ctx, reader, o.GroupVersionKind())
	})
	if structural == nil {
		return err == nil, err
	}
	if live == nil {
		if live, err = reader.Fetch(ctx, ref, o.Version()); live == nil {
			return false, err
		}
	}
	explicit := live.DeepCopy().Object
	removeDefaults(explicit, structural)
	return fields.partial(func(path fieldpath.Path) bool { return valueAt(explicit, path) == nil }), nil
}

// withdraw removes the owner's fields and marks in one write, and returns the result. If the object
// would be invalid without those fields, as a Deployment is without an image, they keep their values.
func (p Pruner) withdraw(ctx context.Context, live *unstructured.Unstructured, options Options) (*unstructured.Unstructured, error) {
	applier := Applier{Cluster: p.Cluster, Owner: p.Owner}
	result, err := applier.patch(ctx, live, withdrawn(live, p.Owner, true), options)
	if apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) {
		result, err = applier.patch(ctx, live, withdrawn(live, p.Owner, false), options)
	}
	if err != nil {
		return nil, fmt.Errorf("remove Keelson's fields from %w", err)
	}
	return result, nil
}

// withdrawn returns an object without the owner's marks, its managedFields, and the metadata that only
// it has. With content, the other fields that only it has go too.
func withdrawn(live *unstructured.Unstructured, owner Owner, content bool) *unstructured.Unstructured {
	ref, result := object.RefOf(live), live.DeepCopy()
	own := ownershipOf(ref, live, owner)
	remaining, stay := slices.DeleteFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return slices.ContainsFunc(own.own, func(mine managedFields) bool { return mine.Manager == entry.Manager && entry.Subresource == "" })
	}), fieldpath.NewSet()
	for _, entry := range remaining {
		stay = stay.Union(storedFields(ref, fieldsOf(entry)))
	}
	for _, path := range pathsOf(own.ownFields.Leaves()) {
		isMetadata := nameOf(path[:1]) == "metadata"
		if (!content && !isMetadata) || hasAtOrBelow(stay, path) {
			continue
		}
		// A struct or an item in which nobody else has a field goes whole, with its defaults. The maps
		// at the top may have keys that nobody owns.
		top := 2
		if isMetadata {
			top = 3
		}
		for len(path) > top && !hasAtOrBelow(stay, path[:len(path)-1]) {
			path = path[:len(path)-1]
		}
		if !isKeyOfItem(path) {
			removeAt(result.Object, path)
		}
	}
	owner.unmark(result)
	result.SetManagedFields(remaining)
	return result
}

func isKeyOfItem(path fieldpath.Path) bool {
	if len(path) < 2 || path[len(path)-2].Key == nil {
		return false
	}
	return slices.ContainsFunc(*path[len(path)-2].Key, func(part value.Field) bool { return part.Name == nameOf(path) })
}
