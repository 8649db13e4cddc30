package health

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
)

var helmRepository = schema.GroupKind{Group: "source.toolkit.fluxcd.io", Kind: "HelmRepository"}

// isStatic reports whether an object has no status by design, although others of its kind do.
func isStatic(o *object.Object) bool {
	return o.Ref().GroupKind() == helmRepository && text(o.ToUnstructured(), "spec", "type") == "oci"
}

// reportsStatus reports whether an object is a custom resource with the status subresource. Without that, each
// write of the status raises the generation, so no condition is ever of the present one.
func reportsStatus(apis *cluster.APIs, o *object.Object) bool {
	return graph.IsCustom(o.Ref().Group) && apis.HasStatus(o.GroupVersionKind()) && !isStatic(o)
}

type customStatus struct {
	Conditions []customCondition `json:"conditions"`
}

type customCondition struct {
	Type               string `json:"type"`
	ObservedGeneration int64  `json:"observedGeneration"`
}

func conditionsOf(o *object.Object) []customCondition {
	var custom struct {
		Status customStatus `json:"status"`
	}
	_ = o.Decode(&custom) // Conditions of another shape say nothing of a generation.
	return custom.Status.Conditions
}

func isReadyCondition(c customCondition) bool { return c.Type == "Ready" }

// judgeGeneration goes by the Ready condition, or else by the newest one. A condition may name no generation.
func judgeGeneration(o *object.Object) Result {
	conditions := conditionsOf(o)
	if at := slices.IndexFunc(conditions, isReadyCondition); at >= 0 {
		conditions = conditions[at : at+1]
	}
	var observed int64
	for _, c := range conditions {
		observed = max(observed, c.ObservedGeneration)
	}
	if observed > 0 && observed < o.Generation {
		return unready(o.Ref(), "waits for its controller: its status is of generation %d, not %d", observed, o.Generation)
	}
	return ready
}

// refineCustom judges a custom resource that kstatus calls ready for want of anything that says otherwise.
func refineCustom(ctx context.Context, view *cluster.View, o *object.Object) (Result, error) {
	if result := judgeGeneration(o); !result.Ready || slices.ContainsFunc(conditionsOf(o), isReadyCondition) {
		return result, nil
	}
	cell, err := view.Cell(ctx, o, "Ready")
	if err != nil {
		return unready(o.Ref(), "cannot be judged"), err
	}
	return judgeColumn(o, cell), nil
}

// judgeColumn goes by the Ready column of an object that has no Ready condition.
func judgeColumn(o *object.Object, cell cluster.Cell) Result {
	status, _ := o.ToUnstructured().Object["status"].(map[string]any)
	// A count, such as that of ready replicas, is left out while it is zero.
	isCount := cell.Type == "integer" || cell.Type == "number"
	switch {
	case cell.Type == "", isCount && len(status) > 0:
	case cell.Text == "":
		return unready(o.Ref(), "waits for its controller, which has not reported whether it is ready")
	case strings.EqualFold(cell.Text, string(metav1.ConditionFalse)), strings.EqualFold(cell.Text, string(metav1.ConditionUnknown)):
		return unready(o.Ref(), "is not ready: its Ready column says %s", cell.Text)
	}
	return ready
}
