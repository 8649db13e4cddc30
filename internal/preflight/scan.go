package preflight

import (
	"context"
	"slices"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/flux/bootstrap"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
)

// Scan only records, in options.Folders, which files of the local folders the objects need. A later
// Check with the same Folders stores those too.
func Scan(ctx context.Context, options Options) error {
	cache, err := openLoadCache(options)
	if err != nil {
		return err
	}
	f, err := cache.buildTree(ctx, options)
	if err == nil {
		f.scan(ctx)
		f.closeView()
	}
	return err
}

// scan has every user of a local folder read what it needs, and leaves f unfit for anything else.
// It returns the errors of the manifests' own add-ons: a file that a build refused to read is not
// stored, and its absence might pass for a removal.
func (f *Folder) scan(ctx context.Context) manifest.Problems {
	f.reportBuilds()
	f.readCharts(ctx)
	failures := slices.DeleteFunc(slices.Clone(f.Problems), func(problem manifest.Problem) bool { return problem.Severity != manifest.Error })

	failures = append(failures, f.addStoredUsers(ctx)...)
	for _, item := range f.Items {
		// An add-on reads no file while it waits for a kubeconfig, nor offline a chart with dependencies.
		if item.Frontend == nil {
			continue
		}
		if local, remote := bootstrap.WithoutKubeconfig(item.Object); remote || f.readsLocal(item) {
			item.Object, item.built = local, false
		}
	}
	f.options.Offline = false
	f.buildAll(ctx)
	f.readCharts(ctx)
	return failures
}

func (f *Folder) readsLocal(item *Item) bool {
	return slices.ContainsFunc(item.reads, func(ref object.Ref) bool { return f.byRef[ref] != nil && f.byRef[ref].local != nil })
}

func (f *Folder) readCharts(ctx context.Context) {
	for _, item := range f.Items {
		if item.Unit != nil && item.Unit.Release() != nil && item.Unit.Release().Chart.Fetch != nil && f.readsLocal(item) {
			_, err := item.Unit.Release().Chart.Fetch(ctx, "")
			f.reportRelease(item, err)
		}
	}
}

// addStoredUsers adds the cluster's add-ons that may use a local folder's source, and that this apply leaves in place.
func (f *Folder) addStoredUsers(ctx context.Context) (failures manifest.Problems) {
	if f.options.Cluster == nil {
		return nil
	}
	var names []string
	for _, item := range f.Items {
		if item.local != nil {
			names = append(names, item.Object.Name)
		}
	}
	for _, frontend := range f.options.Frontends {
		stored, err := f.view().List(ctx, cluster.Query{Kind: frontend.API().Kind.GroupKind()})
		if err != nil {
			failures.Errorf(manifest.Position{File: f.options.Paths[0]}, "cannot tell which files the cluster's add-ons need: %v", err)
		}
		for _, o := range stored {
			u := o.ToUnstructured()
			uses := slices.ContainsFunc(fault.Leaves(u.Object["spec"]), func(leaf string) bool { return slices.Contains(names, leaf) })
			if uses && f.byRef[o.Ref()] == nil && !f.prunes(o, nil) {
				f.add(&Item{source: manifest.Object{Unstructured: u}}, o, o.Namespace)
			}
		}
	}
	return failures
}
