package preflight

import (
	"context"
	"errors"
	"slices"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/settings"
)

// applySettings gives the ClusterSettings to the releases and the plain workloads, as the engine will.
func (f *Folder) applySettings(ctx context.Context) {
	all := f.readSettings(ctx)
	if all == nil {
		return
	}
	f.settings = all
	// A set comes before its members.
	for _, item := range f.Items {
		var err error
		switch {
		case item.invalid:
		case item.Unit != nil:
			reported := len(item.Unit.Warnings)
			item.Settings, err = item.Unit.UseSettings(all, item.Object)
			for _, warning := range item.Unit.Warnings[reported:] {
				f.report(item, manifest.Warning, errors.New(warning.Message))
			}
		case item.Parent != nil:
			item.Settings = item.Parent.Settings
		default:
			item.Settings = all
		}
		f.report(item, manifest.Error, err)
		if !f.options.WithoutSettings {
			f.adjust(item)
			for _, member := range item.Repeated {
				member.Settings = item.Settings
				f.adjust(member)
			}
		} else if item.Unit != nil && item.Unit.Release() != nil {
			item.Unit.Release().Adjust = nil
		}
	}
}

func (f *Folder) adjust(item *Item) {
	adjusted, err := item.Settings.Apply(item.Object)
	f.report(item, manifest.Error, err)
	if err == nil {
		item.Object, item.written = adjusted, item.Object
	}
}

// readSettings returns the folder's settings, or else the cluster's. Errors in the former are
// reported by their own front end.
func (f *Folder) readSettings(ctx context.Context) *settings.Settings {
	env := folderEnv{f, &Item{}}
	if at := slices.IndexFunc(f.Items, func(item *Item) bool { return item.Object.Ref().GroupKind() == settings.Ref.GroupKind() }); at >= 0 {
		own, _ := addon.ReadSettings(ctx, env, f.Items[at].Object)
		return own
	}
	var all *settings.Settings
	stored, err := env.Get(ctx, settings.Ref)
	if err == nil {
		all, err = addon.ReadSettings(ctx, env, stored)
	}
	if err != nil && len(f.Items) > 0 {
		f.Problems.Warnf(f.Items[0].at(), "add-ons will wait for the cluster's %s: %v", settings.Ref, err)
	}
	return all
}

// Unknown reports whether the item is an add-on whose content could not be worked out.
func (item *Item) Unknown() bool {
	unit := item.Unit
	switch {
	case unit == nil || unit.Ignored != "" || item.skipped:
		return false
	case unit.Release() != nil:
		return item.Rendering == nil || item.Rendering.Err != nil
	}
	return unit.Objects() != nil && item.err != nil
}
