package apply

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/keelson-dev/keelson/internal/object"
)

// Drift is how a live object differs from the manifest that it was written from.
type Drift struct {
	// Live is nil if the object is gone.
	Live *unstructured.Unstructured
	// Kept has the fields that controllers have changed, which are not restored.
	Kept KeptFields
	// Repair is the manifest without those. It is nil if there is plainly nothing to restore.
	Repair *unstructured.Unstructured
	// Unmarked is set if hooks have changed the object, and MarkHookWrites has yet to record that.
	Unmarked bool
	// repaired is the object as a repair would leave it, once FindDrift has asked.
	repaired *unstructured.Unstructured
}

// DriftOf compares a manifest, with its marks, and the live object, with its managedFields. It makes no request, so
// a field that is gone counts as kept if a controller has put another beside it.
func (o Owner) DriftOf(manifest, live *unstructured.Unstructured) Drift {
	drift, repair := o.driftOf(manifest, live)
	if repair != nil {
		repair.yield(slices.Concat(repair.suspects(fieldpath.NewSet(), false)...))
		drift.Kept = repair.kept
	}
	return drift
}

// driftOf also returns the update that repairs the drift, or nil if the object is gone or needs none.
func (o Owner) driftOf(manifest, live *unstructured.Unstructured) (Drift, *update) {
	drift := Drift{Live: live}
	switch {
	case live == nil:
		drift.Repair = manifest
		return drift, nil
	case live.GetDeletionTimestamp() != nil:
		return drift, nil
	}
	if marked := o.withHookWrites(manifest, live); marked != nil {
		live, drift.Unmarked = marked, true
	}
	if text := live.GetAnnotations()[AnnotationApplied]; text != "" && o.isSet() {
		manifest = manifest.DeepCopy()
		annotate(manifest, AnnotationApplied, text)
	}
	repair := newUpdate(manifest, live, o, history{same: true})
	drift.Kept = repair.kept
	if !Differs(repair.manifest, object.FromUnstructured(live)) {
		return drift, nil
	}
	drift.Repair = repair.manifest
	return drift, repair
}

// Repair restores what has drifted from a manifest, or else returns the object as it is. live is nil if it is gone.
func (a Applier) Repair(ctx context.Context, manifest, live *unstructured.Unstructured, options Options) (Written, error) {
	_, written, err := a.repair(ctx, manifest, live, options)
	if apierrors.IsConflict(err) { // A repair by a patch holds only for the version that was read.
		err = retryIfChanged(func() error {
			live, err := a.Cluster.Fetch(ctx, object.RefOf(manifest), manifest.GroupVersionKind().Version)
			if err == nil {
				_, written, err = a.repair(ctx, manifest, live, options)
			}
			return err
		})
	}
	return written, err
}

func (a Applier) repair(ctx context.Context, manifest, live *unstructured.Unstructured, options Options) (Drift, Written, error) {
	if live == nil {
		restored, err := a.restore(ctx, manifest, options)
		return Drift{Repair: manifest}, Written{Object: restored}, err
	}
	drift, repair := a.Owner.driftOf(manifest, live)
	if repair != nil {
		stored, err := a.withoutStrays(ctx, manifest, live)
		if err != nil {
			return drift, Written{}, err
		}
		if drift, repair = a.Owner.driftOf(stored, live); repair != nil && len(live.GetManagedFields()) == 0 {
			drift, repair = a.Owner.driftOf(stored, a.withManagedFields(ctx, live))
		}
	}
	if repair == nil {
		return drift, Written{Object: live.DeepCopy(), Kept: drift.Kept}, nil
	}
	options.Force = true
	written, err := a.carryOut(ctx, repair, options)
	drift.Kept = written.Kept
	return drift, written, err
}

// FindDrift reads an object afresh, and has the server confirm that a repair would change it. Call it only when Differs.
func (a Applier) FindDrift(ctx context.Context, manifest *unstructured.Unstructured) (drift Drift, err error) {
	for range 3 {
		if drift, err = a.findDrift(ctx, manifest); err != nil || !drift.overtaken() {
			break
		}
	}
	return drift, err
}

// overtaken reports whether the object changed between its read and the dry run, so that the two differ anyway.
func (d Drift) overtaken() bool {
	return d.Repair != nil && d.repaired != nil && d.repaired.GetResourceVersion() != d.Live.GetResourceVersion()
}

func (a Applier) findDrift(ctx context.Context, manifest *unstructured.Unstructured) (Drift, error) {
	live, err := a.Cluster.Fetch(ctx, object.RefOf(manifest), manifest.GroupVersionKind().Version)
	if err != nil {
		return Drift{}, err
	}
	if live == nil {
		return a.Owner.DriftOf(manifest, nil), nil
	}
	drift, written, err := a.repair(ctx, manifest, live, Options{DryRun: true})
	if err != nil || !changed(live.DeepCopy(), written.Object.DeepCopy()) {
		drift.Repair = nil
	}
	drift.Live, drift.repaired = live, written.Object
	return drift, err
}
