package schema

import (
	"cmp"
	"fmt"

	"github.com/keelson-dev/keelson/internal/manifest"
)

// report turns the findings about one object into problems.
type report struct {
	object   manifest.Object
	strict   bool
	problems manifest.Problems
}

func (r *report) add(severity manifest.Severity, at path, format string, args ...any) {
	r.problems = append(r.problems, manifest.Problem{
		Position: r.object.At(at.steps()...),
		Severity: severity,
		Message:  fmt.Sprintf("%s %q: %s", r.object.GetKind(), r.object.GetName(), fmt.Sprintf(format, args...)),
	})
}

func (r *report) invalid(at path, cause string) {
	r.add(manifest.Error, at, "%s %s", cmp.Or(at.String(), "the object"), cause)
}

func (r *report) unknown(_ map[string]any, at path, known *shape) {
	if len(at) == 1 && at.lastKey() == "sops" {
		// Dropping this field and going on would replace live values with ciphertext.
		r.add(manifest.Error, at, "the object is encrypted with SOPS; decrypt it first")
		return
	}
	severity, hint := manifest.Warning, ""
	if r.strict {
		severity = manifest.Error
	}
	if name := known.closest(at.lastKey()); name != "" {
		hint = fmt.Sprintf("; did you mean %s?", name)
	}
	r.add(severity, at, "unknown field %s%s", at, hint)
}

func (*report) droppedNull(map[string]any, string) {}

// valuesOnly reports as its report does, but leaves unknown fields to an earlier walk.
type valuesOnly struct{ *report }

func (valuesOnly) unknown(map[string]any, path, *shape) {}

// pruner removes what the API server would not store.
type pruner struct{}

func (pruner) invalid(path, string)                             {}
func (pruner) unknown(parent map[string]any, at path, _ *shape) { delete(parent, at.lastKey()) }
func (pruner) droppedNull(parent map[string]any, key string)    { delete(parent, key) }
