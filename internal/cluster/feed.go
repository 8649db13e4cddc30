package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/keelson-dev/keelson/internal/object"
)

// everything is the key under which a view follows all objects of a feed.
const everything = "\x00"

// feed is one watch and the objects that it has delivered. Unlike an informer's cache it also
// takes the results of Keelson's own writes, so a reader never sees a state older than those.
type feed struct {
	query    Query
	resource Resource
	selector labels.Selector
	stop     context.CancelFunc
	// deleted is given the last state of each object that leaves the feed.
	deleted func(*object.Object)
	started chan struct{} // closed by the first list, or its failure
	start   sync.Once

	mu       sync.Mutex
	err      error  // why there has been no list yet
	position string // the resource version up to which the watch has delivered
	groups   map[string]map[string]*object.Object
	readers  map[string]map[*View]bool
	handlers []func(old, current *object.Object)
	idle     *time.Timer
}

func (c *Cluster) startFeed(query Query, resource Resource) (*feed, error) {
	selector, err := labels.Parse(query.Labels)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(c.ctx)
	f := &feed{
		query: query, resource: resource, selector: selector, stop: stop, deleted: c.noteDeleted, started: make(chan struct{}),
		groups: map[string]map[string]*object.Object{}, readers: map[string]map[*View]bool{},
	}
	reflector := cache.NewReflectorWithOptions(listWatcher{c.owner, f}, nil, f, cache.ReflectorOptions{Name: resource.String()})
	go reflector.RunWithContext(ctx)
	return f, nil
}

// groupOf returns the key by which readers ask for o.
func (f *feed) groupOf(o *object.Object) string {
	if f.query.GroupBy != "" {
		return o.Labels[f.query.GroupBy]
	}
	return o.Ref().Key()
}

func (f *feed) freeze(item any) *object.Object {
	if u, ok := item.(*unstructured.Unstructured); ok {
		return object.FromUnstructured(u)
	}
	return metadataOnly(f.query.Kind.WithVersion(f.resource.Version), item.(*metav1.PartialObjectMetadata))
}

func metadataOnly(kind schema.GroupVersionKind, source metav1.Object) *object.Object {
	annotations := maps.Clone(source.GetAnnotations())
	delete(annotations, "kubectl.kubernetes.io/last-applied-configuration") // A copy of the whole object.
	return object.FromMetadata(kind, metav1.ObjectMeta{
		Namespace: source.GetNamespace(), Name: source.GetName(), UID: source.GetUID(),
		ResourceVersion: source.GetResourceVersion(), Generation: source.GetGeneration(),
		CreationTimestamp: source.GetCreationTimestamp(), DeletionTimestamp: source.GetDeletionTimestamp(),
		Labels: source.GetLabels(), Annotations: annotations, OwnerReferences: source.GetOwnerReferences(),
	})
}

// newer reports whether resource version a comes after b. Versions that do not compare, from an
// aggregated server, are taken in the order of arrival.
func newer(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err != nil || order > 0
}

// change is one difference that the feed has taken and has yet to announce.
type change struct{ old, current *object.Object }

// put stores o, or with gone removes it, unless the feed holds a later state. The caller holds mu.
func (f *feed) put(o *object.Object, gone bool) []change {
	group, key := f.groupOf(o), o.Ref().Key()
	old := f.groups[group][key]
	switch {
	case old != nil && old.ResourceVersion != o.ResourceVersion && !newer(o.ResourceVersion, old.ResourceVersion):
		return nil
	case gone && old == nil, !gone && old != nil && old.ResourceVersion == o.ResourceVersion:
		return nil
	case gone:
		f.deleted(o)
		delete(f.groups[group], key)
		if len(f.groups[group]) == 0 {
			delete(f.groups, group)
		}
		return []change{{old, nil}}
	case f.groups[group] == nil:
		f.groups[group] = map[string]*object.Object{}
	}
	f.groups[group][key] = o
	return []change{{old, o}}
}

// unlockAndAnnounce releases mu and then tells the readers and handlers of the changes.
func (f *feed) unlockAndAnnounce(changes []change) {
	views := map[*View][]change{}
	for _, c := range changes {
		subject := c.current
		if subject == nil {
			subject = c.old
		}
		for _, group := range []string{f.groupOf(subject), everything} {
			for view := range f.readers[group] {
				views[view] = append(views[view], c)
			}
		}
	}
	handlers := f.handlers
	f.mu.Unlock()
	for _, handle := range handlers {
		for _, c := range changes {
			handle(c.old, c.current)
		}
	}
	for view, seen := range views {
		view.announce(seen)
	}
}

func (f *feed) deliver(item any, gone bool) error {
	o := f.freeze(item)
	f.mu.Lock()
	f.position = o.ResourceVersion
	f.unlockAndAnnounce(f.put(o, gone))
	return nil
}

// remember takes the result of a write that the watch has not delivered yet.
func (f *feed) remember(o *object.Object) {
	f.mu.Lock()
	var changes []change
	if newer(o.ResourceVersion, f.position) {
		changes = f.put(o, !f.selector.Matches(labels.Set(o.Labels)))
	}
	f.unlockAndAnnounce(changes)
}

// Add, Update, Delete, Replace and Resync make a feed the store of a reflector.

func (f *feed) Add(item any) error    { return f.deliver(item, false) }
func (f *feed) Update(item any) error { return f.deliver(item, false) }
func (f *feed) Delete(item any) error { return f.deliver(item, true) }
func (f *feed) Resync() error         { return nil }

func (f *feed) Replace(items []any, position string) error {
	listed := make(map[object.Ref]*object.Object, len(items))
	for _, item := range items {
		o := f.freeze(item)
		listed[o.Ref()] = o
	}
	f.mu.Lock()
	var changes []change
	for _, o := range f.read(everything) {
		if listed[o.Ref()] == nil && (o.ResourceVersion == position || newer(position, o.ResourceVersion)) {
			changes = append(changes, f.put(o, true)...)
		}
	}
	for _, o := range listed {
		changes = append(changes, f.put(o, false)...)
	}
	first, recovered := f.position == "", f.err != nil
	f.position, f.err = position, nil
	if first && !recovered {
		changes = nil // The readers are still waiting for this list.
	}
	f.unlockAndAnnounce(changes)
	f.start.Do(func() { close(f.started) })
	if recovered {
		f.wakeAll()
	}
	return nil
}

// read returns the objects of a group in order. The caller holds mu.
func (f *feed) read(group string) []*object.Object {
	objects := slices.Collect(maps.Values(f.groups[group]))
	if group == everything {
		for _, members := range f.groups {
			objects = slices.AppendSeq(objects, maps.Values(members))
		}
	}
	slices.SortFunc(objects, func(a, b *object.Object) int { return object.Compare(a.Ref(), b.Ref()) })
	return objects
}

// await blocks until the first list has ended, and returns the objects of a group.
func (f *feed) await(ctx context.Context, group string) ([]*object.Object, error) {
	select {
	case <-f.started:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.read(group), f.err
}

func (f *feed) fail(err error) {
	f.mu.Lock()
	if f.position == "" {
		f.err = fmt.Errorf("watch %s: %w", f.resource.GroupResource(), err)
	}
	f.mu.Unlock()
	f.start.Do(func() { close(f.started) })
}

func (f *feed) wakeAll() {
	f.mu.Lock()
	views := map[*View]bool{}
	for _, readers := range f.readers {
		maps.Copy(views, readers)
	}
	f.mu.Unlock()
	for view := range views {
		view.wake()
	}
}

// listWatcher gives a reflector the requests of a feed.
type listWatcher struct {
	cluster *Cluster
	feed    *feed
}

// IsWatchListSemanticsUnSupported keeps to list and watch, since streaming lists stall on an etcd
// without progress notifications.
func (listWatcher) IsWatchListSemanticsUnSupported() bool { return true }

func (l listWatcher) narrow(options metav1.ListOptions) metav1.ListOptions {
	options.LabelSelector, options.FieldSelector = l.feed.query.Labels, l.feed.query.fieldSelector()
	return options
}

func (l listWatcher) ListWithContext(ctx context.Context, options metav1.ListOptions) (list runtime.Object, err error) {
	// A list from the server's cache could predate a write that was made before the feed began.
	options.ResourceVersion, options.ResourceVersionMatch = "", ""
	query, resource := l.feed.query, l.feed.resource.GroupVersionResource
	if query.MetadataOnly {
		list, err = l.cluster.Metadata.Resource(resource).Namespace(query.Namespace).List(ctx, l.narrow(options))
	} else {
		list, err = l.cluster.Dynamic.Resource(resource).Namespace(query.Namespace).List(ctx, l.narrow(options))
	}
	if err != nil {
		l.feed.fail(err)
	} else if page, ok := list.(*metav1.PartialObjectMetadataList); ok {
		// The reflector holds every page until the last has come.
		for i := range page.Items {
			page.Items[i].ManagedFields = nil
		}
	}
	return list, err
}

func (l listWatcher) WatchWithContext(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	query, resource := l.feed.query, l.feed.resource.GroupVersionResource
	if query.MetadataOnly {
		return l.cluster.Metadata.Resource(resource).Namespace(query.Namespace).Watch(ctx, l.narrow(options))
	}
	return l.cluster.Dynamic.Resource(resource).Namespace(query.Namespace).Watch(ctx, l.narrow(options))
}

func (l listWatcher) List(options metav1.ListOptions) (runtime.Object, error) {
	return l.ListWithContext(l.cluster.ctx, options)
}

func (l listWatcher) Watch(options metav1.ListOptions) (watch.Interface, error) {
	return l.WatchWithContext(l.cluster.ctx, options)
}
