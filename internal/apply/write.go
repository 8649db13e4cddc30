package apply

import (
	"context"
	"fmt"
	"math"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/format"
	"github.com/keelson-dev/keelson/internal/object"
)

// Written is the result of a write, or of its dry run.
type Written struct {
	Object *unstructured.Unstructured
	// Kept has the fields that stay with other managers.
	Kept KeptFields
	// Conflict, if set, is the server's word on the fields that other managers had, kept or not.
	Conflict error
}

// Write applies a set's manifest, with its marks, and notes on the object what it said. Whatever the
// manifest newly says is set. A field that it said before, and that a controller has changed since,
// stays. live is the object as last seen, or nil if there is none.
func (a Applier) Write(ctx context.Context, manifest *unstructured.Unstructured, live *object.Object, options Options) (Written, error) {
	u, err := a.withRecord(manifest, live)
	if err != nil {
		return Written{}, err
	}
	if !options.DryRun {
		if err := a.ReplacePlaceholder(ctx, u); err != nil {
			return Written{}, err
		}
	}
	options.Force = true
	return a.applyAround(ctx, u, options, func(live *unstructured.Unstructured) history {
		if OwnerOf(live) == "" {
			return history{}
		}
		last, _ := readRecord(live) // Without one, every field counts as new.
		digest := live.GetAnnotations()[AnnotationDigest]
		return history{same: digest != "" && digest == u.GetAnnotations()[AnnotationDigest], hashes: last.Fields}
	})
}

func (a Applier) withRecord(manifest *unstructured.Unstructured, live *object.Object) (*unstructured.Unstructured, error) {
	next := record{Origin: originCreated, Fields: hashFields(manifest.Object, maxHashes)}
	if live != nil {
		last, err := readRecord(live)
		if format.IsLater(err) {
			return nil, fmt.Errorf("%s: %w", live.Ref(), err)
		}
		next.Origin = last.Origin
		if !a.Owner.Owns(live) && OwnerOf(live) == "" {
			next.Origin = originAdopted
		}
	}
	u := manifest.DeepCopy()
	annotate(u, AnnotationApplied, next.String())
	return u, nil
}

func annotate(o metav1.Object, key, value string) {
	annotations := o.GetAnnotations()
	if annotations == nil {
		annotations = map[string]string{}
	}
	annotations[key] = value
	o.SetAnnotations(annotations)
}

// WriteRevision applies an object of a release; previous is its manifest in the last revision, or nil.
// Controllers keep their fields as in Write, but any other conflict is an error, as it is to Helm. With
// Force there is no such error, and only an autoscaler or a CA injector keeps a field.
func (a Applier) WriteRevision(ctx context.Context, u *unstructured.Unstructured, previous *object.Object, options Options) (Written, error) {
	a.Owner.Exclusive = options.Force
	return a.applyAround(ctx, u, options, func(*unstructured.Unstructured) history {
		if previous == nil {
			return history{}
		}
		manifest := previous.ToUnstructured()
		object.FoldStringData(manifest)
		return history{hashes: hashFields(manifest.Object, math.MaxInt)}
	})
}

// applyAround applies u without the fields that other managers keep. It reads the object only if the server reports a conflict.
func (a Applier) applyAround(ctx context.Context, u *unstructured.Unstructured, options Options, last func(live *unstructured.Unstructured) history) (Written, error) {
	result, err := a.Apply(ctx, u, Options{DryRun: options.DryRun})
	if !fault.IsFieldConflict(err) {
		return Written{Object: result}, err
	}
	written := Written{Conflict: err}
	live, err := a.Cluster.Fetch(ctx, object.RefOf(u), u.GroupVersionKind().Version)
	if err != nil {
		return written, err
	}
	if live != nil {
		u, written.Kept = withoutKeptFields(u, live, a.Owner, last(live))
	}
	written.Object, err = a.Apply(ctx, u, options)
	return written, err
}

// Drift is how a live object differs from the manifest that it was written from.
type Drift struct {
	// Live is nil if the object is gone.
	Live *unstructured.Unstructured
	// Kept has the fields that controllers have changed, which are not restored.
	Kept KeptFields
	// Repair restores the rest, when applied by force. It is nil if there is plainly nothing to restore.
	Repair *unstructured.Unstructured
}

// DriftOf compares a manifest, with its marks, and the live object, with its managedFields.
func (o Owner) DriftOf(manifest, live *unstructured.Unstructured) Drift {
	drift := Drift{Live: live}
	switch {
	case live == nil:
		drift.Repair = manifest
		return drift
	case live.GetDeletionTimestamp() != nil:
		return drift
	}
	repair, kept := withoutKeptFields(manifest, live, o, history{same: true})
	if text := live.GetAnnotations()[AnnotationApplied]; text != "" && o.Annotations[AnnotationOwner] != "" {
		annotate(repair, AnnotationApplied, text)
	}
	drift.Kept = kept
	if Differs(repair, object.FromUnstructured(live)) {
		drift.Repair = repair
	}
	return drift
}

// Repair applies the Repair of DriftOf, or else returns the object as it is. Unlike a forced Apply, it
// also tells which fields it takes back.
func (a Applier) Repair(ctx context.Context, manifest, live *unstructured.Unstructured, options Options) (Written, error) {
	drift := a.Owner.DriftOf(manifest, live)
	written := Written{Object: live.DeepCopy(), Kept: drift.Kept}
	if drift.Repair == nil {
		return written, nil
	}
	var err error
	written.Object, err = a.Apply(ctx, drift.Repair, Options{DryRun: options.DryRun})
	if fault.IsFieldConflict(err) {
		written.Conflict, options.Force = err, true
		written.Object, err = a.Apply(ctx, drift.Repair, options)
	}
	return written, err
}

// FindDrift reads an object afresh, and has the server confirm that a repair would change it. Call it only when Differs.
func (a Applier) FindDrift(ctx context.Context, manifest *unstructured.Unstructured) (Drift, error) {
	live, err := a.Cluster.Fetch(ctx, object.RefOf(manifest), manifest.GroupVersionKind().Version)
	if err != nil {
		return Drift{}, err
	}
	drift := a.Owner.DriftOf(manifest, live)
	if live == nil || drift.Repair == nil {
		return drift, nil
	}
	changes, err := a.WouldChange(ctx, drift.Repair, live.DeepCopy())
	if !changes {
		drift.Repair = nil
	}
	return drift, err
}
