package cluster

import (
	"context"
	"sync"
	"time"

	"github.com/keelson-dev/keelson/internal/object"
)

// View reads from the shared watches and calls wake when anything that it has read changes. So a
// reader states what it depends on just by reading it.
type View struct {
	cluster *Cluster
	wake    func()
	// OnChange, if set before the first read, is called in place of wake for each change of an object.
	OnChange func(old, current *object.Object)

	mu sync.Mutex
	// read is true for what was read since the last Sweep.
	read map[subscription]bool
}

type subscription struct {
	feed  *feed
	group string
}

// NewView returns a view that calls wake, which must not block. The caller must Close it.
func (c *Cluster) NewView(wake func()) *View {
	return &View{cluster: c, wake: wake, read: map[subscription]bool{}}
}

func (v *View) announce(changes []change) {
	if v.OnChange == nil {
		v.wake()
		return
	}
	for _, c := range changes {
		v.OnChange(c.old, c.current)
	}
}

// Cluster returns the cluster that the view reads.
func (v *View) Cluster() *Cluster { return v.cluster }

// APIs returns what the cluster serves, and follows it from now on.
func (v *View) APIs() *APIs {
	catalog := &v.cluster.catalog
	catalog.mu.Lock()
	defer catalog.mu.Unlock()
	catalog.readers[v] = true
	return catalog.apis
}

// Get reads one object through a watch of its own, unless its whole kind is watched. It returns nil
// if there is no such object or kind.
func (v *View) Get(ctx context.Context, ref object.Ref) (*object.Object, error) {
	return v.Find(ctx, queryFor(ref), ref)
}

func queryFor(ref object.Ref) Query {
	return Query{Kind: ref.GroupKind(), Namespace: ref.Namespace, Name: ref.Name}
}

// GetSince is Get for a reader that must see every write up to a resource version, which may be
// empty. It asks the server if the watch has not come that far.
func (v *View) GetSince(ctx context.Context, ref object.Ref, version string) (*object.Object, error) {
	o, err := v.Get(ctx, ref)
	if err != nil || version == "" {
		return o, err
	}
	var behind bool
	f, err := v.cluster.withFeed(queryFor(ref), func(f *feed) { behind = newer(version, f.position) })
	if err == nil && behind {
		err = v.cluster.refresh(ctx, f, ref, o)
	}
	if err != nil && !IsNotServed(err) {
		return nil, err
	}
	return v.Get(ctx, ref)
}

// Find reads one object of a query. It returns nil if the query selects no such object.
func (v *View) Find(ctx context.Context, query Query, ref object.Ref) (*object.Object, error) {
	if err := v.cluster.permitRead(ctx, "get", query, ref); err != nil {
		return nil, err
	}
	objects, err := v.Group(ctx, query, ref.Key())
	if len(objects) == 0 {
		return nil, err
	}
	return objects[0], err
}

// List reads every object of a query, in order of namespace and name.
func (v *View) List(ctx context.Context, query Query) ([]*object.Object, error) {
	if err := v.cluster.permitRead(ctx, "list", query, object.NewRef(query.Kind, query.Namespace, "")); err != nil {
		return nil, err
	}
	return v.Group(ctx, query, everything)
}

// Group reads the objects of a query whose GroupBy label has the given value.
func (v *View) Group(ctx context.Context, query Query, group string) ([]*object.Object, error) {
	f, err := v.cluster.withFeed(query, func(f *feed) {
		if f.readers[group] == nil {
			f.readers[group] = map[*View]bool{}
		}
		f.readers[group][v] = true
	})
	if err != nil {
		if v.APIs().Serves(query.Kind.WithVersion(query.Version)) {
			v.wake() // It appeared before the view followed the APIs.
		}
		if IsNotServed(err) {
			return nil, nil
		}
		return nil, err
	}
	v.mu.Lock()
	v.read[subscription{f, group}] = true
	v.mu.Unlock()
	return f.await(ctx, group)
}

// Sweep stops following what was not read since the last Sweep.
func (v *View) Sweep() {
	v.mu.Lock()
	defer v.mu.Unlock()
	for s, fresh := range v.read {
		v.read[s] = false
		if fresh {
			continue
		}
		delete(v.read, s)
		f := s.feed
		f.mu.Lock()
		delete(f.readers[s.group], v)
		if len(f.readers[s.group]) == 0 {
			delete(f.readers, s.group)
		}
		if len(f.readers) == 0 {
			f.idle = time.AfterFunc(linger, func() { v.cluster.stopIfUnread(f) })
		}
		f.mu.Unlock()
	}
}

// Close stops following anything.
func (v *View) Close() {
	v.Sweep()
	v.Sweep()
	catalog := &v.cluster.catalog
	catalog.mu.Lock()
	defer catalog.mu.Unlock()
	delete(catalog.readers, v)
}

// Until calls check now and after each change to what it read, until it is done or fails.
func (c *Cluster) Until(ctx context.Context, check func(view *View, wake func()) (done bool, err error)) error {
	changed := NewSignal()
	view := c.NewView(changed.Raise)
	defer view.Close()
	for {
		if done, err := check(view, changed.Raise); done || err != nil {
			return err
		}
		view.Sweep()
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
