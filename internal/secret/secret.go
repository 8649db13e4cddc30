// Package secret decides which fields of an object are secret, and masks them.
//
// A field is secret if it is the data of a Secret, if its key names a credential, if Keelson put a
// secret into it and recorded that (Mark), or if it changes when a chart is rendered with stand-ins
// for its secret inputs (Comparison).
package secret

import (
	"slices"
	"strconv"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// Path leads to a value in decoded JSON, by map keys and list indices.
type Path []string

func (p Path) child(key string) Path { return append(slices.Clip(p), key) }

// In returns the value at the path, or nil.
func (p Path) In(value any) any {
	for _, key := range p {
		switch parent := value.(type) {
		case map[string]any:
			value = parent[key]
		case []any:
			i, err := strconv.Atoi(key)
			if err != nil || i < 0 || i >= len(parent) {
				return nil
			}
			value = parent[i]
		default:
			return nil
		}
	}
	return value
}

// Leaf is one string or number in decoded JSON.
type Leaf struct {
	Path  Path
	Value any
	// Key says what the value is: its map key, that of its list, the flag before it, or the name in a {name, value} pair.
	Key string
}

// Text returns the value as a template would print it.
func (l Leaf) Text() string { return fault.Leaves(l.Value)[0] }

// MapLeaves copies decoded JSON, with each string and number replaced by what change returns for it.
// Where that is nil, the map entry is left out.
func MapLeaves(fields map[string]any, change func(Leaf) any) map[string]any {
	return mapLeaves(Leaf{Value: fields}, change).(map[string]any)
}

func mapLeaves(node Leaf, change func(Leaf) any) any {
	switch value := node.Value.(type) {
	case map[string]any:
		copied := make(map[string]any, len(value))
		for key, child := range value {
			if mapped := mapLeaves(Leaf{node.Path.child(key), child, describingKey(node.Key, value, key)}, change); mapped != nil || child == nil {
				copied[key] = mapped
			}
		}
		return copied
	case []any:
		copied := make([]any, len(value))
		for i, child := range value {
			copied[i] = mapLeaves(Leaf{node.Path.child(strconv.Itoa(i)), child, keyOfItem(node.Key, value, i)}, change)
		}
		return copied
	case string, int64, float64:
		return change(node)
	}
	return node.Value
}

// Leaves lists the strings and numbers of decoded JSON that picks accepts, ordered by path.
func Leaves(fields map[string]any, picks func(Leaf) bool) (leaves []Leaf) {
	MapLeaves(fields, func(leaf Leaf) any {
		if picks(leaf) {
			leaves = append(leaves, leaf)
		}
		return nil
	})
	slices.SortFunc(leaves, func(a, b Leaf) int { return slices.Compare(a.Path, b.Path) })
	return leaves
}

// Texts returns the secrets that the objects hold, for fault.Redact.
func Texts(objects ...*object.Object) []string {
	texts := object.SecretValues(objects...)
	for _, o := range objects {
		if o.Ref().GroupKind() == object.CRD {
			continue
		}
		fields := o.ToUnstructured().Object
		texts = append(texts, MarkedTexts(o)...)
		for _, leaf := range Leaves(fields, func(leaf Leaf) bool { return !isMetadata(leaf.Path) }) {
			texts = append(texts, Credentials(leaf)...)
		}
	}
	return texts
}

func isMetadata(path Path) bool { return path[0] == "metadata" || path[0] == "status" }

// Public returns the names of the objects and the texts in them that are not secret.
func Public(objects ...*object.Object) (texts []string) {
	for _, o := range objects {
		if o.Ref().GroupKind() != object.CRD {
			texts = append(texts, fault.Leaves(Mask(o.ToUnstructured()).Fields)...)
		}
	}
	return texts
}
