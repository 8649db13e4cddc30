package manifest

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
)

// StdinName stands for standard input in positions.
const StdinName = "<stdin>"

// Load reads files and folders, and stdin for the path "-". Objects come in the order they were met,
// and problems sorted. If there are errors, the objects are only those that could be read.
func Load(paths []string, stdin io.Reader, options Options) Result {
	l := &loader{tree: disk{}, seen: map[string]bool{}, plainFiles: map[string]plainFile{}, options: options, contents: Contents{base: commonFolder(paths)}}
	for i, path := range paths {
		switch {
		case path != "-":
			l.loadPath(path)
		case stdin == nil:
			l.problems.Errorf(Position{File: StdinName}, "there is no standard input to read")
		case !slices.Contains(paths[:i], path):
			if data, ok := l.read(StdinName, stdin); ok {
				l.loadData(place{name: StdinName}, data)
			}
		}
	}
	l.inlineValuesFiles()
	return l.result()
}

// LoadFS is Load for one path of a fetched source. No link or kustomization can reach outside fsys.
// Positions name files from the root of fsys.
func LoadFS(fsys fs.FS, dir string) Result {
	l := &loader{tree: confined{fsys}, seen: map[string]bool{}, plainFiles: map[string]plainFile{}}
	l.loadPath(filepath.Clean(dir))
	l.inlineValuesFiles()
	return l.result()
}

// Parse is Load for the content of one file.
func Parse(name string, data []byte) ([]Object, Problems) {
	l := &loader{}
	if l.admit(name, int64(len(data))) {
		l.objects = l.parse(name, data)
	}
	result := l.result()
	return result.Objects, result.Problems
}

// loader holds the findings of one call, and what it has used of the limits.
type loader struct {
	tree    tree
	options Options
	seen    map[string]bool // by resolved name
	// plainFiles holds, by resolved name, those that no kustomization has read.
	plainFiles map[string]plainFile
	// additions are what BuildFS adds to the tree.
	additions

	objects      []Object
	problems     Problems
	files, roots []string
	remote       []Remote
	relax        []string // Result.Incomplete
	contents     Contents

	fileCount, objectCount, aliasBytes int
	totalBytes                         int64
	halted                             bool
	// yaml12 is set while a file is read for kustomize, to which words such as yes and off are text.
	yaml12 bool
}

func (l *loader) result() Result {
	l.problems.Sort()
	l.contents.objects = len(l.objects)
	// Several kustomizations may have read the same broken base.
	return Result{Objects: l.objects, Problems: slices.Compact(l.problems), Files: l.files, Roots: l.roots, Remote: l.remote, Incomplete: l.relax, Contents: l.contents}
}

// halt ends the call at a limit that all further input would pass too.
func (l *loader) halt(at Position, limit error) {
	if !l.halted {
		l.problems.Errorf(at, "%v", limit)
	}
	l.halted = true
}

func (l *loader) unreadable(name string, err error) {
	l.problems.Errorf(Position{File: name}, "%v", withoutPath(err))
}

func withoutPath(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return errors.New("no such file or folder")
	}
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		return pathError.Err
	}
	return err
}

// place is a file or folder, by the name it was reached under and by its resolved name.
type place struct{ name, resolved string }

func (p place) join(name string) place {
	return place{filepath.Join(p.name, name), filepath.Join(p.resolved, name)}
}

// loadPath loads a path that the user named, so that no rule of skipping applies to it.
func (l *loader) loadPath(name string) {
	l.contents.folder = cmp.Or(l.contents.folder, name)
	resolved, info, err := l.tree.resolve(name)
	switch {
	case err != nil:
		l.unreadable(name, err)
	case info.IsDir():
		l.loadFolder(place{name, resolved}, true)
	default:
		l.loadFile(place{name, resolved})
	}
}

func (l *loader) loadFolder(folder place, named bool) {
	if l.halted || l.seen[folder.resolved] {
		return
	}
	entries, err := l.tree.readDir(folder.resolved)
	if err != nil {
		l.unreadable(folder.name, err)
		return
	}
	kustomization := slices.IndexFunc(entries, func(e fs.DirEntry) bool { return IsKustomizationFile(e.Name()) })
	switch {
	case kustomization >= 0:
		l.seen[folder.resolved] = true
		if name := entries[kustomization].Name(); l.takesUp(folder.join(name)) {
			b := l.newBuild(folder)
			b.named = named
			b.load(name)
		}
	case !slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == "Chart.yaml" }):
		l.seen[folder.resolved] = true
		l.contents.noteFolder(folder.name, entries)
		for _, entry := range entries {
			l.loadEntry(folder.join(entry.Name()), entry)
		}
	case named:
		l.problems.Errorf(Position{File: folder.name}, "this is a Helm chart, not a folder of manifests; write a HelmChart that refers to it")
	}
}

func (l *loader) loadEntry(p place, entry fs.DirEntry) {
	if strings.HasPrefix(entry.Name(), ".") {
		return
	}
	isManifest := HasManifestExtension(entry.Name())
	mode := entry.Type()
	if mode&fs.ModeSymlink != 0 {
		resolved, info, err := l.tree.resolve(p.resolved)
		if err != nil {
			// With no extension it may have been a folder, whose objects would look deleted.
			if isManifest || filepath.Ext(entry.Name()) == "" {
				l.problems.Errorf(Position{File: p.name}, "cannot follow the link: %v", withoutPath(err))
			}
			return
		}
		p.resolved, mode = resolved, info.Mode()
	}
	switch {
	case mode.IsDir():
		l.loadFolder(p, false)
	case isManifest && mode.IsRegular():
		l.loadFile(p)
	case isManifest:
		l.problems.Errorf(Position{File: p.name}, "not a regular file")
	}
}

// HasManifestExtension reports whether a file of that name in a folder is read for objects.
func HasManifestExtension(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name)))
}

// IsKustomizationFile reports whether a base name is one that kustomize looks for.
func IsKustomizationFile(name string) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), name)
}

func (l *loader) loadFile(p place) {
	if l.seen[p.resolved] || !l.takesUp(p) {
		return
	}
	l.seen[p.resolved] = true
	before := len(l.problems)
	if data, ok := l.readFile(p); ok {
		l.loadData(p, data)
	}
	l.plainFiles[p.resolved] = plainFile{p.name, before, len(l.problems)}
}

func (l *loader) takesUp(p place) bool {
	if l.options.Skip != nil && l.options.Skip(p.resolved) {
		return false
	}
	l.roots = append(l.roots, p.resolved)
	return true
}

func (l *loader) loadData(p place, data []byte) {
	formatName := ".yaml"
	if strings.EqualFold(filepath.Ext(p.name), ".json") {
		formatName = ".json"
	}
	plain, ok := l.decrypt(p.name, formatName, data)
	if !ok || (len(plain) == 0 && len(data) > 0) {
		return // Options.Decrypt tells of a file that it withholds.
	}
	for _, object := range l.parse(p.name, plain) {
		object.Root, object.file, object.folder = p.resolved, p.resolved, place{filepath.Dir(p.name), filepath.Dir(p.name)}
		l.objects = append(l.objects, object)
	}
}

func (l *loader) readFile(p place) ([]byte, bool) {
	if l.halted {
		return nil, false
	}
	file, err := l.tree.open(p.resolved)
	if err != nil {
		l.unreadable(p.name, err)
		return nil, false
	}
	defer file.Close()
	l.files = append(l.files, p.resolved)
	if info, err := file.Stat(); err == nil && info.Size() > MaxFileBytes {
		l.unreadable(p.name, errFileSize)
		return nil, false
	}
	return l.read(p.name, file)
}

func (l *loader) read(name string, from io.Reader) ([]byte, bool) {
	data, err := io.ReadAll(io.LimitReader(from, MaxFileBytes+1))
	if err != nil {
		l.unreadable(name, err)
		return nil, false
	}
	if IsLFSPointer(data) {
		l.problems.Errorf(Position{File: name}, causeLFS)
		return nil, false
	}
	return data, l.admit(name, int64(len(data)))
}

// admit counts a file against the limits.
func (l *loader) admit(name string, size int64) bool {
	l.fileCount++
	l.totalBytes += size
	switch {
	case size > MaxFileBytes:
		l.unreadable(name, errFileSize)
		return false
	case l.fileCount > maxFiles:
		l.halt(Position{File: name}, errFileCount)
	case l.totalBytes > maxTotalBytes:
		l.halt(Position{File: name}, errTotalSize)
	}
	return !l.halted
}

func (l *loader) parse(name string, data []byte) []Object {
	text, ok := l.decodeText(name, data)
	if !ok || !l.checkWhole(name, text) {
		return nil
	}
	before := len(l.problems)
	var objects []Object
	var others []document
	for doc := range l.documents(name, text) {
		if cause := Damage(doc.source); cause != "" {
			l.problems.Errorf(doc.position(), "%s", cause)
			continue
		}
		found := l.objectsOf(doc)
		if len(found) == 0 {
			others = append(others, doc)
		}
		objects = append(objects, found...)
	}
	if !l.problems[before:].HasErrors() && !l.halted {
		l.contents.noteManifest(name, text, len(objects), others)
	}
	return objects
}
