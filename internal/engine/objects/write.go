package objects

import (
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/changeset"
	"github.com/keelson-dev/keelson/internal/engine/reconcile"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/schema"
)

// errDecideAgain ends a write that has met facts which its change was not decided on.
var errDecideAgain = errors.New("the facts have changed")

// write executes a member's change. It runs beside the writes of other members.
func (x *executor) write(m *member) error {
	applier := x.rc.Applier(x.set.Owner)
	switch {
	case m.shared():
		return x.merge(m, applier)
	case m.createOnly():
		if _, err := applier.Create(x.rc.Ctx, m.desired); !apierrors.IsAlreadyExists(err) {
			return err
		}
		return nil
	}
	existing, err := x.decideOnFreshRead(m)
	if err != nil || m.change.Action == changeset.Keep {
		return err
	}
	if err := x.checkOwners(m); err != nil {
		return err
	}
	if existing != nil {
		if done, err := x.prepare(m, applier, existing); done || err != nil {
			return err
		}
	}
	if m.Addon && x.rc.Engine.APIs[m.Ref.GroupKind()].Original.WritesDefaults {
		applier.Owner.Exclusive = true
	}
	written, err := applier.Write(x.rc.Ctx, x.set.Owner.WithMetadata(m.desired), m.Live, apply.Options{Merge: m.change.Policy.KeepHandEdits})
	if err == nil && m.recordsRuns() {
		m.answer = object.FromUnstructured(written.Object)
	}
	// The inspector reports drift, for as long as it lasts.
	m.unapplied = slices.DeleteFunc(written.Kept, func(field apply.KeptField) bool { return field.Drift }).Warning(m.Ref)
	if err != nil && m.change.Policy.Recreate && applier.OnlyImmutable(x.rc.Ctx, x.set.Owner.WithMetadata(m.desired), err) {
		return x.recreate(m, err)
	}
	return err
}

// decideOnFreshRead reads the object from the server, and decides again. The watch shows only objects
// under the set's label, and no managed fields. A plain update needs neither, and gets nil.
func (x *executor) decideOnFreshRead(m *member) (*unstructured.Unstructured, error) {
	rc, first := x.rc, m.change
	plainUpdate := first.Action == changeset.Update && digestOf(m.Live) != "" && !first.Policy.DropHandEdits
	// Every add-on is watched, so a new one needs no request.
	newAddon := m.Addon && rc.Target == rc.Engine.Cluster && rc.Target.KnowsAbsent(m.desired.GroupVersionKind(), m.Ref)
	if plainUpdate || newAddon {
		return nil, nil
	}
	existing, err := rc.Target.Fetch(rc.Ctx, m.Ref, m.desired.Version())
	if existing == nil {
		return nil, err
	}
	m.Live = object.FromUnstructured(existing)
	m.change = x.decide(m)
	gated := m.change.Action == first.Action && m.change.Peer.Ref == first.Peer.Ref && m.change.Other == first.Other
	if !gated && (involvesOwner(m.change) || m.change.Peer.Ref != object.Ref{}) {
		return nil, errDecideAgain
	}
	return existing, nil
}

// prepare makes an existing object, and the fields that the policy asks for, the set's. done says that
// there is nothing to write.
func (x *executor) prepare(m *member, applier apply.Applier, existing *unstructured.Unstructured) (done bool, err error) {
	ctx, owner := x.rc.Ctx, x.set.Owner
	if m.change.Action == changeset.Move {
		if err := x.checkMove(m); err != nil {
			return false, err
		}
		if err := apply.HandOver(ctx, x.rc.Target, m.Ref, m.change.Peer.Owner, owner); err != nil {
			return false, err
		}
		if existing, err = x.rc.Target.Fetch(ctx, m.Ref, m.desired.Version()); existing == nil {
			return false, err
		}
	}
	if m.change.Reason == changeset.Inherited {
		// A refusal is met again by the write, where it can be dealt with.
		desired, original := x.asApplied(m)
		if changes, err := x.rc.Applier(original).WouldChange(ctx, original.WithMetadata(desired), existing.DeepCopy()); err == nil && !changes {
			return true, nil
		}
	}
	// What an object had before the set adopted it is not the set's to remove, unless the API's original made it.
	switch {
	case apply.WasAdopted(existing), m.change.Action == changeset.Adopt && metav1.GetControllerOfNoCopy(existing) == nil:
	case owner.Exclusive:
		return false, applier.TakeFieldOwnership(ctx, m.desired.ToUnstructured(), existing)
	case m.change.Policy.DropHandEdits:
		return false, applier.TakeHandEdits(ctx, m.desired.ToUnstructured(), existing)
	}
	return false, nil
}

// checkMove leaves an object with its owner if the revision is no longer the newest, or the server would
// refuse the manifest. The dry run has the owner's field manager, whose fields the set is about to get.
func (x *executor) checkMove(m *member) error {
	owner := x.set.Owner
	owner.Manager, owner.Controller = m.change.Peer.Owner.Manager, nil
	_, err := apply.Applier{Cluster: x.rc.Target, Owner: owner}.Write(x.rc.Ctx, owner.WithMetadata(m.desired), m.Live, apply.Options{DryRun: true})
	switch {
	case !x.rc.Registry.Current():
		return errDecideAgain
	case m.change.Policy.Recreate && fault.CauseOf(err).Type == fault.Immutable:
	case apierrors.IsInvalid(err), apierrors.IsForbidden(err), apierrors.IsBadRequest(err):
		return err
	}
	return nil
}

// merge ends in ErrRequeue if the object has changed, since that starts another reconcile.
func (x *executor) merge(m *member, applier apply.Applier) error {
	if err := x.checkOwners(m); err != nil {
		return err
	}
	merge := applier.Merge
	if m.change.Policy.Recreate {
		merge = applier.MergeOrRecreate
	}
	err := merge(x.rc.Ctx, m.desired, m.Live)
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return reconcile.ErrRequeue
	}
	return err
}

// recreate deletes an object whose immutable field has changed, so that a later reconcile creates it.
func (x *executor) recreate(m *member, refusal error) error {
	owner := x.set.Owner
	owner.SkipPrune = nil
	deleted, err := x.rc.Pruner(x.rc.Ref, owner).DeleteToRecreate(x.rc.Ctx, m.Ref)
	switch {
	case err != nil:
		return fmt.Errorf("cannot be recreated to change an immutable field: %w", err)
	case deleted == nil && m.change.Action == changeset.Adopt:
		return fmt.Errorf("%w; this add-on did not create it, so delete it yourself to have it recreated", refusal)
	case deleted == nil:
		return refusal
	}
	return fault.Waitf("is being recreated, because an immutable field has changed")
}

// fieldChecker returns a checker for the schemas that the target has now. It serves one batch of writes.
func (x *executor) fieldChecker() *schema.Checker {
	from := x.rc.Engine.Cluster // The add-on's account may not be allowed to read CRDs.
	if x.rc.Unit.Kubeconfig != nil {
		from = x.rc.Target
	}
	return schema.NewChecker().Against(schema.ReadFrom(x.rc.Ctx, from))
}

// checkFields refuses an object with a field that the target does not know. The server refuses most of
// them too, but silently drops one whose feature gate is off, or for whose parent a CRD lists no properties.
func (x *executor) checkFields(m *member, checker *schema.Checker) error {
	if m.Addon || m.shared() {
		return nil
	}
	o := manifest.Object{Unstructured: m.desired.ToUnstructured()}
	var errs []error
	for _, problem := range append(checker.CheckInCluster(o, false), checker.CheckGates(x.rc.Ctx, x.rc.Target, o, m.Ref)...) {
		errs = append(errs, errors.New(problem.Message))
	}
	return fault.Stall(errors.Join(errs...))
}
