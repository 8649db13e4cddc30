package flux

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// SetPass is what the conditions of a Kustomization or a ResourceSet depend on, beside the Outcome.
type SetPass struct {
	// Built is set if Objects are those of Revision, and may be applied.
	Built       bool
	Objects     []*object.Object
	Revision    string
	NewRevision bool
	// Wait makes the health of every member count, and HasChecks that of the set's Checks.
	Wait, HasChecks bool
	Timeout         time.Duration
}

// Report works out the set's conditions. settled says that work on this generation has come to an end.
func (p SetPass) Report(o *object.Object, stored []metav1.Condition, outcome addon.Outcome) (conditions *Conditions, ready metav1.Condition, settled bool) {
	conditions = NewConditions(stored, o.Generation)
	v := p.reportHealth(conditions, p.judge(outcome, o.Deleting()), p.checksHealth(outcome))
	conditions.Set(fluxmeta.ReadyCondition, v.status, v.reason, v.message)
	conditions.Announce(fluxmeta.ReadyCondition, metav1.ConditionFalse)
	outcome.Message = v.message
	if v.status == metav1.ConditionFalse && v.ofHealth {
		outcome.State = addon.Failed
	}
	settled = conditions.Summarize(outcome, v.reason)
	return conditions, *conditions.Get(fluxmeta.ReadyCondition), settled
}

// UntilHealthTimeout returns when a wait for health becomes a failure, which no event marks, or zero.
func UntilHealthTimeout(stored []metav1.Condition, timeout time.Duration) time.Duration {
	healthy := meta.FindStatusCondition(stored, fluxmeta.HealthyCondition)
	if healthy == nil || healthy.Status != metav1.ConditionUnknown {
		return 0
	}
	return max(time.Until(healthy.LastTransitionTime.Add(timeout)), 0)
}

// verdict is what Ready says.
type verdict struct {
	status          metav1.ConditionStatus
	reason, message string
	// ofHealth is set if everything is applied, and only health is in question.
	ofHealth bool
}

// judge finds the first step of Flux's pass that is not done: build, dependencies, apply, prune, health.
func (p SetPass) judge(outcome addon.Outcome, deleting bool) verdict {
	failed := func(reason string) verdict {
		return verdict{status: metav1.ConditionFalse, reason: reason, message: outcome.Message}
	}
	progressing := verdict{status: metav1.ConditionUnknown, reason: fluxmeta.ProgressingReason, message: outcome.Message}
	switch {
	case deleting && outcome.State == addon.Failed:
		return failed(fluxmeta.PruneFailedReason)
	case deleting, outcome.State == addon.Applying:
		return progressing
	case outcome.ReadyByAPI:
		return verdict{status: metav1.ConditionTrue, reason: fluxmeta.ReconciliationSucceededReason, message: outcome.ReadyMessage("Applied revision: " + p.Revision)}
	case !p.Built || outcome.Set == nil:
		return failed(cmp.Or(outcome.Reason, fluxmeta.ReconciliationFailedReason))
	case outcome.Set.Blocked && outcome.Reason == addon.ReasonDependency:
		return failed(fluxmeta.DependencyNotReadyReason)
	case outcome.Set.Blocked && outcome.State == addon.Suspended:
		return failed(string(addon.Suspended))
	case outcome.Set.Blocked:
		return progressing
	}
	members := outcome.Set.Members
	first := func(matches func(addon.Member) bool, v verdict) (verdict, bool) {
		at := slices.IndexFunc(members, matches)
		if at >= 0 {
			v.message = describe(members[at])
		}
		return v, at >= 0
	}
	unwritten := func(m addon.Member) bool { return !m.Written && !m.Dropped && !m.Checked }
	for _, step := range []struct {
		matches func(addon.Member) bool
		verdict verdict
	}{
		{func(m addon.Member) bool { return unwritten(m) && m.State == addon.Failed }, failed(fluxmeta.ReconciliationFailedReason)},
		{func(m addon.Member) bool { return unwritten(m) && p.lacksPrerequisite(m) }, failed(fluxmeta.ReconciliationFailedReason)},
		{unwritten, progressing},
		{func(m addon.Member) bool { return m.Dropped && !m.Written && m.State == addon.Failed }, failed(fluxmeta.PruneFailedReason)},
	} {
		if v, found := first(step.matches, step.verdict); found {
			return v
		}
	}
	if len(members) == 0 {
		return failed(fluxmeta.BuildFailedReason) // The engine has refused the objects as a whole.
	}
	// With healthChecks, only they count. With wait there are none, and every member counts.
	checks := slices.ContainsFunc(members, func(m addon.Member) bool { return m.Checked })
	unhealthy := func(m addon.Member) bool { return m.Checked == checks && !m.Dropped && !m.ReadyByAPI }
	v, found := first(func(m addon.Member) bool { return unhealthy(m) && m.State == addon.Failed }, failed(fluxmeta.HealthCheckFailedReason))
	if !found {
		v, _ = first(unhealthy, progressing)
	}
	v.ofHealth = true
	return v
}

// lacksPrerequisite reports whether a member waits for a namespace or a kind that its own build does not bring.
func (p SetPass) lacksPrerequisite(member addon.Member) bool {
	return member.Reason == addon.ReasonNamespace || (member.Cause.Type == fault.MissingCRD &&
		!slices.ContainsFunc(object.Definitions(p.Objects), func(d object.Definition) bool { return d.Kind == member.Ref.GroupKind() }))
}

// checksHealth reports whether there is anything to wait for.
func (p SetPass) checksHealth(outcome addon.Outcome) bool {
	if !p.Wait {
		return p.HasChecks
	}
	return !outcome.ReadyByAPI || outcome.Set == nil || len(outcome.Set.Members) > 0
}

func describe(m addon.Member) string {
	if name := m.Ref.String(); !strings.HasPrefix(m.Message, name) {
		return name + ": " + cmp.Or(m.Message, "is being checked")
	}
	return m.Message
}

// reportHealth sets Healthy, whose time is when the wait began. It makes a failure of a wait that
// has outlasted the timeout; the watch goes on, so that can still end well.
func (p SetPass) reportHealth(conditions *Conditions, v verdict, checks bool) verdict {
	const kind, timedOut = fluxmeta.HealthyCondition, "not healthy within the timeout"
	before := conditions.Get(kind)
	if before != nil && before.Status != metav1.ConditionTrue && (p.NewRevision || before.ObservedGeneration != conditions.generation || !v.ofHealth) {
		conditions.Remove(kind)
		before = nil
	}
	switch {
	case !checks:
		conditions.Remove(kind)
	case v.status == metav1.ConditionTrue:
		conditions.Set(kind, v.status, fluxmeta.SucceededReason, "Health check passed")
	case v.ofHealth:
		if before != nil && v.status == metav1.ConditionUnknown && (strings.HasPrefix(before.Message, timedOut) ||
			(before.Status == metav1.ConditionUnknown && time.Since(before.LastTransitionTime.Time) >= p.Timeout)) {
			v.status, v.reason = metav1.ConditionFalse, fluxmeta.HealthCheckFailedReason
			v.message = fmt.Sprintf("%s of %s: %s", timedOut, p.Timeout, v.message)
		}
		conditions.Set(kind, v.status, v.reason, v.message)
	}
	return v
}
