package plan

import (
	"context"
	"slices"

	"github.com/keelson-dev/keelson/internal/addon/addonset"
	"github.com/keelson-dev/keelson/internal/changeset"
	"github.com/keelson-dev/keelson/internal/object"
)

// changesSource reports whether the command changes or removes an add-on that others are built from.
func (p *planner) changesSource(ref object.Ref) bool {
	a := p.byRef[ref]
	return a != nil && a.stored != nil && isSource(a.unit()) && (a.item == nil || a.changesItself())
}

// changesInputOf reports whether an add-on is built from one that the command changes or removes.
func (p *planner) changesInputOf(a *entry) bool {
	return slices.ContainsFunc(a.item.Reads(), p.changesSource)
}

// gatherReaders adds the sets outside the plan that get other objects because the command changes or removes
// an add-on that they are built from, and decides for what they drop.
func (p *planner) gatherReaders(ctx context.Context) error {
	if !slices.ContainsFunc(p.addons, func(a *entry) bool { return p.changesSource(a.Ref) }) {
		return nil
	}
	refs, err := p.Folder.StoredAddons(ctx)
	if err != nil {
		return err
	}
	first := len(p.addons)
	for _, a := range p.addons {
		if a.item == nil {
			p.Folder.AssumeDeleted(a.Ref)
		}
	}
	for _, ref := range refs {
		if p.byRef[ref] == nil && ref.GroupKind() != addonset.Kind.GroupKind() {
			if err := p.gatherReader(ctx, ref); err != nil {
				return err
			}
		}
	}
	return p.gatherDroppedFrom(ctx, first)
}

func (p *planner) gatherReader(ctx context.Context, ref object.Ref) error {
	item, err := p.Folder.Stored(ctx, ref)
	if item == nil || item.Unbuilt() != nil || item.Object.Deleting() || !slices.ContainsFunc(item.Reads(), p.changesSource) {
		return err
	}
	if set := item.Unit.Objects(); set == nil || set.Load == nil || set.Revision == set.Applied || item.Unit.Kubeconfig != nil {
		return nil
	}
	a, err := p.join(ctx, ref, item)
	if err != nil {
		return err
	}
	a.reader = true
	if holders := p.planned.held[ref]; len(holders) > 0 {
		a.parent = holders[0]
	} else {
		a.note("it reads from an add-on that changes, but is not part of this command: only its annotation, not --allow-data-loss, can allow data loss")
	}
	if err := p.gatherMembers(ctx, a); err != nil {
		return err
	}
	p.claim(a)
	return nil
}

// beyondCommand reports whether the command's consent does not reach an add-on.
func (a *entry) beyondCommand() bool {
	if a.parent != nil {
		return a.parent.beyondCommand()
	}
	return a.reader
}

// readers returns what each set that gatherReaders has added deletes.
func (p *planner) readers() (removals []Removal) {
	for _, a := range p.addons {
		if !a.reader {
			continue
		}
		removal := Removal{Set: a.Ref}
		for _, change := range a.dropped {
			if change.Action == changeset.Delete {
				removal.Objects = append(removal.Objects, change.Ref)
			}
		}
		removals = append(removals, removal)
	}
	return removals
}
