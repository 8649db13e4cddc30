package addon

import (
	"slices"

	"github.com/keelson-dev/keelson/internal/object"
)

// ObjectPolicy says how a set treats one object. The zero value owns, updates and prunes it.
type ObjectPolicy struct {
	// Ownership, Stage, Orphan and Finalizer must follow from the object's name alone, so that they
	// also hold once it has left the set.
	Ownership Ownership
	// Stage, from 1 up, orders the object in place of the graph. It is written once the objects of
	// earlier stages are, and deleted once those of later stages are gone, with their pods.
	Stage int
	// Orphan keeps the object when the add-on is deleted. It is still pruned when dropped.
	Orphan bool
	// Finalizer is one that the manifest carries, and that the set removes to let the object go.
	Finalizer string

	OnConflict Conflict
	// Ignore leaves the object unwritten, and does not wait for its health. It is not pruned either.
	Ignore bool
	// NoUpdate, if set, says why a live object is not updated. Its health still counts.
	NoUpdate string
	// Recreate deletes the object and makes it again if an immutable field has changed.
	Recreate bool
	// DropHandEdits removes the fields that kubectl added, whenever a new manifest is written.
	DropHandEdits bool
	// KeepHandEdits leaves an object that is adopted the fields that kubectl applied and the manifest lacks.
	KeepHandEdits bool
}

// Ownership says how far an object is its set's.
type Ownership int

const (
	// Owned objects bear the set's marks, are in its inventory, and can belong to no other add-on.
	Owned Ownership = iota
	// CreateOnly objects are left alone once they exist, and are never deleted.
	CreateOnly
	// Shared objects belong to somebody else. The manifest is a merge patch, which creates the object
	// if need be. It is sent only against the state that Build read, and the object is not pruned.
	Shared
)

// Conflict says what a set does about an object that is another's.
type Conflict int

const (
	// Refuse stalls on an object that another add-on wants, or that has another owner's marks.
	Refuse Conflict = iota
	// Yield leaves an object to an add-on that has it and wants it, and takes any other.
	Yield
	// Share is Refuse, except among sets that Share or Take. There an object stays with its owner, and
	// counts as applied for the others if their manifests are the same.
	Share
	// Take is Share for the set that is to own the object, whatever the others' manifests are.
	Take
)

// Shares reports whether the policy is Share or Take.
func (c Conflict) Shares() bool { return c == Share || c == Take }

// PolicyOf returns the policy for an object. The set may be nil, as for a release.
func (s *ObjectSet) PolicyOf(ref object.Ref, desired, live *object.Object) ObjectPolicy {
	if s == nil || s.Policy == nil {
		return ObjectPolicy{}
	}
	return s.Policy(ref, desired, live)
}

// Claims reports whether the set would own an object.
func (s *ObjectSet) Claims(ref object.Ref) bool { return s.PolicyOf(ref, nil, nil).Ownership == Owned }

// Ignores reports whether the set passes over a manifest, whatever the cluster has.
func (s *ObjectSet) Ignores(desired *object.Object) bool {
	return s.PolicyOf(desired.Ref(), desired, nil).Ignore
}

// SharedToDelete lists the objects that a person asked to delete, and that no inventory has.
func (s *ObjectSet) SharedToDelete() []object.Ref {
	return slices.DeleteFunc(slices.Clone(s.Prune.Delete), func(ref object.Ref) bool { return s.PolicyOf(ref, nil, nil).Ownership != Shared })
}
