package apply

import (
	"context"
	"fmt"
	"iter"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/object"
)

const pageSize = 500

// pages yields the items of a paged list, and ends with the first error. A kind that has just been
// removed has no items.
func pages[T any](fields string, list func(metav1.ListOptions) (items []T, next string, err error)) iter.Seq2[*T, error] {
	return func(yield func(*T, error) bool) {
		options := metav1.ListOptions{Limit: pageSize, FieldSelector: fields}
		for {
			items, next, err := list(options)
			if err != nil {
				if !apierrors.IsNotFound(err) {
					yield(nil, err)
				}
				return
			}
			for i := range items {
				if !yield(&items[i], nil) {
					return
				}
			}
			if next == "" {
				return
			}
			options.Continue = next
		}
	}
}

func listMetadata(ctx context.Context, c *cluster.Cluster, resource cluster.Resource, namespace, fields string) iter.Seq2[*metav1.PartialObjectMetadata, error] {
	return pages(fields, func(options metav1.ListOptions) ([]metav1.PartialObjectMetadata, string, error) {
		list, err := c.Metadata.Resource(resource.GroupVersionResource).Namespace(namespace).List(ctx, options)
		if err != nil {
			return nil, "", err
		}
		return list.Items, list.Continue, nil
	})
}

func listObjects(ctx context.Context, c *cluster.Cluster, resource schema.GroupVersionResource) iter.Seq2[*unstructured.Unstructured, error] {
	return pages("", func(options metav1.ListOptions) ([]unstructured.Unstructured, string, error) {
		list, err := c.Dynamic.Resource(resource).List(ctx, options)
		if err != nil {
			return nil, "", err
		}
		return list.Items, list.GetContinue(), nil
	})
}

// servedResource reports false for a kind that is absent, or whose aggregated server does not answer.
func servedResource(c *cluster.Cluster, kind schema.GroupKind) (cluster.Resource, bool) {
	resource, err := c.APIs().Resource(kind.WithVersion(""))
	return resource, err == nil
}

func fromMetadata(resource cluster.Resource, item *metav1.PartialObjectMetadata) *object.Object {
	return object.FromMetadata(resource.GroupVersion().WithKind(resource.Kind), item.ObjectMeta)
}

// listVisible returns the metadata of a kind's objects in a namespace, or in the cluster for "". It
// returns none for a kind that may not be listed, or while Calico's API server is down.
func listVisible(ctx context.Context, c *cluster.Cluster, kind schema.GroupKind, namespace, fields string) ([]*object.Object, error) {
	resource, served := servedResource(c, kind)
	if !served || (namespace != "" && !resource.Namespaced) {
		return nil, nil
	}
	var objects []*object.Object
	for item, err := range listMetadata(ctx, c, resource, namespace, fields) {
		if apierrors.IsForbidden(err) || (apierrors.IsServiceUnavailable(err) && kind.Group == calicoAPIGroup) {
			return nil, nil
		} else if err != nil {
			return nil, fmt.Errorf("list %s: %w", resource.GroupResource(), err)
		}
		item.ManagedFields = nil
		objects = append(objects, fromMetadata(resource, item))
	}
	return objects, nil
}

// getMetadata returns nil if there is no such object or kind.
func getMetadata(ctx context.Context, c *cluster.Cluster, ref object.Ref) (*object.Object, error) {
	resource, served := servedResource(c, ref.GroupKind())
	if !served || (resource.Namespaced && ref.Namespace == "") {
		return nil, nil
	}
	item, err := c.Metadata.Resource(resource.GroupVersionResource).Namespace(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("read %s: %w", ref, err)
	}
	return fromMetadata(resource, item), nil
}

// maxReadAge bounds how long the deletions of a batch go by the same list.
const maxReadAge = 5 * time.Second

// readCache holds the results of reads by key. The zero value is ready for use.
type readCache[K comparable, V any] struct {
	mu      sync.Mutex
	entries map[K]cachedRead[V]
}

type cachedRead[V any] struct {
	value V
	at    time.Time
}

// get holds the lock while it reads, so that parallel deletions share one request.
func (c *readCache[K, V]) get(key K, read func() (V, error)) (V, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if entry, ok := c.entries[key]; ok && time.Since(entry.at) < maxReadAge {
		return entry.value, nil
	}
	value, err := read()
	if err != nil {
		return value, err
	}
	if c.entries == nil {
		c.entries = map[K]cachedRead[V]{}
	}
	c.entries[key] = cachedRead[V]{value, time.Now()}
	return value, nil
}
