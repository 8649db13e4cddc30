package secret

import (
	"reflect"
	"slices"
	"strings"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// Comparison tells which fields of some objects depend on a secret: those that are not the same in
// every rendering with stand-ins. A nil Comparison finds none.
type Comparison struct {
	objects []*object.Object
	// standIns holds each object's counterpart in each rendering, and nil where that has none.
	standIns map[*object.Object][]*object.Object
	isPublic func(string) bool
}

// Compare sets objects beside their renderings with stand-ins. With no such rendering, every field
// counts as secret. isPublic vouches for a name or a map key that has no counterpart.
func Compare(objects []*object.Object, renderings [][]*object.Object, isPublic func(string) bool) *Comparison {
	c := &Comparison{objects: objects, standIns: map[*object.Object][]*object.Object{}, isPublic: isPublic}
	if len(renderings) == 0 {
		renderings = [][]*object.Object{nil}
	}
	for _, rendering := range renderings {
		for i, counterpart := range Counterparts(objects, rendering) {
			c.standIns[objects[i]] = append(c.standIns[objects[i]], counterpart)
		}
	}
	return c
}

// CompareMarked returns the Comparison of an object's marked fields, or nil if it has none.
func CompareMarked(o *object.Object) *Comparison {
	if !HasMarked(o.Annotations) {
		return nil
	}
	u := o.ToUnstructured()
	u.Object = Blank(u.Object)
	return Compare([]*object.Object{o}, [][]*object.Object{{object.FromUnstructured(u)}}, func(string) bool { return true })
}

// Counterparts returns for each object the same one of another rendering, or nil. Objects whose names
// differ, being random or secret, are paired in order within their kind.
func Counterparts(objects, others []*object.Object) []*object.Object {
	counterparts, others := make([]*object.Object, len(objects)), slices.Clone(others)
	for _, same := range []func(a, b *object.Object) bool{
		func(a, b *object.Object) bool {
			return a.Name == b.Name && a.Namespace == b.Namespace && a.TypeMeta == b.TypeMeta
		},
		func(a, b *object.Object) bool { return a.TypeMeta == b.TypeMeta },
	} {
		for i, o := range objects {
			if counterparts[i] != nil {
				continue
			}
			if at := slices.IndexFunc(others, func(other *object.Object) bool { return other != nil && same(o, other) }); at >= 0 {
				counterparts[i], others[at] = others[at], nil
			}
		}
	}
	return counterparts
}

// Texts sorts the keys and values of the objects into those that depend on a secret and the others.
func (c *Comparison) Texts() (secrets, public []string) {
	if c == nil {
		return nil, nil
	}
	for _, o := range c.objects {
		if o.Ref().GroupKind() == object.CRD {
			continue
		}
		m := newMasked(o.ToUnstructured())
		c.mask(m, o)
		hideSecretData(m.Fields)
		secrets, public = append(secrets, m.hidden...), append(public, fault.Leaves(m.Fields)...)
	}
	return secrets, public
}

// mask hides in m, which is o or a live state of it, the fields of o that depend on a secret.
func (c *Comparison) mask(m *Masked, o *object.Object) {
	manifest := o.ToUnstructured().Object
	for _, counterpart := range c.standIns[o] {
		standIn := c.identity(o)
		if counterpart != nil {
			standIn = counterpart.ToUnstructured().Object
		}
		before := len(m.hidden)
		m.Fields = c.maskValue(m, m.Fields, manifest, standIn).(map[string]any)
		// The server copies some values to other fields, as it does a port to targetPort.
		hidden, public := slices.Clone(m.hidden[before:]), fault.Leaves(standIn)
		m.Fields = MapLeaves(m.Fields, func(leaf Leaf) any {
			if text := leaf.Text(); slices.Contains(hidden, text) && !slices.Contains(public, text) && !slices.Contains(fault.Leaves(leaf.Path.In(manifest)), text) {
				return object.Masked
			}
			return leaf.Value
		})
	}
}

// identity is the counterpart of an object that has none: its kind, and its name if that is public.
func (c *Comparison) identity(o *object.Object) map[string]any {
	metadata := map[string]any{"name": nil, "namespace": nil}
	for key, value := range map[string]string{"name": o.Name, "namespace": o.Namespace} {
		if c.isPublic(value) {
			metadata[key] = value
		}
	}
	return map[string]any{"apiVersion": o.APIVersion, "kind": o.Kind, "metadata": metadata}
}

// maskValue hides the parts of shown in which manifest and standIn differ.
func (c *Comparison) maskValue(m *Masked, shown, manifest, standIn any) any {
	if reflect.DeepEqual(manifest, standIn) {
		return shown
	}
	switch shown := shown.(type) {
	case map[string]any:
		entries, isMap := manifest.(map[string]any)
		others, _ := standIn.(map[string]any)
		for key, value := range shown {
			entry, declared := entries[key]
			if !isMap {
				entry, declared = value, true
			}
			if _, present := others[key]; declared && !present && !c.isPublic(key) {
				m.hideKey(key)
			}
			// A secret that only selects a template leaves its images, which a mirror must have.
			image, _ := value.(string)
			if declared && (key != "image" || others[key] != nil || image == "" || !c.isPublic(image)) {
				shown[key] = c.maskValue(m, value, entry, others[key])
			}
		}
		return shown
	case []any:
		items, _ := manifest.([]any)
		others, _ := standIn.([]any)
		for i, value := range shown {
			if at := matchItem(shown, i, items); at < 0 {
				shown[i] = c.maskValue(m, value, value, itemAt(others, matchItem(shown, i, others)))
			} else {
				shown[i] = c.maskValue(m, value, items[at], itemAt(others, matchItem(items, at, others)))
			}
		}
		return shown
	case string:
		text, _ := manifest.(string)
		other, _ := standIn.(string)
		return m.hideLines(shown, text, other)
	case nil:
		return nil
	}
	m.hidden = append(m.hidden, fault.Leaves(shown)...)
	return object.Masked
}

// matchItem finds an item in another state of its list: by name, by position, or by content.
func matchItem(list []any, i int, others []any) int {
	nameOf := Path{"name"}.In
	name, _ := nameOf(list[i]).(string)
	sameName := func(other any) bool { return name != "" && reflect.DeepEqual(nameOf(other), name) }
	switch at := slices.IndexFunc(others, sameName); {
	case at >= 0 && (len(list) != len(others) || !sameName(others[i])):
		return at
	case len(list) == len(others):
		return i
	}
	return slices.IndexFunc(others, func(other any) bool { return reflect.DeepEqual(other, list[i]) })
}

func itemAt(list []any, i int) any {
	if i < 0 {
		return nil
	}
	return list[i]
}

// hideLines keeps the lines of a text that the manifest and the stand-in have in the same place.
func (m *Masked) hideLines(shown, manifest, standIn string) string {
	declared, others := strings.Split(manifest, "\n"), strings.Split(standIn, "\n")
	public := map[string]bool{"": true, object.Masked: true}
	if len(declared) == len(others) {
		for i, line := range declared {
			public[line] = public[line] || line == others[i]
		}
	} else {
		// A secret with several lines may have shifted those after it.
		for i := 0; i < min(len(declared), len(others)) && declared[i] == others[i]; i++ {
			public[declared[i]] = true
		}
	}
	lines := strings.Split(shown, "\n")
	for i, line := range lines {
		if !public[line] {
			lines[i], m.hidden = object.Masked, append(m.hidden, line)
			// A message may quote only a part of the value.
			for _, part := range word().FindAllString(line, -1) {
				if standIn != "" && fault.Distinctive(part) && !strings.Contains(standIn, part) {
					m.hidden = append(m.hidden, part)
				}
			}
		}
	}
	return strings.Join(slices.CompactFunc(lines, func(a, b string) bool { return a == object.Masked && b == object.Masked }), "\n")
}
