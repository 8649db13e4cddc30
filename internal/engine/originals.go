package engine

import (
	"context"
	"time"
)

// The engine looks for running originals every slowestSearch. After an add-on has installed or removed
// one it looks sooner, since pods and leases take a moment to follow.
const fastestSearch, slowestSearch = time.Second, time.Minute

// Originals returns the original controllers that the engine stands aside for, by the API's name.
func (e *Engine) Originals() map[string]string { return e.registry.Originals() }

// RefreshOriginals has the engine call FindOriginals soon.
func (e *Engine) RefreshOriginals() { e.registry.SearchDue().Raise() }

// followOriginals keeps the originals up to date until ctx ends.
func (e *Engine) followOriginals(ctx context.Context) {
	for pause := slowestSearch; ; {
		select {
		case <-ctx.Done():
			return
		case <-e.registry.SearchDue():
			pause = fastestSearch
		case <-time.After(pause):
			pause = min(2*pause, slowestSearch)
		}
		end := e.registry.BeginSearch()
		if err := e.searchOriginals(ctx); err != nil && ctx.Err() == nil {
			e.options.Log.Warn("cannot look for other controllers", "error", err)
		}
		end()
		e.changed.Raise()
	}
}

func (e *Engine) searchOriginals(ctx context.Context) error {
	if e.options.FindOriginals == nil {
		return nil
	}
	e.searching.Lock()
	defer e.searching.Unlock()
	running, err := e.options.FindOriginals(ctx)
	if err != nil {
		return err
	}
	e.registry.SetRunningOriginals(running)
	if e.options.OnOriginalsFound != nil {
		e.options.OnOriginalsFound()
	}
	return nil
}
