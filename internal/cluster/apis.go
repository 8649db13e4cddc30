package cluster

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"

	"github.com/keelson-dev/keelson/internal/object"
)

// Resource is where the server keeps a kind.
type Resource struct {
	schema.GroupVersionResource
	Kind       string
	Namespaced bool
	// Stored is false for kinds that are computed on request, such as reviews and metrics.
	Stored bool
}

// APIs is what a cluster served at one moment. It is never changed once shared.
type APIs struct {
	Version version.Info
	// resources also holds each kind under the empty version, for the preferred one.
	resources map[schema.GroupVersionKind]Resource
	// stale holds the versions whose aggregated server does not answer. They are not absent.
	stale map[schema.GroupVersion]bool
	// subresources holds the kinds of subresources, such as "apps/v1/Scale", which Helm's Capabilities have too.
	subresources map[string]bool
}

// NewAPIs describes a cluster that serves the resources. The first version of a kind is preferred.
func NewAPIs(info version.Info, resources []Resource) *APIs {
	apis := &APIs{Version: info, resources: map[schema.GroupVersionKind]Resource{}, stale: map[schema.GroupVersion]bool{}, subresources: map[string]bool{}}
	for _, resource := range resources {
		apis.add(resource)
	}
	return apis
}

func (a *APIs) add(resource Resource) {
	kind := schema.GroupKind{Group: resource.Group, Kind: resource.Kind}
	for _, key := range []schema.GroupVersionKind{kind.WithVersion(resource.Version), kind.WithVersion("")} {
		if _, known := a.resources[key]; !known {
			a.resources[key] = resource
		}
	}
}

// With returns the APIs as they will be once the definitions are established.
func (a *APIs) With(definitions []object.Definition) *APIs {
	if len(definitions) == 0 {
		return a
	}
	next := &APIs{Version: a.Version, resources: maps.Clone(a.resources), stale: a.stale, subresources: a.subresources}
	for _, definition := range definitions {
		for _, served := range definition.Served {
			next.add(Resource{
				GroupVersionResource: schema.GroupVersionResource{Group: definition.Kind.Group, Version: served},
				Kind:                 definition.Kind.Kind, Namespaced: definition.Namespaced,
			})
		}
	}
	return next
}

// NotServedError says that the cluster does not know a kind, or not in that version.
type NotServedError struct{ Kind schema.GroupVersionKind }

func (e NotServedError) Error() string {
	return fmt.Sprintf("the cluster does not serve %s in %s", e.Kind.Kind, strings.TrimSuffix(e.Kind.GroupVersion().String(), "/"))
}

// IsNotServed reports whether err is a NotServedError.
func IsNotServed(err error) bool {
	_, ok := errors.AsType[NotServedError](err)
	return ok
}

// Resource finds a kind. An empty version means the preferred one.
func (a *APIs) Resource(kind schema.GroupVersionKind) (Resource, error) {
	if resource, ok := a.resources[kind]; ok {
		return resource, nil
	}
	for stale := range a.stale {
		if stale.Group == kind.Group && (kind.Version == "" || kind.Version == stale.Version) {
			return Resource{}, fmt.Errorf("APIService %s.%s does not answer", stale.Version, stale.Group)
		}
	}
	return Resource{}, NotServedError{kind}
}

// Serves reports whether objects of the kind can be used. An empty version means any.
func (a *APIs) Serves(kind schema.GroupVersionKind) bool {
	_, ok := a.resources[kind]
	return ok
}

// Has answers as Helm's Capabilities do, for "group/version" and "group/version/Kind".
func (a *APIs) Has(api string) bool {
	if at := strings.LastIndexByte(api, '/'); at > 0 && a.Serves(schema.FromAPIVersionAndKind(api[:at], api[at+1:])) {
		return true
	}
	wanted, err := schema.ParseGroupVersion(api)
	if err != nil || wanted.Version == "" || a.subresources[api] {
		return a.subresources[api]
	}
	for kind := range a.resources {
		if kind.Version == wanted.Version && kind.Group == wanted.Group {
			return true
		}
	}
	return a.stale[wanted]
}

// Names lists everything for which Has is true.
func (a *APIs) Names() []string {
	names := make([]string, 0, len(a.resources))
	for kind := range a.resources {
		if kind.Version != "" {
			apiVersion := kind.GroupVersion().String()
			names = append(names, apiVersion, apiVersion+"/"+kind.Kind)
		}
	}
	for stale := range a.stale {
		names = append(names, stale.String())
	}
	names = slices.AppendSeq(names, maps.Keys(a.subresources))
	slices.Sort(names)
	return slices.Compact(names)
}

// Preferred lists every kind in its preferred version, the core group first.
func (a *APIs) Preferred() []Resource {
	var preferred []Resource
	for kind, resource := range a.resources {
		if kind.Version == "" {
			preferred = append(preferred, resource)
		}
	}
	slices.SortFunc(preferred, func(x, y Resource) int {
		return strings.Compare(x.Group+" "+x.Kind, y.Group+" "+y.Kind)
	})
	return preferred
}

// FindKind finds a kind as a person writes it: in any case, with or without its group.
func (a *APIs) FindKind(name string) (ref object.Ref, namespaced, found bool) {
	for _, resource := range a.Preferred() {
		if strings.EqualFold(name, resource.Kind) || strings.EqualFold(name, resource.Kind+"."+resource.Group) {
			return object.Ref{Group: resource.Group, Kind: resource.Kind}, resource.Namespaced, true
		}
	}
	return object.Ref{}, false, false
}

// Place gives ref the namespace that the server will: none for a cluster-scoped kind, and the
// fallback where a namespaced object names none. A kind that is not known is taken as namespaced.
func (a *APIs) Place(ref object.Ref, fallback string) object.Ref {
	resource, known := a.resources[ref.GroupKind().WithVersion("")]
	switch {
	case known && !resource.Namespaced:
		ref.Namespace = ""
	case ref.Namespace == "":
		ref.Namespace = fallback
	}
	return ref
}

func (a *APIs) equal(b *APIs) bool {
	return a.Version == b.Version && maps.Equal(a.resources, b.resources) && maps.Equal(a.stale, b.stale) && maps.Equal(a.subresources, b.subresources)
}
