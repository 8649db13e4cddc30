package health

import (
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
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
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(withConventionalStatus(o).Object, &custom) // The types fit.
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
		return unready(o.Ref(), "has a Ready column that cannot be read"), err
	}
	return judgeColumn(o, cell), nil
}

var (
	fraction = regexp.MustCompile(`^(\d+) ?/ ?(\d+)$`)
	// negative matches the words by which a Ready column says no. Any other word may be a kind's own for yes.
	negative = regexp.MustCompile(`(?i)^(false|no|unknown|(not|un)[ _-]?(ready|healthy|available)|pending|progressing|degraded|failed|error)$`)
)

// judgeColumn goes by the Ready column of an object that has no Ready condition.
func judgeColumn(o *object.Object, cell cluster.Cell) Result {
	fields, says := o.ToUnstructured().Object, strings.TrimSpace(cell.Text)
	status, _ := fields["status"].(map[string]any)
	replicas, _, _ := unstructured.NestedInt64(fields, "spec", "replicas")
	// A count, such as that of ready replicas, is left out while it is zero.
	if says == "" && len(status) > 0 && (cell.Type == "integer" || cell.Type == "number") {
		says = "0"
	}
	switch {
	case cell.Type == "":
	case says == "":
		return unready(o.Ref(), "waits for its controller, which has not reported whether it is ready")
	case replicas > 0 && (says == "0" || says == "0/0"): // Without replicas to go by, it may be scaled to zero.
		return unready(o.Ref(), "has 0 of %d ready", replicas)
	case negative.MatchString(says), fallsShort(says):
		return unready(o.Ref(), "is not ready: its Ready column says %s", says)
	}
	return ready
}

// fallsShort reports whether a text is a fraction such as 2/3, and less than one.
func fallsShort(says string) bool {
	match := fraction.FindStringSubmatch(says)
	if match == nil {
		return false
	}
	have, _ := strconv.Atoi(match[1]) // Both are digits.
	wanted, _ := strconv.Atoi(match[2])
	return have < wanted
}
