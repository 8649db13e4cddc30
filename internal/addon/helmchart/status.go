package helmchart

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	helmv1 "github.com/keelson-dev/keelson/api/helm/v1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/object"
)

var spelledByK3s = map[string]string{reasonUnsupportedVersion: "Unsupported version", addon.ReasonJobFailed: "Job failed"}

// Report implements addon.Frontend. It uses only the fields that k3s's own CRD keeps.
func (f *Frontend) Report(o *object.Object, unit *addon.Unit, outcome addon.Outcome) (addon.Report, error) {
	chart, err := decode(o)
	if chart == nil {
		return addon.Report{}, err
	}
	ready := helmv1.HelmChartCondition{Type: helmv1.HelmChartReady, Status: corev1.ConditionFalse, Reason: string(outcome.Shown()), Message: outcome.Message}
	if outcome.Ready {
		ready.Status = corev1.ConditionTrue
	}
	status := helmv1.HelmChartStatus{Conditions: []helmv1.HelmChartCondition{ready, {Type: helmv1.HelmChartFailed, Status: corev1.ConditionFalse}}}
	var events []addon.Event
	raise := func(condition helmv1.HelmChartCondition, eventReason string) {
		if !slices.Contains(chart.Status.Conditions, condition) {
			events = append(events, addon.Event{Warning: true, Reason: eventReason, Message: condition.Message})
		}
	}
	if outcome.State == addon.Failed {
		reason := cmp.Or(outcome.Reason, "ReleaseFailed")
		failed := helmv1.HelmChartCondition{Type: helmv1.HelmChartFailed, Status: corev1.ConditionTrue, Reason: reason, Message: outcome.Message}
		failed.Reason = cmp.Or(spelledByK3s[reason], reason)
		status.Conditions[1] = failed
		raise(failed, reason)
	}
	if release := outcome.Release; release != nil && release.Job != nil {
		status.JobName = release.Job.Name
		status.Conditions = append(status.Conditions, helmv1.HelmChartCondition{
			Type: helmv1.HelmChartJobCreated, Status: corev1.ConditionTrue, Reason: "Job created",
			Message: "Applying HelmChart using Job " + release.Job.Ref().Key(),
		})
	} else if content := unit.Release(); content != nil && content.Jobs.Wanted {
		status.Conditions = append(status.Conditions, helmv1.HelmChartCondition{Type: helmv1.HelmChartJobCreated, Status: corev1.ConditionFalse})
	}
	if len(outcome.Warnings) > 0 {
		warning := helmv1.HelmChartCondition{Type: helmv1.HelmChartWarning, Status: corev1.ConditionTrue, Reason: "Warning", Message: strings.Join(outcome.Warnings, "; ")}
		status.Conditions = append(status.Conditions, warning)
		raise(warning, warning.Reason)
	}
	return addon.Report{Status: status, Events: events}, nil
}
