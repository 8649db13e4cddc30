package addon

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
)

// ObjectSet is a set of objects that the engine applies, each when the graph allows it.
type ObjectSet struct {
	// Revision identifies the objects. Load is called only when it changes.
	Revision string
	Load     func(ctx context.Context) ([]*object.Object, error)
	// Namespace is given to namespaced objects that have none.
	Namespace string
	Owner     apply.Owner
	// Inventory and Applied are what Report stored from the last Outcome.
	Inventory []object.Ref
	Applied   string

	// Policy, if set, says how to treat one object. Either of desired and live may be nil.
	Policy func(ref object.Ref, desired, live *object.Object) ObjectPolicy
	Prune  PrunePolicy
	// Files is set by JudgeFiles.
	Files *manifest.Verdict

	// Checks are further objects that must be healthy for the set to be ready.
	Checks []object.Ref
	// Unfinished, if set, says why the set is not ready even once all its members are.
	Unfinished error
	// SkipReadiness lets members start once what they depend on is applied.
	SkipReadiness bool
	// LeaveOut lists the kinds that this set, and those below it, may leave out for want of a CRD.
	LeaveOut []string
	// Bundled, if set, changes a member as Load does for a set that is from a bundle. It is for a Preview's members.
	Bundled func(member *unstructured.Unstructured)
	// ExtraPatch, if set, returns a merge patch for an object that the set owns, or nil. It is sent
	// before anything is deleted, and also while the set is suspended or cannot be built.
	ExtraPatch func(Member) any
}

// PrunePolicy says what becomes of an object that is in the inventory and no longer in the set.
type PrunePolicy struct {
	Mode PruneMode
	// Delete lists objects that a person asked to delete. They go at once, in any mode. A Shared one
	// goes whoever made it, and must have been read by Build.
	Delete []object.Ref
	// Grace, if set, is asked before an object is deleted. It returns labels to put on the object,
	// and until when it must stay.
	Grace func(live *object.Object, now time.Time) (labels map[string]string, until time.Time, err error)
}

// PruneMode is one of the constants below.
type PruneMode int

const (
	// PruneNever keeps the object, and keeps it in the inventory.
	PruneNever PruneMode = iota
	// PruneOrphan keeps the object, and takes it out of the inventory.
	PruneOrphan
	// PruneLast deletes it once the set's members are applied.
	PruneLast
	// PruneFirst deletes it at once, and writes nothing until the dropped add-ons are gone.
	PruneFirst
)

// Deletes reports whether dropped objects are deleted without being named in Delete.
func (p PrunePolicy) Deletes() bool { return p.Mode == PruneLast || p.Mode == PruneFirst }

// PruneIf returns PruneLast or PruneNever.
func PruneIf(prune bool) PruneMode {
	if prune {
		return PruneLast
	}
	return PruneNever
}
