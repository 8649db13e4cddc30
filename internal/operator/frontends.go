// Package operator wires the engine to a cluster: it picks the front ends, installs their CRDs,
// stands aside for their original controllers, and holds the lease.
package operator

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/addon/addonset"
	"github.com/keelson-dev/keelson/internal/addon/addonslayer"
	"github.com/keelson-dev/keelson/internal/addon/artifactgenerator"
	"github.com/keelson-dev/keelson/internal/addon/clustersettings"
	"github.com/keelson-dev/keelson/internal/addon/controllermanager"
	"github.com/keelson-dev/keelson/internal/addon/fluxsource"
	"github.com/keelson-dev/keelson/internal/addon/helmchart"
	"github.com/keelson-dev/keelson/internal/addon/helmrelease"
	"github.com/keelson-dev/keelson/internal/addon/installation"
	"github.com/keelson-dev/keelson/internal/addon/klusterlet"
	"github.com/keelson-dev/keelson/internal/addon/kustomization"
	"github.com/keelson-dev/keelson/internal/addon/rollout"
	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/source"
)

// Settings are the options of the front ends. The zero value holds their defaults.
type Settings struct {
	// Lockdown holds for every front end, in place of their own.
	Lockdown      addon.Lockdown
	Rollout       rollout.Options
	HelmChart     helmchart.Options
	HelmRelease   helmrelease.Options
	Kustomization kustomization.Options
}

// Frontends returns one front end for each kind of add-on.
func Frontends(settings Settings) []addon.Frontend {
	fetcher := source.NewFetcher(source.DefaultCacheDir())
	lockdown := flux.Lockdown{Lockdown: settings.Lockdown}
	settings.HelmChart.Lockdown, settings.HelmRelease.Lockdown, settings.Kustomization.Lockdown = settings.Lockdown, lockdown, lockdown
	return slices.Concat([]addon.Frontend{
		addonset.Frontend{},
		clustersettings.Frontend{},
		helmchart.New(fetcher, settings.HelmChart),
		helmrelease.New(fetcher, settings.HelmRelease),
		addonslayer.New(),
		kustomization.New(fetcher, settings.Kustomization),
		&installation.Frontend{},
		controllermanager.Frontend{},
		klusterlet.Frontend{Getenv: os.Getenv, Lockdown: settings.Lockdown},
		rollout.Frontend{Options: settings.Rollout, Apply: settings.applyTo, Pack: settings.packUnexposed},
	}, fluxsource.New(fetcher), artifactgenerator.New(fetcher, lockdown))
}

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
