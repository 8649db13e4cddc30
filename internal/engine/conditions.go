package engine

import (
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/object"
)

// shownWarnings bounds the message of the Warning condition.
const shownWarnings = 10

// SetConditions tells an outcome in Keelson's own words, for an API that has none of its own: Ready
// always, and Stalled and Warning while they hold.
func (o Outcome) SetConditions(conditions *[]metav1.Condition, generation int64) {
	set := func(kind string, value bool, message string) {
		c := metav1.Condition{Type: kind, Status: metav1.ConditionFalse, Reason: string(o.State), Message: message, ObservedGeneration: generation}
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

// ConditionsOnly is the Report for a status of a later format: it sets the conditions and the observed
// generation, and keeps every other field as it is stored.
func (o Outcome) ConditionsOnly(stored *object.Object) Report {
	status, _, _ := unstructured.NestedMap(stored.Thaw().Object, "status") // There may be none yet.
	if status == nil {
		status = map[string]any{}
	}
	conditions := conditionsOf(stored)
	o.SetConditions(&conditions, stored.Generation)
	status["conditions"], status["observedGeneration"] = conditions, stored.Generation
	return Report{Status: status, SharedStatus: true}
}
