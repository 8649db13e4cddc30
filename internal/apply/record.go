package apply

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/keelson-dev/keelson/internal/format"
)

// AnnotationApplied holds the record of a plain object.
const AnnotationApplied = "keelson.dev/applied"

// record is what a set notes on an object when it writes a new manifest.
type record struct {
	Format int    `json:"format"`
	Origin origin `json:"origin,omitempty"`
	// Fields has a short hash for each field of the manifest. It tells which fields a later manifest
	// changes, even those that another manager has changed since.
	Fields []byte `json:"fields,omitempty"`
}

// origin says how an object came to be Keelson's. It is "" where that is not known.
type origin string

const (
	originCreated origin = "created"
	originAdopted origin = "adopted"
)

var recordFormat = format.Record{Name: "annotation " + AnnotationApplied, Version: 1, Repair: "remove it"}

// readRecord returns the zero record for an object that has none.
func readRecord(live metav1.Object) (record, error) {
	var r record
	text := live.GetAnnotations()[AnnotationApplied]
	if text == "" {
		return r, nil
	}
	if err := recordFormat.Decode([]byte(text), &r); err != nil {
		return record{}, err
	}
	return r, nil
}

func (r record) String() string {
	r.Format = recordFormat.Version
	data, _ := json.Marshal(r) // It has only strings and numbers.
	return string(data)
}

const (
	hashSize = 3
	// maxHashes keeps a record to 4 KB. Beyond it, a field counts as changed if anything beside it has.
	maxHashes = 1000
)

// hashFields hashes each value of a manifest together with its path, from the top down. Maps and
// lists are hashed too, since a manager may own one as a whole.
func hashFields(manifest map[string]any, limit int) []byte {
	type node struct {
		path  string
		value any
	}
	metadata, _ := manifest["metadata"].(map[string]any)
	queue := []node{{"/metadata/labels", metadata["labels"]}, {"/metadata/annotations", metadata["annotations"]}}
	for _, key := range slices.Sorted(maps.Keys(manifest)) {
		if key != "apiVersion" && key != "kind" && key != "metadata" && key != "status" {
			queue = append(queue, node{"/" + key, manifest[key]})
		}
	}
	var hashes []byte
	for ; len(queue) > 0 && len(hashes)/hashSize < limit; queue = queue[1:] {
		path := queue[0].path
		switch value := queue[0].value.(type) {
		case map[string]any:
			for _, key := range slices.Sorted(maps.Keys(value)) {
				// The first is large and is always owned whole. The second are Keelson's marks.
				if key != "openAPIV3Schema" && !strings.HasPrefix(key, "keelson.dev/") {
					queue = append(queue, node{path + "/" + key, value[key]})
				}
			}
		case []any:
			for _, item := range value {
				if _, isMap := item.(map[string]any); isMap {
					queue = append(queue, node{path + itemStep(item), item})
				}
			}
		}
		hashes = append(hashes, hashField(path, queue[0].value)...)
	}
	return hashes
}

// itemStep names an item of a list by its name, so that it may move. Items without one share a path.
func itemStep(item any) string {
	return "[" + nameOfItem(item) + "]"
}

func hashField(path string, value any) []byte {
	hash := sha256.New()
	fmt.Fprintln(hash, path)
	_ = json.NewEncoder(hash).Encode(value) // It was read from JSON.
	return hash.Sum(nil)[:hashSize]
}

// changedSince reports whether a manifest's value at a path is new to the manifest that hashes were made of.
func changedSince(hashes []byte, manifest map[string]any, path fieldpath.Path) bool {
	var text string
	var value any = manifest
	for i, step := range path {
		value = valueAt(value, path[i:i+1])
		if step.FieldName != nil {
			text += "/" + *step.FieldName
		} else {
			text += itemStep(value)
		}
		hash := hashField(text, value)
		for known := range slices.Chunk(hashes, hashSize) {
			if bytes.Equal(known, hash) {
				return false
			}
		}
	}
	return true
}

// WasAdopted reports whether an object existed before a set first wrote it.
func WasAdopted(live metav1.Object) bool {
	last, _ := readRecord(live) // A damaged record says nothing.
	return last.Origin == originAdopted
}
