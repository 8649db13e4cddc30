package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
)

const (
	allWarningsFlag = "all-warnings"
	// mostUnfolded is how many warnings of one kind are each printed.
	mostUnfolded = 3
)

// warning is a line of output. Those of one kind say the same of different things.
type warning struct{ kind, text string }

// warningPrinter prints warnings and notes, and folds those of one kind unless all is set.
type warningPrinter struct {
	stderr io.Writer
	all    bool
}

func newWarningPrinter(cmd *cobra.Command) warningPrinter {
	all, _ := cmd.Flags().GetBool(allWarningsFlag) // Every command inherits the flag.
	return warningPrinter{cmd.ErrOrStderr(), all}
}

// print keeps the order. A kind that is folded is told by its first warning.
func (p warningPrinter) print(warnings []warning) {
	counts, told, hidden := map[string]int{}, map[string]bool{}, 0
	for _, w := range warnings {
		counts[w.kind]++
	}
	for _, w := range warnings {
		text := printable(fault.HideLogins(w.text))
		switch count := counts[w.kind]; {
		case p.all || count <= mostUnfolded:
			fmt.Fprintln(p.stderr, text)
		case told[w.kind]:
			hidden++
		default:
			told[w.kind] = true
			fmt.Fprintf(p.stderr, "%s (and %d more like it)\n", text, count-1)
		}
	}
	if hidden > 0 {
		fmt.Fprintf(p.stderr, "note: %d similar lines are hidden; --%s prints them\n", hidden, allWarningsFlag)
	}
}

// warningsOfProblems returns the notes and then the warnings.
func warningsOfProblems(problems manifest.Problems) (warnings []warning) {
	for _, severity := range []manifest.Severity{manifest.Note, manifest.Warning} {
		for _, problem := range problems {
			if problem.Severity == severity {
				warnings = append(warnings, warning{severity.String() + ": " + cmp.Or(problem.Kind, problem.Message), problem.String()})
			}
		}
	}
	return warnings
}

// warningsOfRows takes two warnings for alike if they differ only in which of their add-ons' objects they name.
func warningsOfRows(rows []engine.Row) (warnings []warning) {
	for _, row := range rows {
		if len(row.Warnings) == 0 {
			continue
		}
		anonymous := withoutNames(row)
		for _, text := range row.Warnings {
			warnings = append(warnings, warning{anonymous.Replace(text), fmt.Sprintf("warning: %s: %s", row.Ref, text)})
		}
	}
	return warnings
}

// withoutNames replaces the add-on and each of its objects with its kind.
func withoutNames(row engine.Row) *strings.Replacer {
	refs := []object.Ref{row.Ref}
	if row.Set != nil {
		for _, member := range row.Set.Members {
			refs = append(refs, member.Ref)
		}
	}
	if row.Release != nil && row.Release.Record != nil {
		refs = append(refs, object.Refs(row.Release.Record.Objects)...)
	}
	// One name may begin with another, and the replacer takes the first that matches.
	slices.SortFunc(refs, func(a, b object.Ref) int { return len(b.Name) - len(a.Name) })
	var pairs []string
	for _, ref := range refs {
		pairs = append(pairs, ref.String(), ref.Kind)
	}
	return strings.NewReplacer(pairs...)
}

// printError begins each line of an error with "error:", but for those that are indented under another.
func printError(w io.Writer, text string) {
	for i, line := range strings.Split(strings.TrimRight(fault.HideLogins(text), "\n"), "\n") {
		line = printable(line)
		if i == 0 || (line != "" && line[0] != ' ') {
			line = "error: " + line
		}
		fmt.Fprintln(w, line)
	}
}
