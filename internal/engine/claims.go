package engine

import (
	"errors"
	"fmt"
	"slices"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// acquire takes over the objects that another add-on has and no longer wants. It fails for one
// that another add-on wants too, unless this one already has it or may take it.
func (p *pass) acquire(owner apply.Owner, wanted, held []object.Ref, mayShare bool) (err error) {
	type move struct {
		ref  object.Ref
		from apply.Owner
	}
	var moves []move
	p.engine.locked(func(b *board) {
		for _, ref := range wanted {
			if rival, claimed := b.claimant(ref, p.ref); claimed && !slices.Contains(held, ref) && (!mayShare || ref.Group == "helm.sh") {
				b.graphWatchers.add(p.runner)
				b.entry(rival).declarers.add(p.runner)
				err = errChecking
				if !b.undeclared[rival] {
					err = fault.WithReason(addon.ReasonContested, contested{ref, rival})
				}
				if b.entry(rival).known || b.undeclared[rival] {
					return
				}
				// It is judged by its last content, which may be about to change.
				err = p.blockedBy(rival, b.watch(rival, p.runner), fmt.Sprintf(", which has %s", ref))
				return
			} else if claimed {
				continue
			}
			for _, holder := range b.holders[b.placeOf(ref, p.ref)] {
				if holder != p.ref {
					moves = append(moves, move{ref, b.entry(holder).owner})
				}
			}
		}
	})
	if _, isContest := errors.AsType[contested](err); isContest {
		return fault.Stall(err)
	}
	for _, m := range moves {
		if err == nil {
			err = apply.HandOver(p.ctx, p.target, m.ref, m.from, owner)
		}
	}
	return err
}

type contested struct{ ref, rival object.Ref }

func (c contested) Error() string {
	return fmt.Sprintf("%s is also part of %s; keep it in only one of them", c.ref, c.rival)
}

// awaitCohort holds pruning back until every add-on that an object could be moving to is built.
func (p *pass) awaitCohort() (err error) {
	if err := p.awaitDeclarations(); err != nil {
		return err
	}
	p.engine.locked(func(b *board) {
		other, found := b.undecided(p.ref)
		if !found {
			return
		}
		b.entry(other).declarers.add(p.runner)
		b.graphWatchers.add(p.runner)
		err = errChecking
		if !b.undeclared[other] {
			err = p.blockedBy(other, b.watch(other, p.runner), " to be built before it deletes anything")
		}
	})
	return err
}

// awaitDependants holds a removal back until the dependants that are leaving too are gone.
func (p *pass) awaitDependants(ref object.Ref) (err error) {
	p.engine.locked(func(b *board) {
		for _, dependant := range b.graph.Dependants(ref) {
			if e := b.entry(dependant); e.deleting || e.retiring {
				b.graphWatchers.add(p.runner)
				standing := b.watch(dependant, p.runner)
				err = p.blockedBy(dependant, addon.Status{State: addon.Waiting, Stalled: e.refused || (e.deleting && standing.Stalled)}, " to be removed first")
				return
			}
		}
	})
	return err
}

// awaitLeavingDependants keeps a set that is being deleted whole, for as long as a set that depends on
// it is being deleted too.
func (p *pass) awaitLeavingDependants() (err error) {
	if !p.deleting() {
		return nil
	}
	p.engine.locked(func(b *board) {
		for _, other := range b.graph.Dependants(p.ref) {
			related := slices.Contains(b.graph.Lineage(other), p.ref) || slices.Contains(b.graph.Lineage(p.ref), other)
			if e := b.entry(other); e.deleting && !related && err == nil {
				b.graphWatchers.add(p.runner)
				err = p.blockedBy(other, addon.Status{State: addon.Waiting, Stalled: b.watch(other, p.runner).Stalled}, " to be removed first")
			}
		}
	})
	return err
}

// pruner returns the guard as this add-on uses it.
func (p *pass) pruner(owner apply.Owner) apply.Pruner {
	return p.prunerOf(p.ref, owner)
}

func (p *pass) prunerOf(holder object.Ref, owner apply.Owner) apply.Pruner {
	e := p.engine
	pruner := apply.Pruner{Cluster: p.target, Owner: owner}
	var consent bool
	e.locked(func(b *board) { consent = b.inherited(holder).allowDataLoss })
	pruner.AllowDataLoss = func(object.Ref) bool { return consent }
	pruner.Claimant = func(ref object.Ref) (heir apply.Owner, claimed bool) {
		e.locked(func(b *board) {
			var other object.Ref
			if other, claimed = b.claimant(ref, holder); claimed {
				heir = b.entry(other).owner
			}
		})
		return heir, claimed
	}
	return pruner
}
