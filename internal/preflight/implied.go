package preflight

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/flux/bootstrap"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
)

// implySources defines the sources that add-ons have looked for in vain, where a folder can stand
// in for them. It reports whether there were any.
func (f *Folder) implySources(ctx context.Context) (implied bool) {
	missed := map[object.Ref]*Item{}
	for _, item := range slices.Backward(f.Items) {
		for ref := range item.saw {
			if bootstrap.TakesFolder(ref) && f.byRef[ref] == nil && !f.unimplied[ref] {
				missed[ref] = item
			}
		}
	}
	for _, ref := range slices.SortedFunc(maps.Keys(missed), object.Compare) {
		done, err := f.imply(ctx, ref, missed[ref].at())
		f.report(missed[ref], manifest.Error, err)
		f.unimplied[ref], implied = !done, implied || done
	}
	return implied
}

func (f *Folder) imply(ctx context.Context, ref object.Ref, at manifest.Position) (bool, error) {
	if f.options.Loaded != nil || !f.sources.MayImply(ref) {
		return false, nil
	}
	// A source that the cluster fetches is somebody's.
	if live, err := f.fetch(ctx, ref); err != nil || (live != nil && !bootstrap.IsImplied(live)) {
		return false, err
	}
	u, local, err := f.sources.Imply(ref, f.nodes())
	if err != nil {
		return false, err
	}
	item := &Item{source: manifest.Object{Unstructured: u, Position: at}, implied: true, local: local}
	if err := f.storeLocal(item); err != nil {
		return false, err
	}
	f.changes++
	clear(f.memos) // They may be of the same files as the cluster has them, which have no local names.
	f.serve([]string{ref.Group})
	f.add(item, object.FromUnstructured(u), "")
	return true, f.implyNamespace(ctx, ref.Namespace, at)
}

// implyRootNamespace defines the namespace of a root source that no file of the entry has written out.
func (f *Folder) implyRootNamespace(ctx context.Context) error {
	at := slices.IndexFunc(f.Items, func(item *Item) bool { return bootstrap.IsSynced(item.Object) })
	if at < 0 || f.options.Loaded != nil {
		return nil
	}
	return f.implyNamespace(ctx, f.Items[at].Object.Namespace, f.Items[at].at())
}

func (f *Folder) implyNamespace(ctx context.Context, name string, at manifest.Position) error {
	ref := object.NewRef(object.Namespace, "", name)
	if defined := f.byRef[ref]; f.options.Cluster == nil || (defined != nil && defined.Parent == nil) {
		return nil
	}
	live, err := f.fetch(ctx, ref)
	if err == nil && (live == nil || bootstrap.IsImplied(live)) {
		f.drop(func(item *Item) bool { return item == f.byRef[ref] })
		u := bootstrap.ImpliedNamespace(name)
		f.add(&Item{source: manifest.Object{Unstructured: u, Position: at}, implied: true}, object.FromUnstructured(u), "")
	}
	return err
}

// fetch returns nil also if there is no cluster.
func (f *Folder) fetch(ctx context.Context, ref object.Ref) (*unstructured.Unstructured, error) {
	if f.options.Cluster == nil {
		return nil, nil
	}
	return f.options.Cluster.Fetch(ctx, ref, "")
}

// Implied returns the objects that an earlier apply of the folder made up.
func (f *Folder) Implied(ctx context.Context) (refs []object.Ref, err error) {
	view := f.options.Cluster.NewView(func() {})
	defer view.Close()
	owner := apply.SetOwner(object.Ref{Group: keelsonv1.GroupName, Kind: keelsonv1.AddonSetKind, Name: f.options.Set})
	for _, query := range bootstrap.ImpliedQueries() {
		found, err := view.List(ctx, query)
		if err != nil {
			return nil, err
		}
		for _, o := range found {
			if owner.Owns(o) {
				refs = append(refs, o.Ref())
			}
		}
	}
	return refs, nil
}
