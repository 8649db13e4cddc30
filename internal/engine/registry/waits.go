package registry

import (
	"fmt"
	"slices"
	"time"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
)

// Edges can be inferred only from add-ons that have been built, so those that change together wait
// for each other's declarations. One whose source hangs must not hold the rest up: the wait ends
// when none has come for QuietAfter, and in any case after settleWithin.
const (
	QuietAfter   = 3 * time.Second
	settleWithin = 30 * time.Second
)

// Blocker is another add-on or object that holds an add-on back. A Checking one is about to be known better.
type Blocker struct {
	Ref    object.Ref
	Status addon.Status
	// Why continues "waits for NAME".
	Why string
}

// awaitedRound is the round of declarations that an add-on waits for, and the version of its inputs then.
type awaitedRound struct{ version, round int }

// AwaitDeclarations reports whether the add-ons that changed with this one have declared. If not, it
// returns when to go on without them.
func (h *Handle) AwaitDeclarations() (deadline time.Time, settled bool) {
	r := h.registry
	defer r.lock()()
	e, now := r.ensure(h.ref), time.Now()
	if e.waitingSince.IsZero() {
		e.waitingSince = now
	}
	deadline = slices.MinFunc([]time.Time{r.lastProgress.Add(QuietAfter), e.waitingSince.Add(settleWithin)}, time.Time.Compare)
	// Once all that changed with this add-on has declared, later changes elsewhere are no reason to wait.
	roundPassed := e.awaited != nil && e.awaited.version == h.Version && e.awaited.round < r.round
	if (h.current() && (h.settled || roundPassed)) || len(r.undeclared) == 0 || !now.Before(deadline) {
		e.waitingSince, e.awaited, h.settled = time.Time{}, nil, true
		return time.Time{}, true
	}
	e.awaited = &awaitedRound{version: h.Version, round: r.round}
	h.subscribe(onSettled)
	return deadline, false
}

// AwaitCohort returns an add-on that an object could be moving to, and that is not built.
func (h *Handle) AwaitCohort() *Blocker {
	r := h.registry
	defer r.lock()()
	other, found := r.undecided(h.ref)
	if !found {
		return nil
	}
	h.subscribe(onDeclaration(other), onGraph)
	if r.undeclared[other] {
		return &Blocker{Ref: other, Status: absent.status}
	}
	return &Blocker{other, h.status(other), " to be built before it deletes anything"}
}

// AwaitEdges returns what holds a node back in the graph, and its dependencies that match no node. The
// error is for a cycle or an ambiguous name.
func (h *Handle) AwaitEdges(ref object.Ref) (blocker *Blocker, unknown []graph.Dependency, err error) {
	defer h.registry.lock()()
	unknown, err = h.registry.graph.Check(ref)
	if err == nil {
		blocker = h.firstBlocker(ref)
	}
	if err != nil || blocker != nil || len(unknown) > 0 {
		h.subscribe(onGraph)
	}
	return blocker, unknown, err
}

// CheckOrder returns the error of a cycle or an ambiguous name among the add-on's dependencies.
func (h *Handle) CheckOrder() error {
	defer h.registry.lock()()
	_, err := h.registry.graph.Check(h.ref)
	if err != nil {
		h.subscribe(onGraph)
	}
	return err
}

// firstBlocker prefers one that is stalled, since that is the one to tell a person of.
func (h *Handle) firstBlocker(ref object.Ref) (first *Blocker) {
	r := h.registry
	skipReadiness := r.inherited(ref).SkipReadiness
	for _, edge := range r.graph.Edges(ref) {
		inferred := edge.Reason != graph.Declared
		switch {
		case edge.Reason == graph.Contains, edge.Reason == graph.Reads:
			continue // These only order removal.
		case edge.Reason == graph.Namespace && edge.To.GroupKind() != object.Namespace:
			continue // It is enough that the namespace exists.
		case h.awaitsOwnOriginal(edge):
			continue
		case inferred && (r.inherited(edge.To).Deleting || !r.inScope(edge.To)):
			continue // Nothing here is going to move it.
		}
		blocker := &Blocker{Ref: edge.To, Status: h.status(edge.To)}
		if met(edge, blocker.Status, skipReadiness) || r.mayBeEvaluated(edge, blocker.Status) || r.servesMeanwhile(edge) {
			continue
		}
		if inferred {
			blocker.Why = fmt.Sprintf(" (%s)", edge.Reason)
		}
		if blocker.Status.Stalled {
			return blocker
		}
		if first == nil {
			first = blocker
		}
	}
	return first
}

func met(edge graph.Edge, status addon.Status, skipReadiness bool) bool {
	switch {
	case skipReadiness:
	case edge.Conditional:
		return false
	case edge.Reason == graph.Declared && edge.ByAPI:
		return status.ReadyByAPI
	case edge.Reason == graph.Declared, edge.Reason == graph.Network:
		return status.Ready
	case edge.Reason == graph.Webhook:
		return status.Serving
	}
	return status.Applied
}

// mayBeEvaluated reports whether the target of a conditional edge is stored as it is going to be, and has been
// looked at since. The rest is up to the expression.
func (r *Registry) mayBeEvaluated(edge graph.Edge, status addon.Status) bool {
	return edge.Conditional && status.State != addon.Checking && r.at(edge.To).planned == nil
}

// servesMeanwhile reports whether a dependency is ready as it is stored, while its change has to wait
// for the very dependant, which is in an earlier set.
func (r *Registry) servesMeanwhile(edge graph.Edge) bool {
	e := r.at(edge.To)
	if edge.Reason != graph.Declared || e.planned == nil || e.stored == nil {
		return false
	}
	state, _ := addon.RecordedState(e.stored)
	// A set follows its own members too, but writes none of them only after another.
	return state == addon.Ready && !slices.Contains(r.graph.Lineage(edge.From), e.parent) && r.graph.Follows(e.parent, edge.From)
}

// AwaitNamespace returns an add-on or a member that is about to create a namespace.
func (h *Handle) AwaitNamespace(name string) *Blocker {
	defer h.registry.lock()()
	h.subscribe(onGraph)
	for _, provider := range h.registry.graph.Providers(graph.NamespaceFact(name)) {
		if status := h.status(provider); provider != h.ref && !status.Applied {
			return &Blocker{provider, status, " (namespace)"}
		}
	}
	return nil
}

// Providers lists the nodes that provide a fact. It subscribes to nothing.
func (h *Handle) Providers(fact graph.Fact) []object.Ref {
	defer h.registry.lock()()
	return h.registry.graph.Providers(fact)
}

// WatchGraph wakes the add-on at the next change of any node, claim or inventory.
func (h *Handle) WatchGraph() {
	defer h.registry.lock()()
	h.subscribe(onGraph)
}
