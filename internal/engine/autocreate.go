package engine

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/engine/reconcile"
	"github.com/keelson-dev/keelson/internal/object"
)

// parallelCreates bounds the requests of one AutoCreator.
const parallelCreates = 16

// startAutoCreators runs each until ctx ends.
func (e *Engine) startAutoCreators(ctx context.Context) {
	options := e.options
	for _, frontend := range options.Frontends {
		if creator, ok := frontend.(addon.AutoCreator); ok && !options.ReadOnly && options.Scope == nil {
			e.work.Go(func() { e.autoCreate(ctx, frontend.API().Name, creator) })
		}
	}
}

func (e *Engine) autoCreate(ctx context.Context, api string, creator addon.AutoCreator) {
	var failures map[object.Ref]reconcile.Backoff
	timer := time.AfterFunc(slowestSearch, func() {})
	defer func() { timer.Stop() }()
	_ = e.options.Cluster.Until(ctx, func(view *cluster.View, wake func()) (bool, error) { // It fails only when ctx ends.
		if !e.registry.MayCreate(api) {
			timer.Stop()
			timer = time.AfterFunc(fastestSearch, wake)
			return false, nil
		}
		sources, _ := view.List(ctx, creator.Triggers()) // A watch that fails tries again, and then wakes the view.
		failures = e.create(ctx, e.missingAddons(ctx, view, creator, sources), failures)
		timer.Stop()
		if len(failures) > 0 {
			timer = time.AfterFunc(reconcile.FirstStallRetry, wake)
		}
		// A look costs in proportion to the sources, and the change of each asks for one.
		select {
		case <-time.After(time.Duration(len(sources)) * 200 * time.Microsecond):
		case <-ctx.Done():
		}
		return false, nil
	})
}

// missingAddons returns the add-ons that are called for, can be created, and that no set is about to write.
func (e *Engine) missingAddons(ctx context.Context, view *cluster.View, creator addon.AutoCreator, sources []*object.Object) (missing []*object.Object) {
	for _, source := range sources {
		wanted := creator.AddonFor(source)
		if wanted == nil {
			continue
		}
		ref := wanted.Ref()
		if stored, err := view.Find(ctx, cluster.Query{Kind: ref.GroupKind(), Version: wanted.Version()}, ref); stored != nil || err != nil {
			continue
		}
		home, _ := view.Find(ctx, cluster.Query{Kind: object.Namespace, MetadataOnly: true}, object.NewRef(object.Namespace, "", ref.Namespace))
		if home != nil && !home.Deleting() && !e.registry.Claimed(ref) {
			missing = append(missing, wanted)
		}
	}
	return missing
}

// create stores the objects whose last failure is not too recent, and returns the failures that remain.
func (e *Engine) create(ctx context.Context, objects []*object.Object, earlier map[object.Ref]reconcile.Backoff) map[object.Ref]reconcile.Backoff {
	var mu sync.Mutex
	failures := map[object.Ref]reconcile.Backoff{}
	var group errgroup.Group
	group.SetLimit(parallelCreates)
	for _, o := range objects {
		group.Go(func() error {
			ref := o.Ref()
			last := earlier[ref]
			if !time.Now().Before(last.Until) {
				_, err := apply.Applier{Cluster: e.options.Cluster, Owner: apply.Owner{Manager: apply.Manager}}.Create(ctx, o)
				if err == nil || apierrors.IsAlreadyExists(err) || ctx.Err() != nil {
					return nil
				}
				last.Fail(err)
				e.options.Log.Warn("cannot create", "addon", ref.ID(), "error", err)
			}
			mu.Lock()
			defer mu.Unlock()
			failures[ref] = last
			return nil
		})
	}
	_ = group.Wait() // Each failure is kept with its object.
	return failures
}
