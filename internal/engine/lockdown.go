package engine

import (
	"slices"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/content"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// isTenant is always false in an engine that only reads, which must not send access reviews as another user.
func (p *pass) isTenant() bool {
	options := p.engine.options
	return !options.ReadOnly && options.Lockdown.IsTenant(p.ctx, options.Cluster, p.ref, p.unit.ServiceAccount)
}

// refuseOtherNamespace returns the error for a dependency that matches no node and that a tenant may
// not look for. An object that is named in full is looked for with the account's rights.
func (p *pass) refuseOtherNamespace(pattern object.Pattern) error {
	ref, named := pattern.Ref(p.apis.FindKind)
	allowed := named && (p.confined() || ref.Namespace == "" || ref.Namespace == p.ref.Namespace)
	if allowed || !p.engine.options.Lockdown.NoCrossNamespaceRefs || !p.isTenant() {
		return nil
	}
	return fault.Waitf("waits for %s, which is not in namespace %s; references across namespaces are turned off", pattern, p.ref.Namespace)
}

// checkContent refuses stored files that an AddonSet did not store for this very add-on. They are
// read with Keelson's rights, and a tenant can write any name into the annotation.
func (p *pass) checkContent() (err error) {
	name := p.object.Annotations[keelsonv1.AnnotationContent]
	if name == "" || p.ref.Namespace == "" || !p.engine.options.Lockdown.Enabled() {
		return nil
	}
	err = fault.Stallf("may not use the stored files that %s names, because keelson apply did not store them for this object", keelsonv1.AnnotationContent)
	p.engine.locked(func(b *board) {
		for ref := range p.engine.runners {
			if ref.Group != keelsonv1.GroupName || ref.Kind != keelsonv1.AddonSetKind || !content.BelongsTo(name, ref.Name) {
				continue
			}
			set := b.entry(ref)
			stored, isMember := set.content[p.ref]
			switch {
			case p.object != p.stored && b.entry(p.ref).parent == ref, stored == name:
				err = nil
			case !isMember && slices.Contains(set.holds, p.ref): // It has left the manifests, and is not pruned.
				err = nil
			case b.undeclared[ref]:
				set.declarers.add(p.runner)
				err = errChecking
			}
		}
	})
	return err
}

// contentOfMembers returns the content annotation of each add-on of the set, which may be empty.
func (p *pass) contentOfMembers() map[object.Ref]string {
	if !p.engine.options.Lockdown.Enabled() {
		return nil
	}
	names := map[object.Ref]string{}
	for _, m := range p.set.members {
		if m.Addon {
			names[m.Ref] = m.desired.Annotations[keelsonv1.AnnotationContent]
		}
	}
	return names
}
