package cli

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/flux/bootstrap"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/preflight"
	"github.com/keelson-dev/keelson/internal/source"
)

// A renderDir is the folder of `render --to`.
type renderDir struct {
	path   string
	format format
	// private keeps other users from reading what is written.
	private bool
	// partial keeps the files of an earlier render, since their add-ons may only be missing from this one.
	partial bool
}

// fileHeader begins each file that render writes, and so tells it from the user's. It holds the
// file's own name, so that a copy is the user's too.
func fileHeader(name string) string {
	if filepath.Ext(name) == ".json" {
		return fmt.Sprintf("{\n  \"keelsonRenderFile\": %q,\n", name)
	}
	return fmt.Sprintf("# keelson render wrote %s, and will replace or remove it\n", name)
}

// isRendered reports whether render wrote the file. A link is never one.
func isRendered(path string) bool {
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	header := fileHeader(filepath.Base(path))
	start, _ := io.ReadAll(io.LimitReader(file, 2*int64(len(header))))
	// Git may have changed the line ends.
	return strings.HasPrefix(strings.ReplaceAll(string(start), "\r\n", "\n"), header)
}

// encode returns the files by their names.
func (d renderDir) encode(set string, groups []preflight.Group, show func(*object.Object) *unstructured.Unstructured, partial bool) (map[string][]byte, error) {
	if partial && (len(groups) == 0 || groups[0].Addon != nil) {
		groups = slices.Insert(groups, 0, preflight.Group{}) // Some file must bear the mark.
	}
	files, names := map[string][]byte{}, fileNames{}
	for _, group := range groups {
		ref := object.Ref{Kind: keelsonv1.AddonSetKind, Name: set}
		if group.Addon != nil {
			ref = object.RefOf(show(group.Addon)) // A name may be secret too.
		}
		name := names.take(ref) + ".yaml"
		var content bytes.Buffer
		list := newObjectList(group.Objects, show, partial)
		if d.format == "json" {
			name = strings.TrimSuffix(name, ".yaml") + ".json"
			list.File = name
		} else {
			content.WriteString(fileHeader(name))
		}
		if err := d.format.printList(&content, list); err != nil {
			return nil, err
		}
		files[name] = content.Bytes()
	}
	return files, nil
}

// write replaces what an earlier render left. It changes nothing if a file of the user's is in the way.
func (d renderDir) write(files map[string][]byte) error {
	names := slices.Sorted(maps.Keys(files))
	for _, name := range names {
		path := filepath.Join(d.path, name)
		if _, err := os.Lstat(path); err == nil && !isRendered(path) {
			return fmt.Errorf("%s is in the way, and keelson render did not write it; move it, or choose another folder", path)
		}
	}
	if err := os.MkdirAll(d.path, d.mode(0o777)); err != nil {
		return err
	}
	earlier, err := os.ReadDir(d.path)
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := d.replace(name, files[name]); err != nil {
			return err
		}
	}
	for _, entry := range earlier {
		if path := filepath.Join(d.path, entry.Name()); !d.partial && files[entry.Name()] == nil && isRendered(path) {
			err = errors.Join(err, os.Remove(path))
		}
	}
	return err
}

func (d renderDir) mode(public fs.FileMode) fs.FileMode {
	if d.private {
		return public & 0o700
	}
	return public
}

// replace goes by a new file, so that none is ever cut short, or holds secrets under its earlier mode.
func (d renderDir) replace(name string, data []byte) error {
	temporary := filepath.Join(d.path, ".keelson-"+rand.Text())
	err := os.WriteFile(temporary, data, d.mode(0o666))
	if err == nil {
		err = os.Rename(temporary, filepath.Join(d.path, name))
	}
	if err != nil {
		_ = os.Remove(temporary)
	}
	return err
}

// checkOutside refuses a folder that a load of the input paths would go into.
func (d renderDir) checkOutside(inputs []string) error {
	target := source.ResolveLinks(bootstrap.ResolvePath(d.path))
	for _, input := range inputs {
		if input != "-" && isLoadedFrom(bootstrap.ResolvePath(input), target) {
			return d.errReadBack(input)
		}
	}
	return nil
}

// checkUnread refuses a folder whose rendered files were read, as through a link or a Kustomization's path.
func (d renderDir) checkUnread(read []string) error {
	target := source.ResolveLinks(bootstrap.ResolvePath(d.path))
	for _, file := range read {
		if resolved := bootstrap.ResolvePath(file); filepath.Dir(resolved) == target && isRendered(resolved) {
			return d.errReadBack(file)
		}
	}
	return nil
}

func (d renderDir) errReadBack(input string) error {
	return fmt.Errorf("--to %s: its files would be read as manifests, through %s; choose a folder outside the input", d.path, input)
}

// isLoadedFrom follows the loader, which skips hidden folders and all that a kustomization does not name.
func isLoadedFrom(input, dir string) bool {
	inputInfo, err := os.Stat(input)
	if err != nil {
		return false // The load reports it.
	}
	for {
		if info, err := os.Stat(dir); err == nil && os.SameFile(info, inputInfo) {
			return true
		}
		parent := filepath.Dir(dir)
		if parent == dir || strings.HasPrefix(filepath.Base(dir), ".") || hasKustomization(parent) {
			return false
		}
		dir = parent
	}
}

func hasKustomization(dir string) bool {
	entries, _ := os.ReadDir(dir) // A folder that is yet to be made has none.
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return manifest.IsKustomizationFile(entry.Name()) })
}
