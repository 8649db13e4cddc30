package preflight

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/flux/bootstrap"
)

// Unrendered is an add-on whose content is not known.
type Unrendered struct {
	Addon string `json:"addon"`
	// Reason holds no secret.
	Reason string `json:"reason"`
}

// Unrendered lists the add-ons whose objects are missing from Installed.
func (f *Folder) Unrendered() []Unrendered { return f.listUnrendered((*Item).lacksObjects) }

// Unfetched is Unrendered with the sources that could not be fetched, whether or not anything uses them.
func (f *Folder) Unfetched() []Unrendered {
	return f.listUnrendered(func(item *Item) bool { return item.lacksObjects() || item.lacksArtifact() })
}

func (item *Item) lacksObjects() bool {
	if item.Unit == nil || item.Unit.Content == nil {
		return item.Frontend != nil && !item.skipped && (item.invalid || item.err != nil)
	}
	return item.Unknown()
}

func (item *Item) lacksArtifact() bool {
	if item.Unit == nil || item.err == nil {
		return false
	}
	_, isSource := item.Unit.Content.(addon.Artifact)
	return isSource
}

func (f *Folder) listUnrendered(picks func(*Item) bool) (list []Unrendered) {
	for _, item := range f.Items {
		if !item.ignored && !item.unserved && picks(item) {
			list = append(list, Unrendered{item.Object.Ref().String(), f.whyUnrendered(item)})
		}
	}
	slices.SortFunc(list, func(a, b Unrendered) int { return cmp.Compare(a.Addon, b.Addon) })
	return list
}

func (f *Folder) whyUnrendered(item *Item) string {
	err := cmp.Or(item.fetchErr, item.err)
	if r := item.Rendering; r != nil && r.Err != nil && err != nil {
		err = fmt.Errorf("%w; it %w", r.Err, err)
	} else if r != nil && err == nil {
		err = r.Err
	}
	switch {
	case item.preview.Problems.HasErrors() && !item.uncertain():
		return "its files have errors"
	case err != nil:
		return strings.Join(strings.Fields(f.Redact(item, err.Error())), " ")
	case item.invalid:
		return "its manifest has errors"
	}
	return "its chart was not fetched"
}

// WhyUnknown says why an add-on's objects are not all known, or is "". Under NoCharts, a release has none.
func (f *Folder) WhyUnknown(item *Item) string {
	if item.ignored || item.unserved || !item.lacksObjects() || (f.options.NoCharts && item.Unit.Release() != nil) {
		return ""
	}
	return f.whyUnrendered(item)
}

// PartlyBuilt reports whether the add-on is a set with errors in some files, and has the objects of the others.
func (item *Item) PartlyBuilt() bool { return item.err != nil && len(item.preview.Members) > 0 }

// MayHave reports whether a file that could not be read may hold an object of the entry that another revision has.
func (f *Folder) MayHave(other *Folder, item *Item) bool {
	if len(f.unreadable) == 0 {
		return false
	}
	counterpart := func(name string) string {
		return f.options.Export.Locate(other.options.Export.InWorkingTree(bootstrap.ResolvePath(name)))
	}
	root := counterpart(item.source.Root)
	gaveNothing := slices.Contains(f.files, root) && !slices.ContainsFunc(f.Items, func(own *Item) bool { return own.source.Root == root })
	return gaveNothing || slices.Contains(f.unreadable, counterpart(item.source.Position.File))
}
