package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/content"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// liveEnv is the Env of a pass. Where a set is about to write or delete an object, it shows the
// result. So an add-on is known in full before anything is stored, and never acts on a mixture of
// two revisions.
type liveEnv struct{ *pass }

func (env liveEnv) Get(ctx context.Context, ref object.Ref) (*object.Object, error) {
	return env.read(ref, true, func() (*object.Object, error) { return env.inputs.Get(ctx, ref) })
}

func (env liveEnv) Peek(ctx context.Context, ref object.Ref) (*object.Object, error) {
	return env.read(ref, false, func() (*object.Object, error) {
		live, err := env.engine.options.Cluster.Fetch(ctx, ref, "")
		if live == nil {
			return nil, err
		}
		return object.FromUnstructured(live), nil
	})
}

func (env liveEnv) read(ref object.Ref, follow bool, live func() (*object.Object, error)) (*object.Object, error) {
	var planned *object.Object
	var retiring bool
	env.engine.locked(func(b *board) {
		e := b.entry(ref)
		if e.parent == env.ref {
			return // A set is built from what its own members are, not from what it has in mind for them.
		}
		// What an add-on needs for its own removal stays readable until then.
		planned, retiring = e.planned, e.retiring && !b.inherited(env.ref).deleting
		if follow || planned != nil {
			e.readers.add(env.runner)
		}
	})
	env.reads = append(env.reads, ref)
	switch {
	case planned != nil:
		env.unwritten = append(env.unwritten, ref)
		return planned, nil
	case retiring:
		return nil, nil
	}
	o, err := live()
	if err == nil && follow {
		env.seen[ref] = o
	}
	return o, err
}

func (env liveEnv) Stored(context.Context) (*object.Object, error) { return env.stored, nil }

func (env liveEnv) List(ctx context.Context, query cluster.Query) ([]*object.Object, error) {
	return env.inputs.List(ctx, query)
}

func (env liveEnv) APIs() *cluster.APIs { return env.inputs.APIs() }

func (env liveEnv) Artifact(_ context.Context, ref object.Ref) (product any, err error) {
	env.reads = append(env.reads, ref)
	env.engine.locked(func(b *board) {
		e := b.entry(ref)
		e.readers.add(env.runner)
		product = e.product
		if e.runner == nil {
			b.graphWatchers.add(env.runner)
			err = fault.Waitf("waits for %s, which does not exist", ref)
		} else if standing := b.watch(ref, env.runner); product == nil || standing.State == addon.Checking {
			product, err = nil, env.blockedBy(ref, standing, "")
		}
	})
	return product, err
}

func (env liveEnv) Content(ctx context.Context, name string) ([]byte, error) {
	if env.contentRefusal != nil {
		return nil, env.contentRefusal
	}
	data, err := content.Read(ctx, env.engine.options.Cluster, name)
	if missing, ok := content.Missing(err); ok {
		// It may be on its way: the first content of a set is stored just after the set.
		if found, _ := env.inputs.Get(env.ctx, missing); found != nil {
			env.wake()
		}
		return nil, fault.Waitf("waits for its stored content: %w; run keelson apply again", err)
	} else if err != nil {
		return nil, fmt.Errorf("read the stored content: %w", err)
	}
	return data, nil
}

func (env liveEnv) APIServer() (string, []byte) { return env.engine.options.Cluster.Server() }

func (env liveEnv) Observing() bool { return env.observing }

// awaitWrites holds an action back until the objects that it was built from are stored.
func (p *pass) awaitWrites() error {
	if len(p.unwritten) == 0 {
		return nil
	}
	ref := slices.MinFunc(p.unwritten, object.Compare)
	if slices.Contains(p.unwritten, p.ref) {
		return fault.WithReason(addon.ReasonUnwritten, fault.Waitf("has not been applied yet"))
	}
	var err error
	p.engine.locked(func(b *board) { err = p.blockedBy(ref, b.watch(ref, p.runner), "") })
	return err
}

func (env liveEnv) Previous() any { return env.memo }

func (env liveEnv) HasCluster() bool { return true }

func (env liveEnv) Find(ctx context.Context, query cluster.Query, ref object.Ref) (*object.Object, error) {
	return env.read(ref, true, func() (*object.Object, error) { return env.inputs.Find(ctx, query, ref) })
}
