package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/keelson-dev/keelson/internal/object"
)

// Severity says whether a Problem stops the work.
type Severity int

const (
	// Error means that nothing may be applied.
	Error Severity = iota
	// Warning means that the work goes on, but perhaps not as the author meant.
	Warning
	// Note tells of something harmless, such as a skipped file.
	Note
)

// String returns "error", "warning" or "note".
func (s Severity) String() string {
	switch s {
	case Warning:
		return "warning"
	case Note:
		return "note"
	default:
		return "error"
	}
}

// Problem is one finding about the input.
type Problem struct {
	Position Position
	Severity Severity
	Message  string
	// Kind is equal for warnings that say the same of different things. Without one, only equal messages do.
	Kind string
	// Object is the one that the problem is about, if a check after the load has found it.
	Object object.Ref
	// Field is the path of the field concerned with its steps joined by dots, if that is known.
	Field string
	// Strict marks a Warning that is an Error under --strict.
	Strict bool
}

var indexesAsSteps = strings.NewReplacer("[", ".", "]", "")

// IsWithin reports whether the problem's field is at or below a path.
func (p Problem) IsWithin(path string) bool {
	return strings.HasPrefix(indexesAsSteps.Replace(p.Field)+".", indexesAsSteps.Replace(path)+".")
}

// String returns "file:line: cause", with "warning: " or "note: " before the cause unless it is an error.
func (p Problem) String() string {
	text := p.Message
	if p.Severity != Error {
		text = p.Severity.String() + ": " + text
	}
	if p.Position.File == "" {
		return text
	}
	return p.Position.String() + ": " + text
}

// Problems collects findings so that all can be reported at once.
type Problems []Problem

// kindOf makes the messages of one format alike, unless that has no words of its own.
func kindOf(format string) string {
	if format == "%s" {
		return ""
	}
	return format
}

// Errorf adds an Error.
func (ps *Problems) Errorf(at Position, format string, args ...any) {
	*ps = append(*ps, Problem{Position: at, Severity: Error, Message: fmt.Sprintf(format, args...)})
}

// Warnf adds a Warning.
func (ps *Problems) Warnf(at Position, format string, args ...any) {
	*ps = append(*ps, Problem{Position: at, Severity: Warning, Message: fmt.Sprintf(format, args...), Kind: kindOf(format)})
}

// WarnStrictf adds a Warning that MakeStrict turns into an Error.
func (ps *Problems) WarnStrictf(at Position, format string, args ...any) {
	*ps = append(*ps, Problem{Position: at, Severity: Warning, Message: fmt.Sprintf(format, args...), Kind: kindOf(format), Strict: true})
}

// MakeStrict does what --strict asks for.
func (ps Problems) MakeStrict() {
	for i := range ps {
		if ps[i].Strict {
			ps[i].Severity = Error
		}
	}
}

// Notef adds a Note.
func (ps *Problems) Notef(at Position, format string, args ...any) {
	*ps = append(*ps, Problem{Position: at, Severity: Note, Message: fmt.Sprintf(format, args...), Kind: kindOf(format)})
}

// With adds problems about whole documents or files, in place of the milder ones at their positions.
func (ps Problems) With(graver Problems) Problems {
	severities := map[Position]Severity{}
	for _, p := range graver {
		severities[p.Position] = p.Severity
	}
	kept := slices.DeleteFunc(slices.Clone(ps), func(p Problem) bool {
		severity, covered := severities[p.Position]
		return covered && p.Severity > severity
	})
	return append(kept, graver...)
}

// HasErrors reports whether any problem is an Error.
func (ps Problems) HasErrors() bool {
	return slices.ContainsFunc(ps, func(p Problem) bool { return p.Severity == Error })
}

// Err joins the Errors, one to a line. It is nil if there are none.
func (ps Problems) Err() error {
	var errs []error
	for _, p := range ps {
		if p.Severity == Error {
			errs = append(errs, errors.New(p.String()))
		}
	}
	return errors.Join(errs...)
}

// Sort orders the problems by file, line, severity and message.
func (ps Problems) Sort() {
	slices.SortFunc(ps, func(a, b Problem) int {
		return cmp.Or(
			cmp.Compare(a.Position.File, b.Position.File),
			cmp.Compare(a.Position.Line, b.Position.Line),
			cmp.Compare(a.Severity, b.Severity),
			cmp.Compare(a.Message, b.Message),
		)
	})
}
