package manifest

import (
	"bytes"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// Contents says which files gave a load something, and what the load skipped. A Record compares it
// with an earlier load.
type Contents struct {
	// files holds each file that has no error, and each empty folder, by its name in positions.
	files map[string]fileContent
	// base is the folder that recorded paths start from. It is empty for a source, whose names do so already.
	base string
	// folder is the first path that was loaded, and objects the number that all of them gave.
	folder  string
	objects int
	// listsNothing is set if a named folder has a kustomization without resources, components or generators.
	listsNothing bool
}

// fileContent is what one file gave. A file with only comments is neither filled nor has anything skipped.
type fileContent struct {
	// filled is set for a file with objects, and for a patch or a generator's input that has content.
	filled  bool
	isInput bool
	skipped []skipped
}

// skipped is a document that is no object, an empty file or an empty folder.
type skipped struct {
	line int
	// cause completes a sentence that begins with "this".
	cause string
	// suspicious is set unless it could well be meant so, as a values file is.
	suspicious bool
}

const (
	causeEmptyFile   = "file is empty"
	causeEmptyFolder = "folder is empty"
	causeLink        = "is a link, which a source does not follow"
	causeNoObject    = "is not a Kubernetes object"
	causeValuesFile  = "is now a HelmChart's values file"
	causeErrorText   = "is a server's error message"
)

func (c *Contents) note(name string, content fileContent) {
	if c.files == nil {
		c.files = map[string]fileContent{}
	}
	c.files[name] = content
}

// noteManifest notes a file that was read for its objects. others are its documents that gave none.
func (c *Contents) noteManifest(name string, text []byte, objects int, others []document) {
	content := fileContent{filled: objects > 0}
	for _, doc := range others {
		meant := isList(doc.located) || isKustomizeConfig(doc.located) || (!content.filled && resemblesSettings(doc))
		content.skipped = append(content.skipped, skipped{doc.position().Line, causeNoObject, !meant})
	}
	if objects+len(others) == 0 && !bytes.ContainsRune(text, '#') {
		content.skipped = []skipped{{cause: causeEmptyFile, suspicious: true}}
	}
	c.note(name, content)
}

// noteValues notes a values file that lies where it would otherwise be read for objects.
func (c *Contents) noteValues(name string) {
	c.note(name, fileContent{skipped: []skipped{{cause: causeValuesFile}}})
}

// noteInput notes a file that a kustomization names as a patch, or as the data of a generator.
func (c *Contents) noteInput(name string, data []byte, use role) {
	content := fileContent{isInput: true}
	switch {
	case len(bytes.Trim(data, " \t\r\n\ufeff")) == 0:
		content.skipped = []skipped{{cause: causeEmptyFile, suspicious: use&asData == 0}}
	case serverError().Match(data), webPage().Match(data) && errorPage().Match(data):
		content.skipped = []skipped{{cause: causeErrorText}}
	default:
		content.filled = true
	}
	c.note(name, content)
}

// noteFolder notes a folder that has no entries, as a Git submodule has until it is initialised.
// One with the name of a manifest is what a source leaves of a link.
func (c *Contents) noteFolder(name string, entries []fs.DirEntry) {
	hidden := name != c.folder && strings.HasPrefix(filepath.Base(name), ".")
	if hidden || slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() != ".git" }) {
		return
	}
	cause := causeEmptyFolder
	if c.base == "" && HasManifestExtension(name) {
		cause = causeLink
	}
	c.note(name, fileContent{skipped: []skipped{{cause: cause, suspicious: true}}})
}

// Suspicious has a warning for each file that looks broken, but that only a Record can show to be so.
func (c Contents) Suspicious() (problems Problems) {
	for _, name := range slices.Sorted(maps.Keys(c.files)) {
		for _, s := range c.files[name].skipped {
			noInput := name == StdinName && s.cause == causeEmptyFile
			if s.suspicious && s.cause != causeEmptyFolder && !noInput {
				problems.WarnStrictf(Position{name, s.line}, "this %s; %s", s.cause, c.files[name].advice())
			}
		}
	}
	return problems
}

// advice says how to mend the file, and how to say that it is meant to give nothing.
func (f fileContent) advice() string {
	switch {
	case f.isInput:
		return "restore it, or take it out of the kustomization"
	case f.filled:
		return "fix the document, or remove it from this file"
	case f.skipped[0].cause == causeValuesFile:
		return "check the HelmChart's list of values files, or give the values file another name"
	case f.skipped[0].cause == causeLink:
		return "replace the link with the file, or delete the link"
	case f.skipped[0].cause == causeEmptyFolder:
		return "restore its files (for a submodule, run git submodule update --init; a source follows no link), or delete the folder"
	}
	return "restore it, or to remove objects on purpose delete the file or leave only a comment in it"
}

// recordedPath names a file in the same way wherever the command runs and the folder lies.
func (c Contents) recordedPath(name string) string {
	if c.base != "" && name != StdinName {
		absolute, _ := filepath.Abs(name) // It has worked for base.
		if relative, err := filepath.Rel(c.base, absolute); err == nil {
			name = relative
		}
	}
	return filepath.ToSlash(filepath.Clean(name))
}

// commonFolder returns the deepest folder that is or holds all the paths.
func commonFolder(paths []string) (common string) {
	for _, name := range paths {
		folder, err := filepath.Abs(name)
		if name == "-" || err != nil {
			continue
		}
		if _, info, err := (disk{}).resolve(name); err != nil || !info.IsDir() {
			folder = filepath.Dir(folder)
		}
		if common == "" {
			common = folder
		}
		for common != filepath.Dir(common) && !strings.HasPrefix(folder+string(filepath.Separator), common+string(filepath.Separator)) {
			common = filepath.Dir(common)
		}
	}
	return common
}
