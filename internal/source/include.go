package source

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// An Include puts a file or a folder of another artifact into a tree, before the tree's ignore rules apply.
type Include struct {
	// Name says in errors whose the files are.
	Name  string
	Files *Artifact
	// From and To are clean paths within the two trees.
	From, To string
}

// CleanPath makes a path relative to the root of a tree. As in Flux, ".." stops at that root.
func CleanPath(name string) string { return rootedPath(path.Clean("/" + name)) }

// entries lists the included files under their new names.
func (in Include) entries() ([]entry, error) {
	fsys := in.Files.FS()
	if _, err := fs.Stat(fsys, in.From); err != nil {
		return nil, fail(refused|missing, "the included %s has no %s; %s", in.Name, in.From, in.Files.AdviceIfMissing())
	}
	var entries []entry
	err := fs.WalkDir(fsys, in.From, func(name string, found fs.DirEntry, err error) error {
		if err != nil {
			return fail(refused, "the included %s: %w", in.Name, err)
		}
		moved := movePath(name, in.From, in.To)
		if found.IsDir() {
			entries = append(entries, entry{name: moved + "/"})
			return nil
		}
		info, err := found.Info()
		if err == nil {
			entries = append(entries, entry{moved, info.Size(), func() ([]byte, error) { return fs.ReadFile(fsys, name) }})
		}
		return err
	})
	return entries, err
}

// isWithin reports whether a clean path is dir or below it.
func isWithin(name, dir string) bool {
	return dir == "." || name == dir || strings.HasPrefix(name, dir+"/")
}

// movePath returns what a path within from is called once from is moved.
func movePath(name, from, to string) string {
	if from != "." {
		name = strings.TrimPrefix(name, from)
	}
	return path.Join(to, name)
}

// includedDigest reads the files, since the digests of a local folder do not cover their bytes.
func includedDigest(includes []Include) (string, error) {
	hash := sha256.New()
	for _, in := range includes {
		entries, err := in.entries()
		if err != nil {
			return "", err
		}
		b := newBudget(MaxUnpackedSize)
		for _, e := range entries {
			data, err := e.load(b)
			if err != nil {
				return "", fmt.Errorf("the included %s: %w", in.Name, err)
			}
			_, _ = fmt.Fprintf(hash, "%d:%s%d:", len(e.name), e.name, len(data))
			hash.Write(data)
		}
	}
	return fmt.Sprintf("%x", hash.Sum(nil)), nil
}

// including returns the listing with the included files. A file may replace a file, and anything an empty
// folder. Folders are not merged, as in Flux.
func (l *listing) including(includes []Include) (*listing, error) {
	if len(includes) == 0 {
		return l, nil
	}
	whole := &listing{entries: slices.Clone(l.entries), links: l.links, budget: new(*l.budget)}
	for _, in := range includes {
		entries, err := in.entries()
		if err != nil {
			return nil, err
		}
		inTheWay := func(name string) bool {
			if name == in.To {
				return isFolder(entries[0].name)
			}
			return name != in.To+"/" && (isWithin(name, in.To) || isWithin(in.To, name))
		}
		whole.entries = slices.DeleteFunc(whole.entries, func(e entry) bool { return e.name == in.To+"/" || e.name == in.To && !inTheWay(e.name) })
		if at := slices.IndexFunc(whole.entries, func(e entry) bool { return inTheWay(e.name) }); at >= 0 || in.To == "." {
			return nil, fail(refused, "%s cannot be included at %s, where the repository has files already; choose another toPath", in.Name, in.To)
		}
		for _, e := range entries {
			if err := whole.add(e); err != nil {
				return nil, err
			}
		}
	}
	return whole, nil
}

// Lacking returns the artifact with a watch on the paths at which files would be included. It calls missed for a look-up that fails there.
func (a *Artifact) Lacking(paths []string, missed func()) *Artifact {
	watched := *a
	watched.tree = &tree{digest: a.Digest, contentDigest: a.ContentDigest, fsys: lackingFS{a.FS(), paths, missed}}
	return &watched
}

type lackingFS struct {
	fsys   fs.FS
	paths  []string
	missed func()
}

func (l lackingFS) note(name string, err error) error {
	if err != nil && slices.ContainsFunc(l.paths, func(to string) bool { return isWithin(name, to) || isWithin(to, name) }) {
		l.missed()
	}
	return err
}

func (l lackingFS) Open(name string) (fs.File, error) {
	file, err := l.fsys.Open(name)
	return file, l.note(name, err)
}

func (l lackingFS) ReadDir(name string) ([]fs.DirEntry, error) {
	entries, err := fs.ReadDir(l.fsys, name)
	return entries, l.note(name, err)
}
