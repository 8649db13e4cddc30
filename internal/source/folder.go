package source

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing/fstest"
)

// LocalRevision begins the revision of a folder that stands in for a source.
const LocalRevision = "local@"

// partialMarker is an empty file in each packed directory that lacks entries, and that no reader listed.
const partialMarker = ".keelson-partial"

// unreadMarker is an empty directory in each packed one of whose entries none was read. A directory
// that looked empty would stop pruning.
const unreadMarker = ".keelson-unread"

// A Folder is a local directory that stands in for a source. It is a file system under the ignore
// rules of a Git source, and records what is read from it, so that Pack can leave out the rest.
type Folder struct {
	// id tells it from another Folder of the same dir.
	id, dir string
	disk    fs.FS
	// own is what the disk has, before the rules in ignore apply.
	own    *listing
	ignore string
	// included holds the files that come from other artifacts, and includedDigest covers them.
	included       files
	includedDigest string
	// sizes holds the files, and children the entries of each directory.
	sizes    map[string]int64
	children map[string][]string

	mu sync.Mutex
	// used holds the files that were read and the directories that were looked up.
	used, listed map[string]bool
}

// OpenFolder lists a directory. ignore holds lines in gitignore syntax.
func OpenFolder(dir, ignore string) (*Folder, error) {
	return openFolder(dir, os.DirFS(dir), ignore)
}

func openFolder(dir string, disk fs.FS, ignore string) (*Folder, error) {
	if _, err := os.ReadDir(dir); err != nil {
		return nil, fail(refused|missing, "%w; check that the path is a folder", err)
	}
	l, err := listFS(disk)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", dir, err)
	}
	f := &Folder{id: rand.Text(), dir: dir, disk: os.DirFS(dir), own: l, ignore: ignore, used: map[string]bool{}, listed: map[string]bool{}}
	if err := f.Include(nil); err != nil {
		return nil, fmt.Errorf("%s: %w", dir, err)
	}
	return f, nil
}

// Include gives the folder files of other artifacts, in place of those of an earlier call. Nothing may read it meanwhile.
func (f *Folder) Include(includes []Include) error {
	whole, err := f.own.including(includes)
	if err != nil {
		return err
	}
	entries, err := whole.kept(f.ignore)
	if err != nil {
		return err
	}
	if f.includedDigest, err = includedDigest(includes); err != nil {
		return err
	}
	f.sizes, f.children, f.included = map[string]int64{}, map[string][]string{".": nil}, files{}
	b := newBudget(MaxUnpackedSize)
	for _, e := range entries {
		name := strings.TrimSuffix(e.name, "/")
		f.link(name)
		if isFolder(e.name) {
			f.children[name] = nil
			continue
		}
		f.sizes[name] = e.size
		if slices.ContainsFunc(includes, func(in Include) bool { return isWithin(name, in.To) }) {
			if f.included[name], err = e.load(b); err != nil {
				return err
			}
		}
	}
	maps.DeleteFunc(f.used, func(name string, _ bool) bool { return !f.has(name) })
	return nil
}

func (f *Folder) has(name string) bool {
	_, isFile := f.sizes[name]
	_, isDir := f.children[name]
	return isFile || isDir
}

// link adds a name to its directory. An ignore rule can drop a directory and keep a file in it.
func (f *Folder) link(name string) {
	parent := path.Dir(name)
	if _, known := f.children[parent]; !known {
		f.link(parent)
	}
	f.children[parent] = append(f.children[parent], name)
}

// Artifact offers the files from the disk. It has no archive, and its digests do not cover the files' bytes.
func (f *Folder) Artifact() *Artifact {
	digest := digestOf([]byte(keyOf(f.dir, f.sizes, f.includedDigest)))
	view := &tree{digest: digest, contentDigest: digest, fsys: f}
	return view.artifact(LocalRevision + digestOf([]byte(keyOf(f.sizes))))
}

func (f *Folder) record(in map[string]bool, name string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	in[name] = true
}

// lookUp counts a directory or an empty file as used, since there is nothing more to read of either.
func (f *Folder) lookUp(op, name string) error {
	if !f.has(name) {
		return &fs.PathError{Op: op, Path: name, Err: fs.ErrNotExist}
	}
	if f.sizes[name] == 0 {
		f.record(f.used, name)
	}
	return nil
}

// Stat implements fs.StatFS.
func (f *Folder) Stat(name string) (fs.FileInfo, error) {
	if err := f.lookUp("stat", name); err != nil {
		return nil, err
	}
	return fs.Stat(f.holder(name), name)
}

// holder keeps a directory away from the disk, where it may be a link that is not to be followed.
func (f *Folder) holder(name string) fs.FS {
	if _, isDir := f.children[name]; isDir {
		return fstest.MapFS{name: {Mode: fs.ModeDir}}
	}
	if data, isIncluded := f.included[name]; isIncluded {
		return fstest.MapFS{name: {Data: data}}
	}
	return f.disk
}

// Open implements fs.FS.
func (f *Folder) Open(name string) (fs.File, error) {
	if err := f.lookUp("open", name); err != nil {
		return nil, err
	}
	file, err := f.holder(name).Open(name)
	if err != nil {
		return nil, err
	}
	return recordedFile{file, f, name}, nil
}

// recordedFile counts as used once it is read, since fs.Stat may open a file too.
type recordedFile struct {
	fs.File
	folder *Folder
	name   string
}

func (r recordedFile) Read(into []byte) (int, error) {
	if r.folder.sizes[r.name] > MaxUnpackedSize {
		return 0, tooLarge(r.name, MaxUnpackedSize)
	}
	r.folder.record(r.folder.used, r.name)
	return r.File.Read(into)
}

// ReadDir implements fs.ReadDirFS.
func (f *Folder) ReadDir(name string) ([]fs.DirEntry, error) {
	if err := f.lookUp("readdir", name); err != nil {
		return nil, err
	}
	f.record(f.listed, name)
	children, isDir := f.children[name]
	if !isDir {
		return nil, &fs.PathError{Op: "readdir", Path: name, Err: syscall.ENOTDIR}
	}
	var entries []fs.DirEntry
	for _, child := range slices.Sorted(slices.Values(children)) {
		info, err := f.Stat(child)
		if err != nil {
			return nil, err
		}
		entries = append(entries, fs.FileInfoToDirEntry(info))
	}
	return entries, nil
}

// Pack returns the part of the folder that has been read, for ArtifactFromFolder. Its readers find in
// it all that they found on the disk.
func (f *Folder) Pack() ([]byte, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	kept := map[string]bool{".": true}
	for name := range f.used {
		for ; !kept[name]; name = path.Dir(name) {
			kept[name] = true
		}
	}
	content, b := files{}, newBudget(MaxUnpackedSize)
	for name := range kept {
		children, isDir := f.children[name]
		if !isDir {
			data, err := entry{name, f.sizes[name], func() ([]byte, error) { return fs.ReadFile(f.holder(name), name) }}.load(b)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", f.dir, err)
			}
			content[name] = data
			continue
		}
		if name != "." {
			content[name+"/"] = nil
		}
		if !f.listed[name] && slices.ContainsFunc(children, func(child string) bool { return !kept[child] }) {
			content[path.Join(name, partialMarker)] = nil
		} else if len(children) > 0 && !slices.ContainsFunc(children, func(child string) bool { return kept[child] }) {
			content[path.Join(name, unreadMarker)+"/"] = nil
		}
	}
	return content.pack("")
}

// Used lists the files on the disk that have been read, and the directories that were looked up.
func (f *Folder) Used() (names []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for name := range f.used {
		if local := filepath.Join(f.dir, filepath.FromSlash(name)); f.included[name] == nil && exists(local) {
			names = append(names, local)
		}
	}
	return names
}

// PackAll is Pack for a reader of the whole folder.
func (f *Folder) PackAll() ([]byte, error) {
	for name := range f.sizes {
		f.record(f.used, name)
	}
	for name := range f.children {
		f.record(f.used, name)
	}
	return f.Pack()
}

// Changed returns a file that has been read from the folder and that other lacks or has with other bytes, or "".
func (f *Folder) Changed(other fs.FS) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	var changed []string
	for name := range f.used {
		if _, isFile := f.sizes[name]; isFile {
			ours, _ := fs.ReadFile(f.holder(name), name)
			if theirs, err := fs.ReadFile(other, name); err != nil || !bytes.Equal(ours, theirs) {
				changed = append(changed, name)
			}
		}
	}
	if len(changed) == 0 {
		return ""
	}
	return slices.Min(changed)
}

// ErrNotStored is the error of listing a directory of which Pack has left entries out.
var ErrNotStored = errors.New("it is not stored in full, because nothing read it when its folder was applied; apply the source together with the add-ons that use it")

// ArtifactFromFolder reads what Pack returned. The revision is local@<ContentDigest>.
func ArtifactFromFolder(data []byte) (*Artifact, error) {
	t, err := parseTree(data)
	if err != nil {
		return nil, err
	}
	t.fsys = packedFolder{t.fsys}
	return t.artifact(LocalRevision + t.contentDigest), nil
}

// packedFolder refuses to list a partial directory: what is missing from a listing would be pruned.
type packedFolder struct{ fs.FS }

func (p packedFolder) ReadDir(name string) ([]fs.DirEntry, error) {
	if _, err := fs.Stat(p.FS, path.Join(name, partialMarker)); err == nil {
		return nil, &fs.PathError{Op: "list", Path: name, Err: ErrNotStored}
	}
	return fs.ReadDir(p.FS, name)
}
