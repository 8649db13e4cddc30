package takeover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/operator"
)

// Displace stops the original, and returns once Keelson no longer stands aside. It can be run again
// after an interruption.
func (t *Takeover) Displace(ctx context.Context, progress func(string)) error {
	if t.Plan == nil || len(t.Blockers) > 0 {
		return errors.New("the takeover has not passed its checks")
	}
	for _, annotation := range t.Annotations {
		changes := metav1.ObjectMeta{Annotations: map[string]string{annotation.Key: annotation.Value}}
		if _, err := t.cluster.PatchMetadata(ctx, annotation.Object, changes); err != nil {
			return err
		}
	}
	for _, w := range t.Workloads {
		if err := t.stop(ctx, w, progress); err != nil {
			return fmt.Errorf("stop %s: %w", w.Ref, err)
		}
	}
	if !t.sideBySide {
		if err := t.awaitLeases(ctx, progress); err != nil {
			return err
		}
	}
	for _, ref := range t.Leftovers {
		if err := t.removeLeftover(ctx, ref); err != nil {
			return err
		}
	}
	if t.sideBySide {
		return nil
	}
	return operator.Nudge(ctx, t.cluster, t.APIs)
}

// stop scales a workload to zero and waits for its pods, which may write until they end. Drift
// repair leaves the replicas alone, since the patch is no hand edit.
func (t *Takeover) stop(ctx context.Context, w *Workload, progress func(string)) error {
	if !w.Stopped {
		progress("stopping " + w.String())
		patch := map[string]any{
			"metadata": map[string]any{"uid": w.deployment.UID, "annotations": map[string]string{addon.AnnotationStopped: fmt.Sprint(w.Replicas)}},
			"spec":     map[string]int{"replicas": 0},
		}
		if _, err := t.cluster.Patch(ctx, w.Ref, types.MergePatchType, patch); err != nil {
			return err
		}
	}
	pods := cluster.Query{Kind: object.Pod, Namespace: w.Namespace, Labels: metav1.FormatLabelSelector(w.deployment.Spec.Selector)}
	return t.cluster.Until(ctx, func(view *cluster.View, _ func()) (bool, error) {
		live, err := view.Get(ctx, w.Ref)
		var d appsv1.Deployment
		if err != nil || (live != nil && live.Decode(&d) == nil && (d.Status.ObservedGeneration < d.Generation || d.Status.Replicas > 0)) {
			return false, err
		}
		left, err := view.List(ctx, pods)
		return err == nil && !slices.ContainsFunc(left, mayRun), err
	})
}

func mayRun(o *object.Object) bool {
	var pod corev1.Pod
	return o.Decode(&pod) != nil || (pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed)
}

// awaitLeases outwaits a controller that has not released its lease. Expiry makes no event.
func (t *Takeover) awaitLeases(ctx context.Context, progress func(string)) error {
	for told := ""; ; {
		rivals, err := operator.FindOriginals(ctx, t.cluster, t.frontends)
		at := slices.IndexFunc(t.APIs, func(api string) bool { return rivals[api] != "" })
		if at < 0 {
			return err
		}
		if rival := rivals[t.APIs[at]]; rival != told {
			told = rival
			progress("waiting for " + rival + " to be gone")
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %s still serves the %s API", context.Cause(ctx), told, t.APIs[at])
		case <-time.After(time.Second):
		}
	}
}

// Adopted reports whether Keelson has reconciled every add-on once. A deployed release
// shows that by Keelson's note, since its status may still be the original's.
func (t *Takeover) Adopted(rows []engine.Row) bool {
	return !slices.ContainsFunc(rows, func(row engine.Row) bool {
		switch {
		case !slices.ContainsFunc(t.addons, func(o *object.Object) bool { return o.Ref() == row.Ref }):
			return false
		case row.State == addon.Checking || row.State == addon.Applying:
			return true
		}
		return t.adopts[row.Ref] && !row.Stalled && row.WaitsFor == (object.Ref{}) && (row.Release == nil || row.Release.Record == nil || row.Release.Record.Inherited)
	})
}
