package engine

import (
	"reflect"
	"slices"
	"time"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
)

// board is what add-ons know of each other. Engine.mu guards it.
type board struct {
	graph   *graph.Graph
	entries map[object.Ref]*entry
	sorted  []object.Ref // the graph's order, or nil
	// claimants lists the add-ons that want an object, and holders those that may have applied it.
	claimants, holders map[place][]object.Ref

	// undeclared holds the add-ons whose inputs have changed since they last said what they want.
	undeclared   map[object.Ref]bool
	lastProgress time.Time
	// round counts the moments at which none was left.
	round int
	// Watchers are woken once; a pass that still waits adds itself again.
	settleWatchers, graphWatchers watchers

	// rivals describes the original controller that serves an API, by the API's name.
	rivals map[string]string
	// bringers holds the add-ons that install one.
	bringers map[object.Ref]bool
	// lookAgain asks for a search of the cluster for those that run.
	lookAgain cluster.Signal
	// broughtChanges counts the changes of what add-ons bring, and lookedAfter is its value at the start of the last search.
	broughtChanges, lookedAfter int
}

// place is an object on the cluster of a declaration's site.
type place struct {
	site string
	ref  object.Ref
}

// entry is an add-on, a member of a set, or just something that a runner waits for.
type entry struct {
	runner *runner
	// watchers wait on the standing, and declarers on the next declaration. readers are built from
	// the object or the product.
	watchers, declarers, readers watchers
	standing                     addon.Status
	// stale is set while the standing may describe an earlier request.
	stale   bool
	product any

	// The set that applies the object decides these.
	parent   object.Ref
	planned  *object.Object // what the set is about to write
	retiring bool           // the set is about to delete it
	refused  bool           // the set cannot delete it without help

	declaration
}

// declaration is what an add-on says of itself before it acts.
type declaration struct {
	settings
	owner         apply.Owner
	claims, holds []object.Ref
	// site is empty if those are on this cluster, and otherwise the digest of a kubeconfig. An address
	// would let an add-on claim objects that its credentials do not reach.
	site string
	// known is false when the add-on could not be built, so that it may want anything.
	known bool
	// abandons is set when deleting the add-on would leave what it holds in place.
	abandons bool
	// brings lists the original controllers that it installs.
	brings []addon.InstalledOriginal
	// content names the stored files of each add-on in a set's manifests, under the tenant flags.
	content map[object.Ref]string
}

// settings apply to an add-on and to the members below it.
type settings struct {
	suspended, deleting, allowDataLoss, skipReadiness bool
	// lingers says that what the set drops may yet be claimed, and is looked after until it is deleted.
	lingers bool
	cohort  string
	// resume tells a person how to end the suspension.
	resume string
	// retry changes when the members should try again at once.
	retry string
}

type watchers map[*runner]bool

func (w *watchers) add(r *runner) {
	if *w == nil {
		*w = watchers{}
	}
	(*w)[r] = true
}

func (w *watchers) wake() {
	for r := range *w {
		r.schedule()
	}
	*w = nil
}

func (w *watchers) invalidate() {
	for r := range *w {
		r.invalidate()
	}
	*w = nil
}

func newBoard() *board {
	return &board{
		graph: graph.New(), entries: map[object.Ref]*entry{}, undeclared: map[object.Ref]bool{},
		claimants: map[place][]object.Ref{}, holders: map[place][]object.Ref{},
		rivals: map[string]string{}, bringers: map[object.Ref]bool{}, lookAgain: cluster.NewSignal(),
	}
}

func (b *board) entry(ref object.Ref) *entry {
	if b.entries[ref] == nil {
		b.entries[ref] = &entry{standing: addon.Status{State: addon.Checking}}
	}
	return b.entries[ref]
}

func (b *board) order() []object.Ref {
	if b.sorted == nil {
		b.sorted = b.graph.Order()
	}
	return b.sorted
}

func (b *board) join(r *runner) {
	b.entry(r.ref).runner = r
	b.putNode(graph.Node{Ref: r.ref, Addon: true, Stored: true})
}

func (b *board) putNode(node graph.Node) {
	node.Parent = b.entry(node.Ref).parent
	if old, ok := b.graph.Node(node.Ref); !ok || !reflect.DeepEqual(old, node) {
		b.graph.Put(node)
		b.sorted = nil
		b.graphWatchers.wake()
	}
}

// leave forgets an add-on or a member that no longer exists.
func (b *board) leave(ref object.Ref) {
	e := b.entry(ref)
	b.record(ref, declaration{})
	b.declared(ref)
	b.graph.Remove(ref)
	b.sorted = nil
	delete(b.entries, ref)
	e.readers.invalidate()
	e.watchers.wake()
	e.declarers.wake()
	b.graphWatchers.wake()
}

func (b *board) doubt(ref object.Ref) {
	b.entry(ref).stale = true
	b.undeclared[ref], b.lastProgress = true, time.Now()
}

func (b *board) declared(ref object.Ref) {
	if !b.undeclared[ref] {
		return
	}
	delete(b.undeclared, ref)
	b.lastProgress = time.Now()
	if len(b.undeclared) == 0 {
		b.round++
		b.settleWatchers.wake()
	}
}

// record replaces an add-on's declaration.
func (b *board) record(ref object.Ref, next declaration) {
	e := b.entry(ref)
	old := e.declaration
	e.declaration = next
	b.recordBrought(ref, old.brings, next.brings)
	changed := reindex(b.claimants, ref, old.places(old.claims), next.places(next.claims))
	if reindex(b.holders, ref, old.places(old.holds), next.places(next.holds)) || changed || old.known != next.known || old.settings != next.settings {
		b.graphWatchers.wake()
	}
	if old.settings != next.settings {
		b.wakeBelow(ref, old.retry != "" && old.retry != next.retry)
	}
}

func (d *declaration) places(refs []object.Ref) []place {
	places := make([]place, len(refs))
	for i, ref := range refs {
		places[i] = place{d.site, ref}
	}
	return places
}

func reindex(index map[place][]object.Ref, holder object.Ref, old, next []place) (changed bool) {
	if slices.Equal(old, next) {
		return false
	}
	for _, at := range old {
		if index[at] = slices.DeleteFunc(index[at], func(other object.Ref) bool { return other == holder }); len(index[at]) == 0 {
			delete(index, at)
		}
	}
	for _, at := range next {
		index[at] = append(index[at], holder)
	}
	return true
}

// placeOf returns the object that an add-on means by ref.
func (b *board) placeOf(ref, holder object.Ref) place { return place{b.entry(holder).site, ref} }

// wakeBelow has the add-ons under a set look again at what they inherit from it.
func (b *board) wakeBelow(set object.Ref, afresh bool) {
	for _, ref := range b.graph.Descendants(set) {
		if r := b.entry(ref).runner; r != nil && afresh {
			r.invalidate()
		} else if r != nil {
			r.schedule()
		}
	}
}

// inherited combines the settings of a node with those of the sets above it. A node that its set
// is about to delete counts as deleting.
func (b *board) inherited(ref object.Ref) settings {
	var all settings
	for _, above := range b.graph.Lineage(ref) {
		e := b.entry(above)
		if e.suspended {
			all.suspended, all.resume = true, e.resume
		}
		all.deleting = all.deleting || e.deleting || e.retiring
		all.allowDataLoss = all.allowDataLoss || e.allowDataLoss
		all.lingers = all.lingers || e.lingers
		all.skipReadiness = all.skipReadiness || e.skipReadiness
	}
	return all
}

// claimant returns another add-on that wants an object and is here to stay.
func (b *board) claimant(ref, self object.Ref) (object.Ref, bool) {
	for _, holder := range slices.SortedFunc(slices.Values(b.claimants[b.placeOf(ref, self)]), object.Compare) {
		if holder != self && !b.inherited(holder).deleting {
			return holder, true
		}
	}
	return object.Ref{}, false
}

// cohorts lists the groups within which an add-on's objects may be moving.
func (b *board) cohorts(ref object.Ref) []string {
	var cohorts []string
	for _, above := range b.graph.Lineage(ref) {
		cohorts = append(cohorts, above.ID())
		if b.entry(above).cohort != "" {
			cohorts = append(cohorts, b.entry(above).cohort)
		}
	}
	return cohorts
}

// undecided returns an add-on of ref's cohorts that has yet to say what it wants.
func (b *board) undecided(ref object.Ref) (object.Ref, bool) {
	own := b.cohorts(ref)
	var suspects []object.Ref
	for other, e := range b.entries {
		if e.runner != nil && other != ref && (!e.known || b.undeclared[other]) {
			suspects = append(suspects, other)
		}
	}
	slices.SortFunc(suspects, object.Compare)
	for _, other := range suspects {
		if !b.inherited(other).deleting && slices.ContainsFunc(b.cohorts(other), func(cohort string) bool { return slices.Contains(own, cohort) }) {
			return other, true
		}
	}
	return object.Ref{}, false
}

// watch returns a node's standing as its dependants may rely on it, and wakes r when it changes.
func (b *board) watch(ref object.Ref, r *runner) addon.Status {
	e := b.entry(ref)
	if e.runner != r && (e.runner != nil || e.parent != r.ref) {
		e.watchers.add(r)
	}
	switch {
	case e.stale:
		return addon.Status{State: addon.Checking}
	case e.planned != nil && e.standing.Applied:
		return addon.Status{State: addon.Waiting, Message: "has not been applied yet"}
	}
	return e.standing
}

func (b *board) setStanding(ref object.Ref, standing addon.Status, stale bool) {
	e := b.entry(ref)
	if e.standing != standing || e.stale != stale {
		e.standing, e.stale = standing, stale
		e.watchers.wake()
	}
}

// setProduct replaces what an add-on offers. Its standing describes the old product until the next setStanding.
func (b *board) setProduct(ref object.Ref, product any) {
	e := b.entry(ref)
	if e.product != product {
		e.product, e.stale = product, true
		e.readers.invalidate()
	}
}

// setMember records what a set has in mind for an object, and tells whoever builds on it.
func (b *board) setMember(ref, parent object.Ref, planned *object.Object, retiring bool) {
	e := b.entry(ref)
	if e.parent == parent && e.planned == planned && e.retiring == retiring {
		return
	}
	content, place := e.planned != planned || e.retiring != retiring, e.parent != parent || e.retiring != retiring
	e.parent, e.planned, e.retiring = parent, planned, retiring
	if node, ok := b.graph.Node(ref); ok && place {
		b.putNode(node)
		b.graphWatchers.wake()
		b.wakeBelow(ref, false)
	}
	if e.runner != nil {
		e.runner.invalidate()
	}
	if content {
		e.readers.invalidate()
		e.watchers.wake()
	}
}
