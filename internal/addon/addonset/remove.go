package addonset

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/object"
)

// Remove makes a revision of a set without the given objects, and has it delete those and no others.
// Until they are gone, applying them again undoes it.
func (s *Store) Remove(ctx context.Context, name string, refs, consent []object.Ref) error {
	objects, err := s.Manifests(ctx, name)
	if err != nil {
		return err
	}
	leaving := sets.New(refs...)
	var staying, withdrawn []*object.Object
	for _, o := range objects {
		if leaving.Has(o.Ref()) {
			withdrawn = append(withdrawn, o)
		} else {
			staying = append(staying, o)
		}
	}
	s.withdrawn[name] = withdrawn
	_, err = s.write(ctx, name, staying, nil, func(set *keelsonv1.AddonSet) {
		set.Spec.Prune, set.Spec.Take = false, entriesOf(object.Without(Taken(set), refs))
		set.Spec.Delete = entriesOf(object.Among(object.Union(Inventory(set), object.Refs(withdrawn)), refs))
		prepare(set, consent)
	})
	return err
}

// Disarm ends every deletion that this command has asked of a set, so that none happens later, when
// what stopped it has gone. The objects among remaining that Remove took out go back into the set.
func (s *Store) Disarm(ctx context.Context, name string, remaining []object.Ref) error {
	if err := s.reload(ctx); err != nil {
		return err
	}
	if !s.isCurrent(name) {
		return nil // Another command has taken it from here.
	}
	objects, err := s.Manifests(ctx, name)
	if err != nil {
		return err
	}
	restored := sets.New(remaining...)
	for _, o := range s.withdrawn[name] {
		if restored.Has(o.Ref()) {
			objects = append(objects, o)
		}
	}
	_, err = s.write(ctx, name, objects, nil, func(set *keelsonv1.AddonSet) { set.Spec.Prune, set.Spec.Delete = false, nil })
	return err
}

// DeleteIfEmpty deletes a set that has no objects left, stored or live.
func (s *Store) DeleteIfEmpty(ctx context.Context, name string) error {
	if err := s.reload(ctx); err != nil {
		return err
	}
	set := s.sets[name]
	if set == nil {
		return nil
	}
	if objects, err := s.Manifests(ctx, name); err != nil || len(objects)+len(set.Status.Inventory) > 0 {
		return err
	}
	client, err := s.cluster.Client(Ref(name), Kind.Version)
	if err != nil {
		return err
	}
	// Deleted first, or an operator would put the finalizer back.
	if err = client.Delete(ctx, name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &set.ResourceVersion}}); err == nil {
		others := slices.DeleteFunc(append([]string{}, set.Finalizers...), func(finalizer string) bool { return finalizer == keelsonv1.Finalizer })
		_, err = s.cluster.PatchMetadata(ctx, Ref(name), metav1.ObjectMeta{UID: set.UID, Finalizers: others})
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete AddonSet %s: %w", name, err)
	}
	return nil
}
