package manifest

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// tree is where files come from. Names use the system's separator, and symbolic links are followed.
type tree interface {
	// resolve returns the one name that all the ways to reach a file or folder share, and what it is.
	resolve(name string) (string, fs.FileInfo, error)
	open(resolved string) (fs.File, error)
	readDir(resolved string) ([]fs.DirEntry, error)
}

// disk is the machine's whole file system.
type disk struct{}

func (disk) resolve(name string) (string, fs.FileInfo, error) {
	info, err := os.Stat(name)
	if err != nil {
		return "", nil, err
	}
	// The links behind a pipe such as /dev/stdin lead to no name.
	if !info.IsDir() && !info.Mode().IsRegular() {
		return name, info, nil
	}
	if !filepath.IsAbs(name) {
		dir, err := os.Getwd()
		if err != nil {
			return "", nil, err
		}
		// Not Join, which would cancel ".." against a link in dir.
		name = dir + string(filepath.Separator) + name
	}
	name, err = filepath.EvalSymlinks(name)
	return name, info, err
}

func (disk) open(resolved string) (fs.File, error)          { return os.Open(resolved) }
func (disk) readDir(resolved string) ([]fs.DirEntry, error) { return os.ReadDir(resolved) }

// confined is a tree that cannot be left. It follows links itself, because os.DirFS would follow them anywhere.
type confined struct{ fsys fs.FS }

const maxLinks = 40

var (
	errOutside  = errors.New("the path leads outside the source")
	errLinkLoop = errors.New("too many levels of symbolic links")
)

func (c confined) resolve(name string) (string, fs.FileInfo, error) {
	resolved := "."
	rest, err := relativeSteps(name)
	for links := 0; err == nil && len(rest) > 0; {
		next := path.Join(resolved, rest[0])
		rest = rest[1:]
		if !fs.ValidPath(next) {
			return "", nil, errOutside
		}
		var target string
		if target, err = c.linkTarget(next); target == "" {
			resolved = next
			continue
		}
		if links++; links > maxLinks {
			return "", nil, errLinkLoop
		}
		var steps []string
		steps, err = relativeSteps(target)
		rest = append(steps, rest...)
	}
	if err != nil {
		return "", nil, err
	}
	info, err := fs.Stat(c.fsys, resolved)
	return filepath.FromSlash(resolved), info, err
}

// linkTarget returns "" for a name that is not a link.
func (c confined) linkTarget(name string) (string, error) {
	info, err := fs.Lstat(c.fsys, name)
	if err != nil || info.Mode()&fs.ModeSymlink == 0 {
		return "", err
	}
	return fs.ReadLink(c.fsys, name)
}

func relativeSteps(name string) ([]string, error) {
	if filepath.IsAbs(name) || path.IsAbs(filepath.ToSlash(name)) {
		return nil, errOutside
	}
	return strings.Split(filepath.ToSlash(name), "/"), nil
}

func (c confined) open(resolved string) (fs.File, error) {
	return c.fsys.Open(filepath.ToSlash(resolved))
}

func (c confined) readDir(resolved string) ([]fs.DirEntry, error) {
	return fs.ReadDir(c.fsys, filepath.ToSlash(resolved))
}
