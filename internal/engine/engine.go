// Package engine is the one lifecycle of every add-on: build, declare, gate, act, watch health,
// repair, prune and report. It runs the same on a laptop and as an operator, and can also run
// without writing, to tell where everything stands.
package engine

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/engine/helm"
	"github.com/keelson-dev/keelson/internal/engine/reconcile"
	"github.com/keelson-dev/keelson/internal/engine/registry"
	"github.com/keelson-dev/keelson/internal/engine/scheduler"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
)

// Options set up an engine.
type Options struct {
	Cluster   *cluster.Cluster
	Frontends []addon.Frontend
	Helm      *release.Helm
	// Builder, if set, comes between the engine and the front ends.
	Builder addon.Builder
	// ReadOnly makes the engine observe and write nothing.
	ReadOnly bool
	// Scope, if set, picks the add-ons to act on, given each one and the sets above it. The others
	// are only observed.
	Scope func(lineage []object.Ref) bool
	// Decrypted holds objects of which the sets in scope have only the names. The engine writes them even
	// when it is ReadOnly, since the process that holds the lease cannot.
	Decrypted map[object.Ref]*object.Object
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
	// OnEvent, if set, is told of each Kubernetes event on an add-on. It must not block.
	OnEvent func(object.Ref, addon.Event)
}

// Meter is told of the work that is done.
type Meter = reconcile.Meter

// Snapshot is where every add-on stands.
type Snapshot = registry.Snapshot

// Row is one add-on in a Snapshot.
type Row = registry.Row

// Engine runs the add-ons of one cluster.
type Engine struct {
	options   Options
	frontends map[schema.GroupKind]addon.Frontend
	scheduler *scheduler.Scheduler
	registry  *registry.Registry
	actions   *helm.Actions
	shared    *reconcile.Engine
	changed   cluster.Signal
	// work holds what runs beside the reconciles.
	work sync.WaitGroup
	// searching keeps two searches for original controllers from overtaking each other.
	searching sync.Mutex
}

// New returns an engine that has not started.
func New(options Options) *Engine {
	if options.Log == nil {
		options.Log = slog.New(slog.DiscardHandler)
	}
	if options.Meter == nil {
		options.Meter = reconcile.NoMeter{}
	}
	e := &Engine{options: options, frontends: map[schema.GroupKind]addon.Frontend{}, actions: helm.NewActions(options.Helm), changed: cluster.NewSignal()}
	apis, limits := map[schema.GroupKind]addon.API{}, map[schema.GroupKind]int{}
	for _, frontend := range options.Frontends {
		api := frontend.API()
		kind := api.Kind.GroupKind()
		e.frontends[kind], apis[kind] = frontend, api
		if api.Parallel > 0 {
			limits[kind] = api.Parallel
		}
	}
	e.scheduler = scheduler.New(scheduler.Options{NewWorker: e.newRunner, Limits: limits, OnChange: e.changed.Raise})
	e.registry = registry.New(registry.Options{Scheduler: e.scheduler, APIs: apis, Scope: options.Scope, Originals: options.Originals})
	e.shared = &reconcile.Engine{
		Cluster: options.Cluster, Frontends: options.Frontends, Builder: options.Builder, APIs: apis, Registry: e.registry, Remotes: reconcile.NewRemotes(options.Cluster),
		ReadOnly: options.ReadOnly, Decrypted: options.Decrypted, Lockdown: options.Lockdown, Log: options.Log, Meter: options.Meter,
		Go: e.work.Go, Wake: e.scheduler.Wake, SearchOriginals: e.searchOriginals, OnEvent: options.OnEvent,
	}
	return e
}

// Run works until ctx ends. It then cancels its Helm actions, writes the statuses that are due,
// and returns.
func (e *Engine) Run(ctx context.Context) error {
	e.shared.Lifetime = ctx
	var kinds []schema.GroupVersionKind
	for _, frontend := range e.options.Frontends {
		kinds = append(kinds, frontend.API().Kinds()...)
	}
	absent, err := e.follow(ctx, kinds)
	if err != nil {
		return err
	}
	// No reconcile starts before every add-on is known, so none can miss another's claim.
	e.scheduler.Start(ctx)
	e.changed.Raise()
	e.startAutoCreators(ctx)
	e.work.Go(func() { e.followOriginals(ctx) })

	// The other kinds are followed once their CRDs appear. This lasts until ctx ends.
	_ = e.options.Cluster.Until(ctx, func(view *cluster.View, _ func()) (bool, error) {
		view.APIs()
		if absent, err = e.follow(ctx, absent); err != nil && ctx.Err() == nil {
			e.options.Log.Warn("cannot watch a kind yet", "error", err)
		}
		return false, nil
	})
	runners := e.scheduler.Stop()
	e.work.Wait()
	for _, r := range runners {
		e.work.Go(func() { r.Stop(ctx) })
	}
	e.work.Wait()
	return nil
}

// Changed is raised whenever a Snapshot may have changed.
func (e *Engine) Changed() <-chan struct{} { return e.changed }

// Snapshot returns where every add-on stands now.
func (e *Engine) Snapshot() Snapshot { return e.registry.Snapshot() }

// Drain lets no further Helm action start, for good. Those under way go on.
func (e *Engine) Drain() { e.actions.Drain(false) }

// DrainIfIdle reports whether no Helm action is under way, and then lets no further one start. The
// engine can then be stopped without cutting a revision or a hook short.
func (e *Engine) DrainIfIdle() bool { return e.actions.Drain(true) }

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

// observe tells the registry of a change to an object of a followed kind.
func (e *Engine) observe(old, current *object.Object) {
	e.registry.Observe(cmp.Or(current, old).Ref(), reconcile.InputsDiffer(old, current))
}
