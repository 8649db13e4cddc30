package changeset

import (
	"iter"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
)

// Unmarked is what a release installs without owning it, and so cannot claim.
type Unmarked struct {
	// Hooks are those that run on an install or an upgrade, and Kinds those of its CRDs.
	Hooks []object.Ref
	Kinds []schema.GroupKind
}

// UnmarkedOfRendering returns that part of the next revision.
func UnmarkedOfRendering(r *release.Rendering) Unmarked {
	return unmarkedOf(object.Refs(r.InstallHooks()), r.Defines())
}

// UnmarkedOfRecord returns that part of a stored revision.
func UnmarkedOfRecord(r *release.Record) Unmarked {
	return unmarkedOf(r.InstalledHooks, r.Note.Defines)
}

func unmarkedOf(hooks []object.Ref, defines []object.Definition) Unmarked {
	unmarked := Unmarked{Hooks: hooks}
	for _, definition := range defines {
		unmarked.Kinds = append(unmarked.Kinds, definition.Kind)
	}
	return unmarked
}

// User is an add-on that is not being removed.
type User struct {
	Ref      object.Ref
	Claims   []object.Ref
	Unmarked Unmarked
}

// NeedOf returns what deleting an object that nobody claims would take from an add-on that stays: the
// object itself, or else a claimed one in that Namespace or of that CRD. It returns nil if nothing.
func NeedOf(live *object.Object, users iter.Seq[User]) (need *apply.Need) {
	ref := live.Ref()
	definition, isCRD := live.Definition()
	isContainer := isCRD || ref.GroupKind() == object.Namespace
	inside := func(other object.Ref) bool {
		if isCRD {
			return other.GroupKind() == definition.Kind
		}
		return isContainer && other.Namespace == ref.Name
	}
	for user := range users {
		switch {
		case slices.Contains(user.Unmarked.Hooks, ref), isCRD && slices.Contains(user.Unmarked.Kinds, definition.Kind):
			return &apply.Need{Object: ref, By: user.Ref}
		case !isContainer, inside(user.Ref): // Such an add-on goes with its Namespace, unless a set claims it.
			continue
		}
		for _, claim := range user.Claims {
			if inside(claim) && (need == nil || object.Compare(claim, need.Object) < 0) {
				need = &apply.Need{Object: claim, By: user.Ref}
			}
		}
	}
	return need
}
