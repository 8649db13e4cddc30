package manifest

import (
	"os"
	"strings"
	"sync"

	"sigs.k8s.io/kustomize/api/types"
)

// deprecationKind begins the Kind of a warning about a deprecated field of a kustomization.
const deprecationKind = "kustomize deprecates "

// IsDeprecation reports whether the problem is kustomize's warning about a field that still works.
func (p Problem) IsDeprecation() bool { return strings.HasPrefix(p.Kind, deprecationKind) }

// reportDeprecations gives each of kustomize's warnings the line of its field.
func (b *build) reportDeprecations(kustomization *types.Kustomization, written located) {
	for _, warning := range *kustomization.CheckDeprecatedFields() {
		_, rest, _ := strings.Cut(warning, "'")
		field, _, _ := strings.Cut(rest, "'")
		b.problems = append(b.problems, Problem{
			Position: written.field(field).position(), Severity: Warning, Kind: deprecationKind + field,
			Message: "kustomize: " + strings.TrimPrefix(warning, "# Warning: "),
		})
	}
}

// nullDevice is never closed, since another goroutine may have taken it for os.Stderr.
var nullDevice = sync.OnceValues(func() (*os.File, error) { return os.OpenFile(os.DevNull, os.O_WRONLY, 0) })

// muteDeprecations keeps kustomize from printing the same warnings with no file. It writes them to os.Stderr
// and has no switch for that, so the variable is replaced for the rest of a build that has any. Keelson's own
// output goes to the file that it was given at the start.
func (b *build) muteDeprecations(kustomization *types.Kustomization) {
	if b.stderr != nil || len(*kustomization.CheckDeprecatedFields()) == 0 {
		return
	}
	if null, err := nullDevice(); err == nil {
		b.stderr, os.Stderr = os.Stderr, null
	}
}

// unmute undoes muteDeprecations. Both run under kustomizeLock.
func (b *build) unmute() {
	if b.stderr != nil {
		os.Stderr, b.stderr = b.stderr, nil
	}
}
