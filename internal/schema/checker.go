// Package schema checks objects against the schemas of their kinds, with or without a cluster.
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
	"github.com/keelson-dev/keelson/internal/object"
)

// Checker knows the kinds of Kubernetes, those of Keelson, and those it was given. It is safe for concurrent use.
type Checker struct {
	given map[schema.GroupKind]func() *kind
	// cluster, if set, is asked about fields that the Checker does not know.
	cluster *Cluster
}

// What all Checkers share is worked out on first use.
var (
	builtins    = sync.OnceValue(builtinKinds)
	servedKinds sync.Map // schema.GroupKind to *kind, which is nil for one that Keelson does not serve

	compileLock  sync.Mutex // guards sharedShapes, and the shapes of every kindVersion
	sharedShapes = goShapes{}
)

// origin says who defines a kind.
type origin int

const (
	builtIn origin = iota
	servedByKeelson
	fromManifests
	// fromCharts is for a CRD that may leave a newer one in the cluster as it is.
	fromCharts
)

// kind is what is known of one kind of object.
type kind struct {
	origin     origin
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
	return &Checker{given: kindsOf(crds, fromManifests)}
}

// WithChartCRDs returns a Checker that also knows the kinds that charts define.
func (c *Checker) WithChartCRDs(crds ...*apiextensionsv1.CustomResourceDefinition) *Checker {
	given := kindsOf(crds, fromCharts)
	maps.Copy(given, c.given)
	return &Checker{given: given, cluster: c.cluster}
}

func kindsOf(crds []*apiextensionsv1.CustomResourceDefinition, from origin) map[schema.GroupKind]func() *kind {
	kinds := map[schema.GroupKind]func() *kind{}
	for _, crd := range crds {
		kinds[schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}] = sync.OnceValue(func() *kind { return customKind(crd, from) })
	}
	return kinds
}

// CRDsAmong returns the objects that are CRDs.
func CRDsAmong(objects []manifest.Object) []*apiextensionsv1.CustomResourceDefinition {
	var found []*apiextensionsv1.CustomResourceDefinition
	for _, o := range objects {
		crd := new(apiextensionsv1.CustomResourceDefinition)
		if o.GroupVersionKind().GroupKind() == object.CRD && object.FromUnstructured(o.Unstructured).Decode(crd) == nil {
			found = append(found, crd)
		}
	}
	return found
}

// Against returns a Checker that also accepts the fields which a cluster knows.
func (c *Checker) Against(cluster *Cluster) *Checker {
	return &Checker{given: c.given, cluster: cluster}
}

// Check returns the problems of CheckValues and CheckFields, sorted.
func (c *Checker) Check(o manifest.Object) manifest.Problems {
	problems := append(c.CheckValues(o), c.CheckFields(o)...)
	problems.Sort()
	return problems
}

// CheckValues returns the problems of o other than unknown fields, sorted. An object of an unknown kind has none.
func (c *Checker) CheckValues(o manifest.Object) manifest.Problems {
	gvk := o.GroupVersionKind()
	k := c.kind(gvk.GroupKind())
	r := &report{object: o}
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
	shapes := v.compiled()
	shapes[0].walk(o.Object, nil, r)
	if len(shapes) > 1 && !r.problems.HasErrors() {
		// A CRD cannot say all that Keelson needs to decode the object, such as what a duration looks like.
		shapes[1].walk(o.Object, nil, r)
	}
	checkIdentity(r, k)
	r.problems.Sort()
	return r.problems
}

// DropNulls removes the nulls that the API server would drop from a created object. Server-side apply refuses them.
func (c *Checker) DropNulls(o manifest.Object) {
	c.fieldShape(o.GroupVersionKind()).walk(o.Object, nil, nullDropper{})
}

// Namespaced reports whether objects of a kind live in namespaces, and whether the kind is known at all.
func (c *Checker) Namespaced(gk schema.GroupKind) (namespaced, known bool) {
	k := c.kind(gk)
	return k != nil && k.namespaced, k != nil
}

// kind returns nil for a kind that is not known.
func (c *Checker) kind(gk schema.GroupKind) *kind {
	k := builtins()[gk]
	if k == nil {
		k = servedKind(gk)
	}
	if k == nil && c.given[gk] != nil {
		k = c.given[gk]()
	}
	return k
}

func servedKind(gk schema.GroupKind) *kind {
	known, found := servedKinds.Load(gk)
	if !found {
		var k *kind
		if crd, ok := crds.For(gk); ok {
			k = customKind(crd, servedByKeelson)
		}
		known, _ = servedKinds.LoadOrStore(gk, k)
	}
	return known.(*kind)
}

func (v *kindVersion) compiled() []*shape {
	compileLock.Lock()
	defer compileLock.Unlock()
	if v.shapes == nil {
		if v.definition != nil {
			v.shapes = append(v.shapes, definitionShape(v.definition, sharedShapes))
		}
		if v.goType != nil {
			v.shapes = append(v.shapes, sharedShapes.of(v.goType))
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
