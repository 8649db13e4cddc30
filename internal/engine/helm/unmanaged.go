package helm

import (
	"errors"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/engine/reconcile"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
)

// ObserveIgnored tells whether a release that Keelson leaves alone is what its add-on asks for, and is healthy. It
// writes nothing, not even a status.
func (s *State) ObserveIgnored(rc *reconcile.Context) error {
	x := &executor{State: s, rc: rc, content: rc.Unit.Release(), spec: rc.Unit.Release().Spec}
	err := rc.Connect(s.Acting())
	if err == nil && rc.Confined() && !rc.Observing {
		err = rc.Target.Permit(rc.Ctx, "list", reconcile.RecordsOf(x.spec.Identity))
	}
	rc.Observing = true
	if err != nil {
		return err
	}
	if err := x.read(); fault.IsWait(err) {
		return reconcile.ErrRequeue
	} else if err != nil {
		return err
	}
	if len(rc.Unwritten) > 0 {
		return rc.AwaitWrites()
	}
	out, advice := &rc.Out, rc.Unit.Advice[addon.ReasonIgnored]
	out.Release = &addon.ReleaseOutcome{Record: x.record}
	matches, err := x.matchesIgnored()
	if err != nil {
		return err
	}
	if !matches {
		wait := fault.Waitf("has a change waiting, and is left alone because %s; %s", rc.Unit.Ignored, advice)
		return fault.WithCause(fault.Cause{Type: fault.Unmanaged, Object: rc.Ref}, fault.Stall(wait))
	}
	rc.Unit.Drift.Mode, rc.Unit.Drift.Advice = addon.ShowDrift, advice
	if out.Status, err = x.inspect(x.record); out.Ready {
		out.State, out.Message = addon.Ignored, rc.Unit.Ignored
	}
	return err
}

// comparison is whether a release that is left alone is what is asked for, and key identifies the two.
type comparison struct {
	key           string
	done, matches bool
	backoff       reconcile.Backoff
}

// matchesIgnored compares once for each revision and request, since that may render the chart.
func (x *executor) matchesIgnored() (bool, error) {
	rc, record, c := x.rc, x.record, &x.comparison
	if !record.Deployed() {
		return false, nil
	}
	if key := object.Digest(record.Number, record.Created, record.Note.Request, x.spec.Request()); c.key != key {
		*c = comparison{key: key}
	} else if c.done {
		return c.matches, nil
	}
	err := rc.Attempt(&c.backoff, func() (err error) {
		c.matches, err = x.actions.helm.Matches(rc.Ctx, record, x.spec, release.Target{APIs: rc.APIs, Cluster: rc.Target})
		return err
	})
	c.done = err == nil
	if errors.Is(err, release.ErrNotCompared) {
		rc.Out.Warnings = append(rc.Out.Warnings, err.Error())
		return true, nil
	}
	return c.matches, err
}

// noteCarriedValues tells of values that an adopted release has and its add-on does not. Dropping them unasked could
// take a volume or a password with it, and the API's original kept them too.
func (x *executor) noteCarriedValues() {
	if out := &x.rc.Out; x.record.CarriesValuesOver(x.spec) {
		note := x.spec.Ref().String() + " keeps values from before it was adopted; " + x.rc.Unit.Advice[addon.ReasonCarriedValues]
		out.Warnings, out.Differences = append(out.Warnings, note), append(out.Differences, addon.Difference{Ref: x.spec.Ref(), Note: note})
	}
}
