package plan

import (
	"context"
	"errors"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/changeset"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

func (p *planner) allowsDataLoss(a *entry) bool {
	return (p.AllowDataLoss && !a.beyondCommand()) || a.annotated(keelsonv1.AnnotationAllowDataLoss)
}

// prunerOf returns the guard as the add-on will have it, for the objects that it has dropped.
func (p *planner) prunerOf(a *entry) apply.Pruner {
	consents := p.allowsDataLoss(a)
	pruner := apply.Pruner{Cluster: a.target, Owner: a.owner, Claimant: apply.Unclaimed, Needed: p.needOf, AllowDataLoss: func(object.Ref) bool { return consents }}
	if a.item != nil {
		pruner.Network = apply.NetworkOf(a.item.Object, false)
	} else if a.stored != nil {
		pruner.Network = apply.NetworkOf(a.stored.Object, true)
	}
	for _, change := range a.dropped {
		if change.Action == changeset.Delete {
			pruner.DeletedWith = append(pruner.DeletedWith, change.Ref)
		}
	}
	return pruner.InBatchOf(p.guardReads)
}

// preview asks the guard what it would do with a dropped object.
func (p *planner) preview(ctx context.Context, d *deletion) (apply.Removal, error) {
	pruner := d.pruner
	live, err := pruner.Owner.GetCached(ctx, p.view, d.ref, "", true)
	if live == nil {
		return apply.Removal{}, err
	}
	pruner.Owner = changeset.OwnerOf(live, pruner.Owner, d.by.former)
	return pruner.PreviewCached(ctx, live)
}

// reportLoss flags a loss of data, and reports whether there is consent to it. without begins
// the message if there is none.
func (p *planner) reportLoss(a *entry, loss *apply.DataLossError, without string) bool {
	if p.allowsDataLoss(a) && loss.Loss.Type != apply.LossWanted {
		a.risk(DataLoss, loss.Ref, "%s", loss.Consequence())
		return true
	}
	report := a.failure
	if p.refusesCommand(a) {
		report = a.refusal
	}
	report(DataLoss, loss.Ref, "%s%v", without, loss)
	return false
}

// withdrawal shows the removal of an add-on's fields as the update that it is.
func (p *planner) withdrawal(a *entry, ref object.Ref, removal apply.Removal) (Change, error) {
	w := &want{by: a, shownBy: a, desired: object.FromUnstructured(removal.Live)}
	w.change = Change{Ref: ref, Action: Update, Fields: diffObjects(removal.Live, removal.Withdrawn)}
	err := p.maskFields(w, removal.Live, removal.Withdrawn)
	return w.change, err
}

// guardUpdate asks the guard about the updates that can lose data: that of a CRD or a StatefulSet, and one that
// recreates its object. dryRun is the error of the update's dry run. It reports whether the update
// is allowed, and whether the guard has said all that there is to say of that error.
func (p *planner) guardUpdate(ctx context.Context, w *want, manifest *unstructured.Unstructured, dryRun error) (allowed, explained bool, err error) {
	ref := w.change.Ref
	if w.decided.Policy.Recreate && fault.CauseOf(dryRun).Type == fault.Immutable {
		pruner := p.prunerOf(w.by)
		pruner.Needed = nil
		pruner.Owner.SkipPrune, pruner.DeletedWith = nil, nil
		removal, err := pruner.Preview(ctx, ref)
		switch {
		case w.decided.Action == changeset.Adopt:
			w.shownBy.failure(Immutable, ref, "apply will fail, because %s cannot be changed, and the add-on does not own the object, so cannot recreate it", invalidFields(dryRun))
			return false, true, nil
		case removal.Action == apply.ActionWithdraw:
			w.shownBy.failure(Immutable, ref, "apply will fail, because %s cannot be changed, and it has fields that are not in its manifest", invalidFields(dryRun))
			return false, true, nil
		case removal.Loss != nil && !p.reportLoss(w.by, removal.Loss, "is not recreated, because "):
			return false, true, err
		}
		return true, false, err
	}
	switch err := w.applier().CheckUpdate(ctx, manifest); {
	case errors.Is(err, apply.ErrDataLoss):
		return p.reportLoss(w.by, apply.DataLosses(err)[0], "is not updated, because "), false, nil
	case fault.IsStall(err):
		if !w.leftToRevision(ctx, err) {
			w.shownBy.failure(DroppedVersion, ref, "%s", strings.TrimPrefix(err.Error(), ref.String()+" "))
		}
		return true, true, nil
	default:
		return true, false, err
	}
}
