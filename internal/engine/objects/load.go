package objects

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/changeset"
	"github.com/keelson-dev/keelson/internal/engine/reconcile"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
	"github.com/keelson-dev/keelson/internal/settings"
)

// load reads the objects of a new revision.
func (x *executor) load() error {
	rc := x.rc
	placed := !slices.ContainsFunc(x.unknown, func(kind schema.GroupKind) bool { return rc.APIs.Serves(kind.WithVersion("")) })
	if x.revision == x.set.Revision && placed && x.settingsUnchanged() {
		return nil
	}
	objects, used, err := x.loadWithSettings()
	if err != nil {
		return err
	}
	apis := rc.APIs.With(object.Definitions(objects))
	previous := byRef(x.members)
	var members []*member
	var unknown []schema.GroupKind
	var unserved []string
	var leftOut []*object.Object
	var ignored []object.Ref
	seen := map[object.Ref]bool{}
	for _, o := range objects {
		m, err := x.newMember(o, apis.Place(o.Ref(), x.set.Namespace))
		if err != nil {
			return fmt.Errorf("%s: %w", o.Ref(), err)
		}
		if seen[m.Ref] {
			return fault.Stallf("%s is defined twice", m.Ref)
		}
		if old := previous[m.Ref]; old != nil && digestOf(old.desired) == digestOf(m.desired) && !m.shared() {
			m = old
		}
		if kind := m.Ref.GroupKind(); !apis.Serves(kind.WithVersion("")) && !slices.Contains(unknown, kind) {
			unknown = append(unknown, kind)
		}
		if x.set.Ignores(o) {
			ignored = append(ignored, m.Ref)
			continue
		}
		if warning := addon.Unserved(rc.Engine.Frontends, apis, m.Ref); warning != "" {
			unserved, leftOut = append(unserved, warning), append(leftOut, o)
			continue
		}
		seen[m.Ref], members = true, append(members, m)
	}
	x.markTenants(members, func(m *member) *object.Object { return m.desired })
	slices.SortStableFunc(members, func(a, b *member) int { return cmp.Or(a.order()-b.order(), object.Compare(a.Ref, b.Ref)) })
	x.revision, x.settings, x.members, x.unknown, x.unserved = x.set.Revision, used, members, unknown, unserved
	x.ignored, x.claims, x.inspector, rc.Manifests = ignored, slices.Clone(ignored), reconcile.Inspector{}, nil
	x.shared, x.leftOut = map[object.Ref]*object.Object{}, leftOut
	for _, m := range members {
		rc.Manifests = append(rc.Manifests, m.desired)
		if m.change.Policy.OnConflict.Shares() {
			x.shared[m.Ref] = m.desired
		}
		if m.change.Policy.Ownership == addon.Owned {
			x.claims = append(x.claims, m.Ref)
		}
	}
	return nil
}

func byRef(members []*member) map[object.Ref]*member {
	found := make(map[object.Ref]*member, len(members))
	for _, m := range members {
		found[m.Ref] = m
	}
	return found
}

func (x *executor) newMember(o *object.Object, ref object.Ref) (m *member, err error) {
	m = &member{desired: o, Member: addon.Member{Ref: ref}}
	m.change.Policy = x.set.PolicyOf(ref, o, nil)
	if m.shared() {
		return m, nil
	}
	if plain := x.rc.Engine.Decrypted[ref]; plain != nil && m.encrypted() && x.rc.Registry.InScope && changeset.SameManifest(o, plain) {
		o, m.decrypted = plain, true
	}
	m.desired, m.Addon, m.expected = apply.WithDigest(o, ref.Namespace), x.isAddon(ref), x.listed(ref)
	m.written = m.expected && x.applied == x.set.Revision
	m.node, err = addon.NodeOf(m.desired, nil, nil)
	return m, err
}

// isAddon reports whether a member has reconciles of its own.
func (x *executor) isAddon(ref object.Ref) bool {
	return x.rc.Engine.IsAddon(ref) && x.rc.Unit.Kubeconfig == nil && ref != x.rc.Ref
}

func digestOf(o *object.Object) string { return o.Annotations[apply.AnnotationDigest] }

func (m *member) stage() int { return m.change.Policy.Stage }

func (m *member) shared() bool { return m.change.Policy.Ownership == addon.Shared }

func (m *member) createOnly() bool { return m.change.Policy.Ownership == addon.CreateOnly }

// encrypted reports whether the set has only the member's name, and a command writes the rest.
func (m *member) encrypted() bool { return m.desired.Annotations[apply.AnnotationDecrypted] != "" }

// order ranks the members that the graph leaves free: by stage, and then by kind.
func (m *member) order() int { return m.stage()*(release.KindOrder("")+2) + m.kindOrder() }

// kindOrder is Helm's order of kinds, then custom kinds, and last the webhooks that could refuse the others.
func (m *member) kindOrder() int {
	if object.IsWebhookConfiguration(m.Ref.GroupKind()) {
		return release.KindOrder("") + 1
	}
	if graph.IsCustom(m.Ref.Group) {
		return release.KindOrder("")
	}
	return release.KindOrder(m.Ref.Kind)
}

// loadedSettings says which ClusterSettings a set's members were loaded with.
type loadedSettings struct {
	// used is false for a set that has no workloads, and so reads no settings.
	used bool
	// own is the ClusterSettings among the members, if there is one.
	own    *object.Object
	digest string
}

func (x *executor) settingsUnchanged() bool {
	if !x.settings.used {
		return true
	}
	current, err := x.rc.UseSettings(x.settings.own)
	return err == nil && current.Digest() == x.settings.digest
}

// loadWithSettings loads the set's objects as they are to be applied.
func (x *executor) loadWithSettings() (objects []*object.Object, loaded loadedSettings, err error) {
	if objects, err = x.set.Load(x.rc.Ctx); err != nil {
		return nil, loaded, err
	}
	var workloads []int
	for i, o := range objects {
		if ref := o.Ref(); ref.GroupKind() == settings.Ref.GroupKind() && ref.Name == settings.Ref.Name {
			loaded.own = o
		} else if settings.Reaches(o) && x.set.PolicyOf(ref, nil, nil).Ownership != addon.Shared {
			workloads = append(workloads, i)
		}
	}
	if len(workloads) == 0 {
		return objects, loaded, nil
	}
	current, err := x.rc.UseSettings(loaded.own)
	if err != nil {
		return nil, loaded, err
	}
	objects, loaded.used, loaded.digest = slices.Clone(objects), true, current.Digest()
	for _, i := range workloads {
		adjusted, err := current.Apply(objects[i])
		if err != nil {
			return nil, loaded, fault.Stallf("%s: %w", objects[i].Ref(), err)
		}
		objects[i] = adjusted
	}
	return objects, loaded, nil
}
