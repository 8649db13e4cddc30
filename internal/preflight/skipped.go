package preflight

import (
	"context"
	"slices"
	"time"

	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
	"github.com/keelson-dev/keelson/internal/source"
	"github.com/keelson-dev/keelson/internal/version"
)

// failureLasts is how long a skipped chart that could not be rendered is not tried again.
const failureLasts = time.Hour

// chartAPIs is what other charts need to know of a skipped one. It is cached.
type chartAPIs struct {
	Defines []object.Definition `json:"defines,omitempty"`
	Asked   release.Answers     `json:"asked,omitempty"`
	Failed  time.Time           `json:"failed,omitzero"`
}

// considerSkipped looks at the skipped charts if one may bring an API that the rendered ones miss, or ask
// about one that only one of the folders has.
func considerSkipped(ctx context.Context, folders []*Folder) {
	first, last := folders[0], folders[len(folders)-1]
	sameAPIs := slices.Equal(first.apis.Names(), last.apis.Names())
	if !first.options.lazy || (sameAPIs && !slices.ContainsFunc(folders, (*Folder).missesAPIs)) {
		return
	}
	for _, f := range folders { // In turn, so that the second finds in the cache what the first has rendered.
		f.learnFromSkipped(ctx)
	}
	for _, item := range first.releases(true) {
		if !item.unpicked && !item.apis.Asked.Hold(last.apis) {
			first.unskip(ctx, item)
			last.unskip(ctx, last.byRef[item.Object.Ref()])
		}
	}
	together(folders, func(f *Folder) { f.render(ctx, f.releases(false)) })
}

// unskip catches up with the checks that have passed over a release.
func (f *Folder) unskip(ctx context.Context, item *Item) {
	item.skipped = false
	f.resolveLate(ctx, item)
	f.reportBuild(item)
	for _, ref := range item.reads {
		if input := f.byRef[ref]; input != nil && input.resolved {
			f.reportBuild(input)
		}
	}
}

// resolveLate is resolve for a release that has been given its settings.
func (f *Folder) resolveLate(ctx context.Context, item *Item) {
	adjust := item.Unit.Release().Adjust
	f.resolve(ctx, item)
	item.Unit.Release().Adjust = adjust
}

// missesAPIs reports whether a chart that is not rendered could change what is made of the rest.
func (f *Folder) missesAPIs() bool {
	return slices.ContainsFunc(f.Items, func(item *Item) bool {
		misplaced := item.Parent == nil && !item.unpicked && item.source.GetNamespace() == "" && !f.apis.Serves(item.Object.Ref().GroupKind().WithVersion(""))
		return misplaced || (item.Rendering != nil && item.Rendering.MissesCustomAPIs())
	})
}

// learnFromSkipped adds the APIs that the skipped charts bring. It renders those of which the cache does not tell.
func (f *Folder) learnFromSkipped(ctx context.Context) {
	findings, skipped := source.NewFindings(source.DefaultCacheDir()), f.releases(true)
	keys := map[*Item]string{}
	for _, item := range skipped {
		from, chart := f.inputsOf(item), ""
		if from.local {
			chart = f.localChart(ctx, item)
		}
		keys[item] = object.Digest(version.Get(), f.base.Version, from.digest, chart)
		if findings.Get(keys[item], &item.apis) {
			f.apis = f.apis.With(item.apis.Defines)
		} else {
			item.apis = nil
		}
	}
	unknown := slices.DeleteFunc(skipped, func(item *Item) bool {
		known := item.apis
		return known != nil && known.Asked.Hold(f.apis) && (known.Failed.IsZero() || time.Since(known.Failed) < failureLasts)
	})
	for _, item := range unknown {
		f.resolveLate(ctx, item)
	}
	f.render(ctx, unknown)
	for _, item := range unknown {
		item.apis = &chartAPIs{Failed: time.Now()}
		if r := item.Rendering; r != nil && r.Err == nil {
			item.apis = &chartAPIs{Defines: r.Defines(), Asked: r.Asked}
		}
		item.Rendering, item.fetchErr = nil, nil
		if ctx.Err() == nil && (item.apis.Failed.IsZero() || !f.options.Offline) {
			findings.Put(keys[item], item.apis)
		}
	}
}
