package engine

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
)

// The engine looks for running originals every slowestLook. After an add-on has brought or removed one
// it looks sooner, since pods and leases take a moment to follow.
const fastestLook, slowestLook = time.Second, time.Minute

// Originals returns the original controllers that the engine stands aside for, by the API's name.
func (e *Engine) Originals() map[string]string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return maps.Clone(e.board.rivals)
}

// RefreshOriginals has the engine call FindRivals soon.
func (e *Engine) RefreshOriginals() { e.board.lookAgain.Raise() }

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
	if e.options.FindOriginals == nil {
		return nil
	}
	e.looking.Lock()
	defer e.looking.Unlock()
	running, err := e.options.FindOriginals(ctx)
	if err != nil {
		return err
	}
	e.locked(func(b *board) {
		previous := b.rivals
		b.rivals = map[string]string{}
		maps.Copy(b.rivals, running)
		for _, installer := range slices.SortedFunc(maps.Keys(b.bringers), object.Compare) {
			b.addRivals(b.entry(installer).brings)
		}
		b.invalidateAPIs(func(api string) bool { return b.rivals[api] != previous[api] })
	})
	if e.options.OnOriginalsFound != nil {
		e.options.OnOriginalsFound()
	}
	return nil
}

func (b *board) addRivals(brings []addon.InstalledOriginal) {
	for _, brought := range brings {
		if b.rivals[brought.API] == "" {
			b.rivals[brought.API] = brought.Workload.String()
		}
	}
}

// recordBrought makes rivals of an add-on's originals in the step in which it declares them.
func (b *board) recordBrought(installer object.Ref, old, next []addon.InstalledOriginal) {
	if slices.Equal(old, next) {
		return
	}
	delete(b.bringers, installer)
	if len(next) > 0 {
		b.bringers[installer] = true
	}
	b.addRivals(next)
	changed := slices.Concat(old, next)
	b.invalidateAPIs(func(api string) bool {
		return slices.ContainsFunc(changed, func(brought addon.InstalledOriginal) bool { return brought.API == api })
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
		for installer := range b.bringers {
			for _, brought := range b.entry(installer).brings {
				if brought.API != p.api.Name || !brought.Pending {
					continue
				}
				b.graphWatchers.add(p.runner)
				if addon.Prerequisites(b.graph, installer, brought, p.api)[p.ref] {
					rival = ""
				}
			}
		}
	})
	return rival
}

// awaitsOwnOriginal reports whether an edge would have an original controller wait for an object that it is to serve.
func (p *pass) awaitsOwnOriginal(b *board, edge graph.Edge) bool {
	for _, brought := range b.entry(p.ref).brings {
		for _, frontend := range p.engine.options.Frontends {
			api := frontend.API()
			if api.Name == brought.API && edge.From == addon.InstallingNode(b.graph, p.ref, brought) && addon.LeftToOriginal(b.graph, edge, api) {
				return true
			}
		}
	}
	return false
}
