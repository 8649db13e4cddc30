// Package preflight finds everything that is wrong with a folder before anything is written. It
// builds and renders through the same front ends as the engine, with or without a cluster.
package preflight

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/flux/bootstrap"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
	keelsonschema "github.com/keelson-dev/keelson/internal/schema"
	"github.com/keelson-dev/keelson/internal/settings"
)

// Folder is what was read, and what is wrong with it.
type Folder struct {
	// Items holds the folder's own objects first, and then those that its sets apply.
	Items []*Item
	// Content holds the local charts and folders that the objects name, by their stored names.
	Content  map[string][]byte
	Graph    *graph.Graph
	Problems manifest.Problems
	// FileRecord is the manifest.Record for the set to keep, if Options.Applies is set.
	FileRecord string
	// Picked names the objects of the files that Options.Only leaves, and Kept has the stored manifests that stay beside them.
	Picked []object.Ref
	Kept   []*object.Object

	// picked holds the add-ons that Options.Only names.
	picked   []*Item
	settings *settings.Settings
	options  Options
	*loadCache
	decrypter *decrypter
	// files holds the resolved names of those that were read, and excluded the parts of original controllers among them.
	files    []string
	excluded []*Item
	contents manifest.Contents
	// load is the reading of the entry, without its objects. It is kept only for Options.ForBundle.
	load manifest.Result
	// unreadable holds the resolved names of the files whose objects may be missing.
	unreadable []string
	// changes counts the times that an add-on brought something new.
	changes int
	// unimplied holds the undefined sources for which nothing stands in.
	unimplied map[object.Ref]bool
	// deleted holds the objects of the cluster that a plan removes.
	deleted map[object.Ref]bool
	checker *keelsonschema.Checker
	schemas *keelsonschema.Cluster
	// base is what the cluster serves now, and apis what it will once the folder is applied.
	base, apis *cluster.APIs
	byRef      map[object.Ref]*Item
	// outsiders are add-ons of the cluster whose artifacts the folder uses.
	outsiders map[object.Ref]*Item
	// observed are those whose artifacts only stored add-ons use.
	observed map[object.Ref]*Item
	reader   *cluster.View
}

// Item is one object, with what it will install if it is an add-on.
type Item struct {
	Object *object.Object
	// Parent is the add-on that applies the object, or nil for one from a file.
	Parent *Item
	// Frontend and Unit are nil for a plain object. Rendering is nil unless a chart was rendered.
	Frontend  addon.Frontend
	Unit      *addon.Unit
	Rendering *release.Rendering
	// record is the release that the cluster has, or nil.
	record *release.Record
	// Settings are those that hold for the item's pods.
	Settings *settings.Settings
	// Repeated holds those of a set's members that an earlier item of the folder has too.
	Repeated []*Item

	source manifest.Object
	// written, if set, is Object before the settings.
	written *object.Object
	// invalid is set for an object that failed its checks, which is not built.
	invalid, built bool
	// unserved is set for an object that its set will pass over.
	unserved bool
	// incomplete is set when an input is missing, so that what follows from that is no error.
	incomplete bool
	// tentative is set while the object holds a placeholder or ciphertext, and guessed if one that it read does.
	tentative, guessed bool
	// confidential is set if it holds what was decrypted, ignored if its set never writes it, and
	// implied if no file defines it.
	confidential, ignored, implied bool
	tenancy                        tenancy
	// failed is set for a tenant's add-on whose repository has errors.
	failed bool
	// named is the object's name as the entry has it.
	named object.Ref
	// local is the folder that stands in for a source.
	local *bootstrap.Folder
	// lacksIncludes is set if that goes without what the source includes, and missedInclude for a reader of such a folder.
	lacksIncludes bool
	missedInclude *atomic.Bool

	// unpicked is set if Options.Only leaves it out, and kept if it is then a stored manifest. skipped is set if it
	// is neither rendered nor reported on, and apis may then tell of its chart.
	unpicked, kept, skipped bool
	apis                    *chartAPIs
	// resolved is set once a lazy check lets it fetch. inputs and unreached compare it with another revision.
	resolved, unreached bool
	inputs              *inputs
	// fetchErr is why its chart could not be fetched.
	fetchErr error

	// The rest is of the last build. saw holds the folder's objects among reads, and nil for the others.
	reads          []object.Ref
	saw            map[object.Ref]*object.Object
	builtAt        int
	revision       string
	preview        addon.Preview
	memberProblems manifest.Problems
	err            error
}

// Check reads and checks the folder. Its error is only that of ctx or of the options.
func Check(ctx context.Context, options Options) (*Folder, error) {
	options.lazy = len(options.Only) > 0 && !options.stores()
	f, err := follow(ctx, options)
	if err != nil {
		return nil, err
	}
	// A file that could not be read may be where the add-on is.
	if err := unmatchedError(f.pick()); err != nil && !f.Problems.HasErrors() {
		f.closeView()
		return nil, err
	}
	return f, finish(ctx, f)
}

// finish renders and checks one folder whose tree is built, or two revisions of one.
func finish(ctx context.Context, folders ...*Folder) error {
	together(folders, func(f *Folder) {
		for _, item := range f.releases(false) {
			f.resolve(ctx, item)
		}
		f.reportBuilds()
		f.checkStandIns()
		f.checkLeftVariables()
		if f.options.Cluster != nil {
			f.Problems = append(f.Problems, f.entry.CheckVariables(f.nodes())...)
		}
		f.applySettings(ctx)
		f.render(ctx, f.releases(false))
	})
	considerSkipped(ctx, folders)
	together(folders, func(f *Folder) {
		f.reportReleases()
		f.checkRendered(ctx)
		f.checkGraph(ctx)
		f.narrow(ctx)
		f.checkRemovals(ctx)
		f.dropFailedTenants()
		f.closeView()
		if f.options.Strict {
			f.Problems.MakeStrict()
		}
		f.options.Bundle.relocate(f.Problems)
		f.Problems.Sort()
		f.Problems = slices.Compact(f.Problems)
	})
	return context.Cause(ctx)
}

func together(folders []*Folder, work func(*Folder)) {
	var group sync.WaitGroup
	for _, f := range folders {
		group.Go(func() { work(f) })
	}
	group.Wait()
}

func (f *Folder) closeView() {
	if f.reader != nil {
		f.reader.Close()
	}
}

// Read only names the objects of the files. It builds nothing, and needs no chart.
func Read(ctx context.Context, options Options) (*Folder, error) {
	f, loaded, err := load(ctx, options, newLoadCache(options), nil)
	for _, source := range loaded {
		f.add(&Item{source: source}, object.FromUnstructured(source.Unstructured), options.Namespace)
	}
	return f, err
}

func load(ctx context.Context, options Options, cache *loadCache, schemas *keelsonschema.Cluster) (*Folder, []manifest.Object, error) {
	f := &Folder{
		Content: map[string][]byte{}, Graph: graph.New(), loadCache: cache, decrypter: newDecrypter(ctx, options), schemas: schemas,
		options: options, byRef: map[object.Ref]*Item{}, outsiders: map[object.Ref]*Item{}, observed: map[object.Ref]*Item{},
		unimplied: map[object.Ref]bool{}, deleted: map[object.Ref]bool{},
	}
	result := manifest.Load(options.Paths, options.Stdin, manifest.Options{Decrypt: f.decrypter.file, Skip: cache.entry.SkipsFile})
	f.Problems, f.files, f.contents = result.Problems.With(result.Contents.Suspicious()), result.Roots, result.Contents
	if options.ForBundle {
		f.load = manifest.Result{Files: result.Files, Roots: result.Roots, Contents: result.Contents}
	}
	for _, name := range slices.Concat(result.Files, result.Roots) {
		cache.read[name] = true
	}
	loaded := slices.DeleteFunc(result.Objects, func(source manifest.Object) bool { return f.lacksVariables(source) || !f.replaceVariables(source) })
	loaded = append(slices.DeleteFunc(bootstrap.WithRoots(loaded, &f.Problems), cache.entry.Excludes), options.Loaded...)
	loaded = options.Bundle.withMirrors(loaded)
	for _, problem := range f.Problems {
		if problem.Severity == manifest.Error {
			f.unreadable = append(f.unreadable, bootstrap.ResolvePath(problem.Position.File))
		}
	}
	if err := f.learnAPIs(loaded); err != nil {
		return nil, nil, err
	}
	return f, loaded, nil
}

// Objects returns the objects of the files, as they are to be stored.
func (f *Folder) Objects() []*object.Object {
	var objects []*object.Object
	for _, item := range f.Items {
		if item.Parent == nil && !item.kept {
			objects = append(objects, item.toStore())
		}
	}
	return append(objects, f.Kept...)
}

func (item *Item) toStore() *object.Object {
	if item.confidential {
		return stub(item.Object)
	}
	return cmp.Or(item.written, item.Object)
}

// Installed returns everything that applying the folder would put in the cluster, in order. An
// add-on stands for what it installs, unless that could not be worked out.
func (f *Folder) Installed() []*object.Object {
	var objects []*object.Object
	for _, ref := range f.Graph.Order() {
		switch item := f.byRef[ref]; {
		case item == nil, item.unserved, item.ignored:
		case item.Rendering != nil && item.Rendering.Err == nil:
			objects = append(objects, item.Rendering.Everything()...)
		case !f.isServed(ref.GroupKind()):
			objects = append(objects, item.Object)
		}
	}
	return objects
}

func (f *Folder) frontendOf(kind schema.GroupKind) addon.Frontend {
	for _, frontend := range f.options.Frontends {
		if frontend.API().Kind.GroupKind() == kind {
			return frontend
		}
	}
	return nil
}

func (f *Folder) isServed(kind schema.GroupKind) bool {
	return slices.ContainsFunc(f.options.Frontends, func(frontend addon.Frontend) bool {
		return slices.ContainsFunc(frontend.API().Kinds(), func(served schema.GroupVersionKind) bool { return served.GroupKind() == kind })
	})
}
