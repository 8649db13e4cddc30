package preflight

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	fluxapi "github.com/keelson-dev/keelson/api/flux"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
)

// survey is what one reading of the entry leaves for the next.
//
// An entry folder often holds files that one of its own Kustomizations or layers applies, with other
// patches and variables. Those are ceded: the next reading leaves them to that set. Only the seeds
// among them stay, without which a root that applies itself could not begin.
type survey struct {
	checkoutUse
	stdin   []byte
	folders Folders
	// storing is set once it is known which files of the local folders are in use.
	storing bool
	memos   map[object.Ref]any
	// ceded holds resolved names. seeds holds the objects that stay, by the file that brings them.
	ceded map[string]bool
	seeds map[string][]object.Ref
}

func newSurvey() *survey {
	return &survey{
		checkoutUse: checkoutUse{ofRemote: map[object.Ref]remoteSource{}}, folders: Folders{},
		memos: map[object.Ref]any{}, ceded: map[string]bool{}, seeds: map[string][]object.Ref{},
	}
}

func (s *survey) skips(file string) bool { return s.ceded[file] && len(s.seeds[file]) == 0 }

func (s *survey) cedes(o manifest.Object) bool {
	return s.ceded[o.Root] && !slices.Contains(s.seeds[o.Root], object.RefOf(o.Unstructured))
}

// cede reports whether it found more of the entry's files to belong to a set.
func (f *Folder) cede() (more bool) {
	readers := map[string][]*Item{}
	for _, item := range f.Items {
		for _, file := range item.preview.Files {
			readers[file] = append(readers[file], item.top())
		}
	}
	for _, file := range f.files {
		if len(readers[file]) > 0 && !f.ceded[file] {
			f.ceded[file], more = true, true
		}
	}
	for _, item := range f.Items {
		if !more || item.Parent != nil || len(readers[item.source.Root]) == 0 {
			continue
		}
		// A root is applied by none but the sets that it applies itself.
		if !slices.ContainsFunc(readers[item.source.Root], func(other *Item) bool { return !slices.Contains(readers[other.source.Root], item) }) {
			f.sow(item)
		}
	}
	return more
}

// sow keeps an object of the entry, and all that it was built from.
func (f *Folder) sow(item *Item) {
	if item == nil {
		return
	}
	if item.Parent != nil {
		f.sow(item.Parent)
	}
	file, ref := item.source.Root, item.named
	if item.sown || (item.Frontend == nil && (item.tentative || item.confidential || hasPlaceholder(item.Object))) {
		return // It cannot be written as it is.
	}
	item.sown = true
	if item.Parent == nil && !item.implied {
		f.seeds[file] = append(f.seeds[file], ref)
	}
	for _, read := range append(slices.Clone(item.reads), object.NewRef(object.Namespace, "", item.Object.Namespace)) {
		// A set takes the variables that it applies from its own build.
		if other := f.byRef[read]; other != nil && (read.GroupKind() != object.ConfigMap || !slices.Contains(item.preview.Files, other.source.Root)) {
			f.sow(other)
		}
	}
}

func hasPlaceholder(o *object.Object) bool {
	return slices.ContainsFunc(fault.Leaves(o.ToUnstructured().Object), func(leaf string) bool { return strings.Contains(leaf, "${") })
}

// holdBack takes out of the entry what would install the controllers whose work Keelson does.
func (f *Folder) holdBack(item *Item) bool {
	o := object.FromUnstructured(item.source.Unstructured)
	for _, frontend := range f.options.Frontends {
		if displacer, ok := frontend.(addon.OriginalRecognizer); ok && displacer.IsPartOfOriginal(o) {
			item.Object = placed(o, f.apis.Place(o.Ref(), f.options.Namespace))
			f.heldBack = append(f.heldBack, item)
			f.Problems.Warnf(item.at(), "%s is left out, because it is part of Flux, whose work Keelson does", item.Object.Ref())
			return true
		}
	}
	return false
}

// checkPlaceholders refuses to write, as they are, the files that a Kustomization seems meant to
// substitute in. Without its source on this machine, nothing else shows that they are its files.
func (f *Folder) checkPlaceholders() {
	for _, set := range f.Items {
		_, substitutes, _ := unstructured.NestedFieldNoCopy(set.source.Object, "spec", "postBuild")
		if set.Object.Ref().GroupKind() != fluxapi.Kustomization.GroupKind() || !substitutes || len(set.preview.Files) > 0 || f.options.Cluster == nil {
			continue
		}
		folder, _, _ := unstructured.NestedString(set.source.Object, "spec", "path")
		folder = strings.TrimSuffix(path.Clean("/"+folder), "/") + "/"
		for _, item := range f.Items {
			if item.Parent == nil && item.Frontend != set.Frontend && !f.ceded[item.source.Root] &&
				strings.Contains(filepath.ToSlash(item.source.Root), folder) && hasPlaceholder(item.Object) {
				f.Problems.Errorf(item.at(), "%s has ${variables} that are for %s to replace; pass --source with the root of its repository, or apply only that Kustomization and its source",
					item.Object.Ref(), set.Object.Ref())
			}
		}
	}
}
