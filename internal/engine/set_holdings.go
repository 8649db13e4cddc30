package engine

import (
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
)

// listAcquired adds to the inventory the members that were handed to the set before it could write
// them, so that they are pruned if it drops them in turn.
func (p *pass) listAcquired() {
	set, memory := p.unit.Objects, &p.set
	var acquired []object.Ref
	for _, m := range memory.members {
		if _, listed := slices.BinarySearchFunc(memory.inventory, m.Ref, object.Compare); !listed && m.Live != nil && set.Claims(m.Ref) && set.Owner.Owns(m.Live) {
			acquired = append(acquired, m.Ref)
		}
	}
	if len(acquired) > 0 {
		memory.inventory = object.Union(memory.inventory, acquired)
	}
}

// lookAtUnlisted finds what a suspended set owns while its content is unknown, as after a restart
// with its source out of reach. The suspension holds for those objects too.
func (p *pass) lookAtUnlisted() error {
	memory, owner := &p.set, p.unit.Objects.Owner
	memory.unlisted = nil
	if p.unbuilt == nil || !p.unit.Suspended || p.unit.Kubeconfig != nil {
		return nil
	}
	for _, ref := range object.Without(memory.inventory, memory.claims) {
		live, err := owner.GetCached(p.ctx, p.live, ref, "", true)
		if err != nil {
			return err
		}
		if live != nil && owner.Owns(live) && ref != p.ref {
			memory.unlisted = append(memory.unlisted, &member{Member: addon.Member{Ref: ref, Live: live, Addon: p.isAddon(ref)}})
		}
	}
	return nil
}

// amend sends the patches that the front end asks for.
func (p *pass) amend() error {
	set := p.unit.Objects
	if set.Amend == nil || p.observing {
		return nil
	}
	for _, m := range slices.Concat(p.set.members, p.droppedMembers(), p.set.unlisted) {
		if m.Live == nil || m.Live.Deleting() || !set.Owner.Owns(m.Live) {
			continue
		}
		if patch := set.Amend(p.viewOf(m)); patch != nil {
			amended, err := p.target.Patch(p.ctx, m.Ref, types.MergePatchType, patch)
			if err != nil {
				return err
			}
			m.Live = amended
		}
	}
	return nil
}

// viewOf returns a member as front ends see it.
func (p *pass) viewOf(m *member) addon.Member {
	view := m.Member
	view.Finalizer, view.Written = m.rule.Finalizer, !m.due && m.err == nil
	view.Blocked, view.Reason = m.err != nil, fault.Reason(m.err)
	if contest, ok := errors.AsType[contested](m.err); ok {
		view.WantedBy = contest.rival
	}
	frontend := p.engine.frontends[m.Ref.GroupKind()]
	p.engine.locked(func(b *board) { view.Foreign = frontend == nil || b.rivals[frontend.API().Name] != "" })
	return view
}

// doomedWith picks what the add-ons below a set will have removed by the time that it deletes their
// namespaces and CRDs. A claim is never picked, since it may be what stops them.
func (p *pass) doomedWith(set object.Ref) func(object.Ref, metav1.Object) bool {
	doomed := map[object.Ref]bool{}
	p.engine.locked(func(b *board) {
		for _, holder := range b.graph.Descendants(set) {
			if e := b.entry(holder); !e.abandons && e.site == "" {
				for _, ref := range slices.Concat(e.holds, e.claims) {
					_, wanted := b.claimant(ref, holder)
					doomed[ref] = !wanted && ref.GroupKind() != object.PVC
				}
			}
		}
	})
	return func(ref object.Ref, live metav1.Object) bool {
		if labels := live.GetLabels(); labels["owner"] == "helm" {
			ref = release.Identity{Namespace: ref.Namespace, Name: labels["name"]}.Ref()
		}
		return doomed[ref] && !apply.Kept(live)
	}
}

// collected picks what the inventory does not list, and the garbage collector will delete with the
// add-on's object all the same.
func (p *pass) collected(pruner apply.Pruner) func(object.Ref, metav1.Object) bool {
	return func(ref object.Ref, live metav1.Object) bool {
		_, wanted := pruner.Claimant(ref)
		return metav1.IsControlledBy(live, p.stored) && !wanted && !apply.Kept(live) && ref.GroupKind() != object.PVC &&
			!slices.Contains(p.set.inventory, ref)
	}
}
