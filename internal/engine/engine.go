// Package engine is the one lifecycle of every add-on: build, declare, gate, act, watch health,
// repair, prune and report. It runs the same on a laptop and as an operator, and can also run
// without writing, to tell where everything stands.
package engine

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
)

// Options set up an engine.
type Options struct {
	Cluster   *cluster.Cluster
	Frontends []addon.Frontend
	Helm      *release.Helm
	// ReadOnly makes the engine observe and write nothing.
	ReadOnly bool
	// Scope, if set, picks the add-ons to act on, given each one and the sets above it. The others
	// are only observed.
	Scope func(lineage []object.Ref) bool
	// Lockdown is the one that the front ends have.
	Lockdown addon.Lockdown
	// Originals names the original controller that serves an API at the start, by the API's name. The
	// engine adds those that its add-ons install.
	Originals map[string]string
	// FindOriginals, if set, is called now and then for those that run. LookedForRivals, if set, is called after it.
	FindOriginals    func(context.Context) (map[string]string, error)
	OnOriginalsFound func()
	Log              *slog.Logger
	// Meter, if set, is told of the work that is done.
	Meter Meter
}

// Engine runs the add-ons of one cluster. Each has a runner, which takes a goroutine only while
// it has something to do, so one that is stuck delays nobody else.
type Engine struct {
	options   Options
	frontends map[schema.GroupKind]addon.Frontend
	slots     map[schema.GroupKind]chan struct{} // for the APIs that bound their passes
	changed   cluster.Signal
	work      sync.WaitGroup
	remotes   remotes
	// looking keeps two searches for rivals from overtaking each other.
	looking sync.Mutex

	// mu guards the board and the runners' scheduling. No request is made while it is held.
	mu      sync.Mutex
	ctx     context.Context
	started bool
	board   *board
	runners map[object.Ref]*runner
	busy    int
	// draining is set once no further Helm action may start.
	draining bool
}

// New returns an engine that has not started.
func New(options Options) *Engine {
	if options.Log == nil {
		options.Log = slog.New(slog.DiscardHandler)
	}
	if options.Meter == nil {
		options.Meter = noMeter{}
	}
	e := &Engine{
		options: options, frontends: map[schema.GroupKind]addon.Frontend{}, changed: cluster.NewSignal(),
		board: newBoard(), runners: map[object.Ref]*runner{}, remotes: remotes{byDigest: map[string]*remote{}}, slots: map[schema.GroupKind]chan struct{}{},
	}
	maps.Copy(e.board.rivals, options.Originals)
	for _, frontend := range options.Frontends {
		api := frontend.API()
		e.frontends[api.Kind.GroupKind()] = frontend
		if api.Parallel > 0 {
			e.slots[api.Kind.GroupKind()] = make(chan struct{}, api.Parallel)
		}
	}
	return e
}

// Run works until ctx ends. It then cancels its Helm actions, writes the statuses that are due,
// and returns.
func (e *Engine) Run(ctx context.Context) error {
	e.mu.Lock()
	e.ctx = ctx
	e.mu.Unlock()
	var kinds []schema.GroupVersionKind
	for _, frontend := range e.options.Frontends {
		kinds = append(kinds, frontend.API().Kinds()...)
	}
	absent, err := e.follow(ctx, kinds)
	if err != nil {
		return err
	}
	// No pass starts before every add-on is known, so none can miss another's claim.
	e.mu.Lock()
	e.started = true
	for _, r := range e.runners {
		r.schedule()
	}
	e.mu.Unlock()
	e.changed.Raise()
	e.startSeeders(ctx)
	e.work.Go(func() { e.followRivals(ctx) })

	// The other kinds are followed once their CRDs appear. This lasts until ctx ends.
	_ = e.options.Cluster.Until(ctx, func(view *cluster.View, _ func()) (bool, error) {
		view.APIs()
		if absent, err = e.follow(ctx, absent); err != nil && ctx.Err() == nil {
			e.options.Log.Warn("cannot watch a kind yet", "error", err)
		}
		return false, nil
	})
	e.mu.Lock()
	e.started = false
	runners := slices.Collect(maps.Values(e.runners))
	e.mu.Unlock()
	e.work.Wait()
	for _, r := range runners {
		e.work.Go(func() { r.stop(ctx) })
	}
	e.work.Wait()
	return nil
}

// follow watches those of the kinds that the cluster serves, and returns the others.
func (e *Engine) follow(ctx context.Context, kinds []schema.GroupVersionKind) (absent []schema.GroupVersionKind, err error) {
	var group errgroup.Group
	for _, kind := range kinds {
		if !e.options.Cluster.APIs().Serves(kind) {
			absent = append(absent, kind)
			continue
		}
		group.Go(func() error {
			existing, err := e.options.Cluster.Follow(ctx, kind, e.observe)
			if err != nil {
				return fmt.Errorf("read every %s: %w", kind.Kind, err)
			}
			for _, o := range existing {
				e.observe(nil, o)
			}
			return nil
		})
	}
	return absent, group.Wait()
}

// observe wakes the runner of an add-on whose object has changed.
func (e *Engine) observe(old, current *object.Object) {
	subject := current
	if subject == nil {
		subject = old
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	r := e.runnerFor(subject.Ref())
	switch {
	case r == nil:
	case old == nil || current == nil || old.UID != current.UID || old.Generation != current.Generation ||
		old.Deleting() != current.Deleting() || !maps.Equal(old.Annotations, current.Annotations) ||
		!maps.Equal(old.Labels, current.Labels) || !reflect.DeepEqual(old.OwnerReferences, current.OwnerReferences):
		r.invalidate()
	default:
		r.schedule()
	}
}

// runnerFor returns the runner of an add-on, or nil for any other object. The caller holds mu.
func (e *Engine) runnerFor(ref object.Ref) *runner {
	frontend := e.frontends[ref.GroupKind()]
	if frontend == nil || e.ctx.Err() != nil {
		return nil
	}
	if e.runners[ref] == nil {
		e.runners[ref] = newRunner(e, ref, frontend)
	}
	return e.runners[ref]
}

// locked runs a step on the board.
func (e *Engine) locked(step func(b *board)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	step(e.board)
}
