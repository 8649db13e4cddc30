package engine

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/health"
	"github.com/keelson-dev/keelson/internal/object"
)

// prunes reports whether an object that has left the set is to be deleted.
func (p *pass) prunes(ref object.Ref) bool { return p.unit.Objects.Prune || p.asksToDelete(ref) }

func (p *pass) asksToDelete(ref object.Ref) bool {
	return p.deleting() || slices.Contains(p.unit.Objects.Delete, ref)
}

func (p *pass) droppedMembers() []*member {
	return slices.SortedFunc(maps.Values(p.set.dropped), func(a, b *member) int {
		return cmp.Or(b.stage()-a.stage(), object.Compare(a.Ref, b.Ref))
	})
}

// lookAtDropped finds the objects of the inventory that have left the set. One that is gone, or is
// no longer the set's, leaves the inventory. Nothing counts as dropped while the content is unknown.
func (p *pass) lookAtDropped() error {
	memory, owner := &p.set, p.unit.Objects.Owner
	previous := memory.dropped
	memory.dropped = nil
	if p.unbuilt != nil {
		return nil //nolint:nilerr // The pass reports why it is unbuilt.
	}
	var gone []object.Ref
	for _, ref := range object.Without(memory.inventory, memory.claims) {
		m, rule := previous[ref], p.ruleOf(ref)
		// A kind that was unknown when the object was listed may have turned out to be cluster-scoped.
		if misplaced := p.apis.Place(ref, "") != ref; misplaced || (rule.Outlives && p.deleting()) {
			gone = append(gone, ref)
			continue
		}
		// One that was seen under the watch label needs no watch of its own to be known as deleted.
		live, err := owner.GetCached(p.ctx, p.live, ref, "", m == nil || !m.written)
		if err != nil {
			return err
		}
		if live == nil || !owner.Owns(live) || ref == p.ref || (p.prunes(ref) && owner.Keeps(live)) || (!p.prunes(ref) && p.unit.Objects.Forgets) {
			gone = append(gone, ref)
			continue
		}
		if m == nil {
			m = &member{rule: rule, Member: addon.Member{Ref: ref, Addon: p.isAddon(ref), Dropped: true}}
			m.node, _ = addon.NodeOf(live, nil, nil) // A malformed dependency does not block removal.
		}
		m.Live, m.err, m.written, m.Deferred = live, nil, owner.Watches(live), false
		if memory.dropped == nil {
			memory.dropped = map[object.Ref]*member{}
		}
		memory.dropped[ref] = m
	}
	if len(gone) > 0 {
		memory.inventory = object.Without(memory.inventory, gone)
	}
	return nil
}

// prune deletes the dropped objects in the reverse of the graph's order.
func (p *pass) prune() {
	certainty := sync.OnceValue(p.awaitCertainty)
	holds := map[bool]func() error{
		true:  sync.OnceValue(p.holdDeleting),
		false: sync.OnceValue(func() error { return cmp.Or(p.holdDeleting(), p.holdPruning()) }),
	}
	for _, m := range p.droppedMembers() {
		m.Status = addon.AllReady
		if heir, wanted := p.pruner(p.unit.Objects.Owner).Claimant(m.Ref); wanted && p.unit.Objects.PruneFirst && p.prunes(m.Ref) && !m.Live.Deleting() {
			p.handOver(m, heir, holds[true]())
		} else if p.prunes(m.Ref) {
			p.remove(m, holds[p.asksToDelete(m.Ref)](), certainty)
		}
		p.engine.locked(func(b *board) {
			e := b.entry(m.Ref)
			if e.parent != p.ref {
				return
			}
			if e.refused != m.Stalled {
				e.refused = m.Stalled
				b.graphWatchers.wake()
			}
			if !m.Addon {
				b.setStanding(m.Ref, m.Status, false)
			}
		})
	}
}

// holdDeleting returns what keeps the set from deleting anything.
func (p *pass) holdDeleting() error {
	switch {
	case p.observing:
		return fault.Waitf("has not been removed yet")
	case p.inherited.suspended && !p.deleting():
		return fault.Stall(fault.Waitf("is not removed while the set is suspended"))
	}
	return cmp.Or(p.awaitWrites(), p.awaitDeclarations(), p.awaitLeavingDependants())
}

// holdPruning keeps what a revision drops until it is known not to be moving, and until what takes
// its place has been applied.
func (p *pass) holdPruning() error {
	if p.unit.Objects.PruneFirst {
		return p.awaitCertainty()
	} else if err := cmp.Or(p.awaitCohort(), p.awaitWhileFresh()); err != nil {
		return err
	}
	var err error
	p.engine.locked(func(b *board) {
		for _, m := range p.set.members {
			standing := m.Status
			if m.Addon && m.err == nil {
				standing = b.watch(m.Ref, p.runner)
			}
			if !standing.Applied && (err == nil || standing.Stalled) {
				standing.Message = ""
				err = p.blockedBy(m.Ref, standing, " to be applied before it is removed")
			}
		}
	})
	return err
}

func (p *pass) remove(m *member, held error, certainty func() error) {
	if m.Live.Deleting() {
		m.Status = addon.Status{State: addon.Removing, Message: health.Compute(m.Live).Message}
		if held != nil {
			return
		}
		if m.err = p.attempt(&m.backoff, func() error { return p.letGo(m) }); m.err != nil {
			m.Status = p.standingOf(m)
		}
		return
	}
	switch refusal := p.refusesToPrune(m.Ref); {
	case errors.Is(held, errChecking):
		m.err = held
	case refusal != nil:
		m.err = cmp.Or(p.deferral(m, certainty), held, refusal)
	default:
		if m.err = p.linger(m); m.err == nil {
			m.err = cmp.Or(p.deferral(m, certainty), held)
		}
	}
	if m.err == nil {
		m.err = cmp.Or(p.awaitLaterStages(m), p.awaitDependants(m.Ref))
	}
	if p.inherited.allowDataLoss && errors.Is(m.backoff.err, apply.ErrDataLoss) {
		m.backoff = backoff{}
	}
	if m.err == nil {
		m.err = p.attempt(&m.backoff, func() error { return p.delete(m) })
	}
	m.Status = (addon.Status{State: addon.Removing, Message: "is being deleted"})
	if m.err != nil {
		m.Status = p.standingOf(m)
	}
}

// linger gives an object the time in which another set may take it over.
func (p *pass) linger(m *member) error {
	if p.unit.Objects.Linger == nil || p.observing || (p.inherited.suspended && !p.deleting()) {
		return nil
	}
	if _, wanted := p.pruner(p.unit.Objects.Owner).Claimant(m.Ref); wanted {
		return nil
	}
	labels, until, err := p.unit.Objects.Linger(m.Live, p.now)
	if labels = changed(m.Live.Labels, labels); err == nil && len(labels) > 0 {
		_, err = p.target.PatchMetadata(p.ctx, m.Ref, metav1.ObjectMeta{ResourceVersion: m.Live.ResourceVersion, Labels: labels})
	}
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return errChecking // That change starts another pass.
	} else if err != nil || !p.now.Before(until) {
		return err
	}
	p.wakeAt(until)
	p.engine.locked(func(b *board) { b.graphWatchers.add(p.runner) })
	return fault.Waitf("is removed at %s, unless it is claimed by then", until.UTC().Format(time.RFC3339))
}

// delete asks the guard about what an add-on holds before it deletes the add-on's object, since
// that cannot be undone.
func (p *pass) delete(m *member) error {
	pruner := p.pruner(p.unit.Objects.Owner)
	// A bare pod has no pods to wait for, and must go also while no garbage collector runs.
	if kind := m.Ref.GroupKind(); p.staged() && object.PodSpecPath(kind) != nil && kind != object.Pod {
		pruner.Propagation = metav1.DeletePropagationForeground
	}
	if p.deleting() {
		pruner.DeletedByOthers = p.collected(pruner)
	}
	if _, wanted := pruner.Claimant(m.Ref); m.Addon && !wanted {
		var theirs declaration
		p.engine.locked(func(b *board) { theirs = b.entry(m.Ref).declaration })
		if theirs.site != "" {
			theirs.holds = nil // Only its own guard can look at another cluster.
		}
		guard := p.prunerOf(m.Ref, theirs.owner)
		guard.DeletedWith, guard.DeletedByOthers = theirs.holds, p.doomedWith(m.Ref)
		if err := guard.Check(p.ctx, theirs.holds); err != nil && !theirs.abandons {
			return err
		}
	}
	_, err := pruner.Delete(p.ctx, m.Ref)
	return err
}
