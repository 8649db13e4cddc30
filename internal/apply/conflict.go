package apply

import (
	"encoding/base64"
	"fmt"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/keelson-dev/keelson/internal/object"
)

// KeptField is a field in which another manager keeps a value that is not the manifest's.
type KeptField struct {
	Manager, Path string
	// Drift is false for what the manifest leaves to others: an autoscaler's replicas, a placeholder, and what a hook wrote.
	Drift bool
	// New is set if the manifest's value is new, and so has never been applied.
	New bool
}

func keptField(manager string, path fieldpath.Path, drift bool) KeptField {
	return KeptField{Manager: manager, Path: strings.TrimPrefix(path.String(), "."), Drift: drift}
}

// KeptFields are those of one object.
type KeptFields []KeptField

// Drifted reports whether any of the fields counts as drift.
func (k KeptFields) Drifted() bool {
	return slices.ContainsFunc(k, func(field KeptField) bool { return field.Drift })
}

// Warning names the fields that have drifted or whose new value was not applied, or returns "".
func (k KeptFields) Warning(ref object.Ref) string {
	const shown = 3
	var managers, paths []string
	for _, field := range k {
		if field.Drift || field.New {
			managers, paths = append(managers, field.Manager), append(paths, field.Path)
		}
	}
	if len(paths) == 0 {
		return ""
	}
	if len(paths) > shown {
		paths = append(paths[:shown], fmt.Sprintf("and %d more", len(paths)-shown))
	}
	slices.Sort(managers)
	drifted := ""
	if k.Drifted() {
		drifted = " has drifted: it"
	}
	return fmt.Sprintf("%s%s keeps fields that %s changed: %s", ref, drifted, strings.Join(slices.Compact(managers), " and "), strings.Join(paths, ", "))
}

// history is what is known of the manifest that an object was last written from.
type history struct {
	// same is set if that is the manifest at hand.
	same bool
	// hashes are those of its fields. There are none for an object that is being adopted.
	hashes []byte
	// manifest is that manifest itself, which only a release has.
	manifest map[string]any
	// adopting is set if the owner has never written the object, and inherited if it continues another tool's manifest.
	adopting  bool
	inherited *fieldpath.Set
}

// isNew reports whether the manifest has not said this of a field before.
func (h history) isNew(manifest map[string]any, path fieldpath.Path) bool {
	return !h.same && changedSince(h.hashes, manifest, path)
}

// conflict is a field that a controller owns, with another value than the manifest's.
type conflict struct {
	entry metav1.ManagedFieldsEntry
	path  fieldpath.Path
	// want is the manifest's value. extended says that the live one has all of it, and more.
	want     any
	extended bool
	// isNew says that the manifest has not had this value before, and changed that it is known to have had another.
	isNew, changed bool
}

// resolve decides whether the controller keeps its value, and whether that is drift. With exclusive,
// it keeps only what an autoscaler or a CA injector has set.
func (c conflict) resolve(exclusive bool) (keep, drift bool) {
	replicas := c.path.Equals(fieldpath.MakePathOrDie("spec", "replicas"))
	switch {
	case c.entry.Subresource == "scale":
		// A script may scale too, and then the difference is worth knowing.
		return true, !isAutoscaler(c.entry.Manager)
	case nameOf(c.path) == "caBundle" && !isCertificate(c.want):
		return true, false
	case exclusive:
		return false, false
	case c.entry.Manager == hookManager:
		return !c.isNew, false
	case replicas && isAutoscaler(c.entry.Manager), isPlaceholder(c.want) && !c.changed, c.extended && !c.isNew:
		return true, false
	}
	return !c.isNew, !c.isNew
}

// isAutoscaler knows the programs that run Kubernetes' own autoscaler, and the names of others.
func isAutoscaler(manager string) bool {
	manager = strings.ToLower(manager)
	return slices.Contains([]string{"kube-controller-manager", "k3s", "kubelite"}, manager) ||
		slices.ContainsFunc([]string{"scaler", "hpa", "keda"}, func(word string) bool { return strings.Contains(manager, word) })
}

// isPlaceholder reports whether a value is empty or calls itself a placeholder, in base64 or not.
func isPlaceholder(value any) bool {
	const longest = 40
	switch value := value.(type) {
	case string:
		if plain, err := base64.StdEncoding.DecodeString(value); err == nil && value != "" && isPlaceholder(string(plain)) {
			return true
		}
		return strings.TrimSpace(value) == "" || (len(value) <= longest && strings.Contains(strings.ToLower(value), "placeholder"))
	case []any:
		return len(value) == 0
	case map[string]any:
		return len(value) == 0
	}
	return value == nil
}

func isCertificate(value any) bool {
	text, _ := value.(string)
	plain, _ := base64.StdEncoding.DecodeString(text)
	return strings.Contains(text+string(plain), "BEGIN CERTIFICATE")
}

// withoutKeptFields returns what to apply in place of a manifest, so that controllers keep the fields
// that resolve leaves to them. What people's editors changed is never kept.
func withoutKeptFields(manifest, live *unstructured.Unstructured, owner Owner, last history) (*unstructured.Unstructured, KeptFields) {
	whole := manifest.DeepCopy()
	object.FoldStringData(whole)
	result := whole.DeepCopy()
	var kept KeptFields
	yield := func(entry metav1.ManagedFieldsEntry, missing fieldpath.Path) {
		c := conflict{entry: entry, path: missing, want: valueAt(whole.Object, missing), isNew: last.isNew(whole.Object, missing)}
		if keep, drift := c.resolve(owner.Exclusive); keep && !c.isNew {
			removeAt(result.Object, missing)
			kept = append(kept, keptField(entry.Manager, missing, drift))
		}
	}
	for _, entry := range live.GetManagedFields() {
		if entry.Manager == owner.Manager || isEditor(entry.Manager) || entry.Subresource == "status" {
			continue
		}
		for _, path := range pathsOf(fieldsOf(entry).Leaves()) {
			if entry.Manager == hookManager && valueAt(live.Object, path) == nil { // A hook has removed it.
				if valueAt(result.Object, path) != nil && !isMark(path, owner) {
					yield(entry, path)
				}
				continue
			}
			parent, _ := valueAt(result.Object, path[:len(path)-1]).(map[string]any)
			want, set := parent[nameOf(path)]
			have := valueAt(live.Object, path)
			holds := want != nil && comparison{edited: true}.holds(want, have)
			if !set || isKeyOfItem(path) || isMark(path, owner) || (holds && !hasMore(want, have)) {
				continue
			}
			c := conflict{entry: entry, path: path, want: want, extended: holds, isNew: last.isNew(whole.Object, path)}
			c.changed = c.isNew && len(last.hashes) > 0
			if keep, drift := c.resolve(owner.Exclusive); keep {
				delete(parent, nameOf(path))
				field := keptField(entry.Manager, path, drift)
				field.New = c.isNew && nameOf(path) != "caBundle"
				kept = append(kept, field)
			}
		}
	}
	rootOf(whole, live).walk(func(n node, children []node) bool {
		for _, r := range replacements(children, whole, live, owner, last) {
			if r.by.fields != nil && owner.isController(r.by) && valueAt(result.Object, r.missing.path) != nil {
				yield(r.by.ManagedFieldsEntry, r.missing.path)
			}
		}
		return n.want != nil
	})
	if len(kept) == 0 {
		return manifest.DeepCopy(), nil
	}
	return result, kept
}

// hasMore reports whether a list that a manager owns as a whole has more in its items than the manifest's.
func hasMore(want, have any) bool {
	items, _ := want.([]any)
	return slices.ContainsFunc(items, func(item any) bool {
		_, isMap := item.(map[string]any)
		return isMap
	}) && !reflect.DeepEqual(want, have)
}

// isMark reports whether a path is that of a label or an annotation that the owner puts on its objects.
func isMark(path fieldpath.Path, owner Owner) bool {
	if len(path) != 3 || nameOf(path[:1]) != "metadata" {
		return false
	}
	key := nameOf(path)
	return key == owner.watchLabel || key == AnnotationDigest || key == AnnotationApplied || owner.Labels[key] != "" || owner.Annotations[key] != ""
}
