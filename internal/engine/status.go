package engine

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

const (
	// statusDelay is how long a passing state must last to be written. Most end sooner.
	statusDelay = 500 * time.Millisecond
	// statusTimeout bounds a status write, which goes on when the engine stops.
	statusTimeout = 5 * time.Second
)

// publisher writes an add-on's status, and only when it has changed.
type publisher struct {
	// pending is an outcome that is held back, and since is when the first such one was.
	pending *pass
	since   time.Time
	// sent and stored are the digests of the last status written, and of what the server kept of it.
	sent, stored string
	backoff      backoff
}

func (p *pass) publish() {
	if p.observing || p.stored == nil {
		return
	}
	if p.out.State != addon.Checking && p.out.State != addon.Ignored && p.object == p.stored && !p.deleting() && p.awaitRivals() != nil {
		p.wakeAt(p.now.Add(quietAfter))
		return
	}
	p.sendEvents(p.ctx, p.stored, p.events)
	if p.out.State == addon.Checking || p.object != p.stored || p.out.State == addon.Ignored {
		return
	}
	// A status that says ready is never left standing once that is untrue.
	if state, _ := addon.RecordedState(p.stored); p.out.State.Transient() && state != addon.Ready {
		if p.publisher.pending == nil {
			p.publisher.since = p.now
		}
		if due := p.publisher.since.Add(statusDelay); time.Now().Before(due) {
			p.publisher.pending = p
			p.wakeAt(due)
			return
		}
	}
	p.publisher.pending = nil
	if err := p.attempt(&p.publisher.backoff, func() error { return p.store(p.ctx, p.unit, p.out) }); err != nil {
		p.engine.options.Log.Warn("cannot write the status", "addon", p.ref.ID(), "error", p.oneLine(err.Error()))
	}
}

// flush writes the outcome that was held back.
func (r *runner) flush(ctx context.Context) {
	if p := r.publisher.pending; p != nil && r.outcome.State != addon.Checking {
		_ = p.store(ctx, p.unit, p.out) // The next run writes the status anyway.
	}
}

// store writes what the front end makes of an outcome.
func (p *pass) store(ctx context.Context, unit *addon.Unit, outcome addon.Outcome) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), statusTimeout)
	defer cancel()
	var report addon.Report
	if err := fault.Survive(func() (err error) {
		report, err = p.frontend.Report(p.stored, unit, outcome)
		return err
	}); err != nil {
		return err
	}
	report.Annotations = p.withFileRecord(report.Annotations, unit.Objects, outcome.Set)
	retry := p.stored.Annotations[keelsonv1.AnnotationRetry]
	err := p.storeOwn(ctx, report)
	if err == nil && retry != p.stored.Annotations[addon.AnnotationRetried] && !p.deleting() {
		_, err = p.engine.options.Cluster.PatchMetadata(ctx, p.ref, metav1.ObjectMeta{UID: p.stored.UID, Annotations: map[string]string{addon.AnnotationRetried: retry}})
	}
	return errors.Join(err, p.storeMirrors(ctx, report.StatusObjects))
}

func (p *pass) storeOwn(ctx context.Context, report addon.Report) error {
	c, same := p.engine.options.Cluster, p.object == p.stored
	if annotations := changed(p.stored.Annotations, report.Annotations); len(annotations) > 0 {
		if _, err := c.PatchMetadata(ctx, p.ref, metav1.ObjectMeta{UID: p.stored.UID, Annotations: annotations}); err != nil {
			return err
		}
	}
	if report.Status == nil {
		return nil
	}
	wanted, have := digestOfJSON(report.Status), statusDigest(p.stored)
	// Another tool's CRD drops the fields that it does not know, so they never compare equal.
	if wanted == have || (wanted == p.publisher.sent && have == p.publisher.stored) {
		return nil
	}
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value any    `json:"value"`
	}
	patch := []operation{{"test", "/metadata/uid", p.stored.UID}, {"add", "/status", report.Status}}
	if report.SharedStatus {
		patch = append(patch, operation{"replace", "/metadata/resourceVersion", p.stored.ResourceVersion})
	}
	written, err := c.Patch(ctx, p.ref, types.JSONPatchType, patch, "status")
	if err != nil {
		// The change behind a conflict starts another pass.
		if apierrors.IsConflict(err) && report.SharedStatus || apierrors.IsNotFound(err) && p.deleting() {
			return nil
		}
		return err
	}
	p.publisher.sent, p.publisher.stored = wanted, statusDigest(written)
	if written.Generation == p.stored.Generation {
		p.stored = written
		if same {
			p.object = written
		}
	}
	p.sendEvents(ctx, written, report.Events)
	return nil
}

func digestOfJSON(value any) string {
	var plain any
	data, _ := json.Marshal(value) // A failure shows when the status is sent.
	_ = json.Unmarshal(data, &plain)
	dropNulls(plain)
	return object.Digest(plain)
}

// dropNulls does what the server does to a field that is null, as Go writes a time that is not set.
func dropNulls(node any) {
	switch node := node.(type) {
	case map[string]any:
		for key, value := range node {
			dropNulls(value)
			if value == nil {
				delete(node, key)
			}
		}
	case []any:
		for _, item := range node {
			dropNulls(item)
		}
	}
}

func statusDigest(o *object.Object) string {
	var stored struct {
		Status json.RawMessage `json:"status"`
	}
	_ = o.Decode(&stored) // Any JSON fits.
	return digestOfJSON(stored.Status)
}

// changed returns the wanted entries that differ from those present; "" stands for absent.
func changed(have, want map[string]string) map[string]string {
	changes := map[string]string{}
	for key, value := range want {
		if have[key] != value {
			changes[key] = value
		}
	}
	return changes
}
