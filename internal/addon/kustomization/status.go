package kustomization

import (
	"cmp"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/object"
)

// Report implements addon.Frontend.
func (f *Frontend) Report(o *object.Object, unit *addon.Unit, outcome addon.Outcome) (addon.Report, error) {
	var ks kustomizev1.Kustomization
	m, built := unit.Memo.(*memo)
	if err := o.Decode(&ks); err != nil || !built || ks.Spec.Suspend {
		return addon.Report{}, err
	}
	status := *ks.Status.DeepCopy()
	status.LastHandledReconcileAt = cmp.Or(o.Annotations[fluxmeta.ReconcileRequestAnnotation], status.LastHandledReconcileAt)
	status.LastAttemptedRevision = cmp.Or(m.revision, status.LastAttemptedRevision)
	pass := flux.SetPass{
		Built: m.current && m.content.err == nil && !m.broken, Revision: m.revision, NewRevision: status.LastAttemptedRevision != ks.Status.LastAttemptedRevision,
		Wait: ks.Spec.Wait, HasChecks: len(ks.Spec.HealthChecks) > 0, Timeout: ks.GetTimeout(),
	}
	if m.content != nil {
		pass.Objects = m.content.objects
	}
	status.Inventory = flux.NextInventory(outcome, status.Inventory, pass.Objects)
	conditions, ready, settled := pass.Report(o, status.Conditions, outcome)
	if ready.Status == metav1.ConditionTrue {
		status.ObservedGeneration, status.LastAppliedRevision, status.LastAppliedOriginRevision = o.Generation, m.revision, m.origin
	} else if settled && ready.Reason == fluxmeta.InvalidCELExpressionReason {
		status.ObservedGeneration = o.Generation
	}
	if m.current && m.content.digest != "" && ready.Status != metav1.ConditionUnknown && ready.Reason != fluxmeta.DependencyNotReadyReason {
		record(&status.History, m, ready.Reason)
	}
	status.Conditions = conditions.List
	return addon.Report{Status: status, Events: conditions.Events}, nil
}

// record adds to the history only what is news, since a pass that changes nothing writes nothing.
func record(history *fluxmeta.History, m *memo, reason string) {
	if last := history.Latest(); last != nil && last.Digest == m.content.digest && last.LastReconciledStatus == reason && last.Metadata["revision"] == m.revision {
		return
	}
	metadata := map[string]string{"revision": m.revision}
	if m.origin != "" {
		metadata["originRevision"] = m.origin
	}
	history.Upsert(m.content.digest, time.Now(), time.Since(m.began).Round(time.Millisecond), reason, metadata)
}
