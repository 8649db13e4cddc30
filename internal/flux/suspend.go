package flux

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	fluxapi "github.com/keelson-dev/keelson/api/flux"
)

// HasSuspend reports whether a kind has Flux's spec.suspend, which `flux get` shows.
func HasSuspend(kind schema.GroupKind) bool {
	_, isSource := SourceKindOf(kind)
	return isSource || kind == fluxapi.HelmRelease.GroupKind() || kind == fluxapi.Kustomization.GroupKind()
}
