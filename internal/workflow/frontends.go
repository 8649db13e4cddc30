package workflow

import (
	"os"
	"slices"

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
	"github.com/keelson-dev/keelson/internal/addon/resourceset"
	"github.com/keelson-dev/keelson/internal/addon/rollout"
	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/source"
)

// Settings are the options of the front ends. The zero value holds their defaults.
type Settings struct {
	// Lockdown holds for every front end, in place of their own.
	Lockdown addon.Lockdown
	// LocalLogins has charts and OCI artifacts fetched with the logins of helm and docker. It is only for
	// commands that change no real cluster, where the operator could not fetch the same.
	LocalLogins   bool
	Rollout       rollout.Options
	HelmChart     helmchart.Options
	HelmRelease   helmrelease.Options
	Kustomization kustomization.Options
	Klusterlet    klusterlet.Options
}

// Frontends returns one front end for each kind of add-on.
func Frontends(settings Settings) []addon.Frontend {
	fetcher := source.NewFetcher(source.DefaultCacheDir())
	if settings.LocalLogins {
		fetcher.UseLocalLogins()
	}
	return frontendsWith(settings, fetcher)
}

func frontendsWith(settings Settings, fetcher *source.Fetcher) []addon.Frontend {
	lockdown := flux.Lockdown{Lockdown: settings.Lockdown}
	settings.HelmChart.Lockdown, settings.HelmRelease.Lockdown, settings.Kustomization.Lockdown = settings.Lockdown, lockdown, lockdown
	return slices.Concat([]addon.Frontend{
		addonset.Frontend{},
		clustersettings.Frontend{},
		helmchart.New(fetcher, settings.HelmChart),
		helmrelease.New(fetcher, settings.HelmRelease),
		addonslayer.New(),
		kustomization.New(fetcher, settings.Kustomization),
	}, new(installation.Frontend).WithCompanions(), []addon.Frontend{
		controllermanager.Frontend{},
		klusterlet.Frontend{Options: settings.Klusterlet, Getenv: os.Getenv, Lockdown: settings.Lockdown},
		rollout.Frontend{Options: settings.Rollout, Apply: settings.push, Pack: settings.pack},
	}, fluxsource.New(fetcher, lockdown), artifactgenerator.New(fetcher, lockdown), resourceset.New(lockdown))
}
