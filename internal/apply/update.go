package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// carryOut writes an update. Where an apply alone would leave something behind or be refused, the owner first takes
// the fields that must go, and the apply then removes them. So the content changes once, and if the process ends
// between the two requests, the next apply finishes the work. A dry run cannot take fields: it has the server
// judge a patch to the same result, as a real write does before it takes any.
func (a Applier) carryOut(ctx context.Context, u *update, options Options) (Written, error) {
	written := Written{Kept: u.kept}
	leftovers, stuck := u.leftovers()
	// A dry run reports the conflicts that force overrides.
	first := Options{DryRun: options.DryRun || stuck, Force: options.Force && !options.DryRun}
	result, err := a.Apply(ctx, u.manifest, first)
	if fault.IsFieldConflict(err) {
		written.Conflict = err
		if !options.Force && u.contested(err) {
			return written, err
		}
		first.Force = true
		result, err = a.Apply(ctx, u.manifest, first)
	}
	switch {
	case u.last.same && isMalformed(err):
		return a.patchAround(ctx, u, options)
	case !mayBeObstructed(err) && (!stuck || (err != nil && !apierrors.IsInvalid(err))):
		written.Object = result
		return written, err
	}

	leftovers, written.Object, err = a.rehearse(ctx, u, leftovers)
	if u.last.inherited != nil && (apierrors.IsInvalid(err) || isDenial(err)) {
		// The object cannot do without what the manifest lacks, so that is no next version after all.
		last := u.last
		last.inherited = nil
		return a.carryOut(ctx, newUpdate(u.whole, u.live, u.owner, last), options)
	}
	written.Kept = u.kept
	if err != nil || options.DryRun {
		return written, err
	}
	if err := a.CheckUpdate(ctx, written.Object); err != nil {
		return Written{}, err
	}
	if err := a.takeFields(ctx, u.live, leftovers); err != nil {
		return Written{}, err
	}
	written.Object, err = a.Apply(ctx, u.manifest, Options{Force: true})
	return written, err
}

// patchAround writes an update by a patch, which like Helm's takes a field that the server does not know, and a repeated
// key. It fails with a conflict if the object has changed since it was read.
func (a Applier) patchAround(ctx context.Context, u *update, options Options) (Written, error) {
	leftovers, _ := u.leftovers()
	leftovers, result, err := a.rehearse(ctx, u, leftovers)
	if err != nil || options.DryRun {
		return Written{Object: result, Kept: u.kept}, err
	}
	if err := a.CheckUpdate(ctx, result); err != nil {
		return Written{}, err
	}
	result, err = a.patch(ctx, u.live, u.target(leftovers), options)
	return Written{Object: result, Kept: u.kept}, err
}

// rehearse returns all that must go for the server to take the update, and what it would then store. It writes nothing.
func (a Applier) rehearse(ctx context.Context, u *update, leftovers *fieldpath.Set) (*fieldpath.Set, *unstructured.Unstructured, error) {
	try := func(without *fieldpath.Set) (*unstructured.Unstructured, error) {
		return a.patch(ctx, u.live, u.target(without), Options{DryRun: true})
	}
	result, refusal := try(leftovers)
	if !mayBeObstructed(refusal) {
		return leftovers, result, refusal
	}
	obstacles, result, err := u.findObstacles(leftovers, refusal, try)
	if err != nil {
		return nil, nil, err
	}
	switch yielded, held := u.yield(obstacles); {
	case yielded:
		return a.rehearse(ctx, u, leftovers)
	case held:
		return nil, nil, refusal
	}
	return leftovers.Union(fieldpath.NewSet(obstacles...)), result, nil
}

// contested reports whether a conflict stops a revision that is not forced. On the release's own object, one with a
// person, a hook or an earlier writer of the release does not.
func (u *update) contested(conflict error) bool {
	status, _ := errors.AsType[*apierrors.StatusError](conflict)
	inConflict := func(path fieldpath.Path) bool {
		return slices.ContainsFunc(status.ErrStatus.Details.Causes, func(cause metav1.StatusCause) bool { return cause.Field == path.String() })
	}
	return !u.owner.Owns(u.live) || slices.ContainsFunc(u.others, func(entry managedFields) bool {
		return u.owner.isController(entry) && entry.Manager != hookManager && slices.ContainsFunc(pathsOf(fieldsOf(entry.ManagedFieldsEntry)), inConflict)
	})
}

// patch sends the difference between two states of an object. Unless it is a dry run, it holds only for the first.
func (a Applier) patch(ctx context.Context, live, target *unstructured.Unstructured, options Options) (*unstructured.Unstructured, error) {
	ref, base := object.RefOf(live), live.DeepCopy()
	if !options.DryRun {
		base.SetResourceVersion("")
	}
	before, _ := base.MarshalJSON() // Both were read from JSON.
	after, _ := target.MarshalJSON()
	patch, err := jsonpatch.CreateMergePatch(before, after)
	if err != nil {
		return nil, err
	}
	client, err := a.Cluster.Client(ref, live.GroupVersionKind().Version)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", ref, err)
	}
	request := metav1.PatchOptions{FieldManager: a.Owner.Manager, DryRun: options.dryRun(), FieldValidation: metav1.FieldValidationIgnore}
	result, err := client.Patch(ctx, ref.Name, types.MergePatchType, patch, request)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", ref, err)
	}
	if !options.DryRun {
		a.Cluster.Remember(result)
	}
	return result, nil
}

// fetchManaged reads an object with its managedFields. It returns nil if there is no such object.
func (a Applier) fetchManaged(ctx context.Context, u *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	live, err := a.Cluster.Fetch(ctx, object.RefOf(u), u.GroupVersionKind().Version)
	if live == nil {
		return nil, err
	}
	return a.withManagedFields(ctx, live), nil
}

// withManagedFields gives an object that has no managedFields those that the server will at the first apply.
func (a Applier) withManagedFields(ctx context.Context, live *unstructured.Unstructured) *unstructured.Unstructured {
	if len(live.GetManagedFields()) > 0 {
		return live
	}
	nothing := &unstructured.Unstructured{}
	nothing.SetGroupVersionKind(live.GroupVersionKind())
	nothing.SetNamespace(live.GetNamespace())
	nothing.SetName(live.GetName())
	managed := live.DeepCopy()
	// If this is refused, so is the write, which says more.
	if applied, err := a.Apply(ctx, nothing, Options{DryRun: true}); err == nil {
		managed.SetManagedFields(applied.GetManagedFields())
	}
	return managed
}
