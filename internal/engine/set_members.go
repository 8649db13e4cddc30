package engine

import (
	"cmp"
	"errors"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
)

const (
	// parallelWrites bounds the requests of one set.
	parallelWrites = 16
	// explained bounds the members of one set whose pods and events are read.
	explained = 5
)

// applyMembers writes the members that are due and free to go, stage by stage, and judges them all.
// It returns what holds the whole set back, if anything does.
func (p *pass) applyMembers() (held error) {
	members := p.set.members
	if p.unit.Objects.Fresh || slices.ContainsFunc(members, func(m *member) bool { return m.due }) {
		held = p.holdSet()
	}
	budget, moved := explained, false
	for len(members) > 0 && p.ctx.Err() == nil {
		end := slices.IndexFunc(members, func(m *member) bool { return m.stage() != members[0].stage() })
		if end < 0 {
			end = len(members)
		}
		stage := members[:end]
		members = members[end:]

		var free []*member
		for _, m := range stage {
			if m.due && m.err == nil {
				if !p.breaksGround(m) {
					m.err = held
				}
				if m.err = cmp.Or(m.err, p.heldBack(&m.backoff)); m.err == nil {
					if m.err = p.gateMember(m); m.err != nil && !fault.IsWait(m.err) && !fault.IsStall(m.err) {
						m.backoff.fail(m.err)
						p.wakeAt(m.backoff.until)
					}
				}
				if m.err == nil {
					free = append(free, m)
				}
			}
		}
		p.write(free)
		for _, m := range stage {
			moved = p.judgeMember(m, &budget) || moved
		}
	}
	// A member that waits for a later one gets its turn in another pass.
	if moved && slices.ContainsFunc(p.set.members, func(m *member) bool { return m.due && fault.IsWait(m.err) }) {
		p.wake()
	}
	return held
}

// holdSet returns what keeps the set from writing anything. Otherwise it has first stored an
// inventory that lists every member, so that none can be applied and then forgotten.
func (p *pass) holdSet() error {
	memory := &p.set
	switch {
	case p.observing:
		return fault.Waitf("has not been applied yet")
	case p.inherited.suspended:
		return fault.Stall(fault.Waitf("is not applied while the set is suspended; to go on, %s", p.inherited.resume))
	case p.inherited.deleting:
		return fault.Waitf("is about to be removed")
	}
	if err := cmp.Or(p.unit.Objects.Hold, p.awaitWrites(), p.awaitPruning()); err != nil {
		return err
	}
	if len(p.node.DependsOn) > 0 {
		if err := cmp.Or(p.awaitDeclarations(), p.awaitEdges(p.ref)); err != nil {
			return err
		}
	}
	inventory := object.Union(memory.inventory, memory.claims)
	if len(object.Without(inventory, p.unit.Objects.Inventory)) == 0 {
		return nil
	}
	ahead := addon.Outcome{Status: addon.Status{State: addon.Applying, Message: "applying " + count(len(memory.members), "object")}}
	ahead.Set = &addon.SetOutcome{Inventory: inventory, Applied: memory.applied}
	if err := p.store(p.ctx, p.unit, ahead); err != nil {
		return err
	}
	memory.inventory = inventory
	p.wake() // To declare the larger inventory.
	return nil
}

// gateMember returns what holds one member back. An add-on's object is stored at once, so that it
// can say itself what it waits for.
func (p *pass) gateMember(m *member) error {
	if m.Live != nil && m.Live.Deleting() {
		return fault.Waitf("waits for the old object to be gone")
	}
	if m.taken {
		if err := p.awaitDeclarations(); err != nil {
			return err
		}
	}
	if p.staged() {
		if err := p.awaitEarlierStages(m); err != nil {
			return err
		}
	} else if !m.Addon && !m.disputed && p.unit.Kubeconfig == nil {
		if graph.IsCustom(m.Ref.Group) || len(m.node.DependsOn) > 0 || slices.Contains(m.node.Needs, graph.NetworkFact()) {
			if err := p.awaitDeclarations(); err != nil {
				return err
			}
		}
		if err := p.awaitEdges(m.Ref); err != nil {
			return err
		}
	}
	if err := p.awaitGround([]*object.Object{m.desired}, graph.Facts{}); err != nil || m.rule.Shared {
		return err
	} else if p.createOnly(m.Ref) {
		return p.awaitOwner(m)
	}
	if m.sealed() {
		return fault.Waitf("is encrypted in the manifests, and waits for keelson apply to write it")
	}
	var held []object.Ref
	if set := p.unit.Objects; set.Shares || (m.Live != nil && set.Owner.Owns(m.Live)) {
		held = []object.Ref{m.Ref}
	}
	return p.acquire(p.unit.Objects.Owner, []object.Ref{m.Ref}, held, false)
}

func (p *pass) write(members []*member) {
	var group sync.WaitGroup
	slots, checker := make(chan struct{}, parallelWrites), p.fieldChecker()
	for _, m := range members {
		slots <- struct{}{}
		group.Go(func() {
			defer func() { <-slots }()
			if m.err = p.checkFields(m, checker); m.err != nil {
				return
			}
			if m.err = p.blameWebhook(fault.Survive(func() error { return p.writeMember(m) })); m.err != nil {
				return
			}
			m.due, m.expected, m.written, m.taken, m.backoff = false, true, true, false, backoff{}
			p.engine.locked(func(b *board) {
				if b.entry(m.Ref).parent == p.ref {
					b.setMember(m.Ref, p.ref, nil, false)
				}
			})
		})
	}
	group.Wait()
	for _, m := range members {
		if fault.Reason(m.err) == addon.ReasonContested && !m.taken {
			m.taken, m.err = true, errChecking
			p.wake()
			continue
		}
		if m.err != nil {
			m.backoff.fail(m.err)
			p.wakeAt(m.backoff.until)
			continue
		}
		if m.rule.Shared {
			continue
		}
		if m.Live == nil && p.set.applied == p.set.revision {
			p.notify(false, "DriftCorrected", "restored "+m.Ref.String())
		}
		m.Live, m.err = p.unit.Objects.Owner.GetCached(p.ctx, p.live, m.Ref, m.desired.Version(), true)
	}
}

// writeMember adopts an object that has no owner, as kubectl apply would.
func (p *pass) writeMember(m *member) (err error) {
	if m.rule.Shared {
		return p.writeShared(m)
	} else if p.unit.Objects.Treat != nil {
		return p.writeTreated(m)
	}
	owner := p.unit.Objects.Owner
	applier := apply.Applier{Cluster: p.target, Owner: owner}
	if p.createOnly(m.Ref) {
		if _, err := applier.Create(p.ctx, m.desired); !apierrors.IsAlreadyExists(err) {
			return err
		}
		return nil
	}
	if m.Live == nil || !owner.Owns(m.Live) || digestOf(m.Live) == "" {
		existing, err := p.fetchExisting(m)
		switch {
		case err != nil:
			return err
		case existing != nil && p.handsOff(existing):
			return nil
		case existing != nil && !owner.Owns(existing) && apply.OwnerOf(existing) != "" && !p.ownerIsGone(existing.GetAnnotations()):
			return fault.WithReason(addon.ReasonContested, fault.Stallf("%s belongs to %s; remove it from there first", m.Ref, apply.OwnerOf(existing)))
		case existing != nil && owner.Controller != nil && !owner.Owns(existing) && metav1.GetControllerOf(existing) != nil:
			other := metav1.GetControllerOf(existing)
			return fault.WithReason(addon.ReasonContested, fault.Stallf("%s is controlled by %s %s; remove it from there first", m.Ref, other.Kind, other.Name))
		case existing != nil && owner.Exclusive:
			if err := applier.TakeFieldOwnership(p.ctx, m.desired.ToUnstructured(), existing); err != nil {
				return err
			}
		}
	}
	if m.Addon && p.engine.frontends[m.Ref.GroupKind()].API().Original.WritesDefaults {
		applier.Owner.Exclusive = true
	}
	m.yielded, err = applier.Sync(p.ctx, owner.WithMetadata(m.desired))
	return err
}

// fetchExisting reads a member from the server. Every add-on is watched, so a new one needs no request.
func (p *pass) fetchExisting(m *member) (*unstructured.Unstructured, error) {
	if m.Addon && p.target == p.engine.options.Cluster && p.target.KnowsAbsent(m.desired.GroupVersionKind(), m.Ref) {
		return nil, nil
	}
	return p.target.Fetch(p.ctx, m.Ref, m.desired.Version())
}

// ownerIsGone reports whether an object's marks name a set that no longer exists.
func (p *pass) ownerIsGone(annotations map[string]string) (gone bool) {
	id := annotations[apply.AnnotationOwner]
	p.engine.locked(func(*board) {
		for ref := range p.engine.runners {
			if ref.ID() == id {
				return
			}
		}
		gone = id != ""
	})
	return gone
}

// judgeMember repairs a member, works out its standing, and reports whether that was news to the board.
func (p *pass) judgeMember(m *member, budget *int) (moved bool) {
	if m.Live != nil && p.writing() {
		m.err = cmp.Or(p.letGo(m), m.err)
	}
	desired, owner := p.asApplied(m)
	untouched := m.Live != nil && p.treatment(m.desired, m.Live).Untouched
	if m.err == nil && !m.due && m.Live != nil && !p.createOnly(m.Ref) && !m.rule.Shared && !p.handsOff(m.Live) && !untouched && !m.kept() && !m.sealed() {
		m.Live, m.err = p.repair(owner, desired, m.Live)
	}
	m.Status, m.Log = addon.AllReady, ""
	m.PodFailure = false
	if m.err == nil && !m.Addon && m.Live != nil && m.Ref != p.ref && !m.rule.Shared && !untouched {
		verdict, err := p.judge(desired, m.Live)
		m.err = err
		if !verdict.Ready {
			if *budget--; *budget >= 0 {
				verdict = p.explain(m.Live, verdict)
			}
			m.Status = addon.Status{State: addon.Progressing, Message: p.oneLine(verdict.Message), Applied: true, Stalled: verdict.Failed}
			m.PodFailure = verdict.PodFailure
			m.Log = p.redact(verdict.Log, m.desired)
			if verdict.Failed {
				m.State = addon.Failed
			}
		}
	}
	if m.err != nil {
		m.Status = p.standingOf(m)
	}
	p.engine.locked(func(b *board) {
		if e := b.entry(m.Ref); e.parent == p.ref && !m.Addon {
			moved = e.standing != m.Status
			b.setStanding(m.Ref, m.Status, false)
		}
	})
	return moved
}

// standingOf describes a member by its error.
func (p *pass) standingOf(m *member) addon.Status {
	standing := addon.Status{State: addon.Failed, Message: p.oneLine(m.err.Error(), m.desired), Stalled: fault.IsStall(m.err)}
	switch {
	case errors.Is(m.err, errChecking):
		standing = addon.Status{State: addon.Checking}
	case fault.IsWait(m.err):
		standing.State = addon.Waiting
	}
	return standing
}
