package engine

import (
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

func (p *pass) staged() bool { return p.unit.Objects.Rules != nil }

func (p *pass) ruleOf(ref object.Ref) addon.Rule {
	if !p.staged() {
		return addon.Rule{}
	}
	return p.unit.Objects.Rules(ref)
}

// handsOff reports whether a live object asks not to be updated.
func (p *pass) handsOff(live metav1.Object) bool {
	key := p.unit.Objects.HandsOff
	return key != "" && live.GetAnnotations()[key] == "true"
}

// lookAtShared finds out whether a shared member has to be patched. A manifest from an earlier
// build is never sent, since it knows nothing of what the object's other writers have done since.
func (p *pass) lookAtShared(m *member) {
	var read bool
	m.err = nil
	if m.Live, read = p.seen[m.Ref]; !read && p.unbuilt == nil {
		m.Live, m.err = p.live.Get(p.ctx, m.Ref)
	}
	m.due = p.unbuilt == nil && (m.Live == nil || (!p.handsOff(m.Live) && apply.Changes(m.desired, m.Live)))
}

// writeShared ends in errChecking if the object has changed, since that starts another pass.
func (p *pass) writeShared(m *member) error {
	merge := apply.Applier.Merge
	if m.rule.Recreate {
		merge = apply.Applier.MergeOrRecreate
	}
	err := merge(apply.Applier{Cluster: p.target, Owner: p.unit.Objects.Owner}, p.ctx, m.desired, m.Live)
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return errChecking
	}
	return err
}

// breaksGround reports whether a member may be written although the set waits for its inputs to be
// stored: they may need that very namespace or kind.
func (p *pass) breaksGround(m *member) bool {
	kind := m.Ref.GroupKind()
	return (kind == object.Namespace || kind == object.CRD) && p.createOnly(m.Ref) && p.writing() && !p.inherited.deleting &&
		p.unit.Objects.Hold == nil && len(p.unwritten) > 0 && !slices.Contains(p.unwritten, p.ref)
}

// awaitOwner leaves the creation of a create-only member to an add-on that has it in full.
func (p *pass) awaitOwner(m *member) error {
	err := p.awaitDeclarations()
	p.engine.locked(func(b *board) {
		if owner, claimed := b.claimant(m.Ref, p.ref); claimed && err == nil {
			b.graphWatchers.add(p.runner)
			err = fault.Waitf("waits for %s to create it", owner)
		}
	})
	return err
}

func (p *pass) awaitEarlierStages(m *member) error {
	for _, other := range p.set.members {
		if other.rule.Stage < m.rule.Stage && !other.Applied {
			return p.blockedBy(other.Ref, addon.Status{State: other.State, Stalled: other.Stalled}, "")
		}
	}
	return nil
}

func (p *pass) awaitLaterStages(m *member) error {
	if !p.staged() {
		return nil
	}
	for _, other := range p.droppedMembers() {
		if other.rule.Stage > m.rule.Stage {
			return p.blockedBy(other.Ref, addon.Status{State: addon.Waiting, Stalled: other.Stalled}, " to be removed first")
		}
	}
	return nil
}

// letGo removes the set's finalizer from a member that is being deleted.
func (p *pass) letGo(m *member) error {
	if !m.Live.Deleting() || !slices.Contains(m.Live.Finalizers, m.rule.Finalizer) {
		return nil
	}
	if m.Dropped {
		if err := p.awaitLaterStages(m); err != nil {
			return err
		}
	}
	remaining := slices.DeleteFunc(slices.Clone(m.Live.Finalizers), func(other string) bool { return other == m.rule.Finalizer })
	_, err := p.target.PatchMetadata(p.ctx, m.Ref, metav1.ObjectMeta{ResourceVersion: m.Live.ResourceVersion, Finalizers: remaining})
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil // That change starts another pass.
	}
	return err
}
