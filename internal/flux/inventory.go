package flux

import (
	"cmp"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/format"
	"github.com/keelson-dev/keelson/internal/object"
)

// idOf is Flux's name for an object: namespace_name_group_kind.
func idOf(ref object.Ref) string {
	name := ref.Name
	if ref.Group == rbacv1.GroupName {
		name = strings.ReplaceAll(name, ":", "__")
	}
	return strings.Join([]string{ref.Namespace, name, ref.Group, ref.Kind}, "_")
}

// refOf reads from both ends, since only the name can have an underscore.
func refOf(id string) (object.Ref, bool) {
	parts := strings.Split(id, "_")
	if len(parts) < 4 {
		return object.Ref{}, false
	}
	last := len(parts) - 1
	ref := object.Ref{Namespace: parts[0], Name: strings.Join(parts[1:last-1], "_"), Group: parts[last-1], Kind: parts[last]}
	if ref.Group == rbacv1.GroupName {
		ref.Name = strings.ReplaceAll(ref.Name, "__", ":")
	}
	return ref, ref.Name != "" && ref.Kind != ""
}

// CheckInventory refuses an entry that cannot be read, whose object would otherwise be forgotten.
func CheckInventory(inventory *kustomizev1.ResourceInventory) error {
	if inventory == nil || len(InventoryRefs(inventory)) == len(inventory.Entries) {
		return nil
	}
	return format.Record{Name: "status.inventory", Repair: "remove each entry whose id is not NAMESPACE_NAME_GROUP_KIND"}.Damaged()
}

// InventoryRefs lists the objects of a stored inventory, which may be nil.
func InventoryRefs(inventory *kustomizev1.ResourceInventory) (refs []object.Ref) {
	if inventory == nil {
		return nil
	}
	for _, entry := range inventory.Entries {
		if ref, ok := refOf(entry.ID); ok {
			refs = append(refs, ref)
		}
	}
	return refs
}

// NextInventory keeps the order of the stored entries, so that Flux's own list stays as it is.
func NextInventory(outcome addon.Outcome, stored *kustomizev1.ResourceInventory, built []*object.Object) *kustomizev1.ResourceInventory {
	if outcome.Set == nil || (len(outcome.Set.Inventory) == 0 && stored == nil && !outcome.ReadyByAPI) {
		return stored
	}
	refs := outcome.Set.Inventory
	ofObject, ofKind := map[string]string{}, map[schema.GroupKind]string{}
	for _, o := range built {
		ofObject[idOf(o.Ref())], ofKind[o.Ref().GroupKind()] = o.Version(), o.Version()
	}
	unlisted := map[string]bool{}
	for _, ref := range refs {
		unlisted[idOf(ref)] = true
	}
	inventory := &kustomizev1.ResourceInventory{Entries: []kustomizev1.ResourceRef{}}
	list := func(id, version string) {
		if unlisted[id] {
			delete(unlisted, id)
			inventory.Entries = append(inventory.Entries, kustomizev1.ResourceRef{ID: id, Version: cmp.Or(ofObject[id], version)})
		}
	}
	if stored != nil {
		for _, entry := range stored.Entries {
			list(entry.ID, entry.Version)
		}
	}
	for _, ref := range refs {
		list(idOf(ref), cmp.Or(ofKind[ref.GroupKind()], "v1"))
	}
	return inventory
}
