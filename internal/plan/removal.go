package plan

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/changeset"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/preflight"
)

// Removal is some objects that an AddonSet is told to delete.
type Removal struct {
	Set     object.Ref
	Objects []object.Ref
}

// OfRemoval plans the request's Removals, and the deletion of add-ons that are in no set. Its Folder is empty.
func OfRemoval(ctx context.Context, request Request, loose []object.Ref) (*Plan, error) {
	var names []string
	for _, removal := range request.Removals {
		names = append(names, removal.Set.Name)
	}
	for _, ref := range loose {
		names = append(names, ref.Name)
	}
	request.Set, request.loose = object.Ref{Name: strings.Join(names, ", ")}, loose
	return makeFrom(ctx, request, func(*planner, context.Context) error { return nil })
}

// gatherRemovals adds the sets as they will be once they are told what to delete, and the loose add-ons.
func (p *planner) gatherRemovals(ctx context.Context) error {
	for _, removal := range p.Removals {
		if err := p.gatherWithout(ctx, removal); err != nil {
			return err
		}
	}
	for _, ref := range p.loose {
		if err := p.gatherRemoval(ctx, nil, ref); err != nil {
			return err
		}
		p.byRef[ref].Objects = []Change{{Ref: ref, Action: Delete}}
	}
	return nil
}

func (p *planner) gatherWithout(ctx context.Context, removal Removal) error {
	a, err := p.join(ctx, removal.Set, nil)
	switch {
	case err != nil:
		return err
	case a.unit().Objects() == nil:
		return fmt.Errorf("%s cannot be read", removal.Set)
	case a.stored.Object.Deleting():
		return nil
	}
	p.readOther(ctx, a)
	unit, set := *a.unit(), *a.unit().Objects()
	unit.Content, set.Prune = &set, addon.PrunePolicy{Mode: addon.PruneNever, Delete: removal.Objects}
	a.item = &preflight.Item{Object: a.stored.Object, Unit: &unit}
	// What the set has dropped earlier is no part of this plan.
	a.claims = object.Without(object.Union(a.claims, a.holds), removal.Objects)
	a.holds, a.emptied = object.Union(a.holds), len(a.claims) == 0
	if a.suspended() && len(object.Among(a.holds, removal.Objects)) > 0 {
		a.refusal(Refused, a.Ref, "is suspended, and so deletes nothing; first run: keelson resume AddonSet/%s", a.Name)
	}
	return nil
}

// consent lists what the plan shows as losing data, and those add-ons that it removes which do or may.
func (p *planner) consent() (refs []object.Ref) {
	for _, a := range p.addons {
		losesData := slices.ContainsFunc(a.Risks, func(risk Risk) bool { return risk.Kind == DataLoss })
		if a.item == nil && (losesData || a.KnownAfterApply != "") {
			refs = append(refs, a.Ref)
		}
		for _, risk := range a.Risks {
			if risk.Kind == DataLoss {
				refs = append(refs, risk.Object)
			}
		}
	}
	return object.Union(refs)
}

func (p *planner) heirs() map[object.Ref]object.Ref {
	heirs := map[object.Ref]object.Ref{}
	for _, a := range p.addons {
		for _, change := range a.dropped {
			if change.Reason == changeset.Moving && change.Peer.Manifest != nil && change.Peer.Observed {
				heirs[change.Ref] = change.Peer.Ref
			}
		}
	}
	return heirs
}
