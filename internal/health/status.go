package health

import (
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/object"
)

// withConventionalStatus returns a copy of an object whose generations and conditions have the types that
// kstatus expects. A CRD may give them any type, and what cannot be converted is left out.
func withConventionalStatus(o *object.Object) *unstructured.Unstructured {
	u := o.ToUnstructured()
	status, isMap := u.Object["status"].(map[string]any)
	if !isMap {
		delete(u.Object, "status")
		return u
	}
	convertGeneration(status, o.Generation)
	listed, _ := status["conditions"].([]any)
	conditions := []any{}
	for _, each := range listed {
		if fields, isMap := each.(map[string]any); isMap {
			convertGeneration(fields, o.Generation)
			convertCondition(fields)
			conditions = append(conditions, fields)
		}
	}
	status["conditions"] = conditions
	return u
}

// convertGeneration reads a string as a number. One beyond the present generation is a hash that has only digits.
func convertGeneration(fields map[string]any, present int64) {
	const key = "observedGeneration"
	if _, isNumber := fields[key].(int64); isNumber {
		return
	}
	written, _ := fields[key].(string)
	delete(fields, key)
	if observed, err := strconv.ParseInt(written, 10, 64); err == nil && observed <= present {
		fields[key] = observed
	}
}

func convertCondition(fields map[string]any) {
	switch fields["status"] {
	case true:
		fields["status"] = string(metav1.ConditionTrue)
	case false:
		fields["status"] = string(metav1.ConditionFalse)
	}
	for _, key := range []string{"type", "status", "reason", "message"} {
		if _, isText := fields[key].(string); !isText {
			delete(fields, key)
		}
	}
}
