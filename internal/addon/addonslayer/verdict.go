package addonslayer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	kraan "github.com/keelson-dev/keelson/api/kraan/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/object"
)

// verdict is a state of kraan's, with its message.
type verdict struct{ state, message string }

var (
	pruning  = &verdict{kraan.PruningCondition, kraan.AddonsLayerPruningMsg}
	applying = &verdict{kraan.ApplyingCondition, kraan.AddonsLayerApplyingMsg}
)

func failed(cause string) *verdict {
	if strings.HasPrefix(cause, "is ") || strings.HasPrefix(cause, "waits ") || strings.HasPrefix(cause, "depends ") {
		cause = "it " + cause
	}
	return &verdict{kraan.FailedCondition, kraan.AddonsLayerFailedMsg + ", " + cause}
}

func applyPending(layer, cause string) *verdict {
	return &verdict{kraan.ApplyPendingCondition, fmt.Sprintf("Waiting for layer: %s, %s", layer, cause)}
}

// judge puts the outcome into kraan's states, in the order of kraan's steps. It returns nil while
// the status had better stay as it is.
func (r *report) judge() *verdict {
	outcome, set := r.outcome, r.outcome.Set
	switch {
	case r.layer.DeletionTimestamp != nil && outcome.Stalled:
		return failed(outcome.Message)
	case r.layer.DeletionTimestamp != nil:
		return nil
	case r.stop != nil:
		return r.stop
	case r.revision == "" || set == nil:
		return failed(outcome.Message)
	case set.Members == nil && outcome.State == addon.Applying:
		return r.timed(applying, nil) // The engine is about to write.
	case set.Pruning:
		return r.judgePruning()
	case set.Blocked:
		return r.judgeWait()
	case outcome.ReadyByAPI && slices.ContainsFunc(set.Members, lagging):
		return nil
	case outcome.ReadyByAPI:
		return cmp.Or(r.sourceTrouble, &verdict{
			kraan.DeployedCondition, fmt.Sprintf("AddonsLayer version %s is Deployed, All HelmReleases deployed", r.layer.Spec.Version),
		})
	}
	return r.judgeApplying()
}

// lagging reports whether a member is ready, and does not look it yet. Whoever sees Deployed relies on that.
func lagging(m addon.Member) bool {
	if m.Dropped || m.Live == nil {
		return false
	}
	return m.Live.Labels[kraan.LabelOrphaned] != "" || (isRelease(m.Ref) && m.State != addon.Suspended && resourceOf(m).Status != kraan.Deployed)
}

// culprit returns the member that best explains a failure, among those that are picked.
func (r *report) culprit(pick func(addon.Member) bool) *addon.Member {
	var worst *addon.Member
	for i, m := range r.outcome.Set.Members {
		if pick(m) && (worst == nil || gravity(m) > gravity(*worst)) {
			worst = &r.outcome.Set.Members[i]
		}
	}
	return worst
}

func gravity(m addon.Member) int {
	switch {
	case hopeless(m):
		return 3
	case m.State == addon.Failed:
		return 2
	case m.State != addon.Waiting:
		return 1
	}
	return 0
}

// hopeless reports whether waiting out the timeout for a member would be of no use.
func hopeless(m addon.Member) bool {
	return (m.Stalled && m.State == addon.Failed) || m.Reason == addon.ReasonNamespace
}

func (r *report) judgePruning() *verdict {
	m := r.culprit(func(m addon.Member) bool { return m.Dropped && !m.Deferred })
	failure := failed(fmt.Sprintf("%s: %s, not pruned: %s", m.Ref.Kind, m.Ref.Key(), causeOf(*m)))
	if hopeless(*m) {
		return failure
	}
	return r.timed(pruning, failure)
}

func (r *report) judgeWait() *verdict {
	outcome := r.outcome
	switch {
	case r.wait != nil:
		return r.wait
	case outcome.State == addon.Failed:
		return failed(outcome.Message)
	case outcome.WaitsFor.GroupKind() != Kind.GroupKind():
		return &verdict{kraan.ApplyPendingCondition, "AddonsLayer " + outcome.Message}
	}
	name := outcome.WaitsFor.Name
	if state := r.dependencies[name]; state == kraan.FailedCondition || state == kraan.HoldCondition || state == kraan.K8sVersionCondition {
		return applyPending(name, "whose state is "+state)
	}
	return applyPending(name, "which has not deployed its current revision yet")
}

func (r *report) judgeApplying() *verdict {
	m := r.culprit(func(m addon.Member) bool { return !m.ReadyByAPI && !m.Dropped })
	if m == nil {
		return failed(r.outcome.Message)
	}
	failure := r.blame(*m)
	if hopeless(*m) {
		return failure
	}
	// With nothing new to apply, there is nothing to give time for.
	if stored := r.layer.Status; stored.State == kraan.DeployedCondition && stored.DeployedRevision == r.revision &&
		stored.ObservedGeneration == r.layer.Generation && !r.justWritten(*m) {
		r.next.Attempt = r.attempt(applying)
		return failure
	}
	return r.timed(applying, failure)
}

// justWritten reports whether a member is a release that nobody has reported on since it changed.
func (r *report) justWritten(m addon.Member) bool {
	return isRelease(m.Ref) && resourceOf(m).Status == kraan.NotDeployed
}

// blame names a member in kraan's words. A cause that may pass is left to a release's own status.
func (r *report) blame(m addon.Member) *verdict {
	text := m.Ref.Kind + ": " + m.Ref.Key()
	where := ""
	if position, known := r.content.positions[m.Ref]; known {
		where = " (" + position.String() + ")"
	}
	switch other := otherLayer(m); {
	case other != "":
		return failed(text + ", also included in layer: " + other + where)
	case m.Blocked:
		return failed(text + ", not applied: " + causeOf(m) + where)
	case isRelease(m.Ref) && !hopeless(m):
		return failed(text + ", not ready")
	}
	return failed(text + ", not ready: " + causeOf(m))
}

// otherLayer names the layer that also wants a member, or returns "".
func otherLayer(m addon.Member) string {
	if m.WantedBy.GroupKind() == Kind.GroupKind() {
		return m.WantedBy.Name
	}
	return ""
}

func causeOf(m addon.Member) string {
	return strings.TrimLeft(strings.TrimPrefix(m.Message, m.Ref.String()), ": ")
}

// attempt identifies one go at a step. A new generation or revision starts another.
func (r *report) attempt(step *verdict) string {
	return step.state + " " + keyOf(r.layer, r.revision)
}

func keyOf(layer *kraan.AddonsLayer, revision string) string {
	return object.Digest(layer.Generation, revision)[len("sha256:"):][:16]
}

// timed returns the step while its time lasts, and then the failure for as long as the attempt does.
func (r *report) timed(step, failure *verdict) *verdict {
	r.next.Attempt = r.attempt(step)
	// The attempt is stored before the state, and the process may have ended in between.
	state := r.layer.Status.State
	r.restarted = r.previous.Attempt != r.next.Attempt || failure == nil || (state != step.state && state != kraan.FailedCondition)
	if r.restarted || (state == step.state && r.now.Before(deadlineOf(r.layer))) {
		return step
	}
	return failure
}

// deadlineOf returns when the stored state times out, or the zero time for one that does not.
func deadlineOf(layer *kraan.AddonsLayer) time.Time {
	status := layer.Status
	if len(status.Conditions) == 0 {
		return time.Time{}
	}
	// The stored time is cut to whole seconds.
	deadline := status.Conditions[0].LastTransitionTime.Add(time.Second + orDefault(layer.Spec.Timeout, defaultTimeout))
	switch status.State {
	case kraan.ApplyingCondition:
		return deadline
	case kraan.PruningCondition:
		return deadline.Add(interval(layer))
	}
	return time.Time{}
}

// recordedStanding reads the stored status for an engine that only observes.
func (b *build) recordedStanding(ctx context.Context) *addon.Status {
	status := b.layer.Status
	if !b.env.Observing() || b.layer.Generation == 0 {
		return nil
	}
	revision := b.newestRevision(ctx)
	if len(status.Conditions) == 0 || status.ObservedGeneration != b.layer.Generation ||
		(status.State == kraan.DeployedCondition && status.DeployedRevision != revision) {
		return new(addon.NotApplied)
	}
	standing := &addon.Status{State: addon.Waiting, Message: status.Conditions[0].Message}
	if status.State != kraan.DeployedCondition {
		standing.Cause = addon.RecordedCause(b.stored, standing.Message).Cause
	}
	switch status.State {
	case kraan.DeployedCondition:
		standing.State, standing.Applied, standing.Serving, standing.ReadyByAPI, standing.Ready = addon.Ready, true, true, true, true
	case kraan.FailedCondition:
		standing.State, standing.Stalled = addon.Failed, b.record.Stalled == keyOf(b.layer, revision)
	case kraan.HoldCondition:
		if !b.onHold() { // An annotation makes no generation.
			return new(addon.NotApplied)
		}
		standing.State, standing.Stalled, standing.Message = addon.Suspended, true, b.unit.Gate.Blocked.Error()
		standing.Cause = b.unit.Gate.Resume.Cause()
	case kraan.ApplyingCondition, kraan.PruningCondition:
		standing.State = addon.Applying
	}
	return standing
}
