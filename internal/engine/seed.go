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
	"github.com/keelson-dev/keelson/internal/object"
)

// startSeeders runs each until ctx ends.
func (e *Engine) startSeeders(ctx context.Context) {
	options := e.options
	for _, frontend := range options.Frontends {
		if seeder, ok := frontend.(addon.AutoCreator); ok && !options.ReadOnly && options.Scope == nil {
			e.work.Go(func() { e.seed(ctx, frontend.API().Name, seeder) })
		}
	}
}

// maySeed is false while an API has a rival, and until the add-ons that were there at the start have declared theirs.
func (e *Engine) maySeed(api string) (may bool) {
	e.locked(func(b *board) {
		starting := b.round == 0 && b.mayBringMore() && time.Since(b.lastProgress) < quietAfter
		may = !starting && b.rivals[api] == ""
	})
	return may
}

func (e *Engine) seed(ctx context.Context, api string, seeder addon.AutoCreator) {
	var failures map[object.Ref]backoff
	timer := time.AfterFunc(slowestRetry, func() {})
	defer func() { timer.Stop() }()
	_ = e.options.Cluster.Until(ctx, func(view *cluster.View, wake func()) (bool, error) { // It fails only when ctx ends.
		if !e.maySeed(api) {
			timer.Stop()
			timer = time.AfterFunc(fastestLook, wake)
			return false, nil
		}
		sources, _ := view.List(ctx, seeder.Triggers()) // A watch that fails tries again, and then wakes the view.
		failures = e.create(ctx, e.missingSeeds(ctx, view, seeder, sources), failures)
		timer.Stop()
		if len(failures) > 0 {
			timer = time.AfterFunc(firstStallRetry, wake)
		}
		// A look costs in proportion to the sources, and the change of each asks for one.
		select {
		case <-time.After(time.Duration(len(sources)) * 200 * time.Microsecond):
		case <-ctx.Done():
		}
		return false, nil
	})
}

// missingSeeds returns the add-ons that are called for, can be created, and that no set is about to write.
func (e *Engine) missingSeeds(ctx context.Context, view *cluster.View, seeder addon.AutoCreator, sources []*object.Object) (missing []*object.Object) {
	for _, source := range sources {
		wanted := seeder.AddonFor(source)
		if wanted == nil {
			continue
		}
		ref := wanted.Ref()
		if stored, err := view.Find(ctx, cluster.Query{Kind: ref.GroupKind(), Version: wanted.Version()}, ref); stored != nil || err != nil {
			continue
		}
		home, _ := view.Find(ctx, cluster.Query{Kind: object.Namespace, MetadataOnly: true}, object.NewRef(object.Namespace, "", ref.Namespace))
		e.locked(func(b *board) {
			if home != nil && !home.Deleting() && len(b.claimants[place{ref: ref}]) == 0 {
				missing = append(missing, wanted)
			}
		})
	}
	return missing
}

// create stores the objects whose last failure is not too recent, and returns the failures that remain.
func (e *Engine) create(ctx context.Context, objects []*object.Object, earlier map[object.Ref]backoff) map[object.Ref]backoff {
	var mu sync.Mutex
	failures := map[object.Ref]backoff{}
	var group errgroup.Group
	group.SetLimit(parallelWrites)
	for _, o := range objects {
		group.Go(func() error {
			ref := o.Ref()
			last := earlier[ref]
			if !time.Now().Before(last.until) {
				_, err := apply.Applier{Cluster: e.options.Cluster, Owner: apply.Owner{Manager: apply.Manager}}.Create(ctx, o)
				if err == nil || apierrors.IsAlreadyExists(err) || ctx.Err() != nil {
					return nil
				}
				last.fail(err)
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
