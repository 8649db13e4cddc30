package reconcile

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/engine/registry"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
)

const (
	// statusDelay is how long a transient state must last to be written. Most end sooner.
	statusDelay = 500 * time.Millisecond
	// statusTimeout bounds a status write, which goes on when the engine stops.
	statusTimeout = 5 * time.Second
)

// publisher writes an add-on's status, and only when it has changed.
type publisher struct {
	// pending is an outcome that is held back, and since is when the first such one was.
	pending *Context
	since   time.Time
	// checking is set if a later reconcile has put that outcome in doubt.
	checking bool
	// sent and stored are the digests of the last status written, and of what the server kept of it.
	sent, stored string
	backoff      Backoff
	timer        timer
}

func (rc *Context) publish() {
	rc.advanceTiming()
	rc.publisher.checking = rc.Out.State == addon.Checking
	if rc.Observing || rc.Stored == nil {
		return
	}
	if rc.Out.State != addon.Checking && rc.Out.State != addon.Ignored && rc.Object == rc.Stored && !rc.Deleting() && rc.awaitOriginals() != nil {
		rc.WakeAt(rc.Now.Add(registry.QuietAfter))
		return
	}
	rc.sendEvents(rc.Ctx, rc.Stored, rc.events)
	if rc.Out.State == addon.Checking || rc.Object != rc.Stored || rc.Out.State == addon.Ignored {
		return
	}
	// Commands end on a status that says ready or stalled, so neither is kept once it is untrue.
	state, _ := addon.RecordedState(rc.Stored)
	final := state == addon.Ready || (addon.RecordedStall(rc.Stored) && !rc.Out.Stalled)
	if rc.Out.State.Transient() && !final {
		if rc.publisher.pending == nil {
			rc.publisher.since = rc.Now
		}
		if due := rc.publisher.since.Add(statusDelay); time.Now().Before(due) {
			rc.publisher.pending = rc
			rc.WakeAt(due)
			return
		}
	}
	rc.publisher.pending = nil
	if err := rc.Attempt(&rc.publisher.backoff, func() error { return rc.Store(rc.Ctx, rc.Out) }); err != nil {
		rc.Engine.Log.Warn("cannot write the status", "addon", rc.Ref.ID(), "error", rc.OneLine(err.Error()))
	}
}

// Flush writes the outcome that was held back. No reconcile may be running.
func (s *State) Flush(ctx context.Context) {
	if rc := s.publisher.pending; rc != nil && !s.publisher.checking {
		_ = rc.Store(ctx, rc.Out) // The next run writes the status anyway.
	}
}

// Store writes what the front end makes of an outcome.
func (rc *Context) Store(ctx context.Context, outcome addon.Outcome) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), statusTimeout)
	defer cancel()
	var report addon.Report
	err := fault.Survive(func() (err error) {
		report, err = rc.Frontend.Report(rc.Stored, rc.Unit, outcome)
		return err
	})
	switch {
	case err != nil && rc.BuildErr == nil:
		return err
	case err != nil: // An object that cannot be decoded must not go on saying that it is ready.
		report = outcome.ConditionsOnly(rc.Stored)
	case outcome.Set != nil && outcome.Set.Files != "":
		report.Annotations = labels.Merge(labels.Set{manifest.RecordAnnotation: outcome.Set.Files}, report.Annotations)
	}
	if report.Status != nil {
		report.Annotations = labels.Merge(labels.Set{addon.AnnotationCause: rc.causeToRecord(outcome).Annotation()}, report.Annotations)
	}
	retry := rc.Stored.Annotations[keelsonv1.AnnotationRetry]
	err = rc.storeOwn(ctx, report)
	if err == nil && retry != rc.Stored.Annotations[addon.AnnotationRetried] && !rc.Deleting() {
		_, err = rc.Engine.Cluster.PatchMetadata(ctx, rc.Ref, metav1.ObjectMeta{UID: rc.Stored.UID, Annotations: map[string]string{addon.AnnotationRetried: retry}})
	}
	return errors.Join(err, rc.storeStatusObjects(ctx, report.StatusObjects))
}

// storeOwn makes two writes, and a command may read the object between them. The annotations go first, so
// that a status has its cause. The record of a failure outlasts its status, since only it tells which
// inputs that status is of.
func (rc *Context) storeOwn(ctx context.Context, report addon.Report) error {
	first, second := rc.storeAnnotations, rc.storeStatus
	if addon.RecordedCause(rc.Stored.Annotations, "").Failed != (addon.Inputs{}) {
		first, second = second, first
	}
	err := first(ctx, report)
	if err == nil {
		err = second(ctx, report)
	}
	// The change behind a conflict starts another reconcile.
	if apierrors.IsConflict(err) && report.SharedStatus || apierrors.IsNotFound(err) && rc.Deleting() {
		return nil
	}
	return err
}

func (rc *Context) storeAnnotations(ctx context.Context, report addon.Report) error {
	changes := metav1.ObjectMeta{UID: rc.Stored.UID, Annotations: Changed(rc.Stored.Annotations, report.Annotations)}
	if len(changes.Annotations) == 0 {
		return nil
	}
	if report.SharedStatus {
		changes.ResourceVersion = rc.Stored.ResourceVersion
	}
	written, err := rc.Engine.Cluster.PatchMetadata(ctx, rc.Ref, changes)
	if err == nil {
		rc.keepWritten(written)
	}
	return err
}

func (rc *Context) storeStatus(ctx context.Context, report addon.Report) error {
	if report.Status == nil {
		return nil
	}
	wanted, have := digestOfJSON(report.Status), statusDigest(rc.Stored)
	// Another tool's CRD drops the fields that it does not know, so they never compare equal.
	if wanted == have || (wanted == rc.publisher.sent && have == rc.publisher.stored) {
		return nil
	}
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value any    `json:"value"`
	}
	patch := []operation{{"test", "/metadata/uid", rc.Stored.UID}, {"add", "/status", rc.withTiming(report.Status)}}
	if report.SharedStatus {
		patch = append(patch, operation{"replace", "/metadata/resourceVersion", rc.Stored.ResourceVersion})
	}
	written, err := rc.Engine.Cluster.Patch(ctx, rc.Ref, types.JSONPatchType, patch, "status")
	if err != nil {
		return err
	}
	rc.publisher.sent, rc.publisher.stored = wanted, statusDigest(written)
	rc.keepWritten(written)
	rc.sendEvents(ctx, written, report.Events)
	return nil
}

// keepWritten lets the next write start from this one, unless the spec has changed meanwhile.
func (rc *Context) keepWritten(written *object.Object) {
	if written.Generation != rc.Stored.Generation {
		return
	}
	if rc.Object == rc.Stored {
		rc.Object = written
	}
	rc.Stored = written
}

// digestOfJSON identifies a status, less its timing.
func digestOfJSON(value any) string {
	var plain any
	data, _ := json.Marshal(value) // A failure shows when the status is sent.
	_ = json.Unmarshal(data, &plain)
	object.DropNulls(plain) // As the server does. Go writes a time that is not set as null.
	dropTiming(plain)
	return object.Digest(plain)
}

func statusDigest(o *object.Object) string {
	var stored struct {
		Status json.RawMessage `json:"status"`
	}
	_ = o.Decode(&stored) // Any JSON fits.
	return digestOfJSON(stored.Status)
}

// Changed returns the wanted entries that differ from those present; "" stands for absent.
func Changed(have, want map[string]string) map[string]string {
	changes := map[string]string{}
	for key, value := range want {
		if have[key] != value {
			changes[key] = value
		}
	}
	return changes
}
