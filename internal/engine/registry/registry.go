// Package registry is what add-ons know of each other: what each wants and has, where it stands, and
// the graph that orders them. An add-on subscribes by reading, and is woken when the answer changes.
package registry

import (
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
)

// Scheduler runs the reconciles. The registry calls it while it holds its own lock.
type Scheduler interface {
	Add(object.Ref)
	Remove(object.Ref)
	Wake(object.Ref)
	Preempt(object.Ref)
	Busy() bool
}

// Options set up a registry.
type Options struct {
	Scheduler Scheduler
	// APIs describes each kind of add-on.
	APIs map[schema.GroupKind]addon.API
	// Scope, if set, picks the add-ons to act on, given each one and the sets above it.
	Scope func(lineage []object.Ref) bool
	// Originals names the original controller that serves an API at the start, by the API's name.
	Originals map[string]string
}

// Registry is safe for concurrent use. No request is made while its lock is held.
type Registry struct {
	options Options
	// searchDue asks for a search of the cluster for original controllers.
	searchDue cluster.Signal

	mu      sync.Mutex
	graph   *graph.Graph
	sorted  []object.Ref // the graph's order, or nil
	entries map[object.Ref]*entry
	ids     map[string]bool // of the add-ons
	subscriptions
	// claims and inventories list the add-ons that want an object and that have it. marks lists them
	// by what they write on their objects.
	claims, inventories index[place]
	marks               index[marks]

	// undeclared holds the add-ons whose inputs have changed since they last said what they want, and
	// unbuilt those that could not say.
	undeclared, unbuilt map[object.Ref]bool
	lastProgress        time.Time
	// round counts the moments at which no add-on was undeclared.
	round int

	originals originals
}

// entry is an add-on, or a member of a set.
type entry struct {
	addon bool
	// version counts the changes of the add-on's inputs.
	version int
	status  addon.Status
	// stale is set while the status may be that of earlier inputs.
	stale    bool
	artifact any
	// outcome is that of the last reconcile, and stored the object that it is about.
	outcome addon.Outcome
	stored  *object.Object
	// observed says that the add-on was not that reconcile's to change.
	observed bool

	// The set that applies the object decides these.
	parent   object.Ref
	planned  *object.Object // what the set is about to write
	retiring bool           // the set is about to delete it
	refused  bool           // the set cannot delete it without help

	Declaration
	// waitingSince and awaited are the state of AwaitDeclarations.
	waitingSince time.Time
	awaited      *awaitedRound
}

// absent stands for an object that has no entry. It is never written.
var absent = &entry{status: addon.Status{State: addon.Checking}}

// New returns an empty registry.
func New(options Options) *Registry {
	r := &Registry{
		options: options, searchDue: cluster.NewSignal(), graph: graph.New(), entries: map[object.Ref]*entry{}, ids: map[string]bool{},
		subscriptions: newSubscriptions(), claims: index[place]{}, inventories: index[place]{}, marks: index[marks]{},
		undeclared: map[object.Ref]bool{}, unbuilt: map[object.Ref]bool{},
		originals: originals{serving: map[string]string{}, installers: map[object.Ref]bool{}},
	}
	maps.Copy(r.originals.serving, options.Originals)
	return r
}

// lock is for defer: it takes the lock, and returns what releases it.
func (r *Registry) lock() (unlock func()) {
	r.mu.Lock()
	return r.mu.Unlock
}

// Observe tells of a change to an object, which is ignored unless it is an add-on's. inputs says that
// more than its status has changed.
func (r *Registry) Observe(ref object.Ref, inputs bool) {
	defer r.lock()()
	switch {
	case !r.join(ref):
	case inputs:
		r.invalidate(ref)
	default:
		r.options.Scheduler.Wake(ref)
	}
}

// Invalidate says that something which an add-on was built from has changed.
func (r *Registry) Invalidate(ref object.Ref) {
	defer r.lock()()
	r.invalidate(ref)
}

// invalidate has an add-on built again. Until it has declared, its dependants wait, and nothing that
// it might claim is pruned.
func (r *Registry) invalidate(ref object.Ref) {
	e := r.at(ref)
	if !e.addon {
		return
	}
	e.version++
	e.stale = true
	r.undeclared[ref], r.lastProgress = true, time.Now()
	r.options.Scheduler.Preempt(ref)
}

// at returns an entry for reading.
func (r *Registry) at(ref object.Ref) *entry {
	if e := r.entries[ref]; e != nil {
		return e
	}
	return absent
}

// ensure returns an entry for writing.
func (r *Registry) ensure(ref object.Ref) *entry {
	if r.entries[ref] == nil {
		r.entries[ref] = &entry{status: absent.status}
	}
	return r.entries[ref]
}

// join makes sure that an add-on is scheduled, and reports whether ref is one.
func (r *Registry) join(ref object.Ref) bool {
	if _, served := r.options.APIs[ref.GroupKind()]; !served {
		return false
	}
	e := r.ensure(ref)
	if !e.addon {
		e.addon, e.outcome.Status = true, absent.status
		r.ids[ref.ID()], r.unbuilt[ref] = true, true
		r.putNode(graph.Node{Ref: ref, Addon: true, Stored: true})
		r.options.Scheduler.Add(ref)
	}
	return true
}

// remove forgets an add-on or a member that no longer exists.
func (r *Registry) remove(ref object.Ref) {
	r.record(ref, Declaration{})
	r.markDeclared(ref)
	r.graph.Remove(ref)
	r.sorted = nil
	delete(r.entries, ref)
	delete(r.ids, ref.ID())
	delete(r.unbuilt, ref)
	r.unsubscribe(ref)
	r.notify(onInput(ref), onStatus(ref), onDeclaration(ref), onGraph)
}

func (r *Registry) putNode(node graph.Node) {
	node.Parent = r.at(node.Ref).parent
	if old, ok := r.graph.Node(node.Ref); !ok || !reflect.DeepEqual(old, node) {
		r.graph.Put(node)
		r.sorted = nil
		r.notify(onGraph)
	}
}

func (r *Registry) order() []object.Ref {
	if r.sorted == nil {
		r.sorted = r.graph.Order()
	}
	return r.sorted
}

func (r *Registry) inScope(ref object.Ref) bool {
	picked := func(ref object.Ref) bool { return r.options.Scope(r.graph.Lineage(ref)) }
	return r.options.Scope == nil || picked(ref) || slices.ContainsFunc(r.options.APIs[ref.GroupKind()].Partners, picked)
}

func sortedRefs(set map[object.Ref]bool) []object.Ref {
	return slices.SortedFunc(maps.Keys(set), object.Compare)
}
