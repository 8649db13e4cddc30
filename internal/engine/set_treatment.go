package engine

import (
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

func (p *pass) treatment(desired, live *object.Object) addon.Treatment {
	if p.unit.Objects.Treat == nil {
		return addon.Treatment{}
	}
	return p.unit.Objects.Treat(desired, live)
}

// sealed reports whether the set has only the member's name, and a command writes the rest.
func (m *member) sealed() bool { return m.desired.Annotations[apply.AnnotationDecrypted] != "" }

// lookCloser corrects whether a member is due, for the objects that are not simply the set's to write.
func (p *pass) lookCloser(m *member, others []object.Ref) {
	owner := p.unit.Objects.Owner
	m.disputed, m.keeper = len(others) > 0, object.Ref{}
	switch {
	case m.Live != nil && p.treatment(m.desired, m.Live).Untouched:
		m.due = false
	case m.Live != nil && m.sealed():
		m.due = !owner.Owns(m.Live) || m.Live.Annotations[apply.AnnotationDecrypted] != m.desired.Annotations[apply.AnnotationDecrypted]
	case m.Live != nil && owner.Inherits(m.Live):
		m.due = !m.written && !p.observing // It bears no digest, so only the server can tell.
	case p.unit.Objects.Shares && (m.Live == nil || !owner.Owns(m.Live)):
		p.findKeeper(m, others)
	}
}

// asApplied returns a member's manifest and owner as the live object would bear them. One that the
// API's original controller left gets Keelson's marks only with its first change.
func (p *pass) asApplied(m *member) (*object.Object, apply.Owner) {
	owner := p.unit.Objects.Owner
	if m.Live == nil || !owner.Inherits(m.Live) {
		return m.desired, owner
	}
	if m.unmarked == nil {
		u := m.desired.ToUnstructured()
		unstructured.RemoveNestedField(u.Object, "metadata", "annotations", apply.AnnotationDigest)
		m.unmarked = object.FromUnstructured(u)
	}
	return m.unmarked, owner.Original()
}

// writeTreated writes a member of a set that has Treat.
func (p *pass) writeTreated(m *member) (err error) {
	owner := p.unit.Objects.Owner
	applier := apply.Applier{Cluster: p.target, Owner: owner}
	existing, err := p.target.Fetch(p.ctx, m.Ref, m.desired.Version())
	if err != nil {
		return err
	}
	var treatment addon.Treatment
	if existing != nil {
		m.Live = object.FromUnstructured(existing)
		if treatment = p.treatment(m.desired, m.Live); treatment.Untouched {
			return nil
		}
		if owner.Inherits(existing) {
			// A refusal is met again below, where it can be dealt with.
			desired, original := p.asApplied(m)
			if changes, err := applier.WouldChange(p.ctx, original.WithMetadata(desired), existing.DeepCopy()); err == nil && !changes {
				return nil
			}
		}
		if treatment.DropsHandEdits {
			if err := applier.TakeHandEdits(p.ctx, existing); err != nil {
				return err
			}
		}
	}
	m.yielded, err = applier.Sync(p.ctx, owner.WithMetadata(m.desired))
	if err == nil || !treatment.Recreate || !applier.OnlyImmutable(p.ctx, owner.WithMetadata(m.desired), err) {
		return err
	}
	owner.SkipPrune = nil
	if deleted, refusal := p.pruner(owner).Delete(p.ctx, m.Ref); refusal != nil {
		return fmt.Errorf("cannot be recreated for its immutable field: %w", refusal)
	} else if deleted == nil {
		return err
	}
	return fault.Waitf("is being recreated, because an immutable field has changed")
}
