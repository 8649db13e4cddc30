package preflight

import (
	"cmp"
	"strings"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/manifest"
)

// at returns the position of a field, or for an object without a file that of its add-on.
func (item *Item) at(path ...string) manifest.Position {
	if !item.hasFile() {
		return item.Parent.at()
	}
	return item.source.At(path...)
}

func (item *Item) hasFile() bool { return item.Parent == nil || item.source.Position.File != "" }

// report turns each error that err joins into a problem at its own field.
func (f *Folder) report(item *Item, severity manifest.Severity, err error) {
	f.reportKind(item, severity, "", err)
}

// reportKind is report with the problems' Kind. Without one, those are alike that differ only in their item.
func (f *Folder) reportKind(item *Item, severity manifest.Severity, kind string, err error) {
	f.reportFor(item.Parent, item, severity, kind, err)
}

// reportContent is report for an error in what the add-on fetches or applies, and not in its own object.
func (f *Folder) reportContent(item *Item, severity manifest.Severity, err error) {
	f.reportFor(item, item, severity, "", err)
}

// reportFor counts the problems against the files of the add-on of.
func (f *Folder) reportFor(of, item *Item, severity manifest.Severity, kind string, err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok { // Only a join at the top is split.
		for _, each := range joined.Unwrap() {
			f.reportFor(of, item, severity, kind, each)
		}
		return
	}
	if err == nil || item.skipped {
		return
	}
	name := item.source.GetKind() + " " + item.source.GetName()
	message := strings.Join(strings.Fields(f.Redact(item, err.Error())), " ")
	item.invalid = item.invalid || severity == manifest.Error
	problem := manifest.Problem{Position: item.at(fault.Field(err)...), Severity: severity, Message: name + ": " + message, Kind: cmp.Or(kind, message)}
	if item.Object != nil && severity == manifest.Error {
		problem.Object = item.Object.Ref()
	}
	f.addProblems(of, problem)
}
