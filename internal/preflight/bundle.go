package preflight

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/bundle"
	"github.com/keelson-dev/keelson/internal/flux/bootstrap"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/settings"
)

// Bundle is one whose folder has been unpacked, to be checked in place of a local one.
type Bundle struct {
	// Dir is where it was unpacked. Problems name files without it.
	Dir string
	// Pins are stored under Name. Content holds them and all that they name, by the stored names.
	Name    string
	Pins    *bundle.Pins
	Content map[string][]byte
	// Charts holds the local charts, by the object that names each, as its file names that.
	Charts map[object.Ref][]byte
	// Registry, if set, is where every image is to be pulled from.
	Registry bundle.Registry
	// Variables names those that it was made with.
	Variables []string
}

// mark has an object of the entry name the pins. Without a bundle it drops the name that a copy from a cluster has.
func (b *Bundle) mark(u *unstructured.Unstructured) {
	unstructured.RemoveNestedField(u.Object, "metadata", "annotations", keelsonv1.AnnotationBundle)
	if b != nil {
		addon.MarkBundled(u, b.Name, b.Pins)
	}
}

// withMirrors gives the entry ClusterSettings that send every pull to the registry.
func (b *Bundle) withMirrors(loaded []manifest.Object) []manifest.Object {
	if b == nil || b.Registry == "" {
		return loaded
	}
	at := slices.IndexFunc(loaded, func(o manifest.Object) bool { return o.GroupVersionKind().GroupKind() == settings.Ref.GroupKind() })
	if at < 0 {
		u := &unstructured.Unstructured{}
		u.SetGroupVersionKind(keelsonv1.SchemeGroupVersion.WithKind(settings.Ref.Kind))
		u.SetName(settings.Ref.Name)
		at, loaded = len(loaded), append(loaded, manifest.Object{Unstructured: u, Position: manifest.Position{File: "--registry"}})
	}
	var own keelsonv1.ClusterSettings
	if object.FromUnstructured(loaded[at].Unstructured).Decode(&own) != nil {
		return loaded // Its check reports that.
	}
	var rules []any
	for _, rule := range b.Registry.Mirrors(own.Spec.Mirrors) {
		rules = append(rules, map[string]any{"source": rule.Source, "mirror": rule.Mirror})
	}
	if loaded[at].Object["spec"] == nil {
		loaded[at].Object["spec"] = map[string]any{}
	}
	_ = unstructured.SetNestedSlice(loaded[at].Object, rules, "spec", "mirrors") // It has been decoded, so spec is a map.
	return loaded
}

// relocate names files as the bundle has them.
func (b *Bundle) relocate(problems manifest.Problems) {
	if b == nil {
		return
	}
	shown := strings.NewReplacer(b.Dir+string(filepath.Separator), "", b.Dir, ".")
	for i := range problems {
		problems[i].Position.File, problems[i].Message = shown.Replace(problems[i].Position.File), shown.Replace(problems[i].Message)
	}
}

// Unpinned lists the add-ons that may ask a server for more than they have, since they could not be built
// or could not fetch. Unlike Unfetched, it leaves out a chart that only does not render here.
func (f *Folder) Unpinned() []Unrendered {
	return f.listUnrendered(func(item *Item) bool { return item.Rendering == nil && (item.lacksObjects() || item.lacksArtifact()) })
}

// AllRead lists the local files and directories that any round has read, but for the charts that LocalChart
// returns: those that a source's folder has offered, and the entry's other files.
func (f *Folder) AllRead() (ofSources, others []string) {
	offered := sets.New[string]()
	for _, folder := range f.options.Folders {
		for _, name := range folder.Used() {
			offered.Insert(bootstrap.ResolvePath(name))
			ofSources = append(ofSources, name)
		}
	}
	return ofSources, sets.KeySet(f.read).Difference(offered).UnsortedList()
}

// Placeholders returns, by resolved name, a text to bundle in place of each of the entry's files that gives the
// cluster nothing. Such a file may hold secrets that its owner has never thought of as part of the folder.
func (f *Folder) Placeholders() map[string][]byte {
	placeholders := f.load.Placeholders()
	ofSources, _ := f.AllRead()
	encrypted := sets.KeySet(f.decrypter.decrypted).Union(sets.KeySet(f.decrypter.undecrypted))
	for _, name := range slices.Concat(ofSources, encrypted.UnsortedList()) {
		delete(placeholders, bootstrap.ResolvePath(name))
	}
	inUse := sets.New(f.load.Files...)
	for _, item := range f.Items {
		if item.local != nil {
			for _, name := range item.local.Used() {
				inUse.Insert(bootstrap.ResolvePath(name))
			}
		}
	}
	// A set applies these as its repository has them, without the local edits.
	for name := range f.read {
		if f.entry.SkipsFile(name) && !inUse.Has(name) && f.hasOnlyPlainObjects(name) {
			placeholders[name] = []byte(manifest.EmptyPlaceholder)
		}
	}
	return placeholders
}

// hasOnlyPlainObjects reports whether a file is a manifest with no add-on, which could decide who applies other files.
func (f *Folder) hasOnlyPlainObjects(name string) bool {
	data, _ := os.ReadFile(name) // Packing it reports the error.
	objects, _ := manifest.Parse(name, data)
	return len(objects) > 0 && !slices.ContainsFunc(objects, func(o manifest.Object) bool { return f.isServed(o.GroupVersionKind().GroupKind()) })
}

// LocalChart returns the chart that an object of the entry names by its path, or nil, and the object's name in its file.
func (f *Folder) LocalChart(item *Item) (object.Ref, []byte) {
	if item.Parent != nil || item.local != nil {
		return item.named, nil
	}
	return item.named, f.Content[item.Object.Annotations[keelsonv1.AnnotationContent]]
}
