package helmrelease

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"helm.sh/helm/v4/pkg/release/common"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
)

const (
	isTrue, isFalse, isUnknown = metav1.ConditionTrue, metav1.ConditionFalse, metav1.ConditionUnknown

	// longestList bounds the drifted objects that a condition names.
	longestList = 10
)

// report is one outcome on its way into the status.
type report struct {
	*memo
	*flux.Conditions
	hr      *helmv2.HelmRelease
	status  *helmv2.HelmReleaseStatus
	unit    *addon.Unit
	outcome addon.Outcome
}

// Report implements addon.Frontend.
func (f *Frontend) Report(o *object.Object, unit *addon.Unit, outcome addon.Outcome) (addon.Report, error) {
	hr := new(helmv2.HelmRelease)
	built, _ := unit.Memo.(*memo)
	if err := o.Decode(hr); err != nil || built == nil || (hr.Spec.Suspend && !isCommanded(o)) {
		return addon.Report{}, err
	}
	leftover, err := f.leftoverChart(hr)
	if err != nil {
		return addon.Report{}, err
	}
	r := &report{memo: built, Conditions: flux.NewConditions(hr.Status.Conditions, hr.Generation), hr: hr, status: &hr.Status, unit: unit, outcome: outcome}
	result := addon.Report{StatusObjects: leftover}
	if readyAsItIs(hr) {
		// An older Flux wrote no digests, and its word that these are applied is about to be overwritten.
		hr.Status.ObservedPostRenderersDigest, hr.Status.ObservedCommonMetadataDigest = postRenderDigests(hr)
	}
	if outcome.Release != nil {
		if r.complete {
			r.recordAttempt()
		}
		r.describeRelease(o.Ref())
		r.describeDrift()
	}
	r.describeReadiness()
	r.status.LastHandledReconcileAt = cmp.Or(hr.Annotations[fluxmeta.ReconcileRequestAnnotation], r.status.LastHandledReconcileAt)
	r.status.Conditions = r.List
	result.Status, result.Events = r.status, r.Events
	return result, nil
}

// isCommanded reports whether `keelson suspend` or `keelson rollback` is in force. Their effect is reported, although
// Flux writes no status under spec.suspend.
func isCommanded(o *object.Object) bool {
	return o.Annotations[keelsonv1.AnnotationSuspend] == "true" || o.Annotations[addon.AnnotationRollback] != ""
}

// answers reports whether a revision was made from what is asked for now.
func (r *report) answers(record *release.Record) bool {
	return r.complete && record != nil && record.Note.Request == r.unit.Release().Request()
}

func (r *report) ignoresTests() bool {
	return r.unit.Release().Policy(release.FailureCount{Upgrading: r.upgrading()}).IgnoreTestFailures
}

func (r *report) upgrading() bool {
	return r.status.LastAttemptedReleaseAction == helmv2.ReleaseActionUpgrade
}

// recordAttempt notes the request, and the failures that count against it.
func (r *report) recordAttempt() {
	status, state := r.status, r.outcome.Release
	record, count := state.Record, state.Failures
	status.LastAttemptedGeneration, status.LastAttemptedConfigDigest = r.hr.Generation, r.configDigest
	status.LastAttemptedRevision, status.LastAttemptedRevisionDigest = r.version, r.ociDigest
	switch {
	case count.Failures > 0 && count.Upgrading:
		status.LastAttemptedReleaseAction = helmv2.ReleaseActionUpgrade
	case count.Failures > 0 || record.Uninstalled() || !record.EverDeployed:
		status.LastAttemptedReleaseAction = helmv2.ReleaseActionInstall
	case r.answers(record) && state.Step != release.Upgrade:
		status.LastAttemptedReleaseAction = actionOf(record)
	case state.Step == release.Upgrade || r.outcome.State == addon.Failed:
		status.LastAttemptedReleaseAction = helmv2.ReleaseActionUpgrade
	}
	status.Failures, status.InstallFailures, status.UpgradeFailures = int64(count.Failures), int64(count.Failures), 0
	if count.Upgrading {
		status.InstallFailures, status.UpgradeFailures = 0, int64(count.Failures)
	}
	status.LastHandledResetAt = token(r.hr, helmv2.ResetRequestAnnotation, status.LastHandledResetAt)
	if force := r.unit.Release().Force; force != "" && record != nil && record.Note.Force == force {
		status.LastHandledForceAt = force
	}
	if r.answers(record) && record.Deployed() {
		status.ObservedPostRenderersDigest, status.ObservedCommonMetadataDigest = postRenderDigests(r.hr)
	}
}

// describeRelease keeps the history, and the conditions that tell of Helm's actions. A revision
// that somebody else made leaves them as they are.
func (r *report) describeRelease(self object.Ref) {
	record, last := r.outcome.Release.Record, r.status.History.Latest()
	if r.unit.Release().Test == nil {
		r.Remove(helmv2.TestSuccessCondition)
	}
	switch {
	case record.Uninstalled() && last != nil && *recordedIdentity(r.hr) == r.unit.Release().Identity:
		setStatus(last, common.StatusUninstalled)
		r.status.Inventory = nil
		if r.outcome.Release.Failures.Failures > 0 {
			last.Action = helmv2.ReleaseActionUninstallRemediation
			r.Set(helmv2.RemediatedCondition, isTrue, helmv2.UninstallSucceededReason, "Helm uninstall remediation succeeded for "+describe(last))
		}
	case record.Uninstalled() || record.Pending() || record.Note.Addon != self.ID():
	case record.Note.RolledBack:
		r.setResult(helmv2.RemediatedCondition, record, r.recordRevision(record))
	default:
		entry := r.recordRevision(record)
		r.Remove(helmv2.RemediatedCondition)
		r.setResult(helmv2.ReleasedCondition, record, entry)
		if r.outcome.Release.Finished == release.Unlock {
			r.Set(helmv2.ReleasedCondition, isFalse, "PendingRelease", "Unlocked Helm "+describe(entry)+", whose last action was interrupted")
		}
		r.describeTests(record, entry)
	}
	for _, kind := range []string{helmv2.ReleasedCondition, helmv2.TestSuccessCondition, helmv2.RemediatedCondition} {
		r.Announce(kind, isFalse)
	}
}

func describe(entry *helmv2.Snapshot) string {
	return fmt.Sprintf("release %s with chart %s", entry.FullReleaseName(), entry.VersionedChartName())
}

// setResult sets a condition to how a revision's action ended, as in InstallSucceeded or RollbackFailed.
func (r *report) setResult(kind string, record *release.Record, entry *helmv2.Snapshot) {
	action := string(entry.Action)
	reason := strings.ToUpper(action[:1]) + action[1:]
	if record.Deployed() {
		r.Set(kind, isTrue, reason+"Succeeded", fmt.Sprintf("Helm %s succeeded for %s", action, describe(entry)))
	} else {
		r.setFailure(kind, reason+"Failed", fmt.Sprintf("Helm %s failed for %s", action, describe(entry)))
	}
}

// setFailure adds the cause that this process saw, and otherwise keeps the one that was recorded.
func (r *report) setFailure(kind, reason, message string) {
	if cause := r.outcome.Release.Failure; cause != "" {
		message += ": " + cause
	} else if stored := r.Get(kind); stored != nil && strings.HasPrefix(stored.Message, message) {
		message = stored.Message
	}
	r.Set(kind, isFalse, reason, message)
}

func (r *report) describeTests(record *release.Record, entry *helmv2.Snapshot) {
	switch {
	case r.unit.Release().Test == nil || !record.Deployed():
		r.Remove(helmv2.TestSuccessCondition)
	case record.Note.Tests == release.TestsPassed:
		r.Set(helmv2.TestSuccessCondition, isTrue, helmv2.TestSucceededReason, "Helm test succeeded for "+describe(entry))
	case record.Note.Tests == release.TestsFailed:
		r.setFailure(helmv2.TestSuccessCondition, helmv2.TestFailedReason, "Helm test failed for "+describe(entry))
	default:
		r.Set(helmv2.TestSuccessCondition, isUnknown, "AwaitingTests", "Helm "+describe(entry)+" is awaiting tests")
	}
}

func (r *report) describeDrift() {
	drifted := r.outcome.Drifted
	switch {
	case r.unit.Drift.Mode == addon.ShowDrift:
		r.Remove(helmv2.DriftedCondition)
	case len(drifted) > 0:
		var names []string
		for _, ref := range drifted[:min(len(drifted), longestList)] {
			names = append(names, ref.String())
		}
		r.Set(helmv2.DriftedCondition, isTrue, helmv2.DriftDetectedReason, fmt.Sprintf("%d objects differ from the release: %s", len(drifted), strings.Join(names, ", ")))
		r.Announce(helmv2.DriftedCondition, isTrue)
	case r.outcome.Applied:
		r.Set(helmv2.DriftedCondition, isFalse, helmv2.NoDriftDetectedReason, "No object differs from the release")
	}
}

func (r *report) describeReadiness() {
	outcome := r.outcome
	reason, message := r.reason(), outcome.Message
	stallReason := reason
	switch verdict := r.verdict(); {
	case outcome.ReadyByAPI && verdict != nil:
		r.Set(fluxmeta.ReadyCondition, isTrue, verdict.Reason, outcome.ReadyMessage(verdict.Message))
	case outcome.State == addon.Applying, outcome.State == addon.Removing:
		r.Set(fluxmeta.ReadyCondition, isUnknown, fluxmeta.ProgressingReason, message)
	default:
		failing := outcome.Reason == addon.ReasonGaveUp || (outcome.State == addon.Failed && outcome.Reason == "" && !outcome.Applied && r.status.Failures > 0)
		if failing && verdict != nil {
			reason = verdict.Reason
		}
		if outcome.Reason == addon.ReasonGaveUp {
			stallReason = r.whyGivenUp()
		} else if failing && r.retriesRemain() {
			outcome.Stalled = false // To Flux's clients, Stalled means that nothing more is tried.
		}
		r.Set(fluxmeta.ReadyCondition, isFalse, reason, message)
		if outcome.State == addon.Failed && !failing {
			r.Announce(fluxmeta.ReadyCondition, isFalse)
		}
	}
	if r.Summarize(outcome, stallReason) {
		r.status.ObservedGeneration = r.hr.Generation
	}
	r.Announce(fluxmeta.StalledCondition, isTrue)
}

// verdict returns the condition from which Ready takes its reason, or nil.
func (r *report) verdict() *metav1.Condition {
	tests := r.Get(helmv2.TestSuccessCondition)
	if tests != nil && r.ignoresTests() {
		tests = nil
	}
	return cmp.Or(r.Get(helmv2.RemediatedCondition), tests, r.Get(helmv2.ReleasedCondition))
}

// reason is Flux's word for what keeps the release from being ready.
func (r *report) reason() string {
	outcome := r.outcome
	kept := []string{reasonValues, reasonClient, helmv2.ArtifactFailedReason, flux.ReasonSourceNotReady, flux.ReasonAccessDenied, addon.ReasonDependency, addon.ReasonRepair}
	switch {
	case slices.Contains(kept, outcome.Reason):
		return outcome.Reason
	case outcome.Reason == addon.ReasonChart:
		return helmv2.ArtifactFailedReason
	case outcome.Reason == addon.ReasonAccess:
		return reasonClient
	case outcome.Shown() == addon.RolledBack:
		return string(addon.RolledBack)
	case outcome.State != addon.Failed:
		return string(outcome.State)
	case outcome.Applied:
		return fluxmeta.HealthCheckFailedReason
	case r.hr.DeletionTimestamp != nil:
		return helmv2.UninstallFailedReason
	case r.upgrading():
		return helmv2.UpgradeFailedReason
	}
	return helmv2.InstallFailedReason
}

func (r *report) retriesRemain() bool {
	state := r.outcome.Release
	if state == nil {
		return false
	}
	retries := r.unit.Release().Policy(state.Failures).Retries
	return retries < 0 || state.Failures.Failures <= retries
}

func (r *report) whyGivenUp() string {
	state := r.outcome.Release
	policy := r.unit.Release().Policy(state.Failures)
	wantsRollback := policy.Remedy == release.RollBackFirst && (policy.RemedyLast || r.retriesRemain())
	if wantsRollback && state.Record != nil && state.Record.RollbackTarget == 0 {
		return "MissingRollbackTarget"
	}
	return addon.ReasonGaveUp
}
