package flux

import (
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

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
