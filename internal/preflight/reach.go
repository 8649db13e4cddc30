package preflight

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/settings"
)

// CheckChange is Check for two revisions of a folder, without a cluster. It fetches and renders only the
// charts that a difference between them can reach. base is asked for while the other is being read.
func CheckChange(ctx context.Context, base func() (Options, error), change Options) (before, after *Folder, err error) {
	var group errgroup.Group
	group.Go(func() error {
		options, err := base()
		if err == nil {
			options.lazy, options.compared = true, true
			before, err = follow(ctx, options)
		}
		return err
	})
	group.Go(func() (err error) {
		change.lazy, change.compared = true, true
		after, err = follow(ctx, change)
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, nil, err
	}
	absent := before.pick()
	if err := unmatchedError(slices.DeleteFunc(after.pick(), func(p object.Pattern) bool {
		return !slices.ContainsFunc(absent, func(q object.Pattern) bool { return p.String() == q.String() })
	})); err != nil {
		return nil, nil, err
	}
	for again := true; again; {
		again = before.includeAll(after)
		again = after.includeAll(before) || again
	}
	skipUnreached(ctx, before, after)
	return before, after, finish(ctx, after, before)
}

// includeAll picks what another revision has picked, so that nothing seems to come or go with the
// add-on that needs it. It reports whether there was any.
func (f *Folder) includeAll(other *Folder) (more bool) {
	for _, item := range other.Items {
		if own := f.byRef[item.Object.Ref()]; own != nil && own.unpicked && !item.unpicked {
			f.include(own)
			more = true
		}
	}
	return more
}

// skipUnreached skips the releases that are made from the same in both revisions.
func skipUnreached(ctx context.Context, before, after *Folder) {
	for _, item := range after.Items {
		other := before.byRef[item.Object.Ref()]
		if other == nil || item.Frontend == nil {
			continue
		}
		ours, theirs := after.inputsOf(item), before.inputsOf(other)
		same := ours.digest == theirs.digest && ours.local == theirs.local
		item.unreached, other.unreached = same && !ours.local, same && !ours.local
		if item.Unit.Release() == nil || other.Unit.Release() == nil || item.unpicked || !same {
			continue
		}
		if ours.local {
			chart := after.localChart(ctx, item)
			same = chart != "" && chart == before.localChart(ctx, other)
		}
		item.skipped, other.skipped = same, same
	}
}

// inputs identifies all that an object is built from.
type inputs struct {
	digest string
	// local is set if that includes a local folder, whose files the digest does not cover.
	local bool
}

func (f *Folder) inputsOf(item *Item) inputs {
	if item.inputs != nil {
		return *item.inputs
	}
	item.inputs = &inputs{local: item.local != nil} // Ends a cycle.
	u := item.Object.ToUnstructured()
	if item.local != nil {
		annotate(u, keelsonv1.AnnotationContent, "")
	}
	digests := []any{u.Object}
	reads := item.reads
	if item.Unit.Release() != nil {
		reads = append(slices.Clip(reads), settings.Ref)
	}
	for _, ref := range object.Union(reads) {
		if input := f.byRef[ref]; input != nil {
			found := f.inputsOf(input)
			digests, item.inputs.local = append(digests, found.digest), item.inputs.local || found.local
		}
	}
	item.inputs.digest = object.Digest(digests...)
	return *item.inputs
}

// localChart identifies the files of a release's chart, or is "" if it cannot be read. No check has begun.
func (f *Folder) localChart(ctx context.Context, item *Item) string {
	if f.options.NoCharts {
		return "not read"
	}
	f.resolve(ctx, item)
	if item.Unit.Release() == nil || item.Unit.Release().Chart.Fetch == nil {
		return ""
	}
	chart, err := item.Unit.Release().Chart.Fetch(ctx, "")
	if err != nil {
		return ""
	}
	return chart.ContentDigest
}

// mayFetch reports whether an add-on may ask servers. A lazy check leaves releases and their sources
// until they are needed.
func (f *Folder) mayFetch(item *Item) bool {
	_, buildsFiles := item.Frontend.(addon.Previewer)
	return !f.options.lazy || buildsFiles || item.resolved
}

// resolve builds an add-on of a lazy check again, and lets it fetch.
func (f *Folder) resolve(ctx context.Context, item *Item) {
	if !f.mayFetch(item) && !f.options.Offline {
		item.resolved, item.built = true, false
		f.build(ctx, item)
	}
}

// Skipped reports whether the add-on's chart was not rendered, because nothing called for that.
func (item *Item) Skipped() bool { return item.skipped }

// Unreached reports whether both revisions build the add-on from the same objects, and from no local folder.
func (item *Item) Unreached() bool { return item.unreached }
