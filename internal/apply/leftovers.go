package apply

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/keelson-dev/keelson/internal/object"
)

// update is a manifest on its way to a live object. Server-side apply removes a field only if the applier
// alone has it, so an update also works out what else must go.
type update struct {
	owner Owner
	last  history
	live  *unstructured.Unstructured
	// whole is the manifest with its stringData folded, and manifest what is sent: it lacks the kept fields.
	whole, manifest *unstructured.Unstructured
	kept            KeptFields
	root            node

	// applied is the entry of the owner's last apply, and others are all the rest.
	applied managedFields
	others  []managedFields
	// earlier has the fields of the manifests before this one, as far as managedFields tell.
	earlier *fieldpath.Set
}

func newUpdate(manifest, live *unstructured.Unstructured, owner Owner, last history) *update {
	manifest, left := owner.withIgnored(owner.withEmptyStructs(manifest, live), live)
	u := &update{owner: owner, last: last, live: live, whole: manifest.DeepCopy(), applied: managedFields{fields: fieldpath.NewSet()}}
	object.FoldStringData(u.whole)
	sent, kept := withoutKeptFields(manifest, live, owner, last)
	u.kept = kept
	u.send(sent)
	u.earlier = fieldpath.NewSet()
	if last.inherited != nil {
		u.earlier = last.inherited
	}
	for _, entry := range live.GetManagedFields() {
		stored := managedFields{entry, storedFields(object.RefOf(live), fieldsOf(entry))}
		applied := Applier{Owner: owner}.applied(entry) && entry.Subresource == ""
		switch {
		case applied && last.manifest != nil: // Only that manifest says which keys of a release's stringData may go.
			u.earlier = u.earlier.Union(fieldsOf(entry))
		// A release that was patched has no apply. Its entry has defaults too, so its manifest is the better witness.
		case applied, entry.Manager == owner.Manager && wroteMarks(stored) && !last.same && last.manifest == nil:
			u.earlier = u.earlier.Union(stored.fields)
		}
		if applied {
			u.applied = managedFields{entry, fieldsOf(entry)}
		} else {
			u.others = append(u.others, stored)
		}
	}
	u.earlier = u.earlier.Difference(left)
	return u
}

func (u *update) send(manifest *unstructured.Unstructured) {
	folded := manifest.DeepCopy()
	object.FoldStringData(folded)
	u.manifest, u.root = manifest, rootOf(folded, u.live)
}

// target returns what the object is to become, before defaults and admission.
func (u *update) target(without *fieldpath.Set) *unstructured.Unstructured {
	target := (&unstructured.Unstructured{Object: u.root.merged(without).(map[string]any)}).DeepCopy()
	target.SetResourceVersion(u.live.GetResourceVersion())
	return target
}

// leftovers returns the paths that are to go: those that an earlier manifest had and this one lacks, and the
// items that stand in the place of the manifest's. stuck says that an apply alone would not remove them all.
func (u *update) leftovers() (paths *fieldpath.Set, stuck bool) {
	paths = fieldpath.NewSet()
	add := func(path fieldpath.Path) {
		paths.Insert(path)
		stuck = stuck || !hasAtOrBelow(u.applied.fields, path) ||
			slices.ContainsFunc(u.others, func(entry managedFields) bool { return hasAtOrBelow(entry.fields, path) })
	}
	u.root.walk(func(n node, children []node) bool {
		for _, child := range children {
			switch {
			case !child.extra():
			case n.atomic:
				paths.Insert(child.path)
			default:
				for _, path := range u.dropped(child) {
					add(path)
				}
			}
		}
		for _, r := range replacements(children, u.whole, u.live, u.owner, u.last) {
			add(r.extra.path)
		}
		return !n.atomic && n.want != nil
	})
	return paths, stuck
}

// dropped returns what goes of a value that the manifest lacks: what an earlier manifest had, with its defaults.
func (u *update) dropped(n node) (paths []fieldpath.Path) {
	said := hasAtOrBelow(u.earlier, n.path) || valueAt(u.last.manifest, n.path) != nil
	if !n.extra() || !said || valueAt(u.whole.Object, n.path) != nil {
		return nil
	}
	children := n.children()
	if n.isItem() || n.atomic || len(children) == 0 {
		if u.heldByController(n.path) {
			return nil
		}
		return []fieldpath.Path{n.path}
	}
	whole := true
	for _, child := range children {
		below := u.dropped(child)
		paths = append(paths, below...)
		gone := len(below) == 1 && len(below[0]) == len(child.path)
		// The maps at the top may have keys that nobody owns.
		whole = whole && (gone || (len(n.path) > 1 && !n.inMetadata() && u.isDefault(child)))
	}
	if whole {
		return []fieldpath.Path{n.path}
	}
	return paths
}

// isDefault reports whether the server may have filled in all of a live value.
func (u *update) isDefault(n node) bool {
	if children := n.children(); len(children) > 0 {
		return !slices.ContainsFunc(children, func(child node) bool { return !u.isDefault(child) })
	}
	owned := slices.ContainsFunc(u.others, func(entry managedFields) bool { return entry.fields.Has(n.path) })
	return !owned || (isBuiltinDefault(object.RefOf(u.live), n.path) && !u.changedByController(n.path))
}

// heldByController reports whether a field stays although the manifest has dropped it. A manager that
// had set the same value before the owner did is no controller of it.
func (u *update) heldByController(path fieldpath.Path) bool {
	last, _ := readRecord(u.live) // Write reports one that cannot be read.
	return slices.ContainsFunc(u.others, func(entry managedFields) bool {
		if !entry.fields.Has(path) || !u.owner.isController(entry) || u.inherits(entry) {
			return false
		}
		// An update owns only what it changed. An apply that changed nothing has no time.
		first := entry.Operation == metav1.ManagedFieldsOperationUpdate ||
			(last.Origin != originCreated && entry.Time != nil && !u.applied.Time.Before(entry.Time))
		return !first || !u.applied.fields.Has(path) || entry.Subresource != "" || isAutoscaler(entry.Manager)
	})
}

// changedByController reports whether a controller that never had any of the manifest's fields has set a path.
func (u *update) changedByController(path fieldpath.Path) bool {
	return slices.ContainsFunc(u.others, func(entry managedFields) bool {
		return entry.fields.Has(path) && u.owner.isController(entry) && entry.fields.Leaves().Intersection(u.earlier).Empty()
	})
}

// inherits reports whether an entry is that of the manifest from which the object is being adopted.
func (u *update) inherits(entry managedFields) bool {
	return u.last.inherited != nil && appliesManifests(entry)
}

// isController reports whether an entry is neither the owner's, nor a person's, nor that of a program
// that has written the object for the same release or add-on.
func (o Owner) isController(entry managedFields) bool {
	helmCommand := entry.Manager == "helm" && o.Annotations[annotationRelease] != "" // Its patches leave the marks to their manager.
	return entry.Manager != o.Manager && !isEditor(entry.Manager) && !wroteMarks(entry) && !helmCommand
}

func wroteMarks(entry managedFields) bool {
	return slices.ContainsFunc([]string{AnnotationOwner, annotationRelease}, func(key string) bool {
		return entry.fields.Has(fieldpath.MakePathOrDie("metadata", "annotations", key))
	})
}
