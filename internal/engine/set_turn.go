package engine

import (
	"cmp"
	"errors"
	"slices"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
)

// This file serves the sets that work in turns: prune, wait for the sets before them, apply.

// awaitTurn returns what holds a gated set back, whether or not it has anything to write. Any
// other set is held only by what kept it from writing.
func (p *pass) awaitTurn(held error) error {
	set := p.unit.Objects
	if !set.Gated || p.deleting() || p.out.Set.Pruning {
		return held
	}
	member := p.out.WaitsFor
	p.out.WaitsFor = object.Ref{}
	err := set.Hold
	if len(p.node.DependsOn) > 0 {
		err = cmp.Or(err, p.awaitEdges(p.ref))
	}
	if err == nil {
		p.out.WaitsFor = member
		return held
	}
	p.out.Set.Blocked = true
	return err
}

// awaitPruning holds writes back until the dropped add-ons are gone, since a new one may want
// what they have installed.
func (p *pass) awaitPruning() error {
	if !p.unit.Objects.PruneFirst {
		return nil
	}
	for _, m := range p.droppedMembers() {
		if m.Addon && p.prunes(m.Ref) && !m.Deferred {
			return p.blockedBy(m.Ref, addon.Status{State: addon.Waiting, Stalled: m.Stalled}, " to be removed first")
		}
	}
	return nil
}

// handOver gives a dropped object to the add-on that wants it, with no wait for anything else.
func (p *pass) handOver(m *member, heir apply.Owner, held error) {
	m.err = held
	if held == nil {
		m.err = p.attempt(&m.backoff, func() error { return apply.HandOver(p.ctx, p.target, m.Ref, p.unit.Objects.Owner, heir) })
	}
	m.Status = (addon.Status{State: addon.Removing, Message: "is being handed over"})
	if m.err != nil {
		m.Status = p.standingOf(m)
	}
}

// awaitCertainty returns why a set that prunes first cannot trust what its revision drops. Unlike
// one that prunes last, it has no successful apply to go by.
func (p *pass) awaitCertainty() (err error) {
	if err := p.awaitCohort(); err != nil {
		return err
	}
	for _, m := range p.set.members {
		// A misspelt kind makes the object under its right one look dropped.
		if _, unknown := p.apis.Resource(m.Ref.GroupKind().WithVersion("")); unknown != nil {
			return fault.Waitf("waits, because %w", unknown)
		}
	}
	p.engine.locked(func(b *board) {
		if _, cycle := b.graph.Check(p.ref); cycle != nil {
			err = fault.Waitf("waits, because %s %w", p.ref, cycle)
		}
		for _, m := range p.set.members {
			if rival, claimed := b.claimant(m.Ref, p.ref); claimed && err == nil && (m.Live == nil || !p.unit.Objects.Owner.Owns(m.Live)) {
				err = fault.Waitf("waits, because %w", contested{m.Ref, rival})
			}
		}
		if err != nil {
			b.graphWatchers.add(p.runner)
		}
	})
	return err
}

// deferral puts off a deletion that waits for a person to mend something, so that the set goes on.
func (p *pass) deferral(m *member, certainty func() error) error {
	if !p.unit.Objects.PruneFirst || p.asksToDelete(m.Ref) {
		return nil
	}
	err := certainty()
	m.Deferred = err != nil && !errors.Is(err, errChecking)
	return err
}

// goesByRecord reports whether an observer has to take the standing from the stored status.
func (p *pass) goesByRecord() bool {
	recorded := p.unit.Recorded
	return recorded != nil && p.observing &&
		(p.unit.ServedBy != "" || errors.Is(p.unbuilt, addon.ErrNotFetched) || (recorded.Stalled && !p.out.Ready))
}

// servesMeanwhile reports whether a dependency is ready as it is stored, while its change has to wait
// for the very dependant, which is in an earlier set.
func (b *board) servesMeanwhile(edge graph.Edge) bool {
	e := b.entry(edge.To)
	if edge.Reason != graph.Declared || e.planned == nil || e.runner == nil || e.runner.subject == nil {
		return false
	}
	state, _ := addon.RecordedState(e.runner.subject)
	// A set follows its own members too, but writes none of them only after another.
	return state == addon.Ready && !slices.Contains(b.graph.Lineage(edge.From), e.parent) && b.graph.Follows(e.parent, edge.From)
}
