package preflight

import (
	"sync/atomic"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
)

// leaveOutIncludes lets a check go on with the local folders whose included sources are not at hand, once
// nothing else can be built. It reports whether there were any.
func (f *Folder) leaveOutIncludes() (found bool) {
	for _, item := range f.Items {
		if item.local != nil && item.incomplete && !item.lacksIncludes && !f.options.stores() {
			item.lacksIncludes, item.built, found = true, false, true
		}
	}
	return found
}

// unitWithoutIncludes is that of a source whose includes are left out, for the reason that err gives.
func (item *Item) unitWithoutIncludes(err error) *addon.Unit {
	const warning = "its included repositories are left out: "
	return &addon.Unit{
		Content:  addon.Artifact{Value: item.local.TreeWithoutIncludes(item.Object, func() {})},
		Warnings: []addon.Warning{{Field: fault.Field(err), Message: warning + err.Error(), Kind: warning}},
	}
}

// artifactWithoutIncludes gives a reader such a source's files, and notes whether it misses an included one.
func (env folderEnv) artifactWithoutIncludes(source *Item) any {
	ref := env.item.Object.Ref()
	if env.missedIncludes[ref] == nil {
		env.missedIncludes[ref] = new(atomic.Bool)
	}
	missed := env.missedIncludes[ref]
	env.item.missedInclude = missed
	return source.local.TreeWithoutIncludes(source.Object, func() { missed.Store(true) })
}

// missesInclude reports whether the add-on has looked for a file that may be an included one, so that its errors may be none.
func (item *Item) missesInclude() bool { return item.missedInclude != nil && item.missedInclude.Load() }
