package manifest

import (
	"encoding/json"
	"io/fs"
	"path/filepath"
	"slices"
	"testing/fstest"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"
)

// Overlay is what a Flux Kustomization changes in the kustomization file of its folder.
type Overlay struct {
	Namespace, NamePrefix, NameSuffix string
	BuildMetadata                     []string
	Patches                           []types.Patch
	Images                            []types.Image
	Components                        []string
	IgnoreMissingComponents           bool
}

// BuildFS builds one folder of a source as Flux does. Without a kustomization file, every YAML file
// below it is a resource, hidden or not, but for values files. A URL that options do not answer is left out, and listed.
func BuildFS(fsys fs.FS, dir string, overlay Overlay, options Options) Result {
	added := additions{added: fstest.MapFS{}, mounts: map[string]tree{}}
	l := &loader{tree: extended{confined{fsys}, added}, options: options, additions: added, contents: Contents{folder: dir}}
	resolved, info, err := l.tree.resolve(filepath.Clean(dir))
	switch {
	case err != nil:
		l.unreadable(dir, err)
	case !info.IsDir():
		l.problems.Errorf(Position{File: dir}, "this is not a folder")
	default:
		b := l.newBuild(place{resolved, resolved})
		b.overlay, b.named = &overlay, true
		for _, folder := range options.Incomplete {
			b.incomplete[folder] = true
		}
		name := l.kustomizationIn(resolved)
		if b.generated = name == ""; b.generated {
			name = konfig.DefaultKustomizationFileName()
			resources := l.withoutValuesFiles(resolved, l.resourcesBelow(resolved, "."))
			// Any value can be written as JSON.
			data, _ := json.Marshal(types.Kustomization{Resources: resources, BuildMetadata: []string{types.OriginAnnotations}})
			l.addFile(filepath.Join(resolved, name), data)
		}
		b.load(name)
		l.inlineValuesFiles()
	}
	return l.result()
}

// kustomizationIn returns the name of a folder's kustomization file, or "".
func (l *loader) kustomizationIn(dir string) string {
	for _, name := range konfig.RecognizedKustomizationFileNames() {
		if _, info, err := l.tree.resolve(filepath.Join(dir, name)); err == nil && !info.IsDir() {
			return name
		}
	}
	return ""
}

func (l *loader) resourcesBelow(root, below string) (resources []string) {
	entries, err := l.tree.readDir(filepath.Join(root, below))
	if err != nil {
		l.unreadable(filepath.Join(root, below), err)
	} else if below != "." {
		l.contents.noteFolder(filepath.Join(root, below), entries)
	}
	for _, entry := range entries {
		name, extension := filepath.Join(below, entry.Name()), filepath.Ext(entry.Name())
		switch {
		case entry.IsDir() && l.kustomizationIn(filepath.Join(root, name)) == "":
			resources = append(resources, l.resourcesBelow(root, name)...)
		case entry.IsDir(), extension == ".yaml", extension == ".yml":
			// With the prefix, no name can be taken for an address.
			resources = append(resources, "./"+filepath.ToSlash(name))
		}
	}
	return resources
}

func (l *loader) addFile(resolved string, data []byte) {
	l.added[filepath.ToSlash(resolved)] = &fstest.MapFile{Data: data}
}

// additions are files and the repositories of remote bases, which only a build sees.
type additions struct {
	added  fstest.MapFS
	mounts map[string]tree // by the name of their folder, at the root
}

// extended is a tree with additions.
type extended struct {
	tree
	additions
}

func (e extended) resolve(name string) (string, fs.FileInfo, error) {
	clean := filepath.ToSlash(filepath.Clean(name))
	if e.added[clean] != nil {
		info, err := e.added.Stat(clean)
		return filepath.FromSlash(clean), info, err
	}
	if mount, within := e.mountOf(clean); mount != "" {
		resolved, info, err := e.mounts[mount].resolve(within)
		return filepath.Join(mount, resolved), info, err
	}
	return e.tree.resolve(name)
}

func (e extended) open(resolved string) (fs.File, error) {
	if name := filepath.ToSlash(resolved); e.added[name] != nil {
		return e.added.Open(name)
	}
	if mount, within := e.mountOf(resolved); mount != "" {
		return e.mounts[mount].open(within)
	}
	return e.tree.open(resolved)
}

// applyOverlay edits the root kustomization, and checks what it adds.
func (b *build) applyOverlay(k *types.Kustomization, at Position) {
	o := b.overlay
	if b.generated {
		k.BuildMetadata = nil
	} else if k.Resources == nil {
		k.BuildMetadata = []string{types.OriginAnnotations} // As Flux does, so that the file is not empty.
	}
	if len(o.BuildMetadata) > 0 {
		k.BuildMetadata = slices.Clone(o.BuildMetadata)
	}
	overwrite(&k.Namespace, o.Namespace)
	overwrite(&k.NamePrefix, o.NamePrefix)
	overwrite(&k.NameSuffix, o.NameSuffix)
	for _, patch := range o.Patches {
		b.checkInline(at, b.root.resolved, patch.Patch, asConfig)
	}
	k.Patches = append(k.Patches, o.Patches...)
	for _, component := range o.Components {
		if _, _, err := b.tree.resolve(filepath.Join(b.root.resolved, component)); err == nil || !o.IgnoreMissingComponents {
			b.checkPath(at, b.root.resolved, component, asResource)
			k.Components = append(k.Components, component)
		}
	}
	for _, image := range o.Images {
		at := slices.IndexFunc(k.Images, func(own types.Image) bool { return own.Name == image.Name })
		if at < 0 {
			k.Images = append(k.Images, image)
			continue
		}
		overwrite(&k.Images[at].NewName, image.NewName)
		if image.NewTag != "" || image.Digest != "" {
			k.Images[at].NewTag, k.Images[at].Digest = image.NewTag, image.Digest
		}
	}
}

func overwrite(field *string, value string) {
	if value != "" {
		*field = value
	}
}
