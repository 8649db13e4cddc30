// Package flux names the Flux kinds that Keelson serves. Their types are those of Flux's API-only
// modules, from which the CRDs are generated.
package flux

import (
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
)

//go:generate go tool -modfile=../../tools/go.mod controller-gen crd:maxDescLen=0 paths=github.com/fluxcd/helm-controller/api/v2 paths=github.com/fluxcd/source-controller/api/v1 paths=github.com/fluxcd/kustomize-controller/api/v1 paths=github.com/fluxcd/source-watcher/api/v2/v1beta1 output:crd:dir=../crds
//go:generate rm ../crds/source.toolkit.fluxcd.io_buckets.yaml
//go:generate go run -C ../../tools ./owndocs ../api ../api/crds

// The kinds, in the versions that are served.
var (
	HelmRelease    = helmv2.GroupVersion.WithKind(helmv2.HelmReleaseKind)
	GitRepository  = sourcev1.GroupVersion.WithKind(sourcev1.GitRepositoryKind)
	HelmRepository = sourcev1.GroupVersion.WithKind(sourcev1.HelmRepositoryKind)
	OCIRepository  = sourcev1.GroupVersion.WithKind(sourcev1.OCIRepositoryKind)
	HelmChart      = sourcev1.GroupVersion.WithKind(sourcev1.HelmChartKind)
)

// AnnotationDigestInVersion set to "false" on a HelmRelease keeps an OCIRepository's digest out of
// the chart's version, where it can make labels invalid. A new digest upgrades the release either way.
const AnnotationDigestInVersion = "keelson.dev/digest-in-version"
