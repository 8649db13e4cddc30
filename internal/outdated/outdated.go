// Package outdated compares the versions that add-ons pin with those that their servers have, and finds
// the add-ons that another version of Kubernetes would refuse.
package outdated

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/preflight"
	"github.com/keelson-dev/keelson/internal/source"
)

// parallelPins bounds the pins that are looked up at once.
const parallelPins = 16

// Status is the verdict on one pin.
type Status string

// The statuses. Only Current means that nothing newer exists.
const (
	Current  Status = "current"
	Outdated Status = "outdated"
	// Unversioned is for a tag such as "latest", and for an archive URL.
	Unversioned Status = "unversioned"
	// Unknown comes with an error.
	Unknown Status = "unknown"
)

// Report is the result of keelson outdated.
type Report struct {
	// Complete is false if a pin is Unknown, or an add-on is Unchecked.
	Complete bool  `json:"complete"`
	Pins     []Pin `json:"pins"`
	// KubeVersion is the version that Refusals are for.
	KubeVersion string    `json:"kubeVersion,omitempty"`
	Refusals    []Refusal `json:"refusals,omitempty"`
	// Unchecked are the add-ons whose content is not known. It may hold further pins, or objects that would be refused.
	Unchecked []preflight.Unrendered `json:"unchecked,omitempty"`
}

// Pin is a chart or a tagged source.
type Pin struct {
	object.Ref
	Chart      string `json:"chart,omitempty"`
	Repository string `json:"repository,omitempty"`
	// Pinned is the version, range or tag as written. It is empty for a chart that takes the newest version.
	Pinned string `json:"pinned"`
	// Field holds it. Line is set only if that line of File has the text.
	Field string `json:"field"`
	File  string `json:"file,omitempty"`
	Line  int    `json:"line,omitempty"`
	// Installed is set only for an add-on of a cluster.
	Installed string `json:"installed,omitempty"`
	// InRange is the newest version that Pinned allows.
	InRange    string `json:"inRange,omitempty"`
	Newest     string `json:"newest,omitempty"`
	Status     Status `json:"status"`
	Deprecated bool   `json:"deprecated,omitempty"`
	// CachedAt is when the versions were fetched, if the server has not confirmed them now.
	CachedAt time.Time `json:"cachedAt,omitzero"`
	Notes    []string  `json:"notes,omitempty"`
	Error    string    `json:"error,omitempty"`
}

// NeedsAttention reports whether anything is outdated, deprecated or refused.
func (r *Report) NeedsAttention() bool {
	return len(r.Refusals) > 0 || slices.ContainsFunc(r.Pins, func(pin Pin) bool { return pin.Status == Outdated || pin.Deprecated })
}

// Options say how to check a survey.
type Options struct {
	Lister *source.Lister
	// Live says that the survey is of a cluster.
	Live bool
	// Target, if set, is the version of Kubernetes to check for.
	Target *Target
}

// Check reports on a folder from preflight.Survey or preflight.SurveyLive.
func Check(ctx context.Context, folder *preflight.Folder, options Options) (*Report, error) {
	report := &Report{Pins: checkPins(ctx, folder, options)}
	if options.Target != nil {
		report.KubeVersion = options.Target.String()
		report.Refusals, report.Unchecked = options.Target.check(ctx, folder, options.Live)
	} else if !options.Live {
		for _, item := range folder.Surveyed() {
			if why := folder.WhyUnknown(item); why != "" {
				report.Unchecked = append(report.Unchecked, preflight.Unrendered{Addon: item.Object.Ref().String(), Reason: why})
			}
		}
	}
	slices.SortFunc(report.Unchecked, func(a, b preflight.Unrendered) int { return cmp.Compare(a.Addon, b.Addon) })
	report.Complete = len(report.Unchecked) == 0 && !folder.Problems.HasErrors() &&
		!slices.ContainsFunc(report.Pins, func(pin Pin) bool { return pin.Status == Unknown })
	return report, context.Cause(ctx)
}

// facts are what a Pin is decided from.
type facts struct {
	item      *preflight.Item
	pin       addon.Pin
	installed string
	versions  source.Versions
	notes     []string
	// err is why the versions are not known or not confirmed, and installedErr why installed is not.
	err, installedErr error
}

func checkPins(ctx context.Context, folder *preflight.Folder, options Options) []Pin {
	var all []*facts
	for _, item := range folder.Surveyed() {
		if pin, err := folder.PinOf(ctx, item); pin != nil {
			all = append(all, &facts{item: item, pin: *pin, installed: pin.Recorded, err: err})
		} else if err != nil {
			all = append(all, &facts{item: item, err: err})
		}
	}
	var lookups, both errgroup.Group
	lookups.SetLimit(parallelPins)
	both.Go(func() error {
		for _, f := range all {
			if f.err == nil {
				lookups.Go(func() error {
					f.versions, f.err = options.Lister.Versions(ctx, f.pin.Query)
					return nil
				})
			}
		}
		return lookups.Wait()
	})
	if options.Live {
		for _, f := range all {
			f.readInstalled(ctx, folder)
		}
	}
	_ = both.Wait() // Each error is kept with its pin.

	pins, lines := []Pin{}, lineFinder{}
	for _, f := range all {
		pin := f.decide()
		pin.Ref = f.item.Object.Ref()
		pin.File, pin.Line = lines.find(folder, f.item, f.pin)
		for _, text := range []*string{&pin.Repository, &pin.Pinned, &pin.Error} {
			*text = strings.Join(strings.Fields(folder.Redact(f.item, *text)), " ")
		}
		pins = append(pins, pin)
	}
	slices.SortFunc(pins, func(a, b Pin) int { return object.Compare(a.Ref, b.Ref) })
	return pins
}

// readInstalled prefers Helm's record to the add-on's status.
func (f *facts) readInstalled(ctx context.Context, folder *preflight.Folder) {
	record, err := folder.Installation(ctx, f.item)
	if err != nil && f.installed == "" {
		f.installedErr = fmt.Errorf("cannot read its release: %w", err)
	} else if !record.Uninstalled() {
		f.installed = record.ChartVersion
		if record.Status.String() != "deployed" {
			f.notes = append(f.notes, "its last revision is "+record.Status.String())
		}
	}
}

func (f *facts) naming() naming {
	switch query := f.pin.Query; {
	case query.Git != nil:
		return gitTags
	case query.OCI != nil:
		return registryTags
	}
	return chartVersions
}

func (f *facts) decide() Pin {
	v := f.versions
	pin := Pin{
		Chart: v.Chart, Repository: v.Address, Pinned: f.pin.Text, Field: strings.Join(f.pin.Field, "."),
		Installed: f.installed, InRange: v.Match, Deprecated: v.Deprecated, Notes: f.notes,
	}
	if chart := f.pin.Query.Chart; chart != nil && pin.Chart == "" && !strings.Contains(chart.Chart, "://") {
		pin.Chart = chart.Chart
	}
	if v.Cached {
		pin.CachedAt = v.Listed.UTC()
	}
	if f.pin.OverruledBy != "" {
		pin.Notes = append(pin.Notes, f.pin.OverruledBy+" takes precedence")
	}
	if v.DeprecationErr != nil {
		pin.Notes = append(pin.Notes, "not checked for deprecation: "+v.DeprecationErr.Error())
	}
	if errors.Is(f.err, source.ErrNoVersions) {
		pin.Status, pin.Notes = Unversioned, append(pin.Notes, f.err.Error())
		return pin
	}

	chosen := cmp.Or(v.Match, v.Wanted)
	found := compareWith(chosen, v.All, f.naming())
	if len(v.All) > 0 {
		pin.Newest = found.newest
	}
	if found.dated != "" {
		pin.Notes = append(pin.Notes, fmt.Sprintf("tags that are dates, up to %s, are not compared", found.dated))
	}
	behind := found.ordered && found.newest != chosen
	if installed := compareWith(f.installed, []string{chosen}, f.naming()); v.Match != "" && installed.ordered && installed.newest != f.installed {
		behind = true
	}
	switch err := cmp.Or(f.err, f.installedErr); {
	case err != nil:
		pin.Status, pin.Error = Unknown, err.Error()
	case v.Match == "" && !behind:
		pin.Status, pin.Error = Unknown, fmt.Sprintf("no published version matches %q", cmp.Or(v.Wanted, "*"))
		pin.Newest = compareWith("", v.All, f.naming()).newest
	case v.Match == "":
		pin.Status, pin.Notes = Outdated, append(pin.Notes, "the pinned version is not published")
	case behind:
		pin.Status = Outdated
	case found.ordered:
		pin.Status = Current
	default:
		pin.Status = Unversioned
	}
	return pin
}
