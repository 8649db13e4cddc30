package apply

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"github.com/keelson-dev/keelson/internal/object"
)

// node is one path in a manifest and in its live object. The object's managedFields tell how its
// lists are keyed, so no schema is needed.
type node struct {
	path fieldpath.Path
	// want is the manifest's value and have the live one. Either may be nil.
	want, have any
	// position is an item's index in the manifest's list, or else in the live one.
	position int
	// managed has the fields below the path that any manager owns.
	managed *fieldpath.Set
	// atomic is set if managers own the value only as a whole. So they do an empty map that has since got defaults.
	atomic bool
}

func rootOf(manifest, live *unstructured.Unstructured) node {
	managed := fieldpath.NewSet()
	for _, entry := range live.GetManagedFields() {
		managed = managed.Union(storedFields(object.RefOf(live), fieldsOf(entry)))
	}
	return node{want: manifest.Object, have: live.Object, managed: managed}
}

// extra reports whether only the live object has the path, and missing whether only the manifest has.
func (n node) extra() bool   { return n.want == nil && n.have != nil }
func (n node) missing() bool { return n.want != nil && n.have == nil }

func (n node) isItem() bool { return len(n.path) > 0 && n.path[len(n.path)-1].FieldName == nil }

func (n node) inMetadata() bool { return len(n.path) > 0 && nameOf(n.path[:1]) == "metadata" }

// writable leaves out the status, and the metadata that the server keeps.
func (n node) writable() bool {
	switch {
	case len(n.path) == 1:
		return nameOf(n.path) != "status"
	case len(n.path) == 2 && n.inMetadata():
		return slices.Contains([]string{"labels", "annotations", "finalizers", "ownerReferences"}, nameOf(n.path))
	}
	return true
}

// walk visits the writable nodes from the top down. It enters those for which visit returns true.
func (n node) walk(visit func(n node, children []node) bool) {
	children := slices.DeleteFunc(n.children(), func(child node) bool { return !child.writable() })
	if visit(n, children) {
		for _, child := range children {
			child.walk(visit)
		}
	}
}

// children returns none for a value that is only in the manifest, or that an apply replaces as a whole.
func (n node) children() []node {
	switch have := n.have.(type) {
	case map[string]any:
		if want, isMap := n.want.(map[string]any); isMap || n.want == nil {
			return n.fields(want, have)
		}
	case []any:
		if want, isList := n.want.([]any); isList || n.want == nil {
			return n.items(want, have)
		}
	}
	return nil
}

func (n node) child(step fieldpath.PathElement, want, have any, position int) node {
	managed := n.managed.WithPrefix(step)
	return node{
		path: append(slices.Clip(n.path), step), want: want, have: have, position: position,
		managed: managed, atomic: step.FieldName != nil && n.managed.Members.Has(step) && managed.Empty(),
	}
}

func (n node) fields(want, have map[string]any) (children []node) {
	names := slices.AppendSeq(slices.Collect(maps.Keys(want)), maps.Keys(have))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if want[name] != nil || have[name] != nil {
			children = append(children, n.child(fieldpath.FieldNameElement(name), want[name], have[name], 0))
		}
	}
	return children
}

// items pairs the items of a keyed list or a set, in the order that an apply would give them. A key that
// the manifest has appears as often as it does there.
func (n node) items(want, have []any) (children []node) {
	var sample fieldpath.PathElement
	n.managed.Members.Iterate(func(step fieldpath.PathElement) { sample = step })
	n.managed.Children.Iterate(func(step fieldpath.PathElement) { sample = step })
	if sample.Key == nil && sample.Value == nil {
		return nil
	}
	steps, wanted, used := make([]fieldpath.PathElement, len(have)), make([]bool, len(have)), make([]bool, len(have))
	for i, item := range have {
		steps[i] = stepOf(item, sample)
		wanted[i] = slices.ContainsFunc(want, func(other any) bool { return isItem(other, steps[i]) })
	}
	next := 0
	addExtras := func(toTheEnd bool) {
		for ; next < len(have) && (toTheEnd || used[next] || !wanted[next]); next++ {
			if !wanted[next] {
				children = append(children, n.child(steps[next], nil, have[next], next))
			}
		}
	}
	for position, item := range want {
		addExtras(false)
		child := n.child(stepOf(item, sample), item, nil, position)
		for i := range have {
			if !used[i] && isItem(item, steps[i]) {
				used[i], child = true, n.child(steps[i], item, have[i], position)
				break
			}
		}
		children = append(children, child)
	}
	addExtras(true)
	return children
}

// stepOf names an item in the way that sample names another one of its list.
func stepOf(item any, sample fieldpath.PathElement) fieldpath.PathElement {
	if sample.Key == nil {
		return fieldpath.ValueElement(value.NewValueInterface(item))
	}
	var key value.FieldList
	for _, part := range *sample.Key {
		if have := keyPart(item, part.Name); have != nil {
			key = append(key, value.Field{Name: part.Name, Value: value.NewValueInterface(have)})
		}
	}
	return fieldpath.PathElement{Key: &key}
}

// merged returns the live value with the manifest's laid over it, and without some paths. It shares memory with both.
func (n node) merged(without *fieldpath.Set) any {
	children := n.children()
	if len(children) == 0 {
		if n.want != nil {
			return n.want
		}
		return n.have
	}
	fields, items := map[string]any{}, []any{}
	for _, child := range children {
		switch {
		case without.Has(child.path):
		case child.isItem():
			items = append(items, child.merged(without))
		default:
			fields[nameOf(child.path)] = child.merged(without)
		}
	}
	if children[0].isItem() {
		return items
	}
	return fields
}
