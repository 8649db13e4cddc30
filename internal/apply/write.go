package apply

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/cluster"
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
// stays. What it no longer says goes, and so does whatever cannot stand beside it. live is the object
// as last seen, or nil if there is none.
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
	shared := live != nil && (!a.Owner.Owns(live) || live.Annotations[AnnotationDigest] == "" || a.Owner.ignoresAny(u) || a.Owner.compatible() ||
		slices.ContainsFunc(live.Managers, func(manager string) bool { return manager != a.Owner.Manager && manager != cluster.ControllerManager }))
	return a.applyAround(ctx, u, shared, options, func(live *unstructured.Unstructured) history {
		if OwnerOf(live) == "" {
			last := history{adopting: true}
			if !options.Merge && !a.Owner.Owns(live) {
				last.inherited = inheritedFields(u, live)
			}
			return last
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
// Controllers keep their fields as in Write, but it is an error to change one of them, as it is to Helm. With
// Force there is no such error, and only an autoscaler or a CA injector keeps a field.
func (a Applier) WriteRevision(ctx context.Context, u *unstructured.Unstructured, previous *object.Object, options Options) (Written, error) {
	a.Owner.Exclusive = options.Force
	return a.applyAround(ctx, u, previous != nil, options, func(live *unstructured.Unstructured) history { return a.historyOf(previous, live) })
}

// PatchRevision writes an object of a client-side release whose patch by Helm has ended in refusal, if that is
// for what others have left in its way. Otherwise it returns the refusal.
func (a Applier) PatchRevision(ctx context.Context, u *unstructured.Unstructured, previous *object.Object, refusal error, options Options) (*unstructured.Unstructured, error) {
	if !mayBeObstructed(refusal) {
		return nil, refusal
	}
	a.Owner.Exclusive = true
	var written Written
	err := retryIfChanged(func() error {
		live, err := a.fetchManaged(ctx, u)
		if live == nil {
			return cmp.Or(err, refusal)
		}
		written, err = a.patchAround(ctx, newUpdate(u, live, a.Owner, a.historyOf(previous, live)), options)
		return err
	})
	return written.Object, err
}

func (a Applier) historyOf(previous *object.Object, live *unstructured.Unstructured) history {
	if previous == nil {
		return history{adopting: !a.Owner.Owns(live)}
	}
	manifest := previous.ToUnstructured()
	object.FoldStringData(manifest)
	return history{hashes: hashFields(manifest.Object, math.MaxInt), manifest: manifest.Object}
}

// applyAround applies u as an update of what others have written. Unless the object may be shared with them, it
// reads it only if the server refuses a plain apply.
func (a Applier) applyAround(ctx context.Context, u *unstructured.Unstructured, shared bool, options Options, last func(live *unstructured.Unstructured) history) (Written, error) {
	var refusal error
	if !shared {
		result, err := a.Apply(ctx, u, Options{DryRun: options.DryRun})
		if !fault.IsFieldConflict(err) && !mayBeObstructed(err) {
			return Written{Object: result}, err
		}
		refusal = err
	}
	live, err := a.fetchManaged(ctx, u)
	switch {
	case live != nil:
		return a.carryOut(ctx, newUpdate(u, live, a.Owner, last(live)), options)
	case mayBeObstructed(refusal):
		return Written{}, refusal
	case err != nil:
		return Written{}, err
	}
	result, err := a.Apply(ctx, u, options)
	return Written{Object: result}, err
}
