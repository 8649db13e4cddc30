package preflight

import (
	"context"
	"fmt"
	"slices"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/addon/addonset"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
)

// checkRemovals reports the removals that look like accidents, in the folder's set and in the sets below it.
func (f *Folder) checkRemovals(ctx context.Context) {
	if f.options.Cluster == nil {
		return
	}
	if f.options.Applies && len(f.options.Only) == 0 {
		if err := f.checkOwnRemovals(ctx); err != nil {
			f.Problems.Errorf(manifest.Position{}, "AddonSet %s: %v", f.options.Set, err)
		}
	}
	if f.Problems.HasErrors() {
		return // An object that could not be read would look removed.
	}
	for _, item := range f.Items {
		if item.Unit == nil || item.Unit.Objects() == nil || item.Unbuilt() != nil || item.Unit.Kubeconfig != nil {
			continue
		}
		if set := item.Unit.Objects(); set.Prune.Deletes() && !item.Unit.Gate.Suspended && set.PruneRefusal() != nil {
			f.reportContent(item, manifest.Error, f.refusalOf(ctx, item.Object.Ref()))
		}
	}
}

// AssumeDeleted has the add-ons that are built from now on do without an object of the cluster.
func (f *Folder) AssumeDeleted(ref object.Ref) { f.deleted[ref] = true }

// prunes reports whether applying the folder deletes a stored object that the folder lacks. The set
// reader does not count, since a set is built from what its members are.
func (f *Folder) prunes(stored *object.Object, reader *Item) bool {
	if f.deleted[stored.Ref()] {
		return true
	}
	drops := func(owner apply.Owner) bool { return owner.Owns(stored) && !owner.Keeps(stored) }
	if f.options.Prune && drops(apply.SetOwner(addonset.Ref(f.options.Set))) {
		return stored.Annotations[apply.AnnotationDecrypted] == "" // One that a fleet leaves encrypted is no item.
	}
	return slices.ContainsFunc(f.Items, func(set *Item) bool {
		membersKnown := set.err == nil && set.revision != ""
		return set != reader && membersKnown && !set.Unit.Gate.Suspended && set.Unit.Objects().Prune.Deletes() &&
			drops(set.Unit.Objects().Owner) && set.Unit.Objects().Claims(stored.Ref())
	})
}

// refusalOf returns why a layer or a Kustomization will not prune, or nil if all that has left it has moved.
func (f *Folder) refusalOf(ctx context.Context, ref object.Ref) error {
	stored, err := f.Stored(ctx, ref)
	if stored == nil || stored.Unit == nil || stored.Unit.Objects() == nil {
		return err
	}
	missing, err := f.missing(ctx, stored.Unit.Objects())
	if len(missing) == 0 {
		return err
	}
	return fmt.Errorf("%s is not pruned: %w", object.Abridge(missing), f.byRef[ref].Unit.Objects().PruneRefusal())
}

// checkOwnRemovals judges the files by the record of the set that is to hold them, and makes its next record.
func (f *Folder) checkOwnRemovals(ctx context.Context) error {
	stored, err := f.Stored(ctx, addonset.Ref(f.options.Set))
	if err != nil {
		return err
	}
	var record manifest.Record
	var missing []object.Ref
	if stored != nil && stored.Unit != nil {
		if record, err = manifest.ReadRecord(stored.Object.Annotations); err != nil {
			return err
		}
		if missing, err = f.missing(ctx, stored.Unit.Objects()); err != nil {
			return err
		}
	}
	files := record.Judge(f.contents)
	f.FileRecord = files.Next(len(missing) > 0 && !f.options.Prune).String()
	f.Problems = f.Problems.With(files.Broken)
	if f.Problems.HasErrors() || len(missing) == 0 || len(files.Unexplained) == 0 {
		return nil
	}
	refusals := files.Unexplained
	if !f.options.Prune {
		// Without a record, only the last revision shows that a file has lost objects.
		last, _ := stored.Unit.Objects().Load(ctx) // One that cannot be read shows nothing, and nothing is deleted.
		if record.Format != 0 || len(object.Without(missing, object.Refs(last))) == len(missing) {
			return nil
		}
		refusals = files.Likely
	}
	if len(refusals) == 0 {
		return nil
	}
	f.Problems = f.Problems.With(refusals)
	return fmt.Errorf("%s would be removed from the set; keelson delete removes objects and whole sets by name", object.Abridge(missing))
}

// missing returns the objects that a stored set has, and that nothing in the folder wants.
func (f *Folder) missing(ctx context.Context, set *addon.ObjectSet) (missing []object.Ref, err error) {
	wanted := object.Refs(f.Installed())
	for ref := range f.byRef {
		wanted = append(wanted, ref)
	}
	for _, ref := range object.Without(set.Inventory, wanted) {
		live, err := set.Owner.GetCached(ctx, f.view(), ref, "", true)
		if err != nil && !fault.IsWait(err) {
			return nil, err
		}
		if live != nil && set.Owner.Owns(live) && !set.Owner.Keeps(live) {
			missing = append(missing, ref)
		}
	}
	return slices.SortedFunc(slices.Values(missing), object.Compare), nil
}
