package rehearsal

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/explain"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/lazy"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/source"
)

// Failure is one thing that is wrong with a revision.
type Failure struct {
	// Addon is the one that fails, and Object the member or other object of it that does.
	Addon  object.Ref `json:"addon,omitzero"`
	Object object.Ref `json:"object,omitzero"`
	// File and Line are set for an error in the manifests.
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
	// Cause is its sort, as keelson why has it.
	Cause   fault.CauseType `json:"cause,omitempty"`
	Message string          `json:"message"`
	// Blocks lists the add-ons that wait for it, and so were not tried.
	Blocks []object.Ref `json:"blocks,omitempty"`
	// InBase says that the base has it too, so that it does not fail the change.
	InBase bool `json:"inBase,omitempty"`

	// path is that of File in the working tree.
	path string
}

func (f Failure) String() string {
	var parts []string
	if f.File != "" {
		parts = append(parts, manifest.Position{File: f.File, Line: f.Line}.String())
	}
	for _, ref := range []object.Ref{f.Addon, f.Object} {
		if ref != (object.Ref{}) {
			parts = append(parts, ref.String())
		}
	}
	return strings.Join(append(parts, f.Message), ": ")
}

var (
	// A revision has its files in another folder, and at other lines.
	positions = lazy.Regexp(`\S*[/\\]|(\.ya?ml|\.json):\d+`)
	// An add-on's message may count attempts, revisions and seconds.
	numbers = lazy.Regexp(`\b\d+(\.\d+)?(ms|s|m)?\b`)
)

// identity is equal for a failure of the base and the same one of the change.
func (f Failure) identity() string {
	message := positions().ReplaceAllString(f.Message, "$1")
	switch {
	case (fault.Cause{Type: f.Cause, In: f.Addon}).KeepsPodsDown(): // It names a pod.
		message = ""
	case f.Addon != (object.Ref{}):
		message = numbers().ReplaceAllString(message, "")
	}
	return object.Digest(f.Addon, f.Object, f.path, f.Cause, message)
}

// Failures are those of one revision.
type Failures []Failure

// Has reports whether one of the failures is the same as this one of another revision.
func (fs Failures) Has(other Failure) bool {
	identity := other.identity()
	return slices.ContainsFunc(fs, func(f Failure) bool { return f.identity() == identity })
}

// Against marks the failures that the base has too, and puts those last.
func (fs Failures) Against(base Failures) Failures {
	var own, shared Failures
	for _, f := range fs {
		if f.InBase = base.Has(f); f.InBase {
			shared = append(shared, f)
		} else {
			own = append(own, f)
		}
	}
	return append(own, shared...)
}

// New counts the failures that the base does not have.
func (fs Failures) New() (n int) {
	for _, f := range fs {
		if !f.InBase {
			n++
		}
	}
	return n
}

// ErrorsAmong returns the errors of a check. export is nil for one of the working tree.
func ErrorsAmong(problems manifest.Problems, export *source.Export) (failures Failures) {
	for _, p := range problems {
		if p.Severity == manifest.Error {
			path, _ := filepath.Abs(export.InWorkingTree(p.Position.File)) // Without a working directory, the message decides.
			failures = append(failures, Failure{File: p.Position.File, Line: p.Position.Line, Message: fault.HideLogins(p.Message), path: source.ResolveLinks(path)})
		}
	}
	return failures
}

// FailuresAmong returns the root causes for which add-ons are not ready.
func FailuresAmong(rows []engine.Row, order *graph.Graph) (failures Failures) {
	for _, c := range explain.Of(engine.Snapshot{Rows: rows, Graph: func() *graph.Graph { return order }}).Culprits() {
		f := Failure{Addon: c.Addon, Cause: c.Cause.Type, Message: c.About(c.Ref), Blocks: c.Blocks}
		if c.Ref != c.Addon {
			f.Object = c.Ref
		}
		if f.Message == "" {
			f.Message = "is " + strings.ToLower(string(c.State))
		}
		failures = append(failures, f)
	}
	return failures
}
