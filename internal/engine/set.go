package engine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
)

// setMemory is what a runner keeps of its objects between passes.
type setMemory struct {
	revision string
	settings setSettings
	members  []*member
	claims   []object.Ref
	// untouched holds the claims that are no members.
	untouched []object.Ref
	// unknown holds kinds that were not served when the members were placed in their namespaces.
	unknown []schema.GroupKind
	// unserved has a warning for each object that was passed over.
	unserved []string
	// inventory and applied run ahead of what is stored in the status.
	inventory []object.Ref
	applied   string
	started   bool
	dropped   map[object.Ref]*member
	// unlisted holds the set's objects that are neither members nor dropped, since its content is unknown.
	unlisted []*member
	backoff  backoff
}

// member is one object of a set.
type member struct {
	addon.Member
	desired *object.Object
	node    graph.Node
	rule    addon.Rule
	// expected is set once the object is known to have existed; written, once it had this manifest.
	expected, written bool
	// due is set while the object has to be written.
	due bool
	// taken is set once a write has met another owner, who may not yet have said that it lets go.
	taken   bool
	yielded []string
	backoff backoff
	// disputed is set while another add-on wants the object too, and keeper is the one that it is left
	// to. differs says whether that one's object, at the version compared, is unlike the manifest.
	disputed, differs bool
	keeper            object.Ref
	compared          string
	// unmarked is the manifest without its digest, once that is needed.
	unmarked *object.Object
	// err is why the member is not applied, or not removed.
	err error
}

// syncSet applies, watches and prunes a set of objects.
func (p *pass) syncSet() error {
	set, memory := p.unit.Objects, &p.set
	if !memory.started || p.observing {
		memory.inventory, memory.applied, memory.started = object.Union(set.Inventory), set.Applied, true
	}
	if len(memory.inventory) == 0 {
		// A front end may come to know of objects that the API's original controller left.
		memory.inventory = object.Union(set.Inventory)
	}
	p.out.Set = &addon.SetOutcome{Inventory: memory.inventory, Applied: memory.applied}
	if p.followsStatus() {
		return p.followSetStatus()
	}
	if p.deleting() {
		memory.revision, memory.members, memory.claims, p.unbuilt = "", nil, nil, nil
	} else if p.unbuilt == nil {
		p.unbuilt = p.attempt(&memory.backoff, p.loadMembers)
	}
	if err := p.lookAtMembers(); err != nil {
		return err
	}
	p.declareSet()
	if err := p.claim(); err != nil {
		return err
	}
	if err := p.amend(); err != nil {
		return err
	}

	if set.PruneFirst {
		p.prune()
	}
	held := p.applyMembers()
	if !set.PruneFirst {
		p.prune()
	}
	evicting := p.evict()
	p.summarize(held)
	held = p.awaitTurn(held)
	switch {
	case p.deleting() && len(memory.inventory) == 0:
		return p.releaseFinalizer()
	case p.goesByRecord():
		p.out.Status, p.out.WaitsFor = *p.unit.Recorded, object.Ref{}
		return nil
	case errors.Is(p.unbuilt, addon.ErrNotFetched):
		p.recorded()
		return nil
	case p.observing && !p.out.Ready && (p.out.Set.Blocked || p.recordedStall()) && p.recorded():
		p.out.WaitsFor = object.Ref{} // Whoever acts on the set knows why it has not been applied.
	case p.out.Set.Blocked && !p.out.Set.Pruning:
		return cmp.Or(p.unbuilt, held)
	case p.out.Ready:
		return cmp.Or(p.unbuilt, set.Unfinished, evicting)
	}
	return p.unbuilt
}

// loadMembers reads the objects of a new revision.
func (p *pass) loadMembers() error {
	set, memory := p.unit.Objects, &p.set
	placed := !slices.ContainsFunc(memory.unknown, func(kind schema.GroupKind) bool { return p.apis.Serves(kind.WithVersion("")) })
	if memory.revision == set.Revision && placed && p.settingsHold() {
		return nil
	}
	objects, used, err := p.loadWithSettings()
	if err != nil {
		return err
	}
	apis := p.apis.With(object.Definitions(objects))
	previous := map[object.Ref]*member{}
	for _, m := range memory.members {
		previous[m.Ref] = m
	}
	var members []*member
	var unknown []schema.GroupKind
	var unserved []string
	var untouched []object.Ref
	seen := map[object.Ref]bool{}
	for _, o := range objects {
		m, err := p.newMember(o, apis.Place(o.Ref(), set.Namespace))
		if err != nil {
			return fmt.Errorf("%s: %w", o.Ref(), err)
		}
		if seen[m.Ref] {
			return fault.Stallf("%s is defined twice", m.Ref)
		}
		if old := previous[m.Ref]; old != nil && digestOf(old.desired) == digestOf(m.desired) && !m.rule.Shared {
			m = old
		}
		if kind := m.Ref.GroupKind(); !apis.Serves(kind.WithVersion("")) && !slices.Contains(unknown, kind) {
			unknown = append(unknown, kind)
		}
		if p.treatment(o, nil).Untouched {
			untouched = append(untouched, m.Ref)
			continue
		}
		if warning := addon.Unserved(p.engine.options.Frontends, apis, m.Ref); warning != "" {
			unserved = append(unserved, warning)
			continue
		}
		seen[m.Ref], members = true, append(members, m)
	}
	slices.SortStableFunc(members, func(a, b *member) int { return cmp.Or(a.stage()-b.stage(), object.Compare(a.Ref, b.Ref)) })
	memory.revision, memory.members, memory.unknown, memory.claims = set.Revision, members, unknown, untouched
	memory.unserved, memory.untouched = unserved, slices.Clone(untouched)
	memory.settings = used
	for _, m := range members {
		if set.Claims(m.Ref) {
			memory.claims = append(memory.claims, m.Ref)
		}
	}
	p.inspector = nil
	return nil
}

func (p *pass) createOnly(ref object.Ref) bool {
	return p.unit.Objects.CreateOnly != nil && p.unit.Objects.CreateOnly(ref)
}

func (p *pass) newMember(o *object.Object, ref object.Ref) (*member, error) {
	rule := p.ruleOf(ref)
	if rule.Shared {
		return &member{desired: o, rule: rule, Member: addon.Member{Ref: ref}}, nil
	}
	m := &member{desired: apply.WithDigest(o, ref.Namespace), rule: rule, Member: addon.Member{Ref: ref, Addon: p.isAddon(ref)}}
	_, m.expected = slices.BinarySearchFunc(p.set.inventory, ref, object.Compare)
	m.written = m.expected && p.set.applied == p.unit.Objects.Revision
	var err error
	m.node, err = addon.NodeOf(m.desired, nil, nil)
	return m, err
}

// isAddon reports whether a member is served by a runner of its own.
func (p *pass) isAddon(ref object.Ref) bool {
	return p.engine.frontends[ref.GroupKind()] != nil && p.unit.Kubeconfig == nil && ref != p.ref
}

func digestOf(o *object.Object) string { return o.Annotations[apply.AnnotationDigest] }

// stage orders the members that the graph leaves free: by their rules, and then by kind.
func (m *member) stage() int { return m.rule.Stage*(release.KindOrder("")+2) + m.kindOrder() }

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

// lookAtMembers finds out which members have to be written.
func (p *pass) lookAtMembers() error {
	owner := p.unit.Objects.Owner
	for _, m := range p.set.members {
		if m.rule.Shared {
			p.lookAtShared(m)
			continue
		}
		createOnly, others := p.createOnly(m.Ref), p.othersWanting(m)
		live, err := owner.GetCached(p.ctx, p.live, m.Ref, p.versionOf(m.desired), m.expected || createOnly || len(others) > 0)
		if p.ctx.Err() != nil {
			return err
		}
		m.Live, m.err = live, err
		if err != nil && !fault.IsWait(err) {
			// No event marks the moment at which a right that was just granted takes effect.
			p.wakeAt(p.now.Add(min(time.Second<<min(m.backoff.failures, 16), firstStallRetry)))
			m.backoff.failures++
		}
		if live == nil {
			m.due = !m.written || !m.desired.Expires()
			p.lookCloser(m, others)
			continue
		}
		m.due = !createOnly && !p.handsOff(live) && (!owner.Owns(live) || digestOf(live) != digestOf(m.desired))
		p.lookCloser(m, others)
		m.expected, m.written = true, !m.due
	}
	p.listAcquired()
	return cmp.Or(p.lookAtDropped(), p.lookAtUnlisted())
}
