package bundle

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/source"
)

// Folder says how to read the packed files. Its paths are from their top, with slashes.
type Folder struct {
	// Paths are those of -f.
	Paths []string `json:"paths"`
	// Sources holds the folders that stand in for sources, by the source's name as --source takes it.
	Sources map[string]string `json:"sources,omitempty"`
	// Links holds the target of each symbolic link.
	Links map[string]string `json:"links,omitempty"`
	// Checkout, if set, is the top of the Git checkout, and Remotes are its repositories. They tell which
	// files a Kustomization applies from Git, and give the set its origin.
	Checkout string   `json:"checkout,omitempty"`
	Remotes  []string `json:"remotes,omitempty"`
	// Ignored lists the files that no source has read from the checkout, as when Git ignores them. They are from its top.
	Ignored []string `json:"ignored,omitempty"`
}

// PackFolder packs the files and directories that were read. All names, those in local too, are of this
// machine. A file that has a placeholder, by its resolved name, is packed as that. It returns local with paths in the archive.
func PackFolder(local Folder, read []string, placeholders map[string][]byte) (Folder, []byte, error) {
	named := slices.Concat(local.Paths, slices.Collect(maps.Values(local.Sources)))
	if local.Checkout != "" {
		named = append(named, local.Checkout)
	}
	var all []string
	for _, name := range slices.Concat(named, read) {
		all = append(all, resolve(name), resolve(filepath.Dir(name))) // The directory may hold only a link to it.
	}
	p := packer{top: topOf(slices.Concat(named, read)), files: map[string][]byte{}, kept: map[string]bool{}}
	for _, name := range all {
		if err := p.add(name); err != nil {
			return Folder{}, nil, err
		}
	}
	for name, text := range placeholders {
		if p.kept[name] {
			p.files[p.inside(name)] = text
		}
	}
	packed := Folder{Sources: map[string]string{}, Links: p.links(local.Paths), Remotes: local.Remotes}
	for _, name := range local.Paths {
		packed.Paths = append(packed.Paths, p.inside(resolve(name)))
	}
	for name, dir := range local.Sources {
		packed.Sources[name] = p.inside(resolve(dir))
	}
	if local.Checkout != "" {
		root := resolve(local.Checkout)
		packed.Checkout = p.inside(root)
		for _, name := range slices.Sorted(slices.Values(local.Ignored)) {
			if manifest.IsBelow(root, name) {
				packed.Ignored = append(packed.Ignored, packer{top: root}.inside(name))
			}
		}
	}
	artifact, err := source.ArtifactFromFiles(p.files)
	if err != nil {
		return Folder{}, nil, fmt.Errorf("pack the folder: %w", err)
	}
	return packed, artifact.Archive(), nil
}

func resolve(name string) string {
	absolute, _ := filepath.Abs(name) // The name has been read, so there is a working directory.
	return source.ResolveLinks(absolute)
}

// topOf returns the deepest directory that holds all the names.
func topOf(names []string) string {
	top := resolve(names[0])
	if info, err := os.Stat(top); err != nil || !info.IsDir() {
		top = filepath.Dir(top)
	}
	for _, name := range names {
		for name = resolve(name); !manifest.IsBelow(top, name) && top != filepath.Dir(top); {
			top = filepath.Dir(top)
		}
	}
	return top
}

type packer struct {
	top   string
	files map[string][]byte
	// kept holds the resolved names of the files and directories.
	kept map[string]bool
}

func (p packer) inside(name string) string {
	relative, _ := filepath.Rel(p.top, name) // It is below the top.
	return filepath.ToSlash(relative)
}

// add keeps a resolved name with the directories above it, and their ignore rules.
func (p packer) add(name string) error {
	if p.kept[name] || !manifest.IsBelow(p.top, name) {
		return nil
	}
	p.kept[name] = true
	info, err := os.Stat(name)
	switch {
	case err != nil:
		return err
	case info.IsDir():
		if name != p.top {
			p.files[p.inside(name)+"/"] = nil
		}
		if rules, missing := os.Lstat(filepath.Join(name, ".sourceignore")); missing == nil && rules.Mode().IsRegular() {
			err = p.add(filepath.Join(name, rules.Name()))
		}
	case info.Mode().IsRegular():
		p.files[p.inside(name)], err = os.ReadFile(name)
	default:
		err = fmt.Errorf("%s is not a regular file, so it cannot be bundled", name)
	}
	return errors.Join(err, p.add(filepath.Dir(name)))
}

// links finds those that lead to what is kept, beside it or anywhere below the paths.
func (p packer) links(paths []string) map[string]string {
	links, seen := map[string]string{}, map[string]bool{}
	var search func(dir string, deep bool)
	search = func(dir string, deep bool) {
		if seen[dir] {
			return
		}
		seen[dir] = true
		entries, _ := os.ReadDir(dir) // A file has none, and no reader has followed a link in a directory that it cannot list.
		for _, entry := range entries {
			name := filepath.Join(dir, entry.Name())
			if entry.Type()&fs.ModeSymlink != 0 && p.kept[resolve(name)] {
				name = resolve(name)
				links[p.inside(filepath.Join(dir, entry.Name()))] = p.inside(name)
			} else if !entry.IsDir() {
				continue
			}
			if deep && !strings.HasPrefix(entry.Name(), ".") {
				search(name, true)
			}
		}
	}
	for _, name := range paths {
		search(resolve(name), true)
	}
	for name := range p.kept {
		search(name, false)
	}
	return links
}

// check refuses a path that could lead out of the directory that the folder is unpacked in, or into Git's own files.
func (f Folder) check(files fs.FS) error {
	names := slices.Concat(f.Paths, slices.Collect(maps.Values(f.Sources)), slices.Collect(maps.Keys(f.Links)), slices.Collect(maps.Values(f.Links)))
	if f.Checkout != "" {
		names = append(names, f.Checkout)
	}
	err := fs.WalkDir(files, ".", func(name string, _ fs.DirEntry, err error) error {
		names = append(names, name)
		return err
	})
	for _, name := range names {
		parts := strings.Split(name, "/")
		_, unsafe := filepath.Localize(name)
		unsafeBelowLink := false
		for i := range parts[1:] {
			_, isLink := f.Links[strings.Join(parts[:i+1], "/")]
			unsafeBelowLink = unsafeBelowLink || isLink
		}
		if unsafe != nil || unsafeBelowLink || slices.ContainsFunc(parts, func(part string) bool { return strings.EqualFold(part, ".git") }) {
			return fmt.Errorf("its folder has the unsafe path %q", name)
		}
	}
	if len(f.Paths) == 0 {
		return errors.New("it names no manifests")
	}
	return err
}

// Unpack writes the folder into an empty directory.
func (b *Bundle) Unpack(dir string) error {
	if err := os.CopyFS(dir, b.files); err != nil {
		return err
	}
	local := func(name string) string { return filepath.Join(dir, filepath.FromSlash(name)) }
	for name, target := range b.Folder.Links {
		if err := errors.Join(os.MkdirAll(filepath.Dir(local(name)), 0o700), os.Symlink(local(target), local(name))); err != nil {
			return err
		}
	}
	if b.Folder.Checkout == "" {
		return nil
	}
	return source.InitCheckout(local(b.Folder.Checkout), b.Folder.Remotes, b.Folder.Ignored)
}
