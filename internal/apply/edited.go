package apply

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/keelson-dev/keelson/internal/object"
)

// Edited reports whether a Secret or a ConfigMap has lost or changed a field of the manifest that it was last written
// from, for whoever lacks that manifest. It goes by the object's own record, which has one hash for each field, and
// counts the fields that are as they were. Without managedFields it may take the work of a webhook for an edit.
func (o Owner) Edited(live *unstructured.Unstructured) bool {
	ref := object.RefOf(live)
	last, _ := readRecord(live) // Write reports one that cannot be read.
	recorded := len(last.Fields) / hashSize
	if kind := ref.GroupKind(); (kind != object.Secret && kind != object.ConfigMap) || recorded >= maxHashes {
		return false
	}
	own := fieldpath.NewSet()
	for _, entry := range live.GetManagedFields() {
		if (Applier{Owner: o}).applied(entry) {
			own = own.Union(fieldsOf(entry))
		}
	}
	hashes := sets.New[string]()
	for hash := range slices.Chunk(last.Fields, hashSize) {
		hashes.Insert(string(hash))
	}
	isRecorded := func(path string, value any) bool { return hashes.Has(string(hashField(path, value))) }
	intact := 0
	for _, text := range []string{"/metadata/labels", "/metadata/annotations", "/data", "/binaryData", "/type", "/immutable"} {
		var path fieldpath.Path
		owned := own
		for name := range strings.SplitSeq(text[1:], "/") {
			path = append(path, fieldpath.FieldNameElement(name))
			owned = owned.WithPrefix(path[len(path)-1])
		}
		value, keys := valueAt(live.Object, path), map[string]bool{}
		owned.Members.Iterate(func(step fieldpath.PathElement) { keys[nameOf(fieldpath.Path{step})] = true })
		fields, _ := value.(map[string]any)
		for key, field := range fields {
			if isRecorded(text+"/"+key, field) {
				keys[key] = true
			}
		}
		maps.DeleteFunc(keys, func(key string, _ bool) bool { return strings.HasPrefix(key, "keelson.dev/") })
		intact += len(keys)
		// The server drops an empty value, and every record has the two maps of the metadata.
		asItWas := slices.ContainsFunc([]any{value, nil, "", map[string]any{}}, func(value any) bool { return isRecorded(text, value) })
		if len(keys) > 0 || len(path) > 1 || asItWas || own.Has(path) {
			intact++
		}
	}
	return intact < recorded
}

// DataController names a controller that has written the data of a Secret or a ConfigMap, unless a person has too.
func (o Owner) DataController(live *unstructured.Unstructured) (manager string) {
	for _, entry := range live.GetManagedFields() {
		stored := managedFields{entry, storedFields(object.RefOf(live), fieldsOf(entry))}
		if !hasAtOrBelow(stored.fields, fieldpath.MakePathOrDie("data")) && !hasAtOrBelow(stored.fields, fieldpath.MakePathOrDie("binaryData")) {
			continue
		}
		if isEditor(entry.Manager) {
			return ""
		} else if o.isController(stored) {
			manager = entry.Manager
		}
	}
	return manager
}

// ManifestChanged reports whether a plain object was last written from another manifest, as far as it says.
func ManifestChanged(desired, live *object.Object) bool {
	written := live.Annotations[AnnotationDigest]
	return written != "" && written != desired.Annotations[AnnotationDigest]
}
