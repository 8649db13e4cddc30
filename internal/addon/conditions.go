package addon

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	kraan "github.com/keelson-dev/keelson/api/kraan/v1alpha1"
	"github.com/keelson-dev/keelson/internal/health"
	"github.com/keelson-dev/keelson/internal/object"
)

// shownWarnings bounds the message of the Warning condition.
const shownWarnings = 10

// SetConditions tells an outcome in Keelson's own words, for an API that has none of its own: Ready
// always, and Stalled and Warning while they hold.
func (o Outcome) SetConditions(conditions *[]metav1.Condition, generation int64) {
	set := func(kind string, value bool, message string) {
		c := metav1.Condition{Type: kind, Status: metav1.ConditionFalse, Reason: string(o.Shown()), Message: message, ObservedGeneration: generation}
		if value {
			c.Status = metav1.ConditionTrue
		}
		if value || kind == "Ready" {
			meta.SetStatusCondition(conditions, c)
		} else {
			meta.RemoveStatusCondition(conditions, kind)
		}
	}
	set("Ready", o.Ready, o.Message)
	set("Stalled", o.Stalled, o.Message)
	set("Warning", len(o.Warnings) > 0, strings.Join(o.Warnings[:min(len(o.Warnings), shownWarnings)], "; "))
}

// notHealthy joins the two parts of ReadyMessage.
const notHealthy = "; applied, but not healthy: "

// ReadyMessage completes the message of a true Ready condition, in an API for which applied is enough,
// so that kubectl and flux show a suspension or trouble too.
func (o Outcome) ReadyMessage(message string) string {
	if o.State == Suspended {
		message += "; suspended"
	}
	if o.Ready || !o.InTrouble() {
		return message
	}
	return message + notHealthy + o.Message
}

// ConditionsOnly is the Report for a status of a later format: it sets the conditions and the observed
// generation, and keeps every other field as it is stored.
func (o Outcome) ConditionsOnly(stored *object.Object) Report {
	status, _, _ := unstructured.NestedMap(stored.ToUnstructured().Object, "status") // There may be none yet.
	if status == nil {
		status = map[string]any{}
	}
	conditions := ConditionsOf(stored)
	o.SetConditions(&conditions, stored.Generation)
	status["conditions"], status["observedGeneration"] = conditions, stored.Generation
	return Report{Status: status, SharedStatus: true}
}

// ConditionsOf returns the stored conditions that are about the object's present generation.
func ConditionsOf(o *object.Object) []metav1.Condition {
	var stored struct {
		Status struct {
			Conditions []metav1.Condition `json:"conditions"`
		} `json:"status"`
	}
	_ = o.Decode(&stored) // A status of another shape records nothing.
	return slices.DeleteFunc(stored.Status.Conditions, func(c metav1.Condition) bool {
		return c.ObservedGeneration != 0 && c.ObservedGeneration != o.Generation
	})
}

// RecordedState reads the Ready condition that whoever serves the object has written.
func RecordedState(o *object.Object) (State, string) {
	conditions := ConditionsOf(o)
	ready := meta.FindStatusCondition(conditions, "Ready")
	switch {
	case ready == nil:
		return Checking, ""
	case ready.Status == metav1.ConditionTrue:
		message, _, _ := strings.Cut(ready.Message, notHealthy)
		return Ready, message
	case ready.Status == metav1.ConditionUnknown && o.Deleting():
		return Removing, ready.Message
	case ready.Status == metav1.ConditionUnknown && meta.FindStatusCondition(conditions, "Healthy") == nil:
		return Applying, ready.Message // Flux says Progressing of that too.
	case ready.Status == metav1.ConditionUnknown, State(ready.Reason) == Degraded:
		return Progressing, ready.Message
	case slices.Contains([]State{Waiting, Applying, Progressing, Suspended, Removing}, State(ready.Reason)):
		return State(ready.Reason), ready.Message
	case State(ready.Reason) == RolledBack:
		return Suspended, ready.Message
	case ready.Reason == ReasonDependency:
		return Waiting, ready.Message
	case meta.IsStatusConditionTrue(conditions, "Progressing") && meta.IsStatusConditionFalse(conditions, "Degraded"):
		return Applying, ready.Message // These do not tell whether all has been written.
	}
	return Failed, ready.Message
}

// RecordedStall reports whether an object's Stalled condition is true.
func RecordedStall(o *object.Object) bool {
	return meta.IsStatusConditionTrue(ConditionsOf(o), "Stalled")
}

// InputAnnotations returns an object's annotations without those that only tell of its status.
func InputAnnotations(o *object.Object) map[string]string {
	inputs := maps.Clone(o.Annotations)
	delete(inputs, AnnotationCause)
	delete(inputs, health.AnnotationJobs)
	delete(inputs, kraan.AnnotationWarnings)
	return inputs
}

// AnnotationRetried echoes the request of `keelson retry` once the status answers it.
const AnnotationRetried = "keelson.dev/retry-handled-at"

// RetryPending reports whether an object's status is from before the last `keelson retry`.
func RetryPending(o *object.Object) bool {
	return o.Annotations[keelsonv1.AnnotationRetry] != o.Annotations[AnnotationRetried]
}
