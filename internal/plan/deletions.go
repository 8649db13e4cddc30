package plan

import (
	"context"
	"slices"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/addon/addonset"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/changeset"
	"github.com/keelson-dev/keelson/internal/object"
)

// gatherDropped decides for what each add-on has and no longer wants. The add-ons that are deleted
// join the plan, and are treated in turn.
func (p *planner) gatherDropped(ctx context.Context) error { return p.gatherDroppedFrom(ctx, 0) }

func (p *planner) gatherDroppedFrom(ctx context.Context, first int) (err error) {
	for i := first; i < len(p.addons); i++ {
		a := p.addons[i]
		if a.dropped, err = p.decideDropped(ctx, a); err != nil {
			return err
		}
		pruner := p.prunerOf(a)
		pruner.DeletedWith = nil // Only the action is asked for.
		for _, change := range a.dropped {
			if change.Action != changeset.Delete || a.unit().Objects() == nil || p.byRef[change.Ref] != nil || !p.Folder.IsAddon(change.Ref) {
				continue
			}
			removal, err := p.preview(ctx, &deletion{by: a, ref: change.Ref, pruner: pruner})
			if err == nil && removal.Action != apply.ActionWithdraw {
				err = p.gatherRemoval(ctx, a, change.Ref)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *planner) decideDropped(ctx context.Context, a *entry) ([]changeset.Change, error) {
	if a.KnownAfterApply != "" || a.idle() != "" {
		return nil, nil
	}
	refs, set := a.holds, a.unit().Objects()
	if set != nil && a.item != nil {
		refs = object.Union(refs, set.SharedToDelete())
	}
	facts := a.facts()
	for _, ref := range object.Without(refs, object.Without(a.claims, a.reinstalled)) {
		live, err := a.owner.GetCached(ctx, p.view, ref, "", true)
		if err != nil {
			return nil, err
		}
		o, err := p.describe(a, changeset.Object{Ref: ref, Live: live})
		if err != nil {
			return nil, err
		}
		facts.Objects = append(facts.Objects, o)
	}
	return changeset.Decide(a.unit(), facts), nil
}

func (p *planner) gatherRemoval(ctx context.Context, set *entry, ref object.Ref) error {
	a, err := p.join(ctx, ref, nil)
	if err != nil {
		return err
	}
	a.parent = set
	switch unit := a.unit(); {
	case unit.Orphan != "":
		a.holds = nil
		a.note("its objects are not deleted: %s", unit.Orphan)
	case unit.Kubeconfig != nil:
		a.KnownAfterApply = "it installed into another cluster"
	case unit.Content == nil:
		a.KnownAfterApply = "it cannot be read, so it keeps its finalizer until that is fixed"
	case unit.Release() != nil:
		err = p.showRemoval(ctx, a)
	}
	p.planned.add(a)
	return err
}

// deletion is an object that an add-on is to delete, if the prune guard lets it.
type deletion struct {
	by     *entry
	ref    object.Ref
	pruner apply.Pruner
	// change is what the guard has made of it, if anything.
	change Change
}

// planDeletions shows the changes of the dropped objects, and asks the prune guard about those that are deleted.
func (p *planner) planDeletions(ctx context.Context) error {
	var deletions []*deletion
	deleted := map[object.Ref]bool{}
	for _, a := range p.addons {
		pruner := p.prunerOf(a)
		pruner.DeletedByOthers = changeset.DeletedAmong(deleted)
		for _, change := range slices.Backward(a.dropped) {
			if change.Action == changeset.Delete {
				deletions, deleted[change.Ref] = append(deletions, &deletion{by: a, ref: change.Ref, pruner: pruner}), true
			} else {
				p.noteKept(a, change)
			}
		}
		for _, ref := range slices.Concat(a.uninstalls, a.Uninstalls) {
			deleted[ref] = true
		}
	}
	// A Namespace or a CRD is empty only if the guard lets all that is in it go, so those are asked last.
	for _, containers := range []bool{false, true} {
		for _, d := range deletions {
			if containers != object.IsContainer(d.ref.GroupKind()) {
				continue
			}
			if err := p.guard(ctx, d); err != nil {
				return err
			}
			deleted[d.ref] = d.change.Action == Delete
		}
	}
	for _, d := range deletions {
		shownBy := d.by
		if member := p.byRef[d.ref]; member != nil {
			shownBy = member
		}
		if d.change.Action != "" && !d.by.removalRefused() && !shownBy.removalRefused() {
			shownBy.Objects = append(shownBy.Objects, d.change)
		}
	}
	return nil
}

// guard fills in the change of a deletion, or leaves it empty if the prune guard would refuse.
func (p *planner) guard(ctx context.Context, d *deletion) error {
	removal, err := p.preview(ctx, d)
	switch loss := removal.Loss; {
	case err != nil:
		return err
	case loss != nil && loss.Ref != d.ref: // It stays with the pod network, whose refusal is shown.
		d.by.refused = true
	case loss != nil && !p.reportLoss(d.by, loss, notDeleted):
		d.by.refused = true
	case removal.Action == apply.ActionDisown:
		d.by.note("%s stays, because a chart has it as a hook or in its crds folder", d.ref)
		p.withdrawn, d.change = append(p.withdrawn, d.ref), Change{Ref: d.ref, Action: Update}
	case removal.Action == apply.ActionWithdraw:
		d.by.note("%s was adopted and has fields that others set, so only Keelson's fields are removed", d.ref)
		p.withdrawn = append(p.withdrawn, d.ref)
		d.change, err = p.withdrawal(d.by, d.ref, removal)
	default:
		d.change = Change{Ref: d.ref, Action: Delete}
	}
	return err
}

// refusesCommand reports whether a deletion that the guard refuses to an add-on keeps the command from
// beginning. An upgrade goes on without what has left its chart, and a commit is not the command's doing.
func (p *planner) refusesCommand(a *entry) bool {
	switch {
	case a.item == nil && a.parent != nil:
		return p.refusesCommand(a.parent)
	case a.item != nil && a.item.OfTenant():
		return false
	case a.item == nil, a.GroupKind() == addonset.Kind.GroupKind():
		return true
	case a.step == Create && len(a.former) > 0 && len(a.reinstalled) == 0: // A release does not begin unless those that it replaces can go.
		return p.StandIns || a.changesItself()
	}
	return a.unit().Objects() != nil && (p.StandIns || a.changesItself() || p.changesInputOf(a))
}

// changesItself reports whether the add-on's own object is about to be written.
func (a *entry) changesItself() bool {
	return a.own != nil && (a.stored == nil || a.own.desired.Annotations[apply.AnnotationDigest] != a.stored.Object.Annotations[apply.AnnotationDigest])
}

func (a *entry) deletes(ref object.Ref) bool {
	return slices.ContainsFunc(a.dropped, func(change changeset.Change) bool { return change.Ref == ref && change.Action == changeset.Delete })
}

// removalRefused reports whether the add-on stays whole, because its set asks the guard before it deletes
// the add-on's object.
func (a *entry) removalRefused() bool {
	return a != nil && a.item == nil && (a.refused || a.parent.removalRefused())
}

// noteKept says why a dropped object stays. One that moves within the plan is shown with its heir.
func (p *planner) noteKept(a *entry, change changeset.Change) {
	switch change.Reason {
	case changeset.NotPruned:
		if a.Ref != p.Set || p.Folder.Picked == nil { // Of a part, the other manifests are not known.
			a.note("%s is no longer in the manifests, and is not pruned", change.Ref)
		}
	case changeset.Accident:
		a.note("%s is not pruned: %v", change.Ref, a.unit().Objects().PruneRefusal())
	case changeset.MarkedToStay:
		a.note("%s is no longer in the manifests, but is protected from pruning", change.Ref)
	case changeset.Moving:
		if p.byRef[change.Peer.Ref] == nil {
			a.note("%s is no longer part of this add-on, and moves to %s, which applies its own manifest", change.Ref, change.Peer.Ref)
		}
	case changeset.Contested:
		a.failure(OtherOwner, change.Ref, "is part of %s, so apply will fail", change.Peer.Ref)
	}
}

// setOf returns the unit of the AddonSet that will hold the folder.
func (r Request) setOf() *addon.Unit {
	return &addon.Unit{Content: &addon.ObjectSet{
		Owner: apply.SetOwner(r.Set), Policy: addonset.Policy(r.Take), Prune: addon.PrunePolicy{Mode: addon.PruneIf(r.Prune)},
	}}
}
