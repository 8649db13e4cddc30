package kustomization

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/object"
)

// verdict is what Ready says.
type verdict struct {
	status          metav1.ConditionStatus
	reason, message string
	// ofHealth is set if everything is applied, and only health is in question.
	ofHealth bool
}

// Report implements addon.Frontend.
func (f *Frontend) Report(o *object.Object, unit *addon.Unit, outcome addon.Outcome) (addon.Report, error) {
	var ks kustomizev1.Kustomization
	m, built := unit.Memo.(*memo)
	if err := o.Decode(&ks); err != nil || !built || ks.Spec.Suspend {
		return addon.Report{}, err
	}
	status := *ks.Status.DeepCopy()
	status.LastHandledReconcileAt = cmp.Or(o.Annotations[fluxmeta.ReconcileRequestAnnotation], status.LastHandledReconcileAt)
	status.LastAttemptedRevision = cmp.Or(m.revision, status.LastAttemptedRevision)
	if set := outcome.Set; set != nil && (len(set.Inventory) > 0 || status.Inventory != nil || outcome.ReadyByAPI) {
		var objects []*object.Object
		if m.content != nil {
			objects = m.content.objects
		}
		status.Inventory = inventoryOf(set.Inventory, status.Inventory, objects)
	}

	conditions, v := flux.NewConditions(status.Conditions, o.Generation), judge(m, outcome, o.Deleting())
	v = reportHealth(conditions, &ks, v, checksHealth(&ks, outcome), status.LastAttemptedRevision != ks.Status.LastAttemptedRevision)
	conditions.Set(fluxmeta.ReadyCondition, v.status, v.reason, v.message)
	conditions.Announce(fluxmeta.ReadyCondition, metav1.ConditionFalse)
	outcome.Message = v.message
	if v.status == metav1.ConditionFalse && v.ofHealth {
		outcome.State = addon.Failed
	}
	settled := conditions.Summarize(outcome, v.reason)
	if v.status == metav1.ConditionTrue {
		status.ObservedGeneration, status.LastAppliedRevision, status.LastAppliedOriginRevision = o.Generation, m.revision, m.origin
	} else if settled && v.reason == fluxmeta.InvalidCELExpressionReason {
		status.ObservedGeneration = o.Generation
	}
	if m.current && m.content.digest != "" && v.status != metav1.ConditionUnknown && v.reason != fluxmeta.DependencyNotReadyReason {
		record(&status.History, m, v.reason)
	}
	status.Conditions = conditions.List
	return addon.Report{Status: status, Events: conditions.Events}, nil
}

// judge finds the first step of Flux's pass that is not done: build, dependencies, apply, prune, health.
func judge(m *memo, outcome addon.Outcome, deleting bool) verdict {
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
		return verdict{status: metav1.ConditionTrue, reason: fluxmeta.ReconciliationSucceededReason, message: outcome.ReadyMessage("Applied revision: " + m.revision)}
	case !m.current || m.content.err != nil || m.broken || outcome.Set == nil:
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
		{func(member addon.Member) bool { return unwritten(member) && m.lacksPrerequisite(member) }, failed(fluxmeta.ReconciliationFailedReason)},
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
func (m *memo) lacksPrerequisite(member addon.Member) bool {
	return member.Reason == addon.ReasonNamespace || (member.Cause.Type == fault.MissingCRD &&
		!slices.ContainsFunc(object.Definitions(m.content.objects), func(d object.Definition) bool { return d.Kind == member.Ref.GroupKind() }))
}

// checksHealth reports whether there is anything to wait for.
func checksHealth(ks *kustomizev1.Kustomization, outcome addon.Outcome) bool {
	if !ks.Spec.Wait {
		return len(ks.Spec.HealthChecks) > 0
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
func reportHealth(conditions *flux.Conditions, ks *kustomizev1.Kustomization, v verdict, checks, newRevision bool) verdict {
	const kind, timedOut = fluxmeta.HealthyCondition, "not healthy within the timeout"
	before := conditions.Get(kind)
	if before != nil && before.Status != metav1.ConditionTrue && (newRevision || before.ObservedGeneration != ks.Generation || !v.ofHealth) {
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
			(before.Status == metav1.ConditionUnknown && time.Since(before.LastTransitionTime.Time) >= ks.GetTimeout())) {
			v.status, v.reason = metav1.ConditionFalse, fluxmeta.HealthCheckFailedReason
			v.message = fmt.Sprintf("%s of %s: %s", timedOut, ks.GetTimeout(), v.message)
		}
		conditions.Set(kind, v.status, v.reason, v.message)
	}
	return v
}

// record adds to the history only what is news, since a pass that changes nothing writes nothing.
func record(history *fluxmeta.History, m *memo, reason string) {
	if last := history.Latest(); last != nil && last.Digest == m.content.digest && last.LastReconciledStatus == reason && last.Metadata["revision"] == m.revision {
		return
	}
	metadata := map[string]string{"revision": m.revision}
	if m.origin != "" {
		metadata["originRevision"] = m.origin
	}
	history.Upsert(m.content.digest, time.Now(), time.Since(m.began).Round(time.Millisecond), reason, metadata)
}
