// Package object names Kubernetes objects and holds them in a compact, immutable form.
package object

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Kinds that several packages treat specially.
var (
	APIService = schema.GroupKind{Group: "apiregistration.k8s.io", Kind: "APIService"}
	PVC        = schema.GroupKind{Kind: "PersistentVolumeClaim"}
	ConfigMap  = schema.GroupKind{Kind: "ConfigMap"}
	CRD        = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
	DaemonSet  = schema.GroupKind{Group: "apps", Kind: "DaemonSet"}
	Deployment = schema.GroupKind{Group: "apps", Kind: "Deployment"}
	Job        = schema.GroupKind{Group: "batch", Kind: "Job"}
	Namespace  = schema.GroupKind{Kind: "Namespace"}
	Node       = schema.GroupKind{Kind: "Node"}
	Pod        = schema.GroupKind{Kind: "Pod"}
	Secret     = schema.GroupKind{Kind: "Secret"}
	Service    = schema.GroupKind{Kind: "Service"}
)

// Ref identifies an object. The API version is no part of identity.
type Ref struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// NewRef names an object of the given kind.
func NewRef(kind schema.GroupKind, namespace, name string) Ref {
	return Ref{Group: kind.Group, Kind: kind.Kind, Namespace: namespace, Name: name}
}

// RefOf names u.
func RefOf(u *unstructured.Unstructured) Ref {
	return NewRef(u.GroupVersionKind().GroupKind(), u.GetNamespace(), u.GetName())
}

// GroupKind returns the kind of the object.
func (r Ref) GroupKind() schema.GroupKind {
	return schema.GroupKind{Group: r.Group, Kind: r.Kind}
}

// Key is "namespace/name", or the name alone for a cluster-scoped object.
func (r Ref) Key() string {
	if r.Namespace == "" {
		return r.Name
	}
	return r.Namespace + "/" + r.Name
}

// String is the form used in messages, such as "Deployment web/frontend".
func (r Ref) String() string { return r.Kind + " " + r.Key() }

// ID is the unambiguous form, such as "Deployment.apps/web/frontend". Commands and the
// depends-on annotation accept it.
func (r Ref) ID() string { return r.GroupKind().String() + "/" + r.Key() }

// Compare orders refs by kind, namespace and name.
func Compare(a, b Ref) int {
	return cmp.Or(
		cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Group, b.Group),
		cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name),
	)
}

// Union returns the sorted refs that are in any of the lists.
func Union(lists ...[]Ref) []Ref {
	all := slices.Concat(lists...)
	slices.SortFunc(all, Compare)
	return slices.Compact(all)
}

// Without returns the refs of list that are not in drop.
func Without(list, drop []Ref) []Ref {
	dropped := make(map[Ref]bool, len(drop))
	for _, ref := range drop {
		dropped[ref] = true
	}
	return slices.DeleteFunc(slices.Clone(list), func(ref Ref) bool { return dropped[ref] })
}

// Among returns the refs of list that are also in others, in their order.
func Among(list, others []Ref) []Ref { return Without(list, Without(list, others)) }

// Abridge names the first of the refs, and counts the rest. There must be at least one.
func Abridge(refs []Ref) string {
	if len(refs) == 1 {
		return refs[0].String()
	}
	return fmt.Sprintf("%s (and %d more)", refs[0], len(refs)-1)
}

// ListBriefly joins the first few names, and counts the others.
func ListBriefly(names []string) string {
	const shown = 3
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}

// IsContainer reports whether deleting an object of the kind deletes the objects in it, or of it.
func IsContainer(kind schema.GroupKind) bool { return kind == Namespace || kind == CRD }
