package preflight

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
	keelsonschema "github.com/keelson-dev/keelson/internal/schema"
	"github.com/keelson-dev/keelson/internal/source"
)

// Survey finds every add-on of a folder, and fetches only the sources that sets are built from. It renders no chart.
func Survey(ctx context.Context, options Options) (*Folder, error) {
	options.lazy = true
	f, err := follow(ctx, options)
	if err != nil {
		return nil, err
	}
	if err := unmatchedError(f.pick()); err != nil && !f.Problems.HasErrors() {
		return nil, err
	}
	f.reportBuilds()
	f.checkStandIns()
	f.Problems.Sort()
	f.Problems = slices.Compact(f.Problems)
	return f, context.Cause(ctx)
}

// SurveyLive is Survey for the add-ons that the cluster has, in one namespace or in all. It fetches nothing.
// The folder reads the cluster until ctx ends.
func SurveyLive(ctx context.Context, options Options, namespace string) (*Folder, error) {
	options.lazy = true
	f, err := Read(ctx, options)
	if err != nil {
		return nil, err
	}
	for _, frontend := range options.Frontends {
		kind := frontend.API().Kind
		if resource, _ := f.base.Resource(kind); namespace != "" && !resource.Namespaced {
			continue
		}
		stored, err := f.view().List(ctx, cluster.Query{Kind: kind.GroupKind(), Version: kind.Version, Namespace: namespace})
		if err != nil {
			return nil, err
		}
		for _, o := range stored {
			f.add(&Item{source: manifest.Object{Unstructured: o.ToUnstructured()}}, o, o.Namespace)
		}
	}
	return f, unmatchedError(f.pick())
}

// Surveyed returns the items that were asked for, less those that their set never writes.
func (f *Folder) Surveyed() []*Item {
	return slices.DeleteFunc(slices.Clone(f.Items), func(item *Item) bool { return item.skipped || item.ignored || item.implied })
}

// PinOf returns what an item pins, or nil. It is not safe for concurrent use.
func (f *Folder) PinOf(ctx context.Context, item *Item) (*addon.Pin, error) {
	pinner, ok := item.Frontend.(addon.Pinner)
	if !ok {
		return nil, nil
	}
	return pinner.Pin(ctx, item.Object, folderEnv{f, item})
}

// Installation returns the release that the cluster has for an item of SurveyLive, or nil. It is not safe for concurrent use.
func (f *Folder) Installation(ctx context.Context, item *Item) (*release.Record, error) {
	unit := f.AsStored(ctx, item.Object).Unit
	if unit.Release() == nil || unit.Kubeconfig != nil {
		return nil, nil
	}
	return new(release.Reader).Read(ctx, f.view(), unit.Release().Identity)
}

// At returns the position of a field of the item, or of the add-on that makes it. It is zero for an object of the cluster.
func (item *Item) At(path ...string) manifest.Position { return item.at(path...) }

// SetFiles returns the local files that the item's set was built from, and the one that defines the set.
func (f *Folder) SetFiles(item *Item) []string {
	if item.Parent == nil {
		return nil
	}
	files := []string{item.Parent.at().File}
	for _, name := range item.Parent.preview.Files {
		files = append(files, f.sources.DisplayPath(name))
	}
	return slices.Compact(slices.Sorted(slices.Values(files)))
}

// RenderFor fetches the charts of a survey, and renders them for a cluster of another version.
func (f *Folder) RenderFor(ctx context.Context, target version.Info, minor int) {
	var custom []object.Definition
	for _, name := range f.apis.Names() {
		at := strings.LastIndexByte(name, '/')
		kind := schema.FromAPIVersionAndKind(name[:max(at, 0)], name[at+1:])
		if resource, err := f.apis.Resource(kind); err == nil && !keelsonschema.IsBuiltIn(kind.GroupKind()) {
			custom = append(custom, object.Definition{Kind: kind.GroupKind(), Namespaced: resource.Namespaced, Served: []string{kind.Version}})
		}
	}
	if f.options.Cluster != nil {
		f.buildInstalled(ctx)
	}
	for _, item := range f.releases(false) {
		f.resolve(ctx, item)
	}
	f.apis = cluster.NewAPIs(target, nil).With(keelsonschema.ServedIn(minor)).With(custom)
	f.render(ctx, f.releases(false))
}

// buildInstalled builds stored add-ons with their sources, and keeps a range at the version that is installed.
func (f *Folder) buildInstalled(ctx context.Context) {
	f.options.lazy = false
	clear(f.outsiders)
	clear(f.memos)
	for _, item := range f.Items {
		item.built = false
	}
	for _, item := range f.Surveyed() {
		f.buildStored(ctx, item)
		content := item.Unit.Release()
		if content == nil || content.Chart.Accepts == nil || content.Chart.Fetch == nil {
			continue
		}
		if record, _ := f.Installation(ctx, item); record != nil && content.Chart.Accepts(record.ChartVersion) {
			fetch := content.Chart.Fetch
			content.Chart.Fetch = func(ctx context.Context, _ string) (*source.Chart, error) { return fetch(ctx, record.ChartVersion) }
		}
	}
}
