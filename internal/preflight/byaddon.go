package preflight

import (
	"maps"
	"slices"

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
