package engine

import (
	"slices"

	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
)

// declareSet puts the members on the board. In one step, it marks every one that is about to be
// written, so that no add-on acts on part of a revision.
func (p *pass) declareSet() {
	set, memory, e := p.unit.Objects, &p.set, p.engine
	d := declaration{owner: set.Owner, claims: memory.claims, holds: memory.inventory, known: p.unbuilt == nil, abandons: p.unit.Orphan != ""}
	d.content, d.brings = p.contentOfMembers(), p.broughtBySet()
	nodes := p.memberNodes()
	if memory.revision == "" && !p.deleting() {
		d.claims = memory.inventory
	} else if p.unit.Suspended && !p.deleting() {
		d.claims = object.Union(memory.claims, memory.inventory) // Nothing moves out either.
	}
	refs := slices.Clone(memory.inventory)
	for _, m := range memory.members {
		refs = append(refs, m.Ref)
	}
	refs = object.Without(refs, memory.untouched)
	e.locked(func(b *board) {
		claimed := func(ref object.Ref) bool {
			parent := b.entry(ref).parent
			rival, _ := b.claimant(ref, p.ref)
			return ref == p.ref || p.unit.Kubeconfig != nil || (parent != p.ref && parent != (object.Ref{}) && parent == rival)
		}
		for _, m := range memory.members {
			node, permitted := nodes[m.Ref]
			if m.kept() || !permitted {
				p.dismiss(b, m.Ref)
				continue
			}
			// Of two sets that want an object, it stays with the one that has it.
			ours := m.Live != nil && set.Owner.Owns(m.Live) && m.Ref != p.ref && p.unit.Kubeconfig == nil
			if (claimed(m.Ref) && !ours) || m.rule.Shared {
				continue
			}
			// What is only created if missing stays another set's member, also while that one removes it.
			if parent := b.entry(m.Ref).parent; p.createOnly(m.Ref) && parent != p.ref && parent != (object.Ref{}) {
				continue
			}
			var planned *object.Object
			if m.due && !set.Paused && !m.sealed() && p.unit.ServedBy == "" {
				planned = m.desired
			}
			if m.Addon {
				e.runnerFor(m.Ref)
			}
			b.setMember(m.Ref, p.ref, planned, false)
			if !m.Addon {
				b.putNode(node)
			}
		}
		for ref, m := range memory.dropped {
			_, wanted := b.claimant(ref, p.ref)
			node, permitted := nodes[ref]
			if parent := b.entry(ref).parent; !permitted || claimed(ref) || (wanted && parent != p.ref) {
				continue
			}
			b.setMember(ref, p.ref, nil, p.prunes(ref) && !wanted && !set.Paused && !p.doubtsRemoval(ref))
			if !m.Addon {
				b.putNode(node)
			}
		}
		for _, m := range memory.unlisted {
			if m.Addon && b.entry(m.Ref).parent == (object.Ref{}) {
				b.setMember(m.Ref, p.ref, nil, false)
			}
		}
		for _, ref := range object.Without(b.graph.Members(p.ref), refs) {
			p.dismiss(b, ref)
		}
	})
	p.declare(graph.Facts{}, d)
}

// dismiss takes an object out of the set on the board.
func (p *pass) dismiss(b *board, ref object.Ref) {
	if e := b.entry(ref); e.parent != p.ref {
		return
	} else if b.setMember(ref, object.Ref{}, nil, false); e.runner == nil {
		b.leave(ref)
	}
}

func (p *pass) disband(b *board) {
	for _, ref := range b.graph.Members(p.ref) {
		p.dismiss(b, ref)
	}
}
