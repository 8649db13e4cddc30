package plan

import (
	"context"
	"errors"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
)

// dropped lists what an add-on holds and nobody will want. Nothing counts while its content is unknown.
func (p *planner) dropped(a *entry) []object.Ref {
	if a.KnownAfterApply != "" || a.idle() != "" {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(a.holds), func(ref object.Ref) bool { return p.wanted[ref] != nil || ref == a.Ref })
}

// gatherDropped adds the add-ons that will be removed, and those that they hold in turn.
func (p *planner) gatherDropped(ctx context.Context) error {
	for i := 0; i < len(p.addons); i++ {
		set := p.addons[i]
		for _, ref := range set.holds {
			p.held[ref] = set
		}
		for _, ref := range p.dropped(set) {
			if !set.prunes || set.unit().Objects == nil || p.byRef[ref] != nil {
				continue
			}
			stored, err := p.Folder.Stored(ctx, ref)
			if err != nil {
				return err
			} else if stored == nil || !set.owner.Owns(stored.Object) || set.owner.Keeps(stored.Object) {
				continue
			}
			if err := p.gatherRemoval(ctx, set, ref); err != nil {
				return err
			}
		}
	}
	return nil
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
		a.note("what it installed stays: %s", unit.Orphan)
	case unit.Kubeconfig != nil:
		a.KnownAfterApply = "it installed into another cluster"
	case unit.Release != nil && p.wanted[unit.Release.Ref()] != nil:
		a.note("its release goes on under %s", p.wanted[unit.Release.Ref()].Ref)
	case unit.Release != nil:
		_, err = p.readRelease(ctx, a)
	}
	return err
}

// planDeletions asks the prune guard about everything that is dropped.
func (p *planner) planDeletions(ctx context.Context) error {
	doomed := map[object.Ref]bool{}
	for _, a := range p.addons {
		for _, ref := range p.dropped(a) {
			doomed[ref] = a.prunes
		}
		if spec := a.unit().Release; spec != nil && a.item == nil {
			doomed[spec.Ref()] = p.wanted[spec.Ref()] == nil
		}
	}
	isDoomed := func(ref object.Ref, o metav1.Object) bool {
		if o.GetLabels()["owner"] == "helm" {
			ref = release.Identity{Namespace: ref.Namespace, Name: o.GetLabels()["name"]}.Ref()
		}
		return doomed[ref] && !apply.Kept(o)
	}
	// A set puts the deletion of a member with that add-on, so the sets go first and one at a time.
	for _, a := range p.addons {
		if err := p.planDeletionsOf(ctx, a, isDoomed); err != nil {
			return err
		}
	}
	return nil
}

func (p *planner) planDeletionsOf(ctx context.Context, a *entry, isDoomed func(object.Ref, metav1.Object) bool) error {
	guard := apply.Pruner{Cluster: a.target, Owner: a.owner, DeletedByOthers: isDoomed, Claimant: func(object.Ref) (apply.Owner, bool) { return apply.Owner{}, false }}
	consents := p.AllowDataLoss || a.annotated(keelsonv1.AnnotationAllowDataLoss)
	for _, ref := range slices.Backward(p.dropped(a)) {
		live, err := a.owner.GetCached(ctx, p.view, ref, "", true)
		if err != nil {
			return err
		}
		rules := a.unit().Objects
		switch {
		case live == nil || !a.owner.Owns(live):
			continue
		case !a.prunes:
			a.note("%s is no longer in the manifests, and is not pruned", ref)
			continue
		case a.item != nil && rules != nil && rules.PruneRefusal() != nil:
			a.note("%s is not pruned: %v", ref, rules.PruneRefusal())
			continue
		case a.owner.Keeps(live), a.item == nil && rules != nil && rules.Rules != nil && rules.Rules(ref).Outlives:
			a.note("%s is no longer wanted, and is marked to stay", ref)
			continue
		}
		switch err := guard.Check(ctx, []object.Ref{ref}); {
		case errors.Is(err, apply.ErrDataLoss) && consents:
			a.risk(DataLoss, ref, "%s", strings.TrimSuffix(err.Error(), "; "+apply.ErrDataLoss.Error()))
		case errors.Is(err, apply.ErrDataLoss):
			a.risk(DataLoss, ref, "is not deleted, because %v", err)
			continue
		case err != nil:
			return err
		}
		shownBy := a
		if member := p.byRef[ref]; member != nil {
			shownBy = member
		}
		shownBy.Objects = append(shownBy.Objects, Change{Ref: ref, Action: Delete})
	}
	return nil
}
