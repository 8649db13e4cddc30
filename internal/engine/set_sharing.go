package engine

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// othersWanting lists the other add-ons that want a member of a set that shares.
func (p *pass) othersWanting(m *member) (others []object.Ref) {
	if !p.unit.Objects.Shares {
		return nil
	}
	p.engine.locked(func(b *board) {
		for _, other := range b.claimants[b.placeOf(m.Ref, p.ref)] {
			if other != p.ref && !b.inherited(other).deleting {
				others = append(others, other)
				b.graphWatchers.add(p.runner)
			}
		}
	})
	return others
}

// findKeeper leaves an object to the add-on that has it and still wants it. One that does not exist
// is left only to a set above, since any other might be waiting for this one.
func (p *pass) findKeeper(m *member, others []object.Ref) {
	p.engine.locked(func(b *board) {
		for _, other := range others {
			if m.Live != nil && b.entry(other).owner.Owns(m.Live) || m.Live == nil && slices.Contains(b.graph.Lineage(p.ref), other) {
				m.keeper = other
				if b.undeclared[other] {
					b.entry(other).declarers.add(p.runner)
					m.err = errChecking
				}
			}
		}
	})
	switch {
	case m.keeper == object.Ref{} && m.Live != nil:
		if err := p.awaitDeclarations(); err != nil {
			m.keeper, m.err = p.ref, err // Whose it is, is not known yet.
		}
	case m.keeper != object.Ref{} && m.Live == nil:
		m.err = cmp.Or(m.err, fault.Waitf("waits for %s to create it", m.keeper))
	}
	m.due = m.due && !m.kept()
}

// kept reports whether the member is left to another add-on.
func (m *member) kept() bool { return m.keeper != object.Ref{} }

// keeperWarning tells of a member that is left to another add-on, if that makes a difference.
func (m *member) keeperWarning() []string {
	if !m.kept() || m.Live == nil || m.err != nil {
		return nil
	}
	if m.compared != m.Live.ResourceVersion {
		u := m.desired.ToUnstructured()
		delete(u.Object, "metadata")
		m.compared, m.differs = m.Live.ResourceVersion, apply.Differs(u, m.Live)
	}
	if !m.differs {
		return nil
	}
	return []string{fmt.Sprintf("%s is left as %s applies it; keep it in only one of them", m.Ref, m.keeper)}
}
