package operator

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/addon/addonset"
	"github.com/keelson-dev/keelson/internal/addon/clustersettings"
)

// APINames lists the APIs of the front ends.
func APINames(frontends []addon.Frontend) []string {
	var names []string
	for _, frontend := range frontends {
		names = append(names, frontend.API().Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Select returns the front ends of the named APIs, and those of AddonSet and ClusterSettings.
func Select(frontends []addon.Frontend, names []string) ([]addon.Frontend, error) {
	known := APINames(frontends)
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("unknown API %q; choose from %s", name, strings.Join(known, ", "))
		}
	}
	return slices.DeleteFunc(slices.Clone(frontends), func(frontend addon.Frontend) bool {
		name := frontend.API().Name
		return name != addonset.APIName && name != clustersettings.APIName && !slices.Contains(names, name)
	}), nil
}

// Needed returns the front ends that objects of the given kinds call for.
func Needed(frontends []addon.Frontend, kinds []schema.GroupKind) []addon.Frontend {
	var names []string
	for _, frontend := range frontends {
		api := frontend.API()
		if slices.ContainsFunc(api.Kinds(), func(kind schema.GroupVersionKind) bool { return slices.Contains(kinds, kind.GroupKind()) }) {
			names = append(append(names, api.Name), api.Uses...)
		}
	}
	known := APINames(frontends)
	needed, _ := Select(frontends, slices.DeleteFunc(names, func(name string) bool { return !slices.Contains(known, name) }))
	return needed
}
