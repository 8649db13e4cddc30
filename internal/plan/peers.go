package plan

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/changeset"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
)

// ownership lists add-ons by what they will want, by what they have now, and by their marks.
type ownership struct {
	wanted, held map[object.Ref][]*entry
	marks        map[string][]*entry
	// all is a set, so that copies of the ownership share it.
	all map[*entry]bool
}

func newOwnership() ownership {
	return ownership{wanted: map[object.Ref][]*entry{}, held: map[object.Ref][]*entry{}, marks: map[string][]*entry{}, all: map[*entry]bool{}}
}

func (o ownership) add(a *entry) {
	o.all[a] = true
	for _, ref := range a.claims {
		o.wanted[ref] = append(o.wanted[ref], a)
	}
	for _, ref := range a.holds {
		o.held[ref] = append(o.held[ref], a)
	}
	if marks := a.owner.String(); marks != "" {
		o.marks[marks] = append(o.marks[marks], a)
	}
}

// gatherClaims lists what each add-on of the folder wants. One whose content is unknown, or that
// changes nothing, keeps what it has.
func (p *planner) gatherClaims(context.Context) error {
	for _, a := range p.addons {
		p.claim(a)
	}
	// What one add-on has in full, or an earlier one creates, is not created a second time.
	created := map[object.Ref]bool{}
	for _, a := range p.addons {
		a.wants = slices.DeleteFunc(a.wants, func(w *want) bool {
			ref := w.desired.Ref()
			if !w.onlyCreates() {
				return false
			}
			repeated := len(p.planned.wanted[ref]) > 0 || created[ref]
			created[ref] = true
			return repeated
		})
	}
	return nil
}

func (p *planner) claim(a *entry) {
	for _, w := range a.wants {
		if w.claims() {
			a.claims = append(a.claims, w.desired.Ref())
		}
	}
	if a.KnownAfterApply != "" || a.idle() != "" {
		a.claims = append(a.claims, a.holds...)
	}
	if spec := a.unit().Release(); spec != nil {
		a.claims = append(a.claims, spec.Ref())
	}
	if a.item != nil && a.item.Rendering != nil && a.item.Rendering.Err == nil {
		a.unmarked = changeset.UnmarkedOfRendering(a.item.Rendering)
	}
	a.claims = object.Union(a.claims)
	p.planned.add(a)
}

// readOthers finds what the add-ons outside the folder want and have. It is called at most once, and
// only for an object that would be deleted or change hands.
func (p *planner) readOthers(ctx context.Context) (ownership, error) {
	p.building.Lock()
	defer p.building.Unlock()
	others := newOwnership()
	refs, err := p.Folder.StoredAddons(ctx)
	if err != nil {
		return others, err
	}
	for _, ref := range refs {
		p.exists[ref.ID()] = true
		if p.byRef[ref] != nil {
			continue
		}
		a := &entry{Addon: Addon{Ref: ref}, outside: true, target: p.Cluster, secrets: releaseSecrets{noSecrets, noSecrets}}
		if a.stored, err = p.Folder.Stored(ctx, ref); err != nil {
			return others, err
		}
		if a.stored != nil && a.unit().Kubeconfig == nil && a.unit().Ignored == "" {
			p.readOther(ctx, a)
			others.add(a)
		}
	}
	return others, nil
}

// readOther takes an add-on that cannot be read in full to want what it has.
func (p *planner) readOther(ctx context.Context, a *entry) {
	if spec := a.unit().Release(); spec != nil {
		found, _ := new(release.Reader).Find(ctx, p.view, a.Ref, a.stored.Object.Annotations, spec.Spec)
		a.owner, a.former, a.holds, a.claims = spec.Owner(), found.FormerOwners(), found.Holds(), []object.Ref{spec.Ref()}
		p.traceStored(ctx, a, found)
		if record := found.Current.Record; !record.Uninstalled() {
			a.claims, a.unmarked = append(a.claims, object.Refs(record.Objects)...), changeset.UnmarkedOfRecord(record)
		}
	}
	if set := a.unit().Objects(); set != nil {
		a.owner, a.holds, a.claims = set.Owner, set.Inventory, set.Inventory
		if set.Load != nil && a.stored.Unbuilt() == nil {
			if members, err := set.Load(ctx); err == nil {
				a.claims = nil
				for _, o := range members {
					if ref := p.Folder.APIs().Place(o.Ref(), set.Namespace); set.Claims(ref) {
						a.claims = append(a.claims, ref)
						a.share(ref, o)
					}
				}
			}
		}
	}
	if a.stored.Object.Deleting() {
		a.claims = nil
	}
}

// share keeps a set's manifest of an object that other sets may have too.
func (a *entry) share(ref object.Ref, manifest *object.Object) {
	if a.unit().Objects().PolicyOf(ref, nil, nil).OnConflict.Shares() {
		if a.shared == nil {
			a.shared = map[object.Ref]*object.Object{}
		}
		a.shared[ref] = manifest
	}
}

// describe adds to the facts about an add-on's object what the other add-ons will have to do with it.
func (p *planner) describe(a *entry, o changeset.Object) (changeset.Object, error) {
	_, o.Listed = slices.BinarySearchFunc(a.holds, o.Ref, object.Compare)
	known, marks := []ownership{p.planned}, ""
	if o.Live != nil {
		marks = apply.OwnerOf(o.Live)
	}
	if slices.Contains(p.Shared, o.Ref) || (o.Live != nil && (o.Desired == nil || !a.owner.Owns(o.Live))) {
		others, err := p.others()
		if err != nil {
			return o, err
		}
		known = append(known, others)
		o.OwnerGone = marks != "" && marks == o.Live.Annotations[apply.AnnotationOwner] && !p.exists[marks]
	}
	for _, by := range known {
		for _, other := range slices.Concat(by.wanted[o.Ref], by.held[o.Ref], by.marks[marks]) {
			removed := other.outside && p.byRef[other.Ref] != nil
			if other != a && !removed && !slices.ContainsFunc(o.Peers, func(peer changeset.Peer) bool { return peer.Ref == other.Ref }) {
				peer := changeset.Peer{
					Ref: other.Ref, Owner: changeset.OwnerOf(o.Live, other.owner, other.former),
					Wants: slices.Contains(by.wanted[o.Ref], other), Lists: slices.Contains(by.held[o.Ref], other),
					Pending: true, Observed: other.outside, Suspended: other.suspended(), Above: a.within(other), Below: other.within(a),
					Manifest: other.shared[o.Ref], OnConflict: other.unit().Objects().PolicyOf(o.Ref, nil, nil).OnConflict,
				}
				if peer.OnConflict == addon.Take && slices.Contains(p.Take, o.Ref) {
					peer.OnConflict = addon.Share // The command has it stop taking first.
				}
				o.Peers = append(o.Peers, peer)
			}
		}
	}
	return o, nil
}

// needOf is the Needed of every Pruner of the plan.
func (p *planner) needOf(live *object.Object) *apply.Need {
	others, _ := p.others() // They were read when the object was found to be dropped.
	return changeset.NeedOf(live, func(yield func(changeset.User) bool) {
		for _, known := range []ownership{p.planned, others} {
			for a := range known.all {
				stays := a.item != nil || (a.outside && p.byRef[a.Ref] == nil && !a.stored.Object.Deleting())
				if stays && a.unit().Kubeconfig == nil && !yield(changeset.User{Ref: a.Ref, Claims: a.claims, Unmarked: a.unmarked}) {
					return
				}
			}
		}
	})
}

// otherDefiner returns an add-on other than a that has the CRD of a kind in its release, if there is one.
func (p *planner) otherDefiner(a *entry, kind schema.GroupKind) object.Ref {
	others, _ := p.others() // Without them, the plan shows an update that may not happen.
	for _, known := range []ownership{p.planned, others} {
		for other := range known.all {
			if other.Ref != a.Ref && other.unit().Kubeconfig == nil && slices.Contains(other.unmarked.Kinds, kind) {
				return other.Ref
			}
		}
	}
	return object.Ref{}
}

// holderOf returns the other add-on that has an object until it is written, or nil.
func (p *planner) holderOf(w *want) *entry {
	holders := p.planned.held[w.change.Ref]
	if w.change.Action == Move || w.change.Action == Adopt {
		others, _ := p.others() // They were read for the decision.
		holders = slices.Concat(holders, others.held[w.change.Ref])
	}
	if at := slices.IndexFunc(holders, func(holder *entry) bool { return holder != w.by }); at >= 0 {
		return holders[at]
	}
	return nil
}
