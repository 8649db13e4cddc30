package preflight

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
)

// Group is the objects that one add-on installs.
type Group struct {
	// Addon is nil for the folder's own objects.
	Addon   *object.Object
	Objects []*object.Object
}

// ByAddon splits what Installed or Declared returned. The groups are sorted, and the objects in each keep their order.
func (f *Folder) ByAddon(objects []*object.Object) []Group {
	installers := map[*object.Object]*object.Object{}
	for _, item := range f.Items {
		if item.Parent != nil {
			installers[item.Object] = item.Parent.Object
		}
		if item.Rendering != nil {
			for _, o := range item.Rendering.Everything() {
				installers[o] = item.Object
			}
		}
	}
	groups := map[object.Ref]Group{}
	for _, o := range objects {
		var ref object.Ref
		if installer := installers[o]; installer != nil {
			ref = installer.Ref()
		}
		groups[ref] = Group{installers[o], append(groups[ref].Objects, o)}
	}
	var sorted []Group
	for _, ref := range slices.SortedFunc(maps.Keys(groups), object.Compare) {
		sorted = append(sorted, groups[ref])
	}
	return sorted
}

// FilesRead returns the paths of the local manifests that were read, also by Kustomizations and layers.
func (f *Folder) FilesRead() []string {
	files := slices.Clone(f.files)
	for _, item := range f.Items {
		files = append(files, item.preview.Files...)
	}
	return files
}

// Unrendered is an add-on whose content is not known.
type Unrendered struct {
	Addon string `json:"addon"`
	// Reason holds no secret.
	Reason string `json:"reason"`
}

// Unrendered lists the add-ons whose objects are missing from Installed.
func (f *Folder) Unrendered() []Unrendered { return f.listUnrendered((*Item).lacksObjects) }

// Unfetched is Unrendered with the sources that could not be fetched, whether or not anything uses them.
func (f *Folder) Unfetched() []Unrendered {
	return f.listUnrendered(func(item *Item) bool { return item.lacksObjects() || item.lacksArtifact() })
}

func (item *Item) lacksObjects() bool {
	if item.Unit == nil || item.Unit.Content == nil {
		return item.Frontend != nil && (item.invalid || item.err != nil)
	}
	return item.Unknown()
}

func (item *Item) lacksArtifact() bool {
	if item.Unit == nil || item.err == nil {
		return false
	}
	_, isSource := item.Unit.Content.(addon.Artifact)
	return isSource
}

func (f *Folder) listUnrendered(picks func(*Item) bool) (list []Unrendered) {
	for _, item := range f.Items {
		if !item.ignored && !item.unserved && picks(item) {
			list = append(list, Unrendered{item.Object.Ref().String(), f.whyUnrendered(item)})
		}
	}
	slices.SortFunc(list, func(a, b Unrendered) int { return cmp.Compare(a.Addon, b.Addon) })
	return list
}

func (f *Folder) whyUnrendered(item *Item) string {
	err := item.err
	if err == nil && item.Rendering != nil {
		err = item.Rendering.Err
	}
	switch {
	case item.preview.Problems.HasErrors() && !item.uncertain():
		return "its files have errors"
	case err != nil:
		return strings.Join(strings.Fields(f.redact(item, err.Error())), " ")
	case item.Unit == nil:
		return "its manifest has errors"
	}
	return cmp.Or(f.fetchProblem(item), "its chart was not fetched")
}

// fetchProblem returns what reportRelease said of a chart that could not be fetched, or "".
func (f *Folder) fetchProblem(item *Item) string {
	positions := []manifest.Position{item.at(), item.at("spec", "chart"), item.at("spec", "chartContent")}
	var reasons []string
	for _, problem := range f.Problems {
		_, reason, named := strings.Cut(problem.Message, item.source.GetKind()+" "+item.source.GetName()+": ")
		if named && slices.Contains(positions, problem.Position) {
			reasons = append(reasons, reason)
		}
	}
	return strings.Join(reasons, "; ")
}
