package engine

import (
	"cmp"
	"context"
	"slices"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/content"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
)

// Lockdown holds the tenant flags. They apply to namespaced add-ons, since only an administrator
// can create the others. The zero value confines nobody.
type Lockdown struct {
	// NoCrossNamespaceRefs refuses references to another namespace than the add-on's.
	NoCrossNamespaceRefs bool
	// DefaultServiceAccount is impersonated, in an add-on's own namespace, if the add-on names none.
	DefaultServiceAccount string
}

// Enabled reports whether either flag is set.
func (l Lockdown) Enabled() bool { return l != Lockdown{} }

// ServiceAccount returns the account that an add-on acts as. Its name is empty for Keelson's own.
func (l Lockdown) ServiceAccount(addon object.Ref, named string) object.Ref {
	return object.Ref{Kind: "ServiceAccount", Namespace: addon.Namespace, Name: cmp.Or(named, l.DefaultServiceAccount)}
}

// IsTenant reports whether the flags apply to an add-on, and its account cannot list the add-ons of
// all namespaces as an administrator's can.
func (l Lockdown) IsTenant(ctx context.Context, c *cluster.Cluster, addon, account object.Ref) bool {
	if !l.Enabled() || addon.Namespace == "" {
		return false
	}
	if account.Name == "" {
		return true
	}
	impersonated, err := c.As(account.Namespace, account.Name)
	return err != nil || impersonated.Permit(ctx, "list", object.NewRef(addon.GroupKind(), "", "")) != nil
}

// Restrict marks the node of a tenant's add-on, or of an object that it applies. Under
// NoCrossNamespaceRefs the depends-on annotation then matches nothing in other namespaces.
func (l Lockdown) Restrict(node graph.Node, namespace string) graph.Node {
	node.Tenant, node.DependsOn = true, slices.Clone(node.DependsOn)
	for i, dependency := range node.DependsOn {
		if l.NoCrossNamespaceRefs && dependency.Annotated {
			node.DependsOn[i].Within = namespace
		}
	}
	return node
}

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
