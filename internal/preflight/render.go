package preflight

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/release"
)

// parallelCharts bounds the charts that are fetched at once.
const parallelCharts = 16

// releases returns the valid add-ons with a chart that are skipped, or else those that are not.
func (f *Folder) releases(skipped bool) []*Item {
	return slices.DeleteFunc(slices.Clone(f.Items), func(item *Item) bool {
		return f.options.NoCharts || item.invalid || item.skipped != skipped || item.Unit.Release() == nil || item.Unit.Ignored != ""
	})
}

// render renders charts, and again those that ask about an API which another one brings.
func (f *Folder) render(ctx context.Context, releases []*Item) {
	releases = slices.DeleteFunc(slices.Clone(releases), func(item *Item) bool { return item.Unit.Release().Chart.Fetch == nil })
	f.readRecords(ctx, releases)
	for again := true; again && ctx.Err() == nil; {
		var group errgroup.Group
		group.SetLimit(parallelCharts)
		for _, item := range releases {
			if item.fetchErr == nil && (item.Rendering == nil || !item.Rendering.Valid(item.Unit.Release().Spec, item.record, f.apis)) {
				group.Go(func() error {
					item.fetchErr = f.renderOne(ctx, item)
					return nil
				})
			}
		}
		_ = group.Wait() // Each error is kept with its release.
		before := len(f.apis.Names())
		for _, item := range releases {
			if item.Rendering != nil {
				f.apis = f.apis.With(item.Rendering.Defines())
			}
		}
		again = len(f.apis.Names()) > before
	}
}

func (f *Folder) reportReleases() {
	for _, item := range f.Items {
		if item.Rendering != nil || item.fetchErr != nil {
			f.reportRelease(item, item.fetchErr)
		}
		if item.Rendering != nil {
			for _, mismatch := range item.Rendering.Chart.Mismatches {
				f.report(item, manifest.Warning, errors.New(mismatch))
			}
		}
	}
}

// readRecords finds the releases that the cluster has, so that their charts are rendered as upgrades.
func (f *Folder) readRecords(ctx context.Context, releases []*Item) {
	if f.options.Cluster == nil {
		return
	}
	view := f.view()
	var group errgroup.Group
	group.SetLimit(parallelCharts)
	for _, item := range releases {
		if item.Unit.Kubeconfig == nil {
			group.Go(func() error {
				item.record, _ = new(release.Reader).Read(ctx, view, item.Unit.Release().Identity) // The add-on reports the error.
				return nil
			})
		}
	}
	_ = group.Wait() // None fails.
}

func (f *Folder) renderOne(ctx context.Context, item *Item) (err error) {
	unit := item.Unit
	target := release.Target{APIs: f.apis}
	if unit.Kubeconfig == nil {
		target.Cluster = f.options.Cluster
	}
	if account := unit.ServiceAccount; account.Name != "" && target.Cluster != nil {
		if target.Cluster, err = target.Cluster.As(account.Namespace, account.Name); err != nil {
			return err
		}
	}
	chart, err := unit.Release().Chart.Fetch(ctx, "")
	if err == nil {
		item.Rendering, err = f.options.Helm.Render(ctx, unit.Release().Spec, chart, item.record, target)
	}
	return err
}

func (f *Folder) reportRelease(item *Item, fetchErr error) {
	severity := manifest.Error
	if item.incomplete || item.missesInclude() || fault.IsWait(fetchErr) {
		severity = manifest.Warning
	}
	rendering := item.Rendering
	switch {
	case errors.Is(fetchErr, addon.ErrNotFetched):
		f.report(item, manifest.Note, notChecked(fetchErr))
	case fetchErr != nil || rendering == nil:
		f.report(item, severity, fetchErr)
	case rendering.Err != nil && (rendering.Tentative || !fault.IsStall(rendering.Err)):
		f.report(item, manifest.Warning, fmt.Errorf("the chart does not render yet: %w", rendering.Err))
	case rendering.Err != nil:
		f.report(item, severity, fault.AtField(rendering.Err, valuesField(item, rendering.Err)...))
	default:
		f.options.Helm.Keep(rendering)
	}
	if rendering == nil {
		return
	}
	f.hintAtValues(item)
	for _, warning := range item.Unit.Release().SchemaWarnings(rendering.Chart) {
		f.report(item, manifest.Warning, errors.New(warning))
	}
	if rendering.Chart.Stale != nil {
		f.reportKind(item, manifest.Warning, "cached chart", fmt.Errorf("using the cached chart %s %s: %w", rendering.Chart.Name, rendering.Chart.Version, rendering.Chart.Stale))
	}
}

// valuesField points an error of the values schema at the values.
func valuesField(item *Item, err error) []string {
	spec, _ := item.source.Object["spec"].(map[string]any)
	for _, field := range []string{"valuesContent", "values", "set"} {
		if spec[field] != nil && fault.Reason(err) == release.ReasonSchema {
			return []string{"spec", field}
		}
	}
	return nil
}
