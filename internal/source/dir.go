package source

import (
	"fmt"
	"io/fs"
	"os"
	"strings"
)

// ArtifactFromDir packs a local folder as if it were a Git source, under the
// same ignore rules. Each of ignore is one or more lines in gitignore syntax.
// The revision is local@<ContentDigest>.
func ArtifactFromDir(dir string, ignore ...string) (*Artifact, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, fail(refused|missing, "%w; check that the path is a folder", err)
	}
	defer func() { _ = root.Close() }()
	t, err := treeFromFS(root.FS(), strings.Join(ignore, "\n"))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", dir, err)
	}
	return t.artifact("local@" + t.contentDigest), nil
}

func treeFromFS(fsys fs.FS, ignore string) (*tree, error) {
	l := newListing()
	err := fs.WalkDir(fsys, ".", func(name string, found fs.DirEntry, err error) error {
		switch {
		case err != nil || name == ".":
			return err
		case found.Name() == ".git" && found.IsDir():
			return fs.SkipDir
		case found.IsDir():
			return l.add(entry{name: name + "/"})
		case found.Name() == ".git" || !found.Type().IsRegular():
			return nil
		}
		info, err := found.Info()
		if err != nil {
			return err
		}
		return l.add(entry{name, info.Size(), func() ([]byte, error) { return fs.ReadFile(fsys, name) }})
	})
	if err != nil {
		return nil, err
	}
	return l.tree(ignore)
}
