package reconcile

import (
	"time"

	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/health"
	"github.com/keelson-dev/keelson/internal/object"
)

// Inspector repairs drift and computes health. It remembers what it found of each object, so that
// one that has not changed costs no work. The zero value is ready for use.
type Inspector struct{ findings map[object.Ref]*finding }

type finding struct {
	desired *object.Object
	// computed is the resource version of the last health check.
	computed     string
	result       health.Result
	checks       *health.Expressions
	definition   object.Definition
	unreadySince time.Time
	drift        driftFinding
}

func (in *Inspector) finding(desired *object.Object) *finding {
	if in.findings == nil {
		in.findings = map[object.Ref]*finding{}
	}
	f := in.findings[desired.Ref()]
	if f == nil || f.desired != desired {
		f = &finding{desired: desired}
		in.findings[desired.Ref()] = f
	}
	return f
}

// Applier returns the writer of the add-on's objects.
func (rc *Context) Applier(owner apply.Owner) apply.Applier {
	return apply.Applier{Cluster: rc.Target, Owner: owner, AllowDataLoss: rc.Pruner(rc.Ref, owner).AllowDataLoss}
}

// Health returns the health of an applied object.
func (in *Inspector) Health(rc *Context, desired, live *object.Object) (health.Result, error) {
	if live == nil {
		return health.Missing(desired.Ref()), nil
	}
	f := in.finding(desired)
	if checks := rc.Unit.Health; f.computed != live.ResourceVersion || f.checks != checks {
		f.computed, f.checks, f.result = live.ResourceVersion, checks, checks.Compute(live)
		f.definition, _ = live.Definition()
	}
	result, err := f.result, error(nil)
	if !f.checks.Covers(live.Ref().GroupKind()) {
		result, err = health.Refine(rc.Ctx, rc.Live, live, result)
	}
	for _, version := range f.definition.Served {
		if result.Ready && !rc.APIs.Serves(f.definition.Kind.WithVersion(version)) {
			result = health.Result{Message: desired.Ref().String() + " is not served yet"}
		}
	}
	if result.Note != "" {
		rc.Out.Warnings = append(rc.Out.Warnings, result.Note)
	}
	if result.Ready {
		f.unreadySince = time.Time{}
	} else if f.unreadySince.IsZero() {
		f.unreadySince = rc.Now
	}
	return result, err
}

// Explain adds the cause to the result on an object that has been unready for a while.
func (in *Inspector) Explain(rc *Context, live *object.Object, result health.Result) health.Result {
	if live == nil || result.Ready {
		return result
	}
	if f := in.findings[live.Ref()]; f != nil && !result.Failed && !rc.Engine.ReadOnly {
		if due := f.unreadySince.Add(health.Patience); rc.Now.Before(due) {
			rc.WakeAt(due)
			return result
		}
	}
	return health.Explain(rc.Ctx, rc.Live, live, result)
}

// VersionOf returns the version in which to read an object: its own while that is served.
func (rc *Context) VersionOf(desired *object.Object) string {
	if rc.APIs.Serves(desired.GroupVersionKind()) {
		return desired.Version()
	}
	return ""
}
