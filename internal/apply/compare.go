package apply

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/keelson-dev/keelson/internal/object"
)

// Compare is FindDrift for whoever will not repair the object. Where the server refuses the dry run, as it does to a
// user who may only read, it goes by managedFields. The owner's marks do not count. Only a failed read is an error.
func (a Applier) Compare(ctx context.Context, manifest *unstructured.Unstructured) (Drift, error) {
	drift, err := a.FindDrift(ctx, manifest)
	if drift.Live == nil {
		return drift, err
	}
	if err != nil || drift.overtaken() {
		drift = a.estimateDrift(ctx, manifest, drift.Live)
	}
	if drift.Repair != nil && !changed(withoutMarks(drift.Live), withoutMarks(drift.repaired)) {
		drift.Repair = nil
	}
	return drift, ctx.Err()
}

func withoutMarks(u *unstructured.Unstructured) *unstructured.Unstructured {
	u = u.DeepCopy()
	StripMetadata(u)
	if len(u.GetLabels()) == 0 {
		u.SetLabels(nil)
	}
	if len(u.GetAnnotations()) == 0 {
		u.SetAnnotations(nil)
	}
	return u
}

// estimateDrift needs no dry run. Whoever changes or removes a field takes it from its managers. So in a field that
// the owner still manages, any difference is the work of the server or of a webhook, and a repair would not change it.
func (a Applier) estimateDrift(ctx context.Context, manifest, live *unstructured.Unstructured) Drift {
	known, _ := a.knownFields(ctx, manifest) // A reader may be denied the CRD, and then all fields count as known.
	stored := manifest.DeepCopy()
	dropUnknown(stored.Object, known, live.Object)
	followRepeats(stored, live, a.Owner)
	drift, repair := a.Owner.driftOf(stored, live)
	if repair == nil {
		return drift
	}
	repair.yield(slices.Concat(repair.suspects(fieldpath.NewSet(), false)...))

	own, edited, applied := fieldpath.NewSet(), fieldpath.NewSet(), false
	for _, entry := range repair.live.GetManagedFields() {
		switch fields := fieldsOf(entry); {
		case isEditor(entry.Manager):
			edited = edited.Union(fields)
		case entry.Manager == a.Owner.Manager, wroteMarks(managedFields{entry, fields}):
			own, applied = own.Union(fields), applied || entry.Operation == metav1.ManagedFieldsOperationApply
		}
	}
	changes := fieldpath.NewSet()
	repair.root.walk(func(n node, children []node) bool {
		switch {
		case n.want == nil:
			return false
		case len(children) > 0:
			return !n.atomic || !own.Has(n.path)
		case hasAtOrBelow(own, n.path):
		case n.missing() && !applied && mayBeDropped(n) && !hasAtOrBelow(edited, n.path[:len(n.path)-1]):
			// Only an apply is recorded with the fields that the server dropped from it.
		case !comparison{edited: hasAtOrBelow(edited, n.path)}.holds(n.want, n.have), n.missing() && isEmptyStruct(known, n.path, live):
			changes.Insert(n.path)
		}
		return false
	})
	drift.Kept, drift.repaired = repair.kept, repair.root.restoredObject(func(n node) bool { return changes.Has(n.path) })
	return drift
}

// mayBeDropped reports whether pruning or defaulting could remove a path. They leave items, metadata and data alone.
func mayBeDropped(n node) bool {
	return !n.isItem() && !slices.Contains([]string{"metadata", "data", "binaryData"}, nameOf(n.path[:1]))
}

// isEmptyStruct reports whether a path has an empty map that the server stores, such as emptyDir, and
// another has taken its place.
func isEmptyStruct(known map[string]any, path fieldpath.Path, live *unstructured.Unstructured) bool {
	parent := path[:len(path)-1]
	want, _ := valueAt(known, parent).(map[string]any)
	have, _ := valueAt(live.Object, parent).(map[string]any)
	return displaced(valueAt(known, path), want, have)
}

// Wanted returns the live object as it would be without any drift, that of the kept fields included.
func (d Drift) Wanted(manifest *unstructured.Unstructured) *unstructured.Unstructured {
	whole, base := manifest.DeepCopy(), d.Live
	object.FoldStringData(whole)
	if base == nil {
		return whole
	}
	if d.Repair != nil {
		base = d.repaired
	}
	return rootOf(whole, base).restoredObject(func(n node) bool {
		path := strings.TrimPrefix(n.path.String(), ".")
		return slices.ContainsFunc(d.Kept, func(field KeptField) bool { return field.Drift && field.Path == path })
	})
}

// restoredObject returns a copy of the live object in which the picked nodes have the manifest's values.
func (n node) restoredObject(pick func(node) bool) *unstructured.Unstructured {
	return (&unstructured.Unstructured{Object: n.restored(pick).(map[string]any)}).DeepCopy()
}

func (n node) restored(pick func(node) bool) any {
	if n.want == nil {
		return n.have
	} else if pick(n) {
		return n.want
	}
	children := n.children()
	if len(children) == 0 {
		return n.have
	}
	fields, items := map[string]any{}, []any{}
	for _, child := range children {
		switch value := child.restored(pick); {
		case value == nil:
		case child.isItem():
			items = append(items, value)
		default:
			fields[nameOf(child.path)] = value
		}
	}
	if children[0].isItem() {
		return items
	}
	return fields
}
