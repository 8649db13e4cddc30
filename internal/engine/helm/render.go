package helm

import (
	"cmp"
	"slices"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/engine/reconcile"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
	"github.com/keelson-dev/keelson/internal/source"
)

const reasonDigestMismatch = "ChartDigestMismatch"

// render fetches and previews the chart, unless the last preview still holds.
func (x *executor) render(record *release.Record) (*release.Rendering, error) {
	rc, spec, known := x.rc, x.spec, x.rendering
	if known != nil && !x.lookupsStale && x.renderedFrom == spec.Request() && known.Valid(spec, record, rc.APIs) && (known.Err == nil || rc.InBackoff(&x.backoff) != nil) {
		return known, nil //nolint:nilerr // A rendering carries its own error.
	}
	if known != nil && known.Err != nil && !known.Valid(spec, record, rc.APIs) {
		x.backoff = reconcile.Backoff{}
	}
	if err := rc.InBackoff(&x.backoff); known == nil && err != nil {
		return nil, err
	}
	chart, err := x.fetch(record)
	x.rendering = nil
	if err != nil {
		err = fault.WithReason(cmp.Or(fault.Reason(err), addon.ReasonChart), addon.SourceError(err))
		if !fault.IsWait(err) && rc.Ctx.Err() == nil {
			rc.Fail(&x.backoff, err)
		}
		return nil, err
	}
	for _, mismatch := range chart.Mismatches {
		rc.Notify(true, reasonDigestMismatch, mismatch)
		rc.Engine.Log.Warn(reasonDigestMismatch, "addon", rc.Ref.ID(), "message", mismatch)
	}
	rendering, err := x.actions.helm.Render(rc.Ctx, spec, chart, record, release.Target{APIs: rc.APIs, Cluster: rc.Target})
	if err != nil {
		return nil, err
	}
	if rendering.Err != nil {
		rc.Fail(&x.backoff, rendering.Err)
	}
	x.rendering, x.renderedFrom, x.lookupsStale = rendering, spec.Request(), false
	return rendering, nil
}

// fetch keeps to the chart of the last preview while the request stands, so that all attempts have the same.
func (x *executor) fetch(record *release.Record) (*source.Chart, error) {
	if known := x.rendering; known != nil && known.Err == nil && x.renderedFrom == x.spec.Request() {
		return known.Chart, nil
	}
	return record.Fetch(x.rc.Ctx, x.spec)
}

// lookAgain has a chart that reads the cluster previewed once more when the release's turn has come, since
// the add-ons before it may have made what it looks up.
func (x *executor) lookAgain(rendering *release.Rendering) error {
	if !rendering.LooksUp || x.lookedAgain {
		return nil
	}
	x.lookedAgain, x.lookupsStale = true, true
	x.rc.Wake()
	return reconcile.ErrRequeue
}

// ChartNames implements reconcile.ReleaseSecrets.
func (s *State) ChartNames() (names []string) {
	if s.rendering != nil {
		names = append(names, s.rendering.Chart.Name)
	}
	if s.record != nil {
		names = append(names, s.record.ChartName)
	}
	return names
}

// Objects implements reconcile.ReleaseSecrets.
func (s *State) Objects() []*object.Object {
	switch {
	case s.rendering != nil:
		return slices.Concat(s.rendering.Objects, s.rendering.Hooks)
	case s.record != nil:
		return s.record.Objects
	}
	return nil
}

// Rendered implements reconcile.ReleaseSecrets. The answer is kept for as long as the revision and the request last.
func (s *State) Rendered(rc *reconcile.Context) *release.Secrets {
	spec := rc.Unit.Release().Spec
	switch {
	case s.rendering != nil:
		return s.rendering.Secrets(rc.Engine.Lifetime)
	case s.record.Uninstalled() || rc.Target == nil:
		return nil
	}
	if key := object.Digest(s.record.Number, s.record.Created, spec.Request()); s.secretsOf != key {
		found, err := s.record.Secrets(rc.Ctx, rc.Target, spec)
		if err != nil || rc.Ctx.Err() != nil {
			return found
		}
		found.Comparisons = nil // They hold every object twice more.
		s.secrets, s.secretsOf = found, key
	}
	return s.secrets
}
