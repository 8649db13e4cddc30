package manifest

import (
	"path/filepath"
	"strings"
)

// EmptyPlaceholder is a file that gives no objects, and that a Record takes to be meant so.
const EmptyPlaceholder = "# omitted\n"

// Placeholders returns, by resolved name, a text for each file that Load has read only to find no objects in it.
// The text has nothing of the file's own, and a Record judges it as it does the file.
func (r Result) Placeholders() map[string][]byte {
	reads, isRoot := map[string]int{}, map[string]bool{}
	for _, name := range r.Files {
		reads[name]++
	}
	for _, name := range r.Roots {
		isRoot[name] = !IsKustomizationFile(filepath.Base(name))
	}
	placeholders := map[string][]byte{}
	for name, file := range r.Contents.files {
		// A second read is that of a HelmChart's values, or of a kustomization.
		if resolved, _, err := (disk{}).resolve(name); err == nil && isRoot[resolved] && reads[resolved] == 1 && !file.filled {
			placeholders[resolved] = file.placeholder()
		}
	}
	return placeholders
}

// placeholder has a document at the line of each that was skipped.
func (f fileContent) placeholder() []byte {
	if len(f.skipped) == 0 {
		return []byte(EmptyPlaceholder)
	}
	var text []byte
	line := 1
	for _, s := range f.skipped {
		if s.cause == causeEmptyFile {
			continue
		}
		blank, document := max(s.line-line, 0), "--- {omitted: true}\n"
		if s.suspicious {
			document = "--- omitted\n"
		}
		text, line = append(text, strings.Repeat("\n", blank)+document...), line+blank+1
	}
	return text
}
