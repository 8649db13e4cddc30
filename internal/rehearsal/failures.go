package rehearsal

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/keelson-dev/keelson/internal/fault"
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
	// OfStandIn says that it quotes a stand-in, and so tells nothing of the change either.
	OfStandIn bool `json:"ofStandIn,omitempty"`

	// path is that of File in the working tree, for an error that is about no one object.
	path string
}

func (f Failure) String() string {
	if f.File != "" { // The message names the object.
		return manifest.Position{File: f.File, Line: f.Line}.String() + ": " + f.Message
	}
	var parts []string
	for _, ref := range []object.Ref{f.Addon, f.Object} {
		if ref != (object.Ref{}) {
			parts = append(parts, ref.String())
		}
	}
	return strings.Join(append(parts, f.Message), ": ")
}

var (
	// A revision has its files in another folder, and at other lines.
	positions     = lazy.Regexp(`\S*[/\\]|(\.ya?ml|\.json):\d+`)
	quotesStandIn = lazy.Regexp(`"[^"]*` + object.StandIn + `[^"]*"`)
	// An add-on's message may count attempts, revisions and seconds.
	numbers = lazy.Regexp(` \(and \d+ more[^)]*\)|\b\d+(\.\d+)?(ms|s|m)?\b`)
)

// gist is the part of the message that is equal for the same failure in two revisions.
func (f Failure) gist() string {
	message := positions().ReplaceAllString(f.Message, "$1")
	switch {
	case (fault.Cause{Type: f.Cause, In: f.Addon}).KeepsPodsDown() && !strings.HasPrefix(message, podsNeed): // It names a pod.
		message = ""
	case f.Addon != (object.Ref{}):
		message = numbers().ReplaceAllString(message, "")
	}
	return message
}

// Failures are those of one revision.
type Failures []Failure

// Has reports whether one of the failures is the same as this one of another revision.
func (fs Failures) Has(other Failure) bool {
	return slices.ContainsFunc(fs, func(f Failure) bool {
		return f.Addon == other.Addon && f.Object == other.Object && f.path == other.path && f.Cause == other.Cause && f.gist() == other.gist()
	})
}

// Against marks the failures that the base has too, or that a stand-in causes, and puts those last.
func (fs Failures) Against(base Failures) Failures {
	var own, shared Failures
	for _, f := range fs {
		f.InBase, f.OfStandIn = base.Has(f), quotesStandIn().MatchString(f.Message)
		if f.InBase || f.OfStandIn {
			shared = append(shared, f)
		} else {
			own = append(own, f)
		}
	}
	return append(own, shared...)
}

// WithoutRepeats leaves out the errors of the base that are told elsewhere: among others, or as their add-on's failure.
func (fs Failures) WithoutRepeats(others Failures) Failures {
	return slices.DeleteFunc(slices.Clone(fs), func(f Failure) bool {
		failsForIt := func(other Failure) bool { return other.Addon != (object.Ref{}) && other.Addon == f.Object }
		return f.InBase && f.File != "" && (others.Has(f) || slices.ContainsFunc(fs, failsForIt))
	})
}

// Stops reports whether an add-on fails, or waits for a failure.
func (fs Failures) Stops(ref object.Ref) bool {
	return slices.ContainsFunc(fs, func(f Failure) bool {
		return (f.Addon == ref && f.Object == object.Ref{}) || slices.Contains(f.Blocks, ref)
	})
}

// New counts the failures that are the change's own.
func (fs Failures) New() (n int) {
	for _, f := range fs {
		if !f.InBase && !f.OfStandIn {
			n++
		}
	}
	return n
}

// ErrorsAmong returns the errors of a check. export is nil for one of the working tree.
func ErrorsAmong(problems manifest.Problems, export *source.Export) (failures Failures) {
	for _, p := range problems {
		if p.Severity != manifest.Error {
			continue
		}
		f := Failure{Object: p.Object, File: p.Position.File, Line: p.Position.Line, Message: fault.HideLogins(p.Message)}
		if p.Object == (object.Ref{}) {
			path, _ := filepath.Abs(export.InWorkingTree(f.File)) // Without a working directory, the message decides.
			f.path = source.ResolveLinks(path)
		}
		failures = append(failures, f)
	}
	return failures
}
