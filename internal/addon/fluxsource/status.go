package fluxsource

import (
	"cmp"
	"fmt"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/object"
)

// status holds the fields that the kinds share.
type status struct {
	ObservedGeneration     int64              `json:"observedGeneration,omitempty"`
	Conditions             []metav1.Condition `json:"conditions,omitempty"`
	Artifact               *fluxmeta.Artifact `json:"artifact,omitempty"`
	LastHandledReconcileAt string             `json:"lastHandledReconcileAt,omitempty"`

	IncludedArtifacts []*fluxmeta.Artifact            `json:"includedArtifacts,omitempty"`
	ObservedInclude   []sourcev1.GitRepositoryInclude `json:"observedInclude,omitempty"`
}

// Report implements addon.Frontend.
func (f *Frontend) Report(o *object.Object, unit *addon.Unit, outcome addon.Outcome) (addon.Report, error) {
	var stored common
	remembered, built := unit.Memo.(*memory)
	switch err := o.Decode(&stored); {
	case err != nil || !built || unit.Gate.Suspended || o.Deleting():
		return addon.Report{}, err
	case stored.Spec.Type == sourcev1.HelmRepositoryTypeOCI && outcome.Ready && len(outcome.Warnings) == 0:
		return addon.Report{Status: status{}}, nil // To Flux it is plain data.
	}
	next := status{ObservedGeneration: o.Generation, LastHandledReconcileAt: o.Annotations[fluxmeta.ReconcileRequestAnnotation]}
	conditions, message := flux.NewConditions(stored.Status.Conditions, o.Generation), ""
	if remembered.artifact != nil {
		next.Artifact, message = remembered.artifact.DeepCopy(), fmt.Sprintf("stored artifact for revision '%s'", remembered.artifact.Revision)
		next.Artifact.LastUpdateTime = metav1.Now()
		if sameArtifact(stored.Status.Artifact, next.Artifact) {
			next.Artifact.LastUpdateTime = stored.Status.Artifact.LastUpdateTime
		} else {
			conditions.Events = append(conditions.Events, addon.Event{Reason: "NewArtifact", Message: message})
		}
		for _, included := range remembered.included {
			described := *included
			described.LastUpdateTime = next.Artifact.LastUpdateTime
			next.IncludedArtifacts, next.ObservedInclude = append(next.IncludedArtifacts, &described), stored.Spec.Include
		}
	}
	if remembered.outage != nil && outcome.Ready { // Flux's conditions tell of the server, whatever the cache has.
		outcome.Status = addon.Status{State: addon.Failed, Message: remembered.outage.Error()}
		next.Artifact.Metadata = labels.Merge(next.Artifact.Metadata, labels.Set{metadataOutage: "true"})
	} else if next.Artifact != nil {
		delete(next.Artifact.Metadata, metadataOutage)
	}
	reason := cmp.Or(outcome.Reason, f.kind.FailureReason)
	if outcome.Ready {
		conditions.Set(fluxmeta.ReadyCondition, metav1.ConditionTrue, fluxmeta.SucceededReason, message)
	} else {
		conditions.Set(fluxmeta.ReadyCondition, metav1.ConditionFalse, reason, outcome.Message)
		conditions.Announce(fluxmeta.ReadyCondition, metav1.ConditionFalse)
	}
	unverified := reason == sourcev1.VerificationError
	conditions.Raise(sourcev1.ArtifactInStorageCondition, next.Artifact != nil, fluxmeta.SucceededReason, message)
	conditions.Raise(sourcev1.FetchFailedCondition, !outcome.Ready && !unverified, reason, outcome.Message)
	conditions.Remove(sourcev1.ArtifactOutdatedCondition, sourcev1.BuildFailedCondition, sourcev1.StorageOperationFailedCondition)
	conditions.Raise(sourcev1.IncludeUnavailableCondition, len(stored.Spec.Include) > 0 && reason == flux.ReasonSourceNotReady, reason, outcome.Message)
	if unverified {
		conditions.Set(sourcev1.SourceVerifiedCondition, metav1.ConditionFalse, reason, outcome.Message)
	} else {
		conditions.Raise(sourcev1.SourceVerifiedCondition, stored.Spec.Verify != nil && next.Artifact != nil, fluxmeta.SucceededReason, "verified the signature of the "+message)
	}
	conditions.Summarize(outcome, reason)
	next.Conditions = conditions.List
	return addon.Report{Status: next, Events: conditions.Events}, nil
}
