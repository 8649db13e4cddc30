package engine

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
)

// The engine looks for running originals every slowestLook. After an add-on has brought or removed one
// it looks sooner, since pods and leases take a moment to follow.
const fastestLook, slowestLook = time.Second, time.Minute

// Rivals returns the original controllers that the engine stands aside for, by the API's name.
func (e *Engine) Rivals() map[string]string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return maps.Clone(e.board.rivals)
}

// LookForRivals has the engine call FindRivals soon.
func (e *Engine) LookForRivals() { e.board.lookAgain.Raise() }

// followRivals keeps the rivals up to date until ctx ends.
func (e *Engine) followRivals(ctx context.Context) {
	for pause := slowestLook; ; {
		select {
		case <-ctx.Done():
			return
		case <-e.board.lookAgain:
			pause = fastestLook
		case <-time.After(pause):
			pause = min(2*pause, slowestLook)
		}
		var changes int
		e.locked(func(b *board) { changes = b.broughtChanges })
		if err := e.refreshRivals(ctx); err != nil && ctx.Err() == nil {
			e.options.Log.Warn("cannot look for other controllers", "error", err)
		}
		e.locked(func(b *board) { b.lookedAfter = changes })
		e.changed.Raise()
	}
}

// refreshRivals is the only place where a rival is dropped, so that an original whose add-on is gone
// keeps its API for as long as it still runs.
func (e *Engine) refreshRivals(ctx context.Context) error {
	if e.options.FindRivals == nil {
		return nil
	}
	e.looking.Lock()
	defer e.looking.Unlock()
	running, err := e.options.FindRivals(ctx)
	if err != nil {
		return err
	}
	e.locked(func(b *board) {
		previous := b.rivals
		b.rivals = map[string]string{}
		maps.Copy(b.rivals, running)
		for _, addon := range slices.SortedFunc(maps.Keys(b.bringers), object.Compare) {
			b.addRivals(b.entry(addon).brings)
		}
		b.invalidateAPIs(func(api string) bool { return b.rivals[api] != previous[api] })
	})
	if e.options.LookedForRivals != nil {
		e.options.LookedForRivals()
	}
	return nil
}

func (b *board) addRivals(brings []Brought) {
	for _, brought := range brings {
		if b.rivals[brought.API] == "" {
			b.rivals[brought.API] = brought.Workload.String()
		}
	}
}

// recordBrought makes rivals of an add-on's originals in the step in which it declares them.
func (b *board) recordBrought(addon object.Ref, old, next []Brought) {
	if slices.Equal(old, next) {
		return
	}
	delete(b.bringers, addon)
	if len(next) > 0 {
		b.bringers[addon] = true
	}
	b.addRivals(next)
	changed := slices.Concat(old, next)
	b.invalidateAPIs(func(api string) bool {
		return slices.ContainsFunc(changed, func(brought Brought) bool { return brought.API == api })
	})
	b.broughtChanges++
	b.lookAgain.Raise()
}

func (b *board) invalidateAPIs(changed func(api string) bool) {
	var runners []*runner
	for _, e := range b.entries {
		if e.runner != nil && changed(e.runner.api.Name) {
			runners = append(runners, e.runner)
		}
	}
	for _, r := range runners {
		r.invalidate()
	}
}

// rival returns the original controller that serves this add-on, or "". Until an original runs,
// Keelson goes on serving the add-ons that it takes to install it.
func (p *pass) rival() (rival string) {
	p.engine.locked(func(b *board) {
		rival = b.rivals[p.api.Name]
		for addon := range b.bringers {
			for _, brought := range b.entry(addon).brings {
				if brought.API != p.api.Name || !brought.Pending {
					continue
				}
				b.graphWatchers.add(p.runner)
				if Prerequisites(b.graph, addon, brought, p.api)[p.ref] {
					rival = ""
				}
			}
		}
	})
	return rival
}

// Prerequisites returns the nodes without which an add-on cannot install an original controller of an API.
func Prerequisites(g *graph.Graph, addon object.Ref, brought Brought, api API) map[object.Ref]bool {
	return g.Prerequisites(installingNode(g, addon, brought), func(edge graph.Edge) bool { return leftToOriginal(g, edge, api) })
}

// installingNode is the workload itself if it is a set's member, and otherwise its add-on.
func installingNode(g *graph.Graph, addon object.Ref, brought Brought) object.Ref {
	if node, _ := g.Node(brought.Workload); node.Parent == addon {
		return brought.Workload
	}
	return addon
}

// leftToOriginal reports whether an edge is inferred, and leads to an object that only the API's original may serve.
func leftToOriginal(g *graph.Graph, edge graph.Edge, api API) bool {
	return api.Original.InstallsOwnVersion && edge.Reason > graph.Reads &&
		slices.ContainsFunc(g.Lineage(edge.To), func(ref object.Ref) bool { return ref.GroupKind() == api.Kind.GroupKind() })
}

// awaitsOwnOriginal reports whether an edge would have an original controller wait for an object that it is to serve.
func (p *pass) awaitsOwnOriginal(b *board, edge graph.Edge) bool {
	for _, brought := range b.entry(p.ref).brings {
		for _, frontend := range p.engine.options.Frontends {
			api := frontend.API()
			if api.Name == brought.API && edge.From == installingNode(b.graph, p.ref, brought) && leftToOriginal(b.graph, edge, api) {
				return true
			}
		}
	}
	return false
}
