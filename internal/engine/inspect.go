package engine

import (
	"cmp"
	"fmt"
	"time"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/health"
	"github.com/keelson-dev/keelson/internal/object"
)

// An object that is repaired more often than this within repairWindow is being fought over, and
// further repairs slow down.
const (
	promptRepairs = 5
	repairWindow  = time.Minute
)

// inspector remembers what was found of each applied object, so that one that has not changed
// costs no work.
type inspector map[object.Ref]*finding

type finding struct {
	desired *object.Object
	// judged and compared are the resource versions of the last health and drift checks.
	judged, compared string
	verdict          health.Result
	checks           *health.Expressions
	definition       object.Definition
	drifted          bool
	unreadySince     time.Time

	backoff      backoff
	repairs      int
	repairsSince time.Time
}

func (p *pass) finding(desired *object.Object) *finding {
	if p.inspector == nil {
		p.inspector = inspector{}
	}
	f := p.inspector[desired.Ref()]
	if f == nil || f.desired != desired {
		f = &finding{desired: desired}
		p.inspector[desired.Ref()] = f
	}
	return f
}

// repair deals with drift as the unit asks, and returns the live object as it then is.
func (p *pass) repair(owner apply.Owner, desired, live *object.Object) (*object.Object, error) {
	ref, f, drift := desired.Ref(), p.finding(desired), p.unit.Drift
	version := "absent"
	if live != nil {
		version = live.ResourceVersion
	}
	foreign := live != nil && !owner.Owns(live) && apply.OwnerOf(live) != ""
	if !p.writing() || drift.Mode == addon.IgnoreDrift || foreign || (live != nil && live.Deleting()) || !p.apis.Serves(desired.GroupVersionKind()) {
		return live, nil
	}
	if f.compared != version || (f.drifted && drift.Mode == addon.RepairDrift) {
		if drift.Exempt != nil {
			desired = drift.Exempt(desired, live)
		}
		if desired == nil {
			return live, nil
		}
		err := p.attempt(&f.backoff, func() (err error) {
			applier, u := apply.Applier{Cluster: p.target, Owner: owner}, owner.WithMetadata(desired)
			if f.drifted = apply.Differs(u, live); f.drifted {
				f.drifted, err = applier.Drifted(p.ctx, u)
			}
			if err != nil || !f.drifted || drift.Mode != addon.RepairDrift {
				return err
			}
			if err := f.countRepair(ref, p.now); err != nil {
				return err
			}
			repaired, err := applier.Apply(p.ctx, u, apply.Options{Force: true})
			if err == nil {
				live, f.drifted = object.FromUnstructured(repaired), false
				version = live.ResourceVersion
				p.notify(false, "DriftCorrected", "restored "+ref.String())
				p.engine.options.Meter.Repaired(p.ref)
			}
			return err
		})
		if err != nil {
			return live, fault.WithReason(addon.ReasonRepair, fmt.Errorf("cannot repair drift: %w", p.blameWebhook(err)))
		}
		f.compared = version
	}
	if f.drifted {
		p.out.Drifted = append(p.out.Drifted, ref)
	}
	return live, nil
}

func (f *finding) countRepair(ref object.Ref, now time.Time) error {
	if now.Sub(f.repairsSince) > repairWindow {
		f.repairs, f.repairsSince = 0, now
	}
	// Past the limit every other attempt is refused, which spaces the rest out by a back-off.
	if f.repairs++; f.repairs > promptRepairs && f.repairs%2 == 0 {
		f.backoff.failures = (f.repairs - promptRepairs) / 2
		return fmt.Errorf("something keeps changing or deleting %s", ref)
	}
	return nil
}

// judge returns the health of an applied object.
func (p *pass) judge(desired, live *object.Object) (health.Result, error) {
	if live == nil {
		return health.Missing(desired.Ref()), nil
	}
	f := p.finding(desired)
	if checks := p.unit.Health; f.judged != live.ResourceVersion || f.checks != checks {
		f.judged, f.checks, f.verdict = live.ResourceVersion, checks, checks.Compute(live)
		f.definition, _ = live.Definition()
	}
	verdict, err := f.verdict, error(nil)
	if !f.checks.Covers(live.Ref().GroupKind()) {
		verdict, err = health.Refine(p.ctx, p.live, live, verdict)
	}
	for _, version := range f.definition.Served {
		if verdict.Ready && !p.apis.Serves(f.definition.Kind.WithVersion(version)) {
			verdict = health.Result{Message: desired.Ref().String() + " is not served yet"}
		}
	}
	if verdict.Ready {
		f.unreadySince = time.Time{}
	} else if f.unreadySince.IsZero() {
		f.unreadySince = p.now
	}
	return verdict, err
}

// explain adds the cause to the verdict on an object that has been unready for a while.
func (p *pass) explain(live *object.Object, verdict health.Result) health.Result {
	if live == nil || verdict.Ready {
		return verdict
	}
	if f := p.inspector[live.Ref()]; f != nil && !verdict.Failed && !p.engine.options.ReadOnly {
		if due := f.unreadySince.Add(health.Patience); p.now.Before(due) {
			p.wakeAt(due)
			return verdict
		}
	}
	return health.Explain(p.ctx, p.live, live, verdict)
}

// inspectRelease repairs and judges the objects of a deployed release.
func (p *pass) inspectRelease(owner apply.Owner, objects []*object.Object) (addon.Status, error) {
	worst, serving, others := health.Result{Ready: true}, true, 0
	var culprit *object.Object
	var failure error
	for _, desired := range objects {
		live, err := owner.GetCached(p.ctx, p.live, desired.Ref(), p.versionOf(desired), true)
		if err == nil && live == nil && desired.Expires() {
			continue
		}
		if err == nil {
			live, err = p.repair(owner, desired, live)
		}
		verdict, judgeErr := p.judge(desired, live)
		failure = cmp.Or(failure, err, judgeErr)
		if verdict.Ready {
			continue
		}
		serving = serving && !object.IsWebhookConfiguration(desired.Ref().GroupKind())
		others++
		if worst.Ready || gravity(desired, verdict) > gravity(culprit, worst) {
			worst, culprit = verdict, live
		}
	}
	if worst.Ready {
		return addon.AllReady, failure
	}
	worst = p.explain(culprit, worst)
	if others > 1 {
		worst.Message += fmt.Sprintf(" (and %d more not ready)", others-1)
	}
	p.out.Log = worst.Log
	standing := addon.Status{State: addon.Progressing, Message: worst.Message, Applied: true, Serving: serving, ReadyByAPI: p.unit.ReadyWithoutHealth}
	if worst.Failed {
		standing.State, standing.Stalled = addon.Failed, true
	}
	return standing, failure
}

// versionOf returns the version in which to read an object: its own while that is served.
func (p *pass) versionOf(desired *object.Object) string {
	if p.apis.Serves(desired.GroupVersionKind()) {
		return desired.Version()
	}
	return ""
}

// gravity ranks unready objects, so that the likeliest cause is the one named.
func gravity(o *object.Object, verdict health.Result) int {
	switch {
	case verdict.Failed:
		return 2
	case o != nil && object.PodSpecPath(o.Ref().GroupKind()) != nil:
		return 1
	}
	return 0
}
