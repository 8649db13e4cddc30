package apply

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// replacement is a live item that stands in the place of one of the manifest's, under another key.
type replacement struct {
	missing, extra node
	// by is the entry of whoever wrote the item, if that is known.
	by managedFields
}

// replacements finds, among the items of a list, those whose key was changed on either side, as that of a port is
// with its number.
func replacements(items []node, manifest, live *unstructured.Unstructured, owner Owner, last history) (found []replacement) {
	missing := slices.DeleteFunc(slices.Clone(items), func(n node) bool { return !n.missing() || n.path[len(n.path)-1].Key == nil || n.inMetadata() })
	if len(missing) == 0 {
		return nil
	}
	var written *metav1.Time
	var entries []managedFields
	for _, entry := range live.GetManagedFields() {
		entries = append(entries, managedFields{entry, fieldsOf(entry)})
		if entry.Manager == owner.Manager && (written == nil || written.Before(entry.Time)) {
			written = entry.Time
		}
	}
	names := map[string]int{}
	for _, n := range items {
		names[nameOfItem(n.have)]++
	}
	for _, extra := range items {
		if !extra.extra() {
			continue
		}
		r, byController := replacement{extra: extra}, false
		for _, entry := range entries {
			if entry.fields.Has(extra.path) && !byController {
				r.by, byController = entry, owner.isController(entry)
			}
		}
		for _, r.missing = range missing {
			name, wanted := nameOfItem(extra.have), nameOfItem(r.missing.want)
			sameName, inPlace := name != "" && name == wanted && names[name] == 1, r.missing.position == extra.position
			unnamed := name == "" && wanted == ""
			var replaces bool
			switch {
			case last.adopting:
				replaces = (sameName && r.differsOnlyInKey()) || (inPlace && unnamed)
			case last.isNew(manifest.Object, r.missing.path):
				replaces = sameName && r.differsOnlyInKey() && !byController
			default:
				// An item that is older than the owner's last write stood beside the manifest's, and not in its place.
				mayReplace := !r.by.Time.Before(written) || (byController && !owner.Exclusive)
				replaces = mayReplace && (sameName || (inPlace && (unnamed || r.differsOnlyInKey())))
			}
			if replaces {
				found = append(found, r)
				break
			}
		}
	}
	return found
}

func nameOfItem(item any) string {
	name, _ := keyPart(item, "name").(string)
	return name
}

func (r replacement) differsOnlyInKey() bool {
	fields, _ := r.missing.want.(map[string]any)
	rest := maps.Clone(fields)
	for _, part := range *r.missing.path[len(r.missing.path)-1].Key {
		delete(rest, part.Name)
	}
	return len(rest) > 0 && comparison{}.holds(rest, r.extra.have)
}
