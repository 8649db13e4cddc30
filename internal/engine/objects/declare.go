package objects

import (
	"slices"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/changeset"
	"github.com/keelson-dev/keelson/internal/engine/registry"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
)

// declare tells the registry of the members, and then of the set itself.
func (x *executor) declare() {
	rc := x.rc
	d := registry.Declaration{
		Owner: x.set.Owner, Claims: x.claims, Inventory: x.inventory, Built: rc.BuildErr == nil, Orphans: rc.Unit.Orphan != "",
		Content: x.contentOfMembers(), Originals: x.originals(), PrunesLast: !x.prunesFirst() && !rc.Deleting(),
	}
	shared, set := x.shared, x.set
	d.Shared = func(ref object.Ref) (*object.Object, addon.Conflict) {
		return shared[ref], set.PolicyOf(ref, nil, nil).OnConflict
	}
	d.Spares = func(ref object.Ref) bool { return set.PolicyOf(ref, nil, nil).Orphan }
	switch {
	case rc.Deleting():
	case x.revision == "":
		d.Claims = x.inventory
	case rc.Unit.Gate.SuspendsMembers():
		d.Claims = object.Union(x.claims, x.inventory) // Nothing moves out either.
	}
	for _, m := range x.members {
		// What is left to a peer has yet to be written too, should that peer drop it.
		if (m.change.Action != changeset.Keep || m.leftToPeer()) && m.change.Policy.Ownership == addon.Owned {
			d.Pending = append(d.Pending, m.Ref)
		}
		if m.Tenant {
			d.Tenants = append(d.Tenants, m.Ref)
		}
	}
	slices.SortFunc(d.Pending, object.Compare)
	rc.Registry.SetMembers(x.registryMembers())
	rc.Declare(x.needsOfInventory(), d)
}

// needsOfInventory keeps a set whose content is unknown, as when its folder has gone with it, before the
// Namespaces and CRDs of its objects in the order of removal.
func (x *executor) needsOfInventory() (facts graph.Facts) {
	if x.rc.BuildErr == nil || x.rc.Unit.Kubeconfig != nil {
		return facts
	}
	for _, ref := range object.Without(x.inventory, x.claims) {
		facts.Needs = append(facts.Needs, graph.KindFact(ref.GroupKind()))
		if ref.Namespace != "" {
			facts.Needs = append(facts.Needs, graph.NamespaceFact(ref.Namespace))
		}
	}
	return facts
}

// registryMembers leaves out what the set's account may not write, since other add-ons are built from
// a member's manifest before it is written.
func (x *executor) registryMembers() (members []registry.Member, unchanged []object.Ref) {
	rc := x.rc
	if rc.Unit.Kubeconfig != nil { // Its members are no part of this cluster's graph.
		return nil, nil
	}
	add := func(m *member, entry registry.Member) {
		if m.shared() || m.leftToPeer() || !rc.MayWrite(m.Ref) {
			return
		}
		entry.Ref, entry.Addon, entry.Node = m.Ref, m.Addon, rc.ConfineNode(m.node)
		members = append(members, entry)
	}
	for _, m := range x.members {
		add(m, registry.Member{Hold: x.holdOn(m), Planned: x.planned(m)})
	}
	for _, m := range x.dropped {
		deleted := m.change.Action == changeset.Delete || m.change.Held != object.Ref{}
		add(m, registry.Member{Hold: registry.Dropped, Retiring: deleted && !x.paused()})
	}
	for _, m := range x.unlisted {
		if m.Addon {
			add(m, registry.Member{Hold: registry.Weak})
		}
	}
	if rc.BuildErr != nil { // What is neither known to be wanted nor to be dropped stays as it was.
		unchanged = object.Without(x.inventory, x.claims)
	}
	return members, unchanged
}

func (x *executor) holdOn(m *member) registry.Hold {
	switch {
	case m.createOnly():
		return registry.Weak
	case m.Live != nil && x.set.Owner.Owns(m.Live):
		return registry.Owned
	}
	return registry.Wanted
}

// planned returns the manifest that others are built from in place of the live object, or nil.
func (x *executor) planned(m *member) *object.Object {
	recreated := m.Addon && m.Live != nil && m.Live.Deleting()
	if (m.due || recreated) && !x.paused() && !m.encrypted() && !x.rc.Unit.ServedElsewhere() {
		return m.desired
	}
	return nil
}

// contentOfMembers returns the content annotation of each add-on of the set, which may be empty.
func (x *executor) contentOfMembers() map[object.Ref]string {
	if !x.rc.Engine.Lockdown.Enabled() {
		return nil
	}
	names := map[object.Ref]string{}
	for _, m := range x.members {
		if m.Addon {
			names[m.Ref] = m.desired.Annotations[keelsonv1.AnnotationContent]
		}
	}
	return names
}

// originals looks for original controllers among the members, and those that have left the set and still exist.
func (x *executor) originals() []addon.InstalledOriginal {
	var manifests, due []*object.Object
	for _, m := range x.members {
		if slices.Contains(addon.ControllerKinds, m.Ref.GroupKind()) {
			manifests = append(manifests, m.desired)
			if m.due {
				due = append(due, m.desired)
			}
		}
	}
	for _, m := range x.dropped {
		manifests = append(manifests, m.Live)
	}
	return x.rc.FindOriginals(manifests, func(manifest *object.Object) bool { return slices.Contains(due, manifest) })
}
