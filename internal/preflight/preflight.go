// Package preflight finds everything that is wrong with a folder before anything is written. It
// builds and renders through the same front ends as the engine, with or without a cluster.
package preflight

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/runtime/schema"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/flux/bootstrap"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
	keelsonschema "github.com/keelson-dev/keelson/internal/schema"
	"github.com/keelson-dev/keelson/internal/settings"
)

// Options say what to check, and against what.
type Options struct {
	Paths []string
	Stdin io.Reader
	// Loaded holds objects that were read already. They are changed in place.
	Loaded []manifest.Object
	// Namespace is given to namespaced objects that have none.
	Namespace string
	// Set is the name of the AddonSet that will hold the folder.
	Set      string
	StandIns []StandIn
	// Prune says that what the set has, and the folder no longer does, will be deleted.
	Prune bool
	// Folders, if set, is shared with other checks, so that all store the same files of a local folder.
	Folders Folders
	// Packed, if set, returns local files by the name in an object's content annotation. No others are read.
	Packed func(name string) []byte

	Frontends []addon.Frontend
	Helm      *release.Helm
	// Cluster, if set, is read for what the folder does not have. It is never written.
	Cluster *cluster.Cluster
	// KubeVersion is what charts are told without a cluster. It defaults to the newest one known.
	KubeVersion string
	// Offline keeps to charts that are local or cached.
	Offline bool
	// NoCharts stops at the add-ons that install a chart.
	NoCharts bool
	// NoCheckout keeps the Git checkout that holds the first path from standing in for any source.
	NoCheckout bool
	// Strict makes errors of the warnings about unknown fields, and about files that look broken.
	Strict bool
	// Applies says that the files are to replace the content of Set.
	Applies bool
	// WithoutSettings leaves the objects as they are before ClusterSettings.
	WithoutSettings bool
}

// stores reports whether local folders are to be stored, for a cluster or a fleet.
func (o Options) stores() bool { return o.Cluster != nil || o.Loaded != nil }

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

	options Options
	*loadCache
	decrypter *decrypter
	// files holds the resolved names of those that were read, and excluded the parts of original controllers among them.
	files    []string
	excluded []*Item
	contents manifest.Contents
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
	f, err := follow(ctx, options)
	if err != nil {
		return nil, err
	}
	f.reportBuilds()
	f.checkStandIns()
	if options.Cluster != nil {
		f.Problems = append(f.Problems, f.entry.CheckVariables(f.nodes())...)
	}
	f.applySettings(ctx)
	f.renderAll(ctx)
	f.checkRendered(ctx)
	f.checkGraph(ctx)
	f.checkRemovals(ctx)
	f.dropFailedTenants()
	f.closeView()
	if options.Strict {
		f.Problems.MakeStrict()
	}
	f.Problems.Sort()
	f.Problems = slices.Compact(f.Problems)
	return f, context.Cause(ctx)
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
	loaded := append(slices.DeleteFunc(bootstrap.WithRoots(result.Objects, &result.Problems), cache.entry.Excludes), options.Loaded...)
	f.Problems, f.files, f.contents = result.Problems.With(result.Contents.Suspicious()), result.Roots, result.Contents
	if err := f.learnAPIs(loaded); err != nil {
		return nil, nil, err
	}
	return f, loaded, nil
}

// Objects returns the objects of the files, as they are to be stored.
func (f *Folder) Objects() []*object.Object {
	var objects []*object.Object
	for _, item := range f.Items {
		if item.Parent == nil && item.confidential {
			objects = append(objects, stub(item.Object))
		} else if item.Parent == nil {
			objects = append(objects, cmp.Or(item.written, item.Object))
		}
	}
	return objects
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

// admit converts and checks an object from a file, and packs the local files that it names.
func (f *Folder) admit(ctx context.Context, source manifest.Object) {
	item := &Item{source: source, named: object.RefOf(source.Unstructured)}
	f.decrypt(item)
	if f.excludeOriginal(item) {
		return
	}
	for _, frontend := range f.options.Frontends {
		if converter, ok := frontend.(addon.Converter); ok {
			warnings, err := converter.Convert(source.Unstructured)
			for _, warning := range warnings {
				f.Problems.Warnf(source.At("apiVersion"), "%s", warning)
			}
			f.report(item, manifest.Error, err)
		}
	}
	f.checkSchema(item, f.checker)
	if source.GroupVersionKind().GroupKind() == (schema.GroupKind{Group: keelsonv1.GroupName, Kind: keelsonv1.AddonSetKind}) {
		f.report(item, manifest.Error, errors.New("an AddonSet is made by keelson apply, and cannot be part of a folder"))
	}
	stripServerFields(source)
	if !item.invalid {
		f.packLocal(ctx, item)
	}
	object.FoldStringData(source.Unstructured)
	if item.confidential && f.options.Cluster != nil {
		f.markDecrypted(item)
	}
	f.add(item, object.FromUnstructured(source.Unstructured), f.options.Namespace)
}

// excludeOriginal takes out of the entry what would install a controller whose work Keelson does.
func (f *Folder) excludeOriginal(item *Item) bool {
	o := object.FromUnstructured(item.source.Unstructured)
	for _, frontend := range f.options.Frontends {
		recognizer, ok := frontend.(addon.OriginalRecognizer)
		if !ok {
			continue
		}
		if original := recognizer.OriginalOf(o); original != "" {
			item.Object = placed(o, f.apis.Place(o.Ref(), f.options.Namespace))
			f.excluded = append(f.excluded, item)
			f.Problems.Warnf(item.at(), "%s is left out, because it is part of %s, whose work Keelson does", item.Object.Ref(), original)
			return true
		}
	}
	return false
}

// inherit has the entry's add-ons behave as under the original controllers that were taken out of it.
func (f *Folder) inherit() {
	var originals []*object.Object
	for _, item := range f.excluded {
		originals = append(originals, item.Object)
	}
	for _, item := range f.Items {
		for _, frontend := range f.options.Frontends {
			if recognizer, ok := frontend.(addon.OriginalRecognizer); ok && len(originals) > 0 && item.Frontend != nil {
				recognizer.Inherit(item.source.Unstructured, originals)
				item.Object = placed(object.FromUnstructured(item.source.Unstructured), item.Object.Ref())
			}
		}
	}
}

// stripServerFields lets the output of `kubectl get` be applied.
func stripServerFields(source manifest.Object) {
	delete(source.Object, "status")
	metadata, _ := source.Object["metadata"].(map[string]any)
	for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"} {
		delete(metadata, field)
	}
}

func (f *Folder) checkSchema(item *Item, checker *keelsonschema.Checker) {
	if f.servedOnlyByCluster(item.source.GroupVersionKind()) || item.tentative {
		return
	}
	problems := checker.Check(item.source)
	f.Problems, item.invalid = append(f.Problems, problems...), item.invalid || problems.HasErrors()
	checker.DropUnknown(item.source)
	checker.DropNulls(item.source)
}

// checkMember checks an object that a set has from a file.
func (f *Folder) checkMember(item *Item, checker *keelsonschema.Checker) manifest.Problems {
	if f.servedOnlyByCluster(item.source.GroupVersionKind()) || item.tentative {
		return nil
	}
	problems := checker.Check(item.source)
	item.invalid = item.invalid || problems.HasErrors()
	return problems
}

// add places an object in its namespace, and refuses a second file's object of the same name.
func (f *Folder) add(item *Item, o *object.Object, namespace string) {
	item.Object, item.Frontend = placed(o, f.apis.Place(o.Ref(), namespace)), f.frontendOf(o.Ref().GroupKind())
	ref := item.Object.Ref()
	if first := f.byRef[ref]; first == nil {
		f.byRef[ref] = item
		f.Items = append(f.Items, item)
	} else if item.Parent == nil {
		f.Problems.Errorf(item.at(), "%s is defined twice; the other is at %s", ref, first.at())
	} else if first.Parent != item.Parent {
		item.Parent.Repeated = append(item.Parent.Repeated, item)
	}
}

func placed(o *object.Object, ref object.Ref) *object.Object {
	if o.Namespace == ref.Namespace {
		return o
	}
	u := o.ToUnstructured()
	u.SetNamespace(ref.Namespace)
	return object.FromUnstructured(u)
}

// at returns the position of a field, or for an object without a file that of its add-on.
func (item *Item) at(path ...string) manifest.Position {
	if !item.hasFile() {
		return item.Parent.at()
	}
	return item.source.At(path...)
}

func (item *Item) hasFile() bool { return item.Parent == nil || item.source.Position.File != "" }

// report turns each error that err joins into a problem at its own field.
func (f *Folder) report(item *Item, severity manifest.Severity, err error) {
	f.reportKind(item, severity, "", err)
}

// reportKind is report with the problems' Kind. Without one, those are alike that differ only in their item.
func (f *Folder) reportKind(item *Item, severity manifest.Severity, kind string, err error) {
	f.reportFor(item.Parent, item, severity, kind, err)
}

// reportContent is report for an error in what the add-on fetches or applies, and not in its own object.
func (f *Folder) reportContent(item *Item, severity manifest.Severity, err error) {
	f.reportFor(item, item, severity, "", err)
}

// reportFor counts the problems against the files of the add-on of.
func (f *Folder) reportFor(of, item *Item, severity manifest.Severity, kind string, err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok { // Only a join at the top is split.
		for _, each := range joined.Unwrap() {
			f.reportFor(of, item, severity, kind, each)
		}
		return
	}
	if err == nil {
		return
	}
	name := item.source.GetKind() + " " + item.source.GetName()
	message := strings.Join(strings.Fields(f.redact(item, err.Error())), " ")
	item.invalid = item.invalid || severity == manifest.Error
	f.addProblems(of, manifest.Problem{
		Position: item.at(fault.Field(err)...), Severity: severity, Message: name + ": " + message, Kind: cmp.Or(kind, message),
	})
}
