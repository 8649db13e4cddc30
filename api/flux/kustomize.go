package flux

import (
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	watcherv1 "github.com/fluxcd/source-watcher/api/v2/v1beta1"
)

// The kinds that turn a source's files into objects, or into other sources.
var (
	Kustomization     = kustomizev1.GroupVersion.WithKind(kustomizev1.KustomizationKind)
	ArtifactGenerator = watcherv1.GroupVersion.WithKind(watcherv1.ArtifactGeneratorKind)
	ExternalArtifact  = sourcev1.GroupVersion.WithKind(sourcev1.ExternalArtifactKind)
)
