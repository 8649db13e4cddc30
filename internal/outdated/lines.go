package outdated

import (
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/preflight"
)

// lineFinder finds the line that a script must edit to change a pin. It holds the lines of the files that it has read.
type lineFinder map[string][]string

// find returns the object's file with no line if no line is known to hold the pin, as when a variable does.
func (l lineFinder) find(folder *preflight.Folder, item *preflight.Item, pin addon.Pin) (file string, line int) {
	at := item.At(pin.Field...)
	if pin.Text == "" || at.File == "" {
		return at.File, 0
	}
	// The text may end a longer value, such as an oci:// reference or refs/tags/NAME.
	holds := regexp.MustCompile(`^[^#]*\b` + pin.Field[len(pin.Field)-1] + `["']?\s*:\s*(&\S+\s+)?["']?(\S*[:/])?` + regexp.QuoteMeta(pin.Text) + `($|["'\s,}@^])`)
	if lines := l.lines(at.File); at.Line > 0 && at.Line <= len(lines) && holds.MatchString(lines[at.Line-1]) {
		return at.File, at.Line
	}
	// A patch has set the field, or the object comes from a template.
	var found []manifest.Position
	for _, name := range folder.SetFiles(item) {
		lines := l.lines(name)
		if !slices.ContainsFunc(lines, func(line string) bool { return strings.Contains(line, item.Object.Name) }) {
			continue
		}
		for i, line := range lines {
			if holds.MatchString(line) {
				found = append(found, manifest.Position{File: name, Line: i + 1})
			}
		}
	}
	if len(found) != 1 {
		return at.File, 0
	}
	return found[0].File, found[0].Line
}

// lines returns none for a file that is not on this machine, or is a pipe.
func (l lineFinder) lines(name string) []string {
	if _, read := l[name]; !read {
		l[name] = nil
		if info, err := os.Stat(name); err == nil && info.Mode().IsRegular() && info.Size() <= manifest.MaxFileBytes {
			data, _ := os.ReadFile(name)
			l[name] = strings.Split(string(data), "\n")
		}
	}
	return l[name]
}
