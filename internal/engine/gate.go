package engine

import (
	"fmt"
	"slices"
	"time"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/health"
	"github.com/keelson-dev/keelson/internal/object"
)

// Edges can be inferred only from add-ons that have been built, so those that change together wait
// for each other's declarations. One whose source hangs must not hold the rest up: the wait ends
// when none has come for quietAfter, and in any case after settleWithin.
const (
	quietAfter   = 3 * time.Second
	settleWithin = 30 * time.Second
)

// settlement is the round of declarations that a runner waits for, and the inputs that it has then.
type settlement struct{ changes, round int }

func (s *settlement) passed(changes int, b *board) bool {
	return s != nil && s.changes == changes && s.round < b.round
}

func (p *pass) awaitDeclarations() (err error) {
	p.engine.locked(func(b *board) {
		if p.waitingSince.IsZero() {
			p.waitingSince = p.now
		}
		deadline := slices.MinFunc([]time.Time{b.lastProgress.Add(quietAfter), p.waitingSince.Add(settleWithin)}, time.Time.Compare)
		// Once all that changed with this add-on has declared, later changes elsewhere are no reason to wait.
		settled := p.runner.changes == p.changes && (p.settled || p.awaited.passed(p.changes, b))
		if settled || len(b.undeclared) == 0 || !time.Now().Before(deadline) {
			p.waitingSince, p.awaited, p.settled = time.Time{}, nil, true
			return
		}
		p.awaited = &settlement{changes: p.changes, round: b.round}
		b.settleWatchers.add(p.runner)
		p.wakeAt(deadline)
		err = errChecking
	})
	return err
}

// blockedBy describes a wait for another node. It is a stall if that node is stalled.
func (p *pass) blockedBy(ref object.Ref, standing addon.Status, why string) error {
	if standing.State == addon.Checking {
		return errChecking
	}
	name := ref.String()
	if p.engine.frontends[ref.GroupKind()] != nil {
		name = ref.Name
	}
	if p.out.WaitsFor == (object.Ref{}) {
		p.out.WaitsFor = ref
	}
	message := "waits for " + name + why
	// A chain of waits is told one link at a time, or each change would rewrite every status in it.
	// A tenant is not told what goes on in another namespace.
	if standing.State != addon.Waiting && standing.Message != "" && (!p.confined() || ref.Namespace == p.ref.Namespace) {
		message += ": " + standing.Message
	}
	err := fault.WithReason(addon.ReasonDependency, fault.Waitf("%s", message))
	if standing.Stalled {
		return fault.Stall(err)
	}
	return err
}

// awaitEdges returns what holds a node back in the graph.
func (p *pass) awaitEdges(ref object.Ref) (err error) {
	var unknown []object.Pattern
	p.engine.locked(func(b *board) {
		if unknown, err = b.graph.Check(ref); err != nil {
			err = fault.WithReason(addon.ReasonDependency, fault.Stall(err))
		} else {
			err = p.firstBlocker(b, ref)
		}
		if err != nil || len(unknown) > 0 {
			b.graphWatchers.add(p.runner)
		}
	})
	for _, pattern := range unknown {
		if err == nil {
			err = fault.WithReason(addon.ReasonDependency, p.awaitOutsider(pattern))
		}
	}
	return err
}

func (p *pass) firstBlocker(b *board, ref object.Ref) error {
	skipReadiness, scope := b.inherited(ref).skipReadiness, p.engine.options.Scope
	var first error
	for _, edge := range b.graph.Edges(ref) {
		inferred := edge.Reason != graph.Declared
		switch {
		case edge.Reason == graph.Contains, edge.Reason == graph.Reads:
			continue // These only order removal.
		case edge.Reason == graph.Namespace && edge.To.GroupKind() != object.Namespace:
			continue // It is enough that the namespace exists.
		case p.awaitsOwnOriginal(b, edge):
			continue
		case inferred && (b.inherited(edge.To).deleting || (scope != nil && !scope(b.graph.Lineage(edge.To)))):
			continue // Nothing here is going to move it.
		}
		standing := b.watch(edge.To, p.runner)
		if met(edge, standing, skipReadiness) || b.servesMeanwhile(edge) {
			continue
		}
		why := ""
		if inferred {
			why = fmt.Sprintf(" (%s)", edge.Reason)
		}
		if standing.Stalled {
			p.out.WaitsFor = edge.To
			return p.blockedBy(edge.To, standing, why)
		} else if first == nil {
			first = p.blockedBy(edge.To, standing, why)
		}
	}
	return first
}

func met(edge graph.Edge, standing addon.Status, skipReadiness bool) bool {
	switch {
	case skipReadiness:
	case edge.Reason == graph.Declared && edge.ByAPI:
		return standing.ReadyByAPI
	case edge.Reason == graph.Declared, edge.Reason == graph.Network:
		return standing.Ready
	case edge.Reason == graph.Webhook:
		return standing.Serving
	}
	return standing.Applied
}

// awaitOutsider serves a dependency on an object that is no node, such as one inside a release.
func (p *pass) awaitOutsider(pattern object.Pattern) error {
	if err := p.refuseOtherNamespace(pattern); err != nil {
		return err
	}
	ref, named := pattern.Ref(p.apis.FindKind)
	if !named {
		return fault.Waitf("waits for %s, which does not exist", pattern)
	}
	live, err := p.live.Get(p.ctx, ref)
	if err != nil {
		return err
	} else if live == nil {
		return fault.Waitf("waits for %s, which does not exist", ref)
	}
	verdict, err := health.Refine(p.ctx, p.live, live, health.Compute(live))
	if err != nil || verdict.Ready || p.inherited.skipReadiness {
		return err
	}
	return fault.Waitf("waits because %s", verdict.Message)
}

// awaitWhileFresh holds back all of a fresh set, pruning included, until its dependencies are met.
func (p *pass) awaitWhileFresh() error {
	if !p.unit.Objects.Fresh || len(p.node.DependsOn) == 0 {
		return nil
	}
	return p.awaitEdges(p.ref)
}
