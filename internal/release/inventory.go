package release

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/format"
	"github.com/keelson-dev/keelson/internal/object"
)

const (
	inventoryPrefix     = "keelson.inventory."
	annotationInventory = "keelson.dev/release-inventory"
	inventoryFormat     = 1
)

// inventory lists objects that may bear a release's marks although its deployed manifest lacks them. It is
// an object of its own because the helm command erases the note of each record that it writes, and trims
// the history. Most releases have none.
type inventory struct {
	Format  int          `json:"format"`
	Addon   string       `json:"addon,omitempty"`
	Objects []object.Ref `json:"objects"`
}

func (i Identity) inventoryRef() object.Ref {
	return object.NewRef(i.records().Kind, i.Storage(), inventoryPrefix+i.Name)
}

// readInventory returns the zero inventory for nil.
func readInventory(stored *object.Object) (inventory, error) {
	var read inventory
	if stored == nil {
		return read, nil
	}
	record := format.Record{Name: stored.Ref().String(), Version: inventoryFormat, Repair: "delete it, and delete by hand any object that is no longer in the chart"}
	err := record.Decode([]byte(stored.Annotations[annotationInventory]), &read)
	return read, err
}

// writeInventory replaces a release's inventory, or deletes it if there are no objects.
func writeInventory(ctx context.Context, c *cluster.Cluster, id Identity, addon string, objects []object.Ref) error {
	ref := id.inventoryRef()
	if len(objects) == 0 {
		return c.Delete(ctx, ref, metav1.Preconditions{})
	}
	text, _ := json.Marshal(inventory{inventoryFormat, addon, objects}) // It holds nothing that can fail.
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(ref.GroupKind().WithVersion("v1"))
	u.SetNamespace(ref.Namespace)
	u.SetName(ref.Name)
	u.SetLabels(map[string]string{"owner": apply.OwnerKeelson, "name": id.Name})
	u.SetAnnotations(map[string]string{annotationInventory: string(text)})
	if _, err := (apply.Applier{Cluster: c, Owner: apply.Owner{Manager: apply.Manager}}).Apply(ctx, u, apply.Options{Force: true}); err != nil {
		return fmt.Errorf("store the release's inventory: %w", err)
	}
	return nil
}

// addToInventory stores objects beside those that the inventory has.
func (s *session) addToInventory(objects []object.Ref) error {
	if len(objects) == 0 {
		return nil
	}
	s.inventory = object.Union(s.inventory, objects)
	return writeInventory(s.store.ctx, s.Cluster, s.Spec.Identity, s.Addon.ID(), s.inventory)
}

func (s *session) deleteInventory() error {
	if len(s.inventory) == 0 {
		return nil
	}
	s.inventory = nil
	return writeInventory(s.ctx, s.Cluster, s.Spec.Identity, "", nil)
}

// Prunable lists the leftovers that are to be deleted now. After a rollback, the objects that the failed
// revision adopted stay, since the spec still has them.
func (r *Record) Prunable() []object.Ref {
	if r.Note.RolledBack {
		return object.Without(r.Note.Leftovers, r.Note.Adopted)
	}
	return r.Note.Leftovers
}

// NeedsPruning reports whether there are leftovers to delete, or an inventory to bring up to date.
func (r *Record) NeedsPruning() bool {
	return len(r.Prunable()) > 0 || !slices.Equal(r.inventory, r.Note.Leftovers)
}

// Forget takes leftovers that are gone out of the note and the inventory. It writes only what differs.
func (r *Record) Forget(ctx context.Context, c *cluster.Cluster, id Identity, gone []object.Ref) error {
	note := r.Note
	note.Leftovers = object.Without(note.Leftovers, gone)
	if !slices.Equal(r.inventory, note.Leftovers) {
		if err := writeInventory(ctx, c, id, r.addon, note.Leftovers); err != nil {
			return err
		}
	}
	if note.Format == 0 || len(note.Leftovers) == len(r.Note.Leftovers) {
		return nil
	}
	return r.Annotate(ctx, c, id, note)
}
