package flux

import (
	"cmp"
	"slices"
	"strings"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/object"
)

// WarningCondition is Keelson's addition to Flux's conditions. It lists what is not honoured.
const WarningCondition = "Warning"

// Conditions edits the conditions of one object. A condition's time moves only when its status does.
type Conditions struct {
	// List is the result, and Events tell of what Announce found changed.
	List   []metav1.Condition
	Events []addon.Event

	stored     []metav1.Condition
	generation int64
}

// NewConditions starts from the stored conditions.
func NewConditions(stored []metav1.Condition, generation int64) *Conditions {
	return &Conditions{List: slices.Clone(stored), stored: stored, generation: generation}
}

// Get returns a condition, or nil.
func (c *Conditions) Get(kind string) *metav1.Condition {
	return meta.FindStatusCondition(c.List, kind)
}

// Set adds or replaces a condition.
func (c *Conditions) Set(kind string, status metav1.ConditionStatus, reason, message string) {
	meta.SetStatusCondition(&c.List, metav1.Condition{Type: kind, Status: status, Reason: reason, Message: message, ObservedGeneration: c.generation})
}

// Raise sets a condition that is there only while it is true.
func (c *Conditions) Raise(kind string, raised bool, reason, message string) {
	if raised {
		c.Set(kind, metav1.ConditionTrue, reason, message)
	} else {
		c.Remove(kind)
	}
}

// Remove drops conditions.
func (c *Conditions) Remove(kinds ...string) {
	for _, kind := range kinds {
		meta.RemoveStatusCondition(&c.List, kind)
	}
}

// Announce adds an event for a condition that says something new. It is a warning if the condition has the status bad.
func (c *Conditions) Announce(kind string, bad metav1.ConditionStatus) {
	now, before := c.Get(kind), meta.FindStatusCondition(c.stored, kind)
	if now == nil || now.Status == metav1.ConditionUnknown || (before != nil && before.Reason == now.Reason && before.Message == now.Message) {
		return
	}
	event := addon.Event{Warning: now.Status == bad, Reason: now.Reason, Message: now.Message}
	if !slices.Contains(c.Events, event) {
		c.Events = append(c.Events, event)
	}
}

// Summarize sets what goes with Ready, which must be set: Stalled under the given reason,
// Reconciling and Warning. It reports whether work on this generation has come to an end.
func (c *Conditions) Summarize(outcome addon.Outcome, stallReason string) (settled bool) {
	ready := c.Get(fluxmeta.ReadyCondition).Status == metav1.ConditionTrue
	stalled := !ready && outcome.Stalled && outcome.State == addon.Failed
	progress := fluxmeta.ProgressingReason
	if outcome.State == addon.Failed {
		progress = fluxmeta.ProgressingWithRetryReason
	}
	c.Raise(fluxmeta.StalledCondition, stalled, stallReason, outcome.Message)
	c.Raise(fluxmeta.ReconcilingCondition, !ready && !stalled, progress, outcome.Message)
	c.Raise(WarningCondition, len(outcome.Warnings) > 0, WarningCondition, strings.Join(outcome.Warnings, "; "))
	c.Announce(WarningCondition, metav1.ConditionTrue)
	return ready || stalled
}

// ArtifactConditions are those of an add-on that installs nothing and asks no server.
func ArtifactConditions(stored []metav1.Condition, o *object.Object, outcome addon.Outcome, successReason, success string) *Conditions {
	conditions, reason := NewConditions(stored, o.Generation), cmp.Or(outcome.Reason, fluxmeta.ReconciliationFailedReason)
	switch {
	case outcome.Ready:
		conditions.Set(fluxmeta.ReadyCondition, metav1.ConditionTrue, successReason, success)
	case outcome.State == addon.Failed:
		conditions.Set(fluxmeta.ReadyCondition, metav1.ConditionFalse, reason, outcome.Message)
		conditions.Announce(fluxmeta.ReadyCondition, metav1.ConditionFalse)
	default:
		conditions.Set(fluxmeta.ReadyCondition, metav1.ConditionUnknown, fluxmeta.ProgressingReason, outcome.Message)
	}
	conditions.Summarize(outcome, reason)
	return conditions
}
