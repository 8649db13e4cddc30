// Package schema checks objects against the schemas of their kinds, without a cluster.
// Its messages name fields and never quote their values, since any value may be a secret.
package schema

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"

	"github.com/keelson-dev/keelson/api/crds"
	"github.com/keelson-dev/keelson/internal/manifest"
)

// Checker knows the kinds of Kubernetes, those of Keelson, and those it was given. It is safe for concurrent use.
type Checker struct {
	given map[schema.GroupKind]*apiextensionsv1.CustomResourceDefinition

	mu       sync.Mutex // guards what is worked out on first use
	builtin  map[schema.GroupKind]*kind
	custom   map[schema.GroupKind]*kind // nil for a kind that is not known
	goShapes goShapes
}

// kind is what is known of one kind of object.
type kind struct {
	namespaced bool
	checkName  func(string) []string
	versions   map[string]*kindVersion
}

// kindVersion is one version of a kind. It has a CRD's schema, a Go type, or both.
type kindVersion struct {
	definition *apiextensionsv1.CustomResourceDefinitionVersion
	goType     reflect.Type

	removedIn   int    // the minor version of Kubernetes that stops serving it, or 0
	replacement string // the apiVersion to use then, if in another group

	shapes []*shape // compiled on first use; the first says which fields exist
}

// NewChecker returns a Checker that also knows the kinds that crds define. For a kind that Keelson
// serves, Keelson's own definition holds. Schemas are compiled when first needed.
func NewChecker(crds ...*apiextensionsv1.CustomResourceDefinition) *Checker {
	c := &Checker{
		given:    map[schema.GroupKind]*apiextensionsv1.CustomResourceDefinition{},
		custom:   map[schema.GroupKind]*kind{},
		goShapes: goShapes{},
	}
	for _, crd := range crds {
		c.given[schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}] = crd
	}
	return c
}

// Check returns the problems of o, sorted. An unknown field is a warning unless strict is set.
// An object of an unknown kind has none.
func (c *Checker) Check(o manifest.Object, strict bool) manifest.Problems {
	gvk := o.GroupVersionKind()
	k := c.kind(gvk.GroupKind())
	r := &report{object: o, strict: strict}
	if k == nil {
		if meant := c.kindMeantBy(gvk.GroupKind()); meant != "" {
			r.add(manifest.Error, path{"kind"}, "%s has no such kind; did you mean %s?", o.GetAPIVersion(), meant)
		}
		return r.problems
	}
	v := k.versions[gvk.Version]
	switch {
	case v == nil:
		r.add(manifest.Error, path{"apiVersion"}, "%s is not served%s", o.GetAPIVersion(), k.advice(gvk.Group, ""))
		return r.problems
	case v.removed():
		r.add(manifest.Error, path{"apiVersion"}, "%s was removed in Kubernetes 1.%d%s", o.GetAPIVersion(), v.removedIn, k.advice(gvk.Group, v.replacement))
		return r.problems
	}
	shapes := c.shapes(v)
	shapes[0].walk(o.Object, nil, r)
	if len(shapes) > 1 && !r.problems.HasErrors() {
		// A CRD cannot say all that Keelson needs to decode the object, such as what a duration looks like.
		shapes[1].walk(o.Object, nil, valuesOnly{r})
	}
	checkIdentity(r, k)
	r.problems.Sort()
	return r.problems
}

// Prune drops the unknown fields that Check warns of, and the nulls that the API server would drop
// from a created object. Server-side apply refuses both.
func (c *Checker) Prune(o manifest.Object) {
	gvk := o.GroupVersionKind()
	if k := c.kind(gvk.GroupKind()); k != nil && k.versions[gvk.Version] != nil {
		c.shapes(k.versions[gvk.Version])[0].walk(o.Object, nil, pruner{})
	}
}

// Namespaced reports whether objects of a kind live in namespaces, and whether the kind is known at all.
func (c *Checker) Namespaced(gk schema.GroupKind) (namespaced, known bool) {
	k := c.kind(gk)
	return k != nil && k.namespaced, k != nil
}

func (c *Checker) kind(gk schema.GroupKind) *kind {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.builtin == nil {
		c.builtin = builtinKinds()
	}
	if k, ok := c.builtin[gk]; ok {
		return k
	}
	k, ok := c.custom[gk]
	if !ok {
		if crd, ok := crds.For(gk); ok {
			k = customKind(crd)
		} else if crd, ok := c.given[gk]; ok {
			k = customKind(crd)
		}
		c.custom[gk] = k
	}
	return k
}

func (c *Checker) shapes(v *kindVersion) []*shape {
	c.mu.Lock()
	defer c.mu.Unlock()
	if v.shapes == nil {
		if v.definition != nil {
			v.shapes = append(v.shapes, definitionShape(v.definition, c.goShapes))
		}
		if v.goType != nil {
			v.shapes = append(v.shapes, c.goShapes.of(v.goType))
		}
	}
	return v.shapes
}

// advice names the apiVersion to use: the most mature one that is served, or else the replacement.
func (k *kind) advice(group, replacement string) string {
	served := slices.DeleteFunc(slices.Collect(maps.Keys(k.versions)), func(name string) bool { return k.versions[name].removed() })
	if len(served) > 0 {
		replacement = strings.TrimPrefix(group+"/"+slices.MaxFunc(served, version.CompareKubeAwareVersionStrings), "/")
	}
	if replacement == "" {
		return ""
	}
	return fmt.Sprintf("; use %s", replacement)
}
