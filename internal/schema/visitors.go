package schema

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/keelson-dev/keelson/internal/manifest"
)

// report turns the findings about one object into problems.
type report struct {
	object   manifest.Object
	problems manifest.Problems
}

func (r *report) add(severity manifest.Severity, at path, format string, args ...any) {
	r.problems = append(r.problems, manifest.Problem{
		Position: r.object.At(at.steps()...),
		Severity: severity,
		Message:  r.message(format, args...),
		Kind:     r.object.GetKind() + ": " + fmt.Sprintf(format, args...),
		Field:    strings.Join(at.steps(), "."),
	})
}

// warnStrict adds a warning that is an error under --strict.
func (r *report) warnStrict(at path, format string, args ...any) {
	r.add(manifest.Warning, at, format, args...)
	r.problems[len(r.problems)-1].Strict = true
}

func (r *report) message(format string, args ...any) string {
	return fmt.Sprintf("%s %q: %s", r.object.GetKind(), r.object.GetName(), fmt.Sprintf(format, args...))
}

func (r *report) invalid(at path, cause string) {
	r.add(manifest.Error, at, "%s %s", cmp.Or(at.String(), "the object"), cause)
}

func (*report) unknown(map[string]any, path)       {}
func (*report) droppedNull(map[string]any, string) {}

// collector lists the unknown fields.
type collector []unknownField

func (*collector) invalid(path, string)               {}
func (*collector) droppedNull(map[string]any, string) {}

func (c *collector) unknown(parent map[string]any, at path) {
	*c = append(*c, unknownField{parent: parent, at: slices.Clone(at)})
}

// nullDropper removes the nulls that the API server would not store.
type nullDropper struct{}

func (nullDropper) invalid(path, string)                          {}
func (nullDropper) unknown(map[string]any, path)                  {}
func (nullDropper) droppedNull(parent map[string]any, key string) { delete(parent, key) }
