package explain

import (
	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/object"
)

// Names gives each row a name that commands accept: the short one, unless it is shared or a set's.
func Names(rows []engine.Row) map[object.Ref]string {
	isSet := func(ref object.Ref) bool {
		return ref.Group == keelsonv1.GroupName && ref.Kind == keelsonv1.AddonSetKind
	}
	count := map[string]int{}
	for _, row := range rows {
		if !isSet(row.Ref) {
			count[row.Ref.Name]++
		}
	}
	names := map[object.Ref]string{}
	for _, row := range rows {
		names[row.Ref] = row.Ref.Name
		if count[row.Ref.Name] > 1 || isSet(row.Ref) {
			names[row.Ref] = row.Ref.Kind + "/" + row.Ref.Key()
		}
	}
	return names
}
