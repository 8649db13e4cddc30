package cluster

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/discovery"

	"github.com/keelson-dev/keelson/internal/object"
)

// Discovery trails a change to a CRD or an APIService and cannot be watched. So it is read after
// each change at growing intervals: up to settleAfter, or up to giveUpAfter while a CRD is missing.
const (
	firstRefresh = 25 * time.Millisecond
	settleAfter  = time.Second
	giveUpAfter  = time.Minute
	// restRefresh is how late an upgrade of the server may be noticed, which changes no watched object.
	restRefresh = 2 * time.Minute
)

// definitions is the watch of the CRDs.
var definitions = Query{Kind: object.CRD, MetadataOnly: true}

// catalog holds the current APIs and the views that wait for them to change.
type catalog struct {
	mu      sync.Mutex
	apis    *APIs
	readers map[*View]bool
}

// APIs returns what the cluster serves now.
func (c *Cluster) APIs() *APIs {
	c.catalog.mu.Lock()
	defer c.catalog.mu.Unlock()
	return c.catalog.apis
}

// followAPIs reads discovery, and reads it again whenever a CRD or an APIService changes.
func (c *Cluster) followAPIs(ctx context.Context) error {
	c.catalog.readers = map[*View]bool{}
	if err := c.refreshAPIs(); err != nil {
		return err
	}
	changed := NewSignal()
	view := c.NewView(changed.Raise)
	var listed sync.WaitGroup
	for _, query := range []Query{definitions, {Kind: object.APIService, MetadataOnly: true}} {
		// An account that may not list these, such as a tenant's, keeps the APIs it started with.
		listed.Go(func() { _, _ = view.List(ctx, query) })
	}
	listed.Wait()
	go func() {
		defer view.Close()
		again := time.After(restRefresh)
		// A server that has just started lists its CRDs before it serves their kinds.
		if crds, _ := view.List(ctx, definitions); !c.APIs().cover(crds) {
			again = time.After(firstRefresh)
		}
		for delay := firstRefresh; ; delay *= 2 {
			select {
			case <-ctx.Done():
				return
			case <-changed:
				time.Sleep(firstRefresh) // One read serves a burst of changes.
				delay = firstRefresh
			case <-again:
			}
			err := c.refreshAPIs()
			crds, _ := view.List(ctx, definitions)
			delay = min(delay, giveUpAfter)
			again = time.After(restRefresh)
			if err != nil || delay < settleAfter || (delay < giveUpAfter && !c.APIs().cover(crds)) {
				again = time.After(delay)
			}
		}
	}()
	return nil
}

// cover reports whether every one of the CRDs, named "plural.group", is served.
func (a *APIs) cover(crds []*object.Object) bool {
	served := map[string]bool{}
	for _, resource := range a.resources {
		served[resource.GroupResource().String()] = true
	}
	return !slices.ContainsFunc(crds, func(crd *object.Object) bool { return !served[crd.Name] })
}

func (c *Cluster) refreshAPIs() error {
	next, err := c.discover(c.APIs())
	if err != nil {
		return err
	}
	c.catalog.mu.Lock()
	if c.catalog.apis != nil && c.catalog.apis.equal(next) {
		c.catalog.mu.Unlock()
		return nil
	}
	c.catalog.apis = next
	readers := slices.Collect(maps.Keys(c.catalog.readers))
	c.catalog.mu.Unlock()

	c.dropFeedsNotIn(next)
	for _, view := range readers {
		view.wake()
	}
	return nil
}

func (c *Cluster) discover(previous *APIs) (*APIs, error) {
	client := c.Typed.Discovery()
	var info *version.Info
	var versionRead errgroup.Group
	versionRead.Go(func() (err error) {
		info, err = client.ServerVersion()
		return err
	})
	groups, lists, err := client.ServerGroupsAndResources()
	failed, partial := discovery.GroupDiscoveryFailedErrorGroups(err)
	if partial {
		err = nil
	}
	if err := cmp.Or(versionRead.Wait(), err); err != nil {
		return nil, err
	}
	byVersion := map[string][]metav1.APIResource{}
	for _, list := range lists {
		byVersion[list.GroupVersion] = list.APIResources
	}
	apis := NewAPIs(*info, nil)
	for _, group := range groups {
		for _, version := range append([]metav1.GroupVersionForDiscovery{group.PreferredVersion}, group.Versions...) {
			for _, resource := range byVersion[version.GroupVersion] {
				if strings.Contains(resource.Name, "/") {
					apis.subresources[version.GroupVersion+"/"+resource.Kind] = true
				} else {
					apis.add(Resource{
						GroupVersionResource: schema.GroupVersionResource{Group: group.Name, Version: version.Version, Resource: resource.Name},
						Kind:                 resource.Kind,
						Namespaced:           resource.Namespaced,
						Stored:               slices.Contains(resource.Verbs, "list") && slices.Contains(resource.Verbs, "delete"),
					})
				}
			}
		}
	}
	for version := range failed {
		apis.stale[version] = true
	}
	if previous != nil {
		for _, resource := range previous.resources {
			if apis.stale[resource.GroupVersion()] {
				apis.add(resource)
			}
		}
	}
	return apis, nil
}

// Stale reports whether the server of an API version does not answer.
func (a *APIs) Stale(version schema.GroupVersion) bool { return a.stale[version] }

// Signal is a flag that one goroutine waits on and others raise without blocking.
type Signal chan struct{}

// NewSignal returns a lowered signal.
func NewSignal() Signal { return make(Signal, 1) }

// Raise makes the next receive succeed. Raising it again before that has no effect.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
