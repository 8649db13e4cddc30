package addon

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/lru"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/bundle"
	"github.com/keelson-dev/keelson/internal/content"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/source"
)

// recentPins saves a request in each Build. A name holds the digest of its pins, so no entry is ever stale.
var recentPins = lru.New(16)

func readPins(ctx context.Context, env Env, name string) (*bundle.Pins, error) {
	if pins, found := recentPins.Get(name); found {
		return pins.(*bundle.Pins), nil
	}
	data, err := env.Content(ctx, name)
	if err != nil {
		return nil, err
	}
	pins, err := bundle.DecodePins(data)
	if err == nil {
		recentPins.Add(name, pins)
	}
	return pins, err
}

// BuildWithin builds an add-on so that all it fetches, then or later, is asked for with a context from within.
func BuildWithin(ctx context.Context, within func(context.Context) context.Context, build func(context.Context) (*Unit, error)) (*Unit, error) {
	unit, err := build(within(ctx))
	if release := unit.Release(); release != nil && release.Chart.Fetch != nil {
		fetch := release.Chart.Fetch
		release.Chart.Fetch = func(ctx context.Context, version string) (*source.Chart, error) { return fetch(within(ctx), version) }
	}
	return unit, err
}

// buildFromBundle builds an add-on with the pins that its annotation names, if it has that. The front end calls
// its Fetcher as usual, and the context makes that answer from the pins.
func buildFromBundle(ctx context.Context, o *object.Object, env Env, build func(context.Context) (*Unit, error)) (*Unit, error) {
	name := o.Annotations[keelsonv1.AnnotationBundle]
	if name == "" {
		if source.Replays(ctx) { // It is being built for another add-on that reads it.
			ctx = source.WithReplay(ctx, nil)
		}
		return build(ctx)
	}
	pins, unread := readPins(ctx, env, name)
	replay := &source.Replay{ID: name + " " + o.Ref().ID(), Err: unread}
	if unread == nil {
		replay.Pins = pins.Of(o.Ref())
		replay.Read = func(ctx context.Context, digest string) ([]byte, error) {
			return env.Content(ctx, content.Name(pins.Set, digest))
		}
	}
	unit, err := BuildWithin(ctx, func(ctx context.Context) context.Context { return source.WithReplay(ctx, replay) }, build)
	switch {
	case unit == nil || o.Deleting():
		return unit, err
	case unread != nil:
		return unit, unread
	}
	if _, checking := env.(PreflightEnv); !checking && len(replay.Pins) > 0 { // The command says so once for all.
		unit.Warnings = append(unit.Warnings, Warning{Message: bundleWarning(replay.Pins)})
	}
	if set := unit.Objects(); set != nil && set.Load != nil && unit.Kubeconfig == nil {
		set.passBundle(name, pins)
	}
	if release := unit.Release(); release != nil && err == nil {
		err = release.keepTo(replay.Pins)
	}
	return unit, err
}

const usesBundle = "it uses a bundle, and does not fetch from its server"

// IsBundleWarning reports whether a warning says only that its add-on uses a bundle.
func IsBundleWarning(text string) bool { return strings.HasPrefix(text, usesBundle) }

func bundleWarning(pins []source.Pin) string {
	if slices.ContainsFunc(pins, func(pin source.Pin) bool { return pin.Verified }) {
		return usesBundle + ", and its signature was verified when the bundle was made"
	}
	return usesBundle
}

// keepTo has a release follow the version that the bundle pinned, even where another in its range is installed.
func (r *Release) keepTo(pins []source.Pin) error {
	at := slices.IndexFunc(pins, func(pin source.Pin) bool { return pin.Kind == source.PinChart })
	if at < 0 {
		return nil
	}
	if r.Jobs != nil && r.Jobs.Wanted {
		return fault.AtField(fault.Stallf("a Job would run Helm for it, and a Job cannot read a bundle; "+
			"have Keelson run Helm itself, or give the chart as a local path or as chartContent"), "spec", "chart")
	}
	if pin, accepts := pins[at], r.Chart.Accepts; accepts != nil && pin.Range {
		r.Chart.Source = object.Digest(r.Chart.Source, pin.Digest)
		r.Chart.Accepts = func(installed string) bool { return installed == pin.Revision && accepts(installed) }
	}
	return nil
}

// passBundle has the set's members take their answers from the same pins.
func (s *ObjectSet) passBundle(name string, pins *bundle.Pins) {
	// The revision changes with the pins, so that the members are loaded again. Most APIs record only their own.
	revision, load := object.Digest(s.Revision, name), s.Load
	if s.Applied == s.Revision {
		s.Applied = revision
	}
	s.Revision = revision
	s.Bundled = func(member *unstructured.Unstructured) { MarkBundled(member, name, pins) }
	s.Load = func(ctx context.Context) ([]*object.Object, error) {
		members, err := load(ctx)
		members = slices.Clone(members)
		for i, member := range members {
			if pins.Covers(member.Ref()) {
				u := member.ToUnstructured()
				s.Bundled(u)
				members[i] = object.FromUnstructured(u)
			}
		}
		return members, err
	}
}

// MarkBundled has a manifest name the stored pins, if they are for its kind.
func MarkBundled(manifest *unstructured.Unstructured, name string, pins *bundle.Pins) {
	if pins.Covers(object.RefOf(manifest)) {
		manifest.SetAnnotations(labels.Merge(manifest.GetAnnotations(), labels.Set{keelsonv1.AnnotationBundle: name}))
	}
}
