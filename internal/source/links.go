package source

import (
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/keelson-dev/keelson/internal/manifest"
)

// maxLinkHops is Linux's limit on the links in one path.
const maxLinkHops = 40

// leavesFolder reports whether a link that is not followed leaves an empty folder in its place. A link
// named like a manifest or a folder does, since one that had become a link would otherwise look deleted.
func leavesFolder(link string) bool {
	return manifest.HasManifestExtension(link) || path.Ext(link) == ""
}

// addLink lists a symbolic link, whose target read returns.
func (l *listing) addLink(name string, read func() ([]byte, error)) error {
	l.links[name] = read
	if leavesFolder(name) {
		return l.add(entry{name: name + "/"})
	}
	return l.budget.spend(name, 0)
}

// followChartLinks replaces each link inside a chart's folder with a copy of what it leads to, as
// Helm would read it. That must be among the entries, so nothing ignored or outside the tree is reached.
func (l *listing) followChartLinks(entries []entry, ignored func(name string) bool) ([]entry, error) {
	if len(l.links) == 0 {
		return entries, nil
	}
	f := linkFollower{listing: l, plain: map[string]entry{}, copies: map[string]entry{}, ignored: ignored}
	for _, e := range entries {
		if l.links[strings.TrimSuffix(e.name, "/")] == nil {
			f.plain[e.name] = e
		}
	}
	links := slices.DeleteFunc(slices.Sorted(maps.Keys(l.links)), ignored)
	f.names = slices.AppendSeq(slices.Clone(links), maps.Keys(f.plain))
	slices.Sort(f.names)
	for _, link := range links {
		if !f.inChart(link) {
			continue
		}
		if err := f.follow(link, link, nil); err != nil {
			return nil, err
		}
	}
	entries = slices.DeleteFunc(entries, func(e entry) bool {
		_, isFile := f.copies[strings.TrimSuffix(e.name, "/")]
		_, isFolder := f.copies[e.name]
		return isFile || isFolder
	})
	for _, name := range slices.Sorted(maps.Keys(f.copies)) {
		entries = append(entries, f.copies[name])
	}
	return entries, nil
}

type linkFollower struct {
	*listing
	ignored func(name string) bool
	// plain holds the entries that are no links. names lists them and the links, sorted.
	plain map[string]entry
	names []string
	// copies holds the entries that following links has added.
	copies map[string]entry
}

func (f linkFollower) inChart(name string) bool {
	for name != "." {
		name = path.Dir(name)
		if _, found := slices.BinarySearch(f.names, path.Join(name, chartFile)); found {
			return true
		}
	}
	return false
}

// follow copies the target of a link to the name as. above holds the links whose folders are being copied.
func (f linkFollower) follow(link, as string, above []string) error {
	target, err := f.resolve(link)
	if err != nil {
		return err
	}
	if file, isFile := f.plain[target]; isFile {
		return f.addCopy(entry{as, file.size, file.read})
	}
	above = append(slices.Clone(above), link)
	folder := target + "/"
	loops := slices.ContainsFunc(above, func(outer string) bool { return strings.HasPrefix(outer, folder) })
	if _, isFolder := f.plain[folder]; !isFolder || loops || len(above) > maxLinkHops {
		if leavesFolder(as) {
			return f.addCopy(entry{name: as + "/"})
		}
		return nil
	}
	first, _ := slices.BinarySearch(f.names, folder)
	for _, name := range f.names[first:] {
		below, inside := strings.CutPrefix(name, folder)
		if !inside {
			break
		}
		if e, isPlain := f.plain[name]; isPlain {
			err = f.addCopy(entry{as + "/" + below, e.size, e.read})
		} else {
			err = f.follow(name, as+"/"+below, above)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f linkFollower) addCopy(e entry) error {
	if !f.ignored(e.name) {
		f.copies[e.name] = e
	}
	return f.budget.spend(e.name, 0)
}

// resolve returns the path without links that a name stands for, or "" if it loops or leaves the tree.
func (f linkFollower) resolve(name string) (string, error) {
	resolved, hops := ".", 0
	for rest := strings.Split(name, "/"); len(rest) > 0; {
		next := path.Join(resolved, rest[0])
		rest = rest[1:]
		if !fs.ValidPath(next) {
			return "", nil
		}
		read := f.links[next]
		if read == nil {
			resolved = next
			continue
		}
		target, err := read()
		if hops++; err != nil || hops > maxLinkHops || len(target) > maxPathLength || path.IsAbs(string(target)) {
			return "", err
		}
		rest = append(strings.Split(string(target), "/"), rest...)
	}
	return resolved, nil
}
