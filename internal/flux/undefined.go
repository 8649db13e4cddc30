package flux

import (
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/version"

	fluxapi "github.com/keelson-dev/keelson/api/flux"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/program"
)

// An undefined variable is an error while this feature gate of kustomize-controller is on. That is the
// default from these releases of the controller, and of Flux as a whole.
const (
	strictGate       = "StrictPostBuildSubstitutions"
	strictController = "1.9"
	strictFlux       = "2.9"
)

// AllowsUndefined reports whether a kustomize-controller reads an undefined variable as empty text.
func AllowsUndefined(controller program.Settings) bool {
	return !controller.Gate(strictGate, !controller.OlderThan(strictController))
}

// AllowsUndefined goes by the instance's version and patches. A version that
// does not pin a minor release, such as 2.x, counts as current.
func (i Instance) AllowsUndefined() bool {
	distribution := i.Spec.Distribution.Version
	pinned, err := version.ParseGeneric(strings.TrimLeft(distribution, "~="))
	allows := err == nil && !strings.Contains(distribution, " ") && pinned.LessThan(version.MustParseGeneric(strictFlux))
	for _, patch := range i.Spec.Kustomize.Patches {
		for _, strict := range []bool{true, false} {
			if strings.Contains(patch.Patch, strictGate+"="+strconv.FormatBool(strict)) {
				allows = !strict
			}
		}
	}
	return allows
}

// annotationAllowUndefined set to "true" has a Kustomization read an undefined variable as empty text. Each set
// passes it on to those that it applies, so that none needs to know the files of another.
const annotationAllowUndefined = "keelson.dev/allow-undefined-variables"

// InheritsUndefined reports whether a set's annotation allows undefined variables.
func InheritsUndefined(set *object.Object) bool {
	allows, _ := strconv.ParseBool(set.Annotations[annotationAllowUndefined]) // Any other value keeps the error.
	return allows
}

// PassOnUndefined gives the annotation to a Kustomization or a ResourceSet that has none.
func PassOnUndefined(u *unstructured.Unstructured) {
	if kind := u.GroupVersionKind().GroupKind(); kind == fluxapi.Kustomization.GroupKind() || kind == fluxapi.ResourceSet.GroupKind() {
		u.SetAnnotations(labels.Merge(map[string]string{annotationAllowUndefined: "true"}, u.GetAnnotations()))
	}
}
