package preflight

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/content"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/flux/bootstrap"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
)

type (
	// StandIn is a local folder that takes the place of a source.
	StandIn = bootstrap.StandIn
	// Folders holds the local folders that are open, with the record of what has been read from each.
	Folders = bootstrap.Folders
)

// packLocal keeps the local files that an object of the folder names or is given.
func (f *Folder) packLocal(ctx context.Context, item *Item) {
	u := item.source.Unstructured
	ref := f.apis.Place(object.RefOf(u), f.options.Namespace)
	var data []byte
	var err error
	if f.options.Packed != nil {
		data = f.options.Packed(u.GetAnnotations()[keelsonv1.AnnotationContent])
	} else if item.local, err = f.sources.FolderFor(ref, u); item.local != nil {
		err = f.storeLocal(item)
	} else if f.options.Bundle != nil {
		data = f.options.Bundle.Charts[item.named] // No path of a bundle's manifests is read from this machine.
	} else if reader, ok := f.frontendOf(ref.GroupKind()).(addon.LocalReader); ok && !f.options.NoCharts {
		data, err = reader.ReadLocal(ctx, object.FromUnstructured(u), func(path string) string { return f.findLocal(item, path) })
	}
	f.report(item, manifest.Error, err)
	if data != nil {
		f.keep(u, data)
	}
}

// findLocal takes a path from the folder of an item's manifest, or failing that from the working directory.
func (f *Folder) findLocal(item *Item, path string) string {
	revision := f.options.Export
	if filepath.IsAbs(path) {
		return revision.Locate(path)
	}
	beside := revision.Locate(filepath.Join(revision.InWorkingTree(filepath.Dir(item.source.Position.File)), path))
	if here := revision.Locate(path); !exists(beside) && exists(here) {
		return here
	}
	return beside
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, os.ErrNotExist)
}

// localUnit is that of a source for which a folder stands in.
func (f *Folder) localUnit(ctx context.Context, item *Item) (*addon.Unit, error) {
	tree, err := item.local.Tree(ctx, folderEnv{f, item}, item.Object)
	if err == nil {
		return &addon.Unit{Content: addon.Artifact{Value: tree}}, nil
	}
	if item.lacksIncludes {
		return item.unitWithoutIncludes(err), nil
	}
	if f.options.stores() { // No later pass could add the files, so this is no wait.
		err = fault.AtField(errors.New("its folder cannot be stored without the source's included repositories: "+err.Error()), fault.Field(err)...)
	}
	return &addon.Unit{Content: addon.Artifact{}}, err
}

// asBuilt returns the object to build. One whose local files packLocal passed over names content
// that is not at hand, as an object does whose chart has not been fetched.
func (f *Folder) asBuilt(item *Item) *object.Object {
	if _, readsLocal := item.Frontend.(addon.LocalReader); !readsLocal || !f.options.NoCharts || item.Parent != nil {
		return item.Object
	}
	u := item.Object.ToUnstructured()
	annotate(u, keelsonv1.AnnotationContent, content.Name(f.options.Set, content.Digest(nil)))
	return object.FromUnstructured(u)
}

// storeLocal has the cluster get the files in use of the folder that stands in for a source.
func (f *Folder) storeLocal(item *Item) error {
	if !f.storing {
		return nil
	}
	data, err := item.local.Pack()
	if err != nil {
		return err
	}
	f.keep(item.source.Unstructured, data)
	if !item.local.Asked {
		f.Problems.Notef(item.at(), "no manifest defines %s %s, so it gets its files from the checkout %s; to fetch them from a repository, define it",
			item.source.GetKind(), item.source.GetName(), item.local.Dir)
	}
	return nil
}

// keep annotates an object with the name under which its local files will be stored.
func (f *Folder) keep(u *unstructured.Unstructured, data []byte) {
	name := content.Name(f.options.Set, content.Digest(data))
	f.Content[name] = data
	annotate(u, keelsonv1.AnnotationContent, name)
}

func annotate(u *unstructured.Unstructured, key, value string) {
	annotations := u.GetAnnotations()
	if annotations == nil {
		annotations = map[string]string{}
	}
	annotations[key] = value
	u.SetAnnotations(annotations)
}

func (f *Folder) checkStandIns() {
	for _, standIn := range f.options.StandIns {
		at := slices.IndexFunc(f.Items, func(item *Item) bool { return standIn.Matches(item.Object.Ref()) })
		switch position := (manifest.Position{File: standIn.Name}); {
		case at < 0 && f.options.Export != nil: // The change may be what brings it.
		case at < 0:
			f.Problems.Errorf(position, "the manifests have no source of that name")
		case f.Items[at].Parent != nil && f.options.deploys() && f.options.Assume == nil:
			f.Problems.Errorf(position, "%s is applied by %s, so --source cannot replace it in a cluster", f.Items[at].Object.Ref(), f.Items[at].Parent.Object.Ref())
		}
	}
}

// Locate implements addon.PreflightEnv.
func (env folderEnv) Locate(from object.Ref, file string) (shown, local string) {
	item := env.byRef[from]
	if item != nil && item.local != nil {
		local = filepath.Join(item.local.Dir, filepath.FromSlash(file))
		return env.sources.DisplayPath(local), local
	}
	// The text comes from the repository, but a file of that name in the entry is still the set's own.
	if item != nil && item.Parent == nil {
		local = env.sources.InCheckout(from, file)
	}
	return fmt.Sprintf("%s/%s", from.Name, file), local
}

// Local returns the folder that stands in for the item, if that is a source.
func (item *Item) Local() *bootstrap.Folder { return item.local }

// StandIns names each source for which a folder stands in, as a user would have to for a cluster.
func (f *Folder) StandIns() (all []StandIn) {
	for _, item := range f.Items {
		if ref := item.Object.Ref(); item.local != nil {
			all = append(all, StandIn{Name: ref.String(), Pattern: object.PatternOf(ref), Dir: item.local.Dir})
		}
	}
	return all
}
