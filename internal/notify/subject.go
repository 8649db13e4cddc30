package notify

import (
	"cmp"
	"maps"
	"strconv"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	eventv1 "github.com/fluxcd/pkg/apis/event/v1beta1"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fluxapi "github.com/keelson-dev/keelson/api/flux"
	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/explain"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// How long trouble must last to cause an event.
const (
	// errorDelay lets the first retry mend an error.
	errorDelay = time.Second
	// unhealthyDelay is for pods that do not run, and for a wait that nothing in sight will end.
	unhealthyDelay = 15 * time.Second
	// slowDelay is for what often ends by itself within minutes, as when an autoscaler adds a node.
	slowDelay = 3 * time.Minute
)

// stored is what events take from an add-on's object, so that they agree with what kubectl shows.
type stored struct {
	*object.Object
	state addon.State
	// ready is the condition, or empty.
	ready metav1.Condition
	// revision is the last that was attempted, and content identifies what a Flux object has installed.
	revision, content string
	metadata          map[string]string
	// source is that of a Kustomization.
	source object.Ref
	// isFlux says that the revision is known only from the status.
	isFlux bool
}

func readStored(o *object.Object) stored {
	var fields struct {
		Spec struct {
			Type      string                                 `json:"type"`
			Revision  string                                 `json:"revision"`
			SourceRef fluxmeta.NamespacedObjectKindReference `json:"sourceRef"`
		} `json:"spec"`
		Status struct {
			Artifact                    fluxmeta.Artifact `json:"artifact"`
			LastAttemptedRevision       string            `json:"lastAttemptedRevision"`
			LastAttemptedRevisionDigest string            `json:"lastAttemptedRevisionDigest"`
			// Of a Kustomization's History this reads the digests.
			History []helmv2.Snapshot `json:"history"`
		} `json:"status"`
	}
	_ = o.Decode(&fields) // A field of another shape is left empty.
	spec, status := fields.Spec, fields.Status
	s := stored{Object: o, revision: cmp.Or(status.Artifact.Revision, status.LastAttemptedRevision, spec.Revision), metadata: map[string]string{}}
	s.state, _, _ = addon.StoredState(o)
	if ready := meta.FindStatusCondition(addon.ConditionsOf(o), fluxmeta.ReadyCondition); ready != nil {
		s.ready = *ready
	}
	switch kind := o.Ref().GroupKind(); {
	case kind == fluxapi.Kustomization.GroupKind():
		s.source = object.Ref{Group: sourcev1.GroupVersion.Group, Kind: spec.SourceRef.Kind, Namespace: cmp.Or(spec.SourceRef.Namespace, o.Namespace), Name: spec.SourceRef.Name}
		s.isFlux = true
	case kind == fluxapi.HelmRelease.GroupKind():
		s.isFlux, s.metadata["oci-digest"] = true, status.LastAttemptedRevisionDigest
	case kind.Group == sourcev1.GroupVersion.Group:
		s.isFlux, s.content = spec.Type != sourcev1.HelmRepositoryTypeOCI, s.revision // That type has no status.
	}
	if len(status.History) > 0 {
		latest := status.History[0]
		if s.source != (object.Ref{}) {
			s.content = latest.Digest
		} else {
			s.content = strconv.Itoa(latest.Version)
		}
		if s.state == addon.Ready {
			s.metadata["app-version"] = latest.AppVersion
		}
	}
	return s
}

// subject is an add-on in one snapshot.
type subject struct {
	engine.Row
	stored  stored
	cluster *explain.Cluster
}

// shortDigest identifies values in few bytes, since the state has several such for each add-on.
func shortDigest(values ...any) string {
	return strings.TrimPrefix(object.Digest(values...), "sha256:")[:12]
}

// facts takes the time from which on the add-on's events were to be sent.
func (s subject) facts(since time.Time) facts {
	f := facts{attempt: shortDigest(s.stored.Generation, s.stored.revision)}
	switch own := s.cluster.Root(s.Ref) == s.Ref && !s.cluster.SharesSourceFailure(s.Ref); {
	case s.State == addon.Suspended:
		return f
	case s.cluster.Standing(s.Ref).Ready:
		if s.stored.state == addon.Ready || !s.stored.isFlux {
			f.verdict, f.content = working, s.content()
			ready := cmp.Or(s.stored.ready.LastTransitionTime.Time, s.stored.Reported, s.stored.CreationTimestamp.Time)
			f.old = s.stored.state != addon.Failed && (s.stored.state == addon.Ready || s.stored.ready.Type == "") && ready.Before(since.Truncate(time.Second))
		}
	case own:
		if f.delay = s.delay(); f.delay > 0 {
			f.verdict, f.unhealthy = failing, s.Cause.KeepsPodsDown()
		} else if s.State == addon.Progressing && (s.Release != nil || s.Set != nil) {
			f.verdict = progressing
		}
	}
	if s.stored.source != (object.Ref{}) && s.stored.revision != "" {
		f.commit = shortDigest(s.stored.revision)
		switch {
		case f.verdict == failing:
		case s.stored.state == addon.Ready && s.ReadyByAPI:
			f.commitVerdict = working
		case s.stored.ready.Reason == fluxmeta.HealthCheckFailedReason && !s.ReadyByAPI:
			f.commitVerdict = failing
		}
	}
	return f
}

func (s subject) content() string {
	switch {
	case s.stored.isFlux:
		return shortDigest(s.stored.content)
	case s.Release != nil && s.Release.Record != nil:
		return shortDigest(s.Release.Record.Number)
	case s.Set != nil:
		return shortDigest(s.Set.Applied)
	}
	return shortDigest(s.stored.Generation)
}

// delay returns how long the trouble of an add-on that has its own cause must last to be a failure, or 0 if it has none.
func (s subject) delay() time.Duration {
	switch account := s.cluster.Standing(s.Ref); fault.CauseType(account.Cause) {
	case fault.Suspended, fault.RolledBack, fault.Held, fault.AwaitingApproval:
		return 0
	case fault.Unschedulable, fault.Webhook, fault.APIService, fault.Finalizer:
		if !s.Stalled && s.stored.ready.Reason != fluxmeta.HealthCheckFailedReason {
			return slowDelay
		}
	}
	switch {
	case s.State == addon.Failed || s.Stalled:
		return errorDelay
	case s.InTrouble(), s.stored.state == addon.Failed, (s.State == addon.Waiting || (s.State == addon.Progressing && !s.Applied)) && s.cluster.NeedsAttention(s.Ref):
		return unhealthyDelay
	}
	return 0
}

// event fills in what the add-on itself says.
func (s subject) event(n dueEvent, now time.Time) *event {
	o := s.stored
	e := &event{
		Type: n.kind, CommitStatus: n.commitStatus, Time: now, Revision: o.revision, Metadata: maps.Clone(o.metadata), Annotations: eventAnnotations(o.Object),
		Object: corev1.ObjectReference{APIVersion: o.APIVersion, Kind: o.Kind, Namespace: o.Namespace, Name: o.Name, UID: o.UID},
	}
	if e.Revision == "" && s.Ready && s.Release != nil && s.Release.Record != nil {
		e.Revision = s.Release.Record.ChartVersion
	}
	switch n.kind {
	case keelsonv1.EventFailed:
		account := s.cluster.Account(s.Ref)
		e.Reason, e.Message, e.Next = cmp.Or(s.Reason, account.Cause), account.Message, account.Next
		if o.isFlux && o.state == addon.Failed {
			e.Reason = o.ready.Reason
			if s.State != addon.Failed {
				e.Message = o.ready.Message // It may tell of a timeout, of which the outcome knows nothing.
			}
		} else if o.isFlux && s.Applied {
			e.Reason = fluxmeta.HealthCheckFailedReason
		}
	case keelsonv1.EventDriftCorrected:
		e.Reason = addon.ReasonDriftCorrected
	default:
		e.Reason, e.Message = string(addon.Ready), cmp.Or(s.Message, "ready")
		if o.isFlux {
			e.Reason, e.Message = o.ready.Reason, o.ready.Message
		}
		if n.kind == keelsonv1.EventReady && o.isFlux && s.Ref.Group == sourcev1.GroupVersion.Group {
			e.Reason = "NewArtifact"
		}
	}
	return e
}

// eventAnnotations returns the annotations that Flux adds to events, without what a set has put there from a Secret.
func eventAnnotations(o *object.Object) map[string]string {
	found := map[string]string{}
	for key, value := range o.Annotations {
		if strings.HasPrefix(key, eventv1.Group+"/") {
			found[key] = new(addon.Unit).KnownSecrets(o).Redact(value)
		}
	}
	return found
}

// originOf returns the commit that a source's artifact was made from, if that artifact is of the revision.
func originOf(source *object.Object, revision string) string {
	var stored struct {
		Status struct {
			Artifact fluxmeta.Artifact `json:"artifact"`
		} `json:"status"`
	}
	if source == nil || source.Decode(&stored) != nil || stored.Status.Artifact.Revision != revision {
		return ""
	}
	return stored.Status.Artifact.Metadata["org.opencontainers.image.revision"]
}
