package schema

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"

	"github.com/keelson-dev/keelson/internal/object"
)

// lastDefaultBeta is the last minor version of Kubernetes whose new beta APIs were served by default.
const lastDefaultBeta = 23

// lifecycle holds the minor versions of Kubernetes that first serve, and stop serving, one version of a kind. 0 is none.
type lifecycle struct{ introduced, removed int }

func (l lifecycle) covers(minor int) bool {
	return l.introduced <= minor && (l.removed == 0 || minor < l.removed)
}

// withoutTypes holds the APIs that client-go has no client for, or no longer has types for.
var withoutTypes = map[schema.GroupVersionKind]lifecycle{
	{Group: "apiextensions.k8s.io", Version: "v1beta1", Kind: "CustomResourceDefinition"}: {7, 22},
	{Group: "apiregistration.k8s.io", Version: "v1beta1", Kind: "APIService"}:             {7, 22},
	{Group: "autoscaling", Version: "v2beta1", Kind: "HorizontalPodAutoscaler"}:           {8, 25},
	{Group: "autoscaling", Version: "v2beta2", Kind: "HorizontalPodAutoscaler"}:           {12, 26},
	{Group: "extensions", Version: "v1beta1", Kind: "PodSecurityPolicy"}:                  {2, 16},
	{Group: "policy", Version: "v1beta1", Kind: "PodSecurityPolicy"}:                      {10, 25},
}

var lifecycles = sync.OnceValue(func() map[schema.GroupVersionKind]lifecycle {
	all := maps.Clone(withoutTypes)
	for gk, k := range builtins() {
		for name, v := range k.versions {
			l := lifecycle{removed: v.removedIn}
			if dated, ok := reflect.New(v.goType.Elem()).Interface().(interface{ APILifecycleIntroduced() (major, minor int) }); ok {
				_, l.introduced = dated.APILifecycleIntroduced()
			}
			all[gk.WithVersion(name)] = l
		}
	}
	return all
})

// ServedIn returns the built-in kinds that Kubernetes 1.minor serves by default, each with its most mature version first.
func ServedIn(minor int) (served []object.Definition) {
	versions := map[schema.GroupKind][]string{}
	for gvk, l := range lifecycles() {
		stable, beta := strings.Trim(gvk.Version, "v0123456789") == "", strings.Contains(gvk.Version, "beta")
		if l.covers(minor) && (stable || (beta && l.introduced <= lastDefaultBeta)) {
			versions[gvk.GroupKind()] = append(versions[gvk.GroupKind()], gvk.Version)
		}
	}
	for gk, names := range versions {
		slices.SortFunc(names, func(a, b string) int { return version.CompareKubeAwareVersionStrings(b, a) })
		served = append(served, object.Definition{Kind: gk, Namespaced: builtins()[gk] != nil && builtins()[gk].namespaced, Served: names})
	}
	return served
}

// IsBuiltIn reports whether some version of Kubernetes has the kind.
func IsBuiltIn(gk schema.GroupKind) bool {
	return builtins()[gk] != nil || withoutTypes[gk.WithVersion("v1beta1")] != lifecycle{}
}

// WhyNotServed says why Kubernetes 1.minor cannot serve a version of a built-in kind. It is "" if it can, and for other kinds.
func WhyNotServed(gvk schema.GroupVersionKind, minor int) string {
	l, known := lifecycles()[gvk]
	k := builtins()[gvk.GroupKind()]
	switch {
	case !IsBuiltIn(gvk.GroupKind()) || (known && l.covers(minor)):
		return ""
	case known && minor < l.introduced:
		return fmt.Sprintf("%s needs Kubernetes 1.%d", gvk.GroupVersion(), l.introduced)
	}
	why, replacement := fmt.Sprintf("%s is not served by any recent Kubernetes", gvk.GroupVersion()), ""
	if known {
		why = fmt.Sprintf("%s is removed in Kubernetes 1.%d", gvk.GroupVersion(), l.removed)
	}
	if k == nil {
		return why
	}
	if v := k.versions[gvk.Version]; v != nil {
		replacement = v.replacement
	}
	return why + k.advice(gvk.Group, replacement)
}
