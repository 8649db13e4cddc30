package preflight

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	fluxapi "github.com/keelson-dev/keelson/api/flux"
	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
)

// bootstrapName is that of the source, and of the namespace, that Flux's installers make outside Git.
const bootstrapName = "flux-system"

// implySources defines the sources that add-ons have looked for in vain, where a folder can stand
// in for them. It reports whether there were any.
func (f *Folder) implySources(ctx context.Context) (implied bool) {
	missed := map[object.Ref]*Item{}
	for _, item := range slices.Backward(f.Items) {
		for ref := range item.saw {
			if isTreeSource(ref) && f.byRef[ref] == nil && !f.unimplied[ref] {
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
	asked := slices.ContainsFunc(f.options.StandIns, func(s StandIn) bool { return s.matches(ref) })
	if f.options.Loaded != nil || (!asked && (f.checkout == nil || ref.Name != bootstrapName || (f.restricted && f.options.NoCheckout))) {
		return false, nil
	}
	// A source that the cluster fetches is somebody's.
	if live, err := f.fetch(ctx, ref); err != nil || (live != nil && live.GetLabels()[flux.LabelImplied] == "") {
		return false, err
	}
	item := impliedItem(ref, at)
	// The address is never used, and the reserved name leads nowhere.
	address, kind := "https://local.invalid/"+ref.Name, fluxapi.GitRepository
	if ref.Kind == fluxapi.OCIRepository.Kind {
		address, kind = "oci://local.invalid/"+ref.Name, fluxapi.OCIRepository
	}
	u := item.source.Unstructured
	u.SetGroupVersionKind(kind)
	u.Object["spec"] = map[string]any{"url": address, "interval": "1h"}
	var err error
	if asked {
		item.local, err = f.localFor(ref, u)
	} else {
		item.local, err = f.open(f.rootOf(ref), false, u)
	}
	if err == nil {
		err = f.storeLocal(item)
	}
	if err != nil {
		return false, err
	}
	f.changes++
	clear(f.memos) // They may be of the same files as the cluster has them, which have no local names.
	f.serve([]string{kind.Group})
	f.add(item, object.FromUnstructured(u), "")
	return true, f.implyNamespace(ctx, ref.Namespace, at)
}

func (f *Folder) implyNamespace(ctx context.Context, name string, at manifest.Position) error {
	ref := object.NewRef(object.Namespace, "", name)
	if defined := f.byRef[ref]; f.options.Cluster == nil || (defined != nil && defined.Parent == nil) {
		return nil
	}
	live, err := f.fetch(ctx, ref)
	if err == nil && (live == nil || live.GetLabels()[flux.LabelImplied] != "") {
		f.drop(func(item *Item) bool { return item == f.byRef[ref] })
		item := impliedItem(ref, at)
		item.source.SetGroupVersionKind(object.Namespace.WithVersion("v1"))
		f.add(item, object.FromUnstructured(item.source.Unstructured), "")
	}
	return err
}

func impliedItem(ref object.Ref, at manifest.Position) *Item {
	u := &unstructured.Unstructured{}
	u.SetName(ref.Name)
	u.SetNamespace(ref.Namespace)
	u.SetLabels(map[string]string{flux.LabelImplied: "true"})
	return &Item{source: manifest.Object{Unstructured: u, Position: at}, implied: true}
}

// fetch returns nil also if there is no cluster.
func (f *Folder) fetch(ctx context.Context, ref object.Ref) (*unstructured.Unstructured, error) {
	if f.options.Cluster == nil {
		return nil, nil
	}
	return f.options.Cluster.Fetch(ctx, ref, "")
}

// rootOf returns the folder of the checkout that an undefined source stands for. An OCI artifact
// may be packed from any folder above the entry, so it is the one under which its users' paths exist.
func (f *Folder) rootOf(source object.Ref) string {
	best, most := f.checkout.Root, 0
	if source.Kind != fluxapi.OCIRepository.Kind {
		return best
	}
	var paths []string
	for _, item := range f.Items {
		if _, uses := item.saw[source]; uses {
			if path, _, _ := unstructured.NestedString(item.source.Object, "spec", "path"); path != "" {
				paths = append(paths, path)
			}
		}
	}
	for dir := resolved(f.options.Paths[0]); strings.HasPrefix(dir, f.checkout.Root); dir = filepath.Dir(dir) {
		found := 0
		for _, path := range paths {
			if _, err := os.Stat(filepath.Join(dir, path)); err == nil {
				found++
			}
		}
		if found > 0 && found >= most {
			best, most = dir, found
		}
		if dir == f.checkout.Root {
			break
		}
	}
	return best
}

// Implied returns the objects that an earlier apply of the folder made up.
func (f *Folder) Implied(ctx context.Context) (refs []object.Ref, err error) {
	view := f.options.Cluster.NewView(func() {})
	defer view.Close()
	owner := apply.SetOwner(object.Ref{Group: keelsonv1.GroupName, Kind: keelsonv1.AddonSetKind, Name: f.options.Set})
	for _, query := range []cluster.Query{{Kind: fluxapi.GitRepository.GroupKind()}, {Kind: fluxapi.OCIRepository.GroupKind()}, {Kind: object.Namespace}} {
		query.Labels = flux.LabelImplied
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
