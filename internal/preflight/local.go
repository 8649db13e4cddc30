package preflight

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	fluxapi "github.com/keelson-dev/keelson/api/flux"
	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/content"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/source"
)

// StandIn is a local folder that takes the place of a GitRepository or an OCIRepository.
type StandIn struct {
	// Name is how the user asked for it.
	Name    string
	Pattern object.Pattern
	Dir     string
}

func (s StandIn) matches(ref object.Ref) bool { return isTreeSource(ref) && s.Pattern.Matches(ref) }

func isTreeSource(ref object.Ref) bool {
	return ref.GroupKind() == fluxapi.GitRepository.GroupKind() || ref.GroupKind() == fluxapi.OCIRepository.GroupKind()
}

// localSource is a folder that stands in for a source.
type localSource struct {
	*source.Folder
	// dir has no link in it. asked is set if a StandIn names it, and not for the checkout.
	dir      string
	asked    bool
	artifact *source.Artifact
}

// Folders holds the local folders that are open, with the record of what has been read from each.
type Folders map[string]*localSource

// localFor returns the folder that stands in for a source, or nil.
func (f *Folder) localFor(ref object.Ref, u *unstructured.Unstructured) (*localSource, error) {
	if at := slices.IndexFunc(f.options.StandIns, func(s StandIn) bool { return s.matches(ref) }); at >= 0 {
		return f.open(f.options.StandIns[at].Dir, true, u)
	}
	return f.checkoutFor(ref, u)
}

// open lists a folder under the ignore rules of a source.
func (f *Folder) open(dir string, asked bool, u *unstructured.Unstructured) (local *localSource, err error) {
	ignore, _, _ := unstructured.NestedString(u.Object, "spec", "ignore")
	key := object.Digest(dir, asked, ignore)
	if f.options.stores() { // Each source stores what its own users read.
		key += object.RefOf(u).ID()
	}
	if local = f.folders[key]; local != nil {
		return local, nil
	}
	local = &localSource{dir: resolved(dir), asked: asked}
	checkout := f.checkout
	if asked {
		if checkout, err = source.FindCheckout(dir); err != nil {
			return nil, err
		}
	}
	if checkout == nil {
		local.Folder, err = source.OpenFolder(dir, ignore)
	} else {
		local.Folder, err = checkout.Folder(local.dir, ignore)
	}
	if err != nil {
		return nil, err
	}
	local.artifact, f.folders[key] = local.Artifact(), local
	return local, nil
}

// resolved returns the name by which the loader knows a file.
func resolved(name string) string {
	if absolute, err := filepath.Abs(name); err == nil {
		name = absolute
	}
	if target, err := filepath.EvalSymlinks(name); err == nil {
		return target
	}
	return name
}

// packLocal keeps the local files that an object of the folder names or is given.
func (f *Folder) packLocal(ctx context.Context, item *Item) {
	u := item.source.Unstructured
	ref := f.apis.Place(object.RefOf(u), f.options.Namespace)
	var data []byte
	var err error
	if f.options.Packed != nil {
		data = f.options.Packed(u.GetAnnotations()[keelsonv1.AnnotationContent])
	} else if item.local, err = f.localFor(ref, u); item.local != nil {
		err = f.storeLocal(item)
	} else if reader, ok := f.frontendOf(ref.GroupKind()).(addon.LocalReader); ok && !f.options.NoCharts {
		data, err = reader.ReadLocal(ctx, object.FromUnstructured(u), filepath.Dir(item.source.Position.File))
	}
	f.report(item, manifest.Error, err)
	if data != nil {
		f.keep(u, data)
	}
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
	if !item.local.asked {
		f.Problems.Notef(item.at(), "nothing defines %s %s, so it gets its files from the checkout %s, and follows no repository; to follow one, define it",
			item.source.GetKind(), item.source.GetName(), item.local.dir)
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
		at := slices.IndexFunc(f.Items, func(item *Item) bool { return standIn.matches(item.Object.Ref()) })
		switch position := (manifest.Position{File: standIn.Name}); {
		case at < 0:
			f.Problems.Errorf(position, "the manifests have no source of that name")
		case f.Items[at].Parent != nil && f.options.Cluster != nil:
			f.Problems.Errorf(position, "%s is applied by %s, so no folder can stand in for it in a cluster", f.Items[at].Object.Ref(), f.Items[at].Parent.Object.Ref())
		}
	}
}

// Locate implements addon.PreflightEnv.
func (env folderEnv) Locate(from object.Ref, file string) (shown, local string) {
	item := env.byRef[from]
	if item != nil && item.local != nil {
		local = filepath.Join(item.local.dir, filepath.FromSlash(file))
		return env.shown(local), local
	}
	// The text comes from the repository, but a file of that name in the entry is still the set's own.
	if _, ofRemote := env.ofRemote[from]; ofRemote && item != nil && item.Parent == nil {
		local = filepath.Join(env.checkout.Root, filepath.FromSlash(file))
	}
	return fmt.Sprintf("%s/%s", from.Name, file), local
}

// shown names a local path as the user has named the entry: in full, or from the working directory.
func (f *Folder) shown(local string) string {
	here, err := os.Getwd()
	if err != nil || filepath.IsAbs(f.options.Paths[0]) {
		return local
	}
	relative, err := filepath.Rel(resolved(here), local)
	if err != nil {
		return local
	}
	return relative
}
