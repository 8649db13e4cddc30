// Package manifest reads files and folders into Kubernetes objects that remember where they were written.
// No message of this package quotes a value from a file, since any value may be a secret.
package manifest

import (
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Position is a place in a file. Lines count from 1; line 0 stands for the whole file.
type Position struct {
	File string
	Line int
}

// String returns "file:line", or "file" when the line is not known.
func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return p.File + ":" + strconv.Itoa(p.Line)
}

// Object is a Kubernetes object with its origin. A loaded one has an apiVersion, a kind and a name,
// and shares no data with any other.
type Object struct {
	*unstructured.Unstructured
	Position Position
	// Root is the resolved name of the file that made a load take the object: its own, or the
	// outermost kustomization.
	Root string
	// ValuesFiles holds the resolved names of the files that were merged into a HelmChart.
	ValuesFiles []string

	// file is the resolved name of the one in which the object is written, and folder is where its paths start.
	file   string
	folder place
	lines  lineIndex
}

// At returns the position of the deepest field on path that the file has, or else that of the object.
// List items are named by their index: At("spec", "valuesSecrets", "0", "name").
func (o Object) At(path ...string) Position {
	position, index := o.Position, o.lines
	for _, step := range path {
		var found bool
		if index, found = index.child(step); !found {
			break
		}
		position.Line = int(index.line)
	}
	return position
}

// lineIndex mirrors the shape of a value, in a fraction of the memory of a syntax tree.
type lineIndex struct {
	key      string
	line     int32
	isList   bool
	children []lineIndex // a list's items in order, or a map's fields sorted by key
}

func (x lineIndex) child(step string) (lineIndex, bool) {
	if x.isList {
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(x.children) {
			return x.children[i], true
		}
		return lineIndex{}, false
	}
	if i, found := slices.BinarySearchFunc(x.children, lineIndex{key: step}, byKey); found {
		return x.children[i], true
	}
	return lineIndex{}, false
}

func byKey(a, b lineIndex) int { return strings.Compare(a.key, b.key) }

// located is any part of a document, with the lines of all that it holds.
type located struct {
	value any
	file  string
	lines lineIndex
}

func (v located) position() Position { return Position{File: v.file, Line: int(v.lines.line)} }

// field returns a map's field. One that is absent has a nil value and the position of the map.
func (v located) field(key string) located {
	fields, _ := v.value.(map[string]any)
	lines, found := v.lines.child(key)
	if !found {
		lines.line = v.lines.line
	}
	return located{value: fields[key], file: v.file, lines: lines}
}

// items returns a list's items, and nothing for any other value.
func (v located) items() []located {
	values, _ := v.value.([]any)
	items := make([]located, len(values))
	for i, value := range values {
		items[i] = located{value: value, file: v.file, lines: v.lines.children[i]}
	}
	return items
}

// text returns a string's value, and "" for any other value.
func (v located) text() string {
	text, _ := v.value.(string)
	return text
}
