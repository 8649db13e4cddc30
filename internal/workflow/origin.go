package workflow

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/source"
)

const (
	stdinOrigin = "-"
	// bundleOrigin is that of a bundle whose folder is in no Git checkout with a remote. A bundle holds no path.
	bundleOrigin = "a bundle"
	// severalOrigins is what Keelson once recorded for a set that two folders had been applied to.
	severalOrigins = "several places"
	// pathSeparator stands between the paths of an origin, and remoteSeparator between a remote and a path within it.
	pathSeparator, remoteSeparator = ", ", "//"
)

// origin is where manifests are read from.
type origin struct {
	// text is what an AddonSet records.
	text string
	// paths are absolute, with links resolved. Standard input and a Rollout have none.
	paths []string
	// checkouts has the top folder of each Git checkout around those, by the repository of each remote.
	checkouts map[string]string
}

// originOf names paths in the same words wherever the command is run, and for a Git checkout on whatever machine.
func originOf(paths []string) origin {
	if slices.Contains(paths, "-") {
		return origin{text: stdinOrigin}
	}
	o := origin{checkouts: map[string]string{}}
	var names []string
	for _, name := range paths {
		if absolute, err := filepath.Abs(name); err == nil {
			name = absolute
		}
		path := source.ResolveLinks(name)
		root, repositories := source.Remotes(path)
		for _, repository := range repositories {
			o.checkouts[repository] = root
		}
		if len(repositories) > 0 {
			name = repositories[0] + remoteSeparator + strings.TrimPrefix(filepath.ToSlash(strings.TrimPrefix(path, root)), "/")
		}
		names, o.paths = append(names, name), append(o.paths, path)
	}
	slices.Sort(names)
	o.text = strings.Join(slices.Compact(names), pathSeparator)
	return o
}

func (o origin) isRollout() bool {
	return len(o.paths) == 0 && o.text != stdinOrigin && o.text != bundleOrigin
}

// locate returns where the paths of a recorded origin are on this machine, or nil if any is in another repository.
func (o origin) locate(recorded string) (paths []string) {
	for name := range strings.SplitSeq(recorded, pathSeparator) {
		repository, relative, inGit := strings.Cut(name, remoteSeparator)
		switch root := o.checkouts[repository]; {
		case inGit && root != "" && (relative == "" || filepath.IsLocal(relative)):
			paths = append(paths, filepath.Join(root, relative))
		case !inGit && filepath.IsAbs(name):
			paths = append(paths, source.ResolveLinks(name))
		default:
			return nil
		}
	}
	return paths
}

// continues reports whether these are the manifests of a recorded origin. Paths may have been added, or
// deleted from the disk, as happens with -f *.yaml.
func (o origin) continues(recorded string) bool {
	before := o.locate(recorded)
	kept := func(path string) bool { return slices.Contains(o.paths, path) }
	omitted := func(path string) bool { return !isInside(path, o.paths) && !isGone(path) }
	return (len(o.paths) > 0 && o.text == recorded) || (slices.ContainsFunc(before, kept) && !slices.ContainsFunc(before, omitted))
}

func isGone(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// equals reports whether a recorded origin has these very paths.
func (o origin) equals(recorded string) bool {
	return len(o.paths) > 0 && sets.New(o.locate(recorded)...).Equal(sets.New(o.paths...))
}

// holds reports whether a recorded origin is a part of these manifests, and not the whole.
func (o origin) holds(recorded string) bool {
	others := o.locate(recorded)
	return len(others) > 0 && !o.equals(recorded) && !slices.ContainsFunc(others, func(path string) bool { return !isInside(path, o.paths) })
}

// liesIn reports whether all of these manifests are a part of a recorded origin.
func (o origin) liesIn(recorded string) bool {
	others := o.locate(recorded)
	return len(o.paths) > 0 && !slices.ContainsFunc(o.paths, func(path string) bool { return !isInside(path, others) })
}

// overlaps reports whether some path of a recorded origin is, holds or lies in one of these.
func (o origin) overlaps(recorded string) bool {
	others := o.locate(recorded)
	return slices.ContainsFunc(others, func(path string) bool { return isInside(path, o.paths) }) ||
		slices.ContainsFunc(o.paths, func(path string) bool { return isInside(path, others) })
}

// isInside reports whether a path is one of the folders, or lies below one.
func isInside(path string, folders []string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return manifest.IsBelow(folder, path) })
}
