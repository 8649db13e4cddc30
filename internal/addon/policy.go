package addon

import (
	"github.com/keelson-dev/keelson/internal/object"
)

// Rule says how a set treats one object. It follows from the object's name alone, so that it also
// holds for one that has left the set.
type Rule struct {
	// Stage orders the set in place of the graph. An object is written once those of earlier stages
	// are, and deleted once those of later stages are gone, with their pods.
	Stage int
	// Shared objects belong to somebody else. The manifest is a merge patch, which creates the object
	// if need be. It is sent only against the state that Build read, and the object is never deleted.
	Shared bool
	// Recreate lets a shared object be deleted and made again, to change an immutable field.
	Recreate bool
	// Outlives keeps the object when the add-on is deleted. It is still pruned when dropped.
	Outlives bool
	// Finalizer is one that the manifest carries, and that the set removes to let the object go.
	Finalizer string
}

// Claims reports whether the set would own an object, so that no other add-on may have it.
func (s *ObjectSet) Claims(ref object.Ref) bool {
	return (s.CreateOnly == nil || !s.CreateOnly(ref)) && (s.Rules == nil || !s.Rules(ref).Shared)
}

// Treatment is how a set writes one object, where that follows from its manifest or its live state.
type Treatment struct {
	// Untouched objects are neither written nor awaited, and stay in the inventory.
	Untouched bool
	// Recreate deletes the object and makes it again if an immutable field has changed.
	Recreate bool
	// DropsHandEdits removes the fields that kubectl added, whenever a new manifest is written.
	DropsHandEdits bool
}
