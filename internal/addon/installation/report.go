package installation

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	operatorv1 "github.com/keelson-dev/keelson/api/operator/v1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/object"
)

var statusKind = operatorv1.SchemeGroupVersion.WithKind(operatorv1.TigeraStatusKind)

// A verdict names the one condition of a TigeraStatus that is true.
type verdict struct {
	condition operatorv1.StatusConditionType
	reason    operatorv1.TigeraStatusReason
	message   string
}

var available = verdict{operatorv1.ComponentAvailable, operatorv1.AllObjectsAvailable, "All objects available"}

// buildFailures are the reasons that Build gives to its errors.
var buildFailures = []operatorv1.TigeraStatusReason{
	operatorv1.InvalidConfigurationError, operatorv1.CertificateError, operatorv1.ResourceReadError, operatorv1.ResourceNotFound,
}

// Report gives the Installation's status, and the TigeraStatuses "calico", "ippools" and "tiers".
func (*Frontend) Report(o *object.Object, unit *addon.Unit, outcome addon.Outcome) (addon.Report, error) {
	var report addon.Report
	found, _ := unit.Memo.(*memo)
	overall, status := judge(outcome), statusOf(o)
	status.Conditions = conditionsOf(o, status.Conditions, overall, outcome)
	if found == nil {
		report.Status = status
		return report, nil
	}

	if computed := found.computed; computed != nil {
		status.Computed = &computed.Spec
		if overall == available {
			status.Variant, status.CalicoVersion, status.ImageSet = computed.Spec.Variant, computed.Version, computed.ImageSet
			status.MTU = ptr.Deref(computed.Spec.CalicoNetwork.MTU, 0)
		}
	}
	report.Status = status
	report.StatusObjects = []addon.StatusObject{mirror("calico", overall, o.Generation), mirror("ippools", judgePools(found, outcome, overall), o.Generation)}
	tiers := mirror("tiers", judgeMembers(outcome, "Tier", "NetworkPolicy", "GlobalNetworkPolicy"), o.Generation)
	if !found.hasTier {
		tiers.Status = nil
	}
	report.StatusObjects = append(report.StatusObjects, tiers)
	for _, line := range found.issued {
		report.Events = append(report.Events, addon.Event{Reason: "CertificateIssued", Message: line})
	}
	var err error
	report.Annotations, err = inventoryAnnotation(outcome)
	return report, err
}

func inventoryAnnotation(outcome addon.Outcome) (map[string]string, error) {
	if outcome.Set == nil {
		return nil, nil
	}
	return addon.AnnotateInventory(outcome.Set.Inventory)
}

func judge(outcome addon.Outcome) verdict {
	var failing, unready []string
	for _, m := range ptr.Deref(outcome.Set, addon.SetOutcome{}).Members {
		if m.PodFailure {
			failing = append(failing, m.Message)
		} else if m.State == addon.Progressing && object.PodSpecPath(m.Ref.GroupKind()) != nil {
			unready = append(unready, m.Message)
		}
	}
	reason := operatorv1.TigeraStatusReason(outcome.Reason)
	switch {
	case outcome.Ready:
		return available
	case slices.Contains(buildFailures, reason):
		return verdict{operatorv1.ComponentDegraded, reason, outcome.Message}
	case outcome.State == addon.Failed:
		return verdict{operatorv1.ComponentDegraded, operatorv1.ResourceUpdateError, outcome.Message}
	case len(failing) > 0:
		return verdict{operatorv1.ComponentDegraded, operatorv1.PodFailure, strings.Join(failing, "\n")}
	}
	return verdict{operatorv1.ComponentProgressing, operatorv1.ResourceNotReady, cmp.Or(strings.Join(unready, "\n"), outcome.Message)}
}

func judgePools(found *memo, outcome addon.Outcome, overall verdict) verdict {
	aboutPools := func(err *field.Error) bool { return strings.HasPrefix(err.Field, "spec.calicoNetwork.ipPools") }
	if slices.ContainsFunc(found.refusals, aboutPools) {
		return overall
	}
	return judgeMembers(outcome, "IPPool")
}

// judgeMembers goes by the Installation's objects of some kinds.
func judgeMembers(outcome addon.Outcome, kinds ...string) verdict {
	if outcome.Set == nil || len(outcome.Set.Members) == 0 {
		return verdict{operatorv1.ComponentProgressing, operatorv1.ResourceNotReady, "waits for the Installation; see TigeraStatus calico"}
	}
	for _, m := range outcome.Set.Members {
		switch {
		case !slices.Contains(kinds, m.Ref.Kind) || m.Ready:
		case m.State == addon.Failed:
			return verdict{operatorv1.ComponentDegraded, operatorv1.ResourceUpdateError, m.Message}
		default:
			return verdict{operatorv1.ComponentProgressing, operatorv1.ResourceNotReady, m.Ref.String() + " " + m.Message}
		}
	}
	return available
}

// set writes the three conditions. The first is named differently on an Installation.
func (v verdict) set(conditions *[]metav1.Condition, first operatorv1.StatusConditionType, generation int64) {
	for _, kind := range []operatorv1.StatusConditionType{operatorv1.ComponentAvailable, operatorv1.ComponentProgressing, operatorv1.ComponentDegraded} {
		condition := metav1.Condition{Type: string(kind), Status: metav1.ConditionFalse, Reason: string(operatorv1.Unknown), ObservedGeneration: generation}
		// Tools that know only Ready should find the cause there too.
		if kind == v.condition || v == available || (kind == operatorv1.ComponentAvailable && first == operatorv1.ComponentReady) {
			condition.Reason, condition.Message = string(v.reason), v.message
		}
		if kind == v.condition {
			condition.Status = metav1.ConditionTrue
		}
		if kind == operatorv1.ComponentAvailable {
			condition.Type = string(first)
		}
		meta.SetStatusCondition(conditions, condition)
	}
}

func conditionsOf(o *object.Object, conditions []metav1.Condition, overall verdict, outcome addon.Outcome) []metav1.Condition {
	overall.set(&conditions, operatorv1.ComponentReady, o.Generation)
	while := func(holds bool, kind, reason, message string) {
		if holds {
			meta.SetStatusCondition(&conditions, metav1.Condition{
				Type: kind, Status: metav1.ConditionTrue, Reason: reason, Message: message, ObservedGeneration: o.Generation,
			})
		} else {
			meta.RemoveStatusCondition(&conditions, kind)
		}
	}
	while(outcome.Stalled, "Stalled", string(overall.reason), outcome.Message)
	while(len(outcome.Warnings) > 0, "Warning", "Warning", strings.Join(outcome.Warnings, "; "))
	return conditions
}

func mirror(name string, v verdict, generation int64) addon.StatusObject {
	u := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{}}}
	u.SetGroupVersionKind(statusKind)
	u.SetName(name)
	return addon.StatusObject{Object: object.FromUnstructured(u), Status: func(stored *object.Object) any {
		conditions := statusOf(stored).Conditions
		v.set(&conditions, operatorv1.ComponentAvailable, generation)
		var status operatorv1.TigeraStatusStatus
		for _, c := range conditions {
			status.Conditions = append(status.Conditions, operatorv1.TigeraStatusCondition{
				Type: operatorv1.StatusConditionType(c.Type), Status: c.Status, LastTransitionTime: c.LastTransitionTime,
				Reason: operatorv1.TigeraStatusReason(c.Reason), Message: c.Message, ObservedGeneration: c.ObservedGeneration,
			})
		}
		return status
	}}
}
