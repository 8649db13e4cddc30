package workflow

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon/addonset"
	"github.com/keelson-dev/keelson/internal/changeset"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/plan"
	"github.com/keelson-dev/keelson/internal/preflight"
)

// otherSet is an AddonSet beside the one that is being applied.
type otherSet struct {
	*keelsonv1.AddonSet
	manifests map[object.Ref]*object.Object
	// files has what its origin holds now. It is nil unless that overlaps the folder that is being applied.
	files map[object.Ref]*object.Object
	// inside is set if its origin is a part of that folder, such as one file.
	inside bool
}

// sharing is what applying a folder means for the other sets.
type sharing struct {
	// shared lists the objects that they have too, and take those that the set gets. refusals say which need --take-ownership.
	shared, take []object.Ref
	refusals     []error
	// taken names the sets that the objects come from, where that is news.
	taken []string
	// stale lists, by set, the objects that are gone from the part of the folder which that set was applied from.
	stale map[string][]object.Ref
}

// compareWithOtherSets gathers the facts about the objects that other sets have too, and has changeset decide on each.
func (a *Apply) compareWithOtherSets(ctx context.Context, request ApplyRequest) (sharing, error) {
	found := sharing{stale: map[string][]object.Ref{}}
	others, err := a.otherSets(ctx, request)
	if len(others) == 0 {
		return found, err
	}
	var takenBefore []object.Ref
	var before map[object.Ref]*object.Object
	if stored := a.store.Get(request.Set); stored != nil {
		manifests, err := a.store.Manifests(ctx, request.Set)
		if err != nil {
			return found, err
		}
		takenBefore, before = addonset.Taken(stored), byRef(manifests)
	}
	ownFiles := sync.OnceValue(func() map[object.Ref]*object.Object {
		return readFiles(ctx, request.Options, request.Paths, request.Namespace)
	})
	// A fleet visits each cluster again and again, which must not take objects from a later apply.
	revisit := request.Rollout != "" && !a.store.Changes(a.request)
	var refused []object.Ref
	for _, other := range others {
		for _, desired := range a.request.Objects {
			ref := desired.Ref()
			if other.manifests[ref] == nil {
				continue
			}
			found.shared = append(found.shared, ref)
			takes := slices.Contains(takenBefore, ref)
			if slices.Contains(a.folder.Kept, desired) && !takes {
				continue // This apply is not about it.
			}
			claim := changeset.SetClaim{Desired: desired, Theirs: other.manifests[ref], TakeOwnership: request.TakeOwnership}
			if takes {
				claim.Taken = before[ref]
			}
			claim.SameFile = other.files[ref] != nil && ownFiles()[ref] != nil && changeset.SameManifest(other.files[ref], ownFiles()[ref])
			switch {
			case !claim.Allowed():
				refused = append(refused, ref)
				found.refusals = append(found.refusals, changeset.DiffersError(ref, addonset.Ref(other.Name)))
			case takes:
				found.take = append(found.take, ref)
			case !revisit || !changeset.SameManifest(desired, claim.Theirs):
				found.take, found.taken = append(found.take, ref), append(found.taken, other.Name)
			}
		}
		if other.inside {
			found.noteStale(other, a.request.Objects)
		}
	}
	found.take, found.taken = object.Without(object.Union(found.take), refused), slices.Compact(found.taken)
	return found, nil
}

func (s *sharing) noteStale(other otherSet, wanted []*object.Object) {
	gone := slices.DeleteFunc(slices.Collect(maps.Keys(other.manifests)), func(ref object.Ref) bool { return other.files[ref] != nil })
	if gone = object.Without(object.Union(gone), object.Refs(wanted)); len(gone) > 0 {
		s.stale[other.Name] = gone
	}
}

// otherSets reads the sets that have any of the folder's objects, or were applied from a part of it.
func (a *Apply) otherSets(ctx context.Context, request ApplyRequest) (others []otherSet, err error) {
	from, listing := request.origin(), a.store.Listing(object.Refs(a.request.Objects))
	for _, name := range a.store.Names() {
		set := a.store.Get(name)
		other := otherSet{AddonSet: set, inside: from.holds(set.Spec.Origin)}
		shares := slices.Contains(listing, name)
		if name == request.Set || set.DeletionTimestamp != nil || (!shares && !other.inside) {
			continue
		}
		manifests, err := a.store.Manifests(ctx, name)
		if err != nil && shares {
			return nil, err
		}
		other.manifests = byRef(manifests)
		if from.overlaps(set.Spec.Origin) && !from.equals(set.Spec.Origin) {
			other.files = readFiles(ctx, request.Options, from.locate(set.Spec.Origin), cmp.Or(set.Spec.DefaultNamespace, request.Namespace))
		}
		other.inside = other.inside && other.files != nil
		others = append(others, other)
	}
	return others, nil
}

// readFiles returns the objects that those of the paths which still exist hold, or nil if they cannot be read.
func readFiles(ctx context.Context, options preflight.Options, paths []string, namespace string) map[object.Ref]*object.Object {
	options.Namespace, options.Paths = namespace, slices.DeleteFunc(slices.Clone(paths), isGone)
	if len(options.Paths) == 0 {
		return byRef(nil)
	}
	folder, err := preflight.Read(ctx, options)
	if err != nil || folder.Problems.HasErrors() {
		return nil
	}
	return byRef(folder.Objects())
}

func byRef(objects []*object.Object) map[object.Ref]*object.Object {
	found := make(map[object.Ref]*object.Object, len(objects))
	for _, o := range objects {
		found[o.Ref()] = o
	}
	return found
}

// pruneStale splits the stale objects of other sets into those that this apply removes from them, because
// it prunes them from its own set too, and those that it can only warn of.
func (a *Apply) pruneStale(stale map[string][]object.Ref) (removals []plan.Removal) {
	var pruned []object.Ref
	if stored := a.store.Get(a.request.Name); stored != nil && a.request.Prune {
		pruned = addonset.Inventory(stored)
	}
	for _, name := range slices.Sorted(maps.Keys(stale)) {
		if refs := object.Among(stale[name], pruned); len(refs) > 0 {
			removals = append(removals, plan.Removal{Set: addonset.Ref(name), Objects: refs})
		}
		if left := object.Without(stale[name], pruned); len(left) > 0 {
			a.session.report.Warning(fmt.Sprintf("%s is no longer in %s, but stays, because AddonSet %s was applied from there; "+
				"apply that set again with --prune, or run: keelson delete AddonSet/%[3]s", object.Abridge(left), a.store.Get(name).Spec.Origin, name))
		}
	}
	return removals
}
