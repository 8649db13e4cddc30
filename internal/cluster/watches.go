package cluster

import (
	"context"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/object"
)

// linger is how long a watch outlives its last reader, in case another one comes.
const linger = 30 * time.Second

// Query selects the objects of one watch. Readers with equal queries share it.
type Query struct {
	Kind schema.GroupKind
	// Version defaults to the preferred one.
	Version string
	// Namespace and Name default to all.
	Namespace, Name string
	// Labels and Fields are selectors.
	Labels, Fields string
	// MetadataOnly leaves out everything but the objects' metadata.
	MetadataOnly bool
	// GroupBy names the label by which View.Group finds objects.
	GroupBy string
}

func (q Query) fieldSelector() string {
	if q.Name != "" {
		return fields.OneTermEqualSelector("metadata.name", q.Name).String()
	}
	return q.Fields
}

// withFeed finds or starts the feed for a query, and calls use while it cannot be stopped.
func (c *Cluster) withFeed(query Query, use func(*feed)) (*feed, error) {
	resource, err := c.APIs().Resource(query.Kind.WithVersion(query.Version))
	if err != nil {
		return nil, err
	}
	query = c.narrow(query, resource)
	query.Version = resource.Version
	c.feedsLock.Lock()
	defer c.feedsLock.Unlock()
	whole := c.feeds[query.Kind][Query{Kind: query.Kind, Version: query.Version}]
	f := c.feeds[query.Kind][query]
	if f == nil && whole != nil && query.Name != "" {
		f = whole
	}
	if f == nil {
		if f, err = c.startFeed(query, resource); err != nil {
			return nil, err
		}
		if c.feeds[query.Kind] == nil {
			c.feeds[query.Kind] = map[Query]*feed{}
		}
		c.feeds[query.Kind][query] = f
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.idle != nil {
		f.idle.Stop()
	}
	use(f)
	return f, nil
}

// stopIfUnread ends a feed that nobody has come back to.
func (c *Cluster) stopIfUnread(f *feed) {
	c.feedsLock.Lock()
	defer c.feedsLock.Unlock()
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.readers) == 0 && len(f.handlers) == 0 && c.feeds[f.query.Kind][f.query] == f {
		delete(c.feeds[f.query.Kind], f.query)
		f.stop()
	}
}

// dropFeedsNotIn ends the feeds of kinds that are gone. Their readers start new ones if the kind
// returns, without waiting out a reflector's back-off.
func (c *Cluster) dropFeedsNotIn(apis *APIs) {
	var dropped []*feed
	c.feedsLock.Lock()
	for kind, feeds := range c.feeds {
		for query, f := range feeds {
			if !apis.Serves(kind.WithVersion(query.Version)) && !f.handled() {
				delete(feeds, query)
				dropped = append(dropped, f)
			}
		}
	}
	c.feedsLock.Unlock()
	for _, f := range dropped {
		f.stop()
		f.fail(NotServedError{f.query.Kind.WithVersion(f.query.Version)})
		f.wakeAll()
	}
}

func (f *feed) handled() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.handlers) > 0
}

// Follow watches every object of a kind for the life of the connection, and returns those that
// exist. From then on handle, which must not block, gets each change; current is nil for a deletion.
// Reads of single objects of the kind are served from this watch.
func (c *Cluster) Follow(ctx context.Context, kind schema.GroupVersionKind, handle func(old, current *object.Object)) ([]*object.Object, error) {
	f, err := c.withFeed(Query{Kind: kind.GroupKind(), Version: kind.Version}, func(f *feed) {
		f.handlers = append(slices.Clip(f.handlers), handle)
	})
	if err != nil {
		return nil, err
	}
	return f.await(ctx, everything)
}

// Followed reads one object of a kind that is followed. It returns nil if there is none.
func (c *Cluster) Followed(ctx context.Context, kind schema.GroupVersionKind, ref object.Ref) (*object.Object, error) {
	f := c.followed(kind)
	if f == nil {
		return nil, nil
	}
	found, err := f.await(ctx, ref.Key())
	if len(found) == 0 {
		return nil, err
	}
	return found[0], err
}

// KnowsAbsent reports whether a kind is followed, and the watch has no such object.
func (c *Cluster) KnowsAbsent(kind schema.GroupVersionKind, ref object.Ref) bool {
	f := c.followed(kind)
	if f == nil {
		return false
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.position != "" && len(f.groups[ref.Key()]) == 0
}

func (c *Cluster) followed(kind schema.GroupVersionKind) *feed {
	c.feedsLock.Lock()
	defer c.feedsLock.Unlock()
	return c.feeds[kind.GroupKind()][Query{Kind: kind.GroupKind(), Version: kind.Version}]
}

// Remember gives the watches the server's answer to a write, and returns it frozen.
func (c *Cluster) Remember(written *unstructured.Unstructured) *object.Object {
	o := object.FromUnstructured(written)
	c.remember(o.GroupVersionKind(), o, o)
	return o
}

// refresh gives a feed the server's state of an object, which it last had as known.
func (c *Cluster) refresh(ctx context.Context, f *feed, ref object.Ref, known *object.Object) error {
	live, err := c.Fetch(ctx, ref, f.resource.Version)
	if live != nil {
		f.remember(object.FromUnstructured(live))
	} else if err == nil && known != nil {
		f.mu.Lock()
		f.unlockAndAnnounce(f.put(known, true))
	}
	return err
}

// RememberMetadata is Remember for watches of metadata alone.
func (c *Cluster) RememberMetadata(kind schema.GroupVersionKind, written metav1.Object) {
	c.remember(kind, written, nil)
}

func (c *Cluster) remember(kind schema.GroupVersionKind, written metav1.Object, whole *object.Object) {
	c.feedsLock.Lock()
	feeds := slices.Collect(maps.Values(c.feeds[kind.GroupKind()]))
	c.feedsLock.Unlock()
	for _, f := range feeds {
		query := f.query
		switch {
		case query.Version != kind.Version, query.Fields != "",
			query.Namespace != "" && query.Namespace != written.GetNamespace(),
			query.Name != "" && query.Name != written.GetName():
		case query.MetadataOnly:
			f.remember(metadataOnly(kind, written))
		case whole != nil:
			f.remember(whole)
		}
	}
}
