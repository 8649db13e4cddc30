package source

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"testing/fstest"

	"github.com/keelson-dev/keelson/internal/manifest"
)

// leavesFolder reports whether a link, which no tree holds, leaves an empty folder in its place. A link
// named like a manifest or a folder does, since one that had become a link would otherwise look deleted.
func leavesFolder(link string) bool {
	return manifest.HasManifestExtension(link) || path.Ext(link) == ""
}

// linksAsFolders shows the links of a directory on disk as a tree has them.
type linksAsFolders struct {
	fs.FS
	dir string
}

func (l linksAsFolders) of(name string) fs.FS {
	if leavesFolder(name) {
		if info, err := os.Lstat(filepath.Join(l.dir, filepath.FromSlash(name))); err == nil && info.Mode()&fs.ModeSymlink != 0 {
			return fstest.MapFS{name: {Mode: fs.ModeDir}}
		}
	}
	return l.FS
}

func (l linksAsFolders) Open(name string) (fs.File, error) { return l.of(name).Open(name) }

func (l linksAsFolders) ReadDir(name string) ([]fs.DirEntry, error) {
	entries, err := fs.ReadDir(l.of(name), name)
	for i, e := range entries {
		if e.Type()&fs.ModeSymlink == 0 || !leavesFolder(e.Name()) {
			continue
		}
		folder, err := fs.Stat(l, path.Join(name, e.Name()))
		if err != nil {
			return nil, err
		}
		entries[i] = fs.FileInfoToDirEntry(folder)
	}
	return entries, err
}
