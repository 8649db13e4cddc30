package cli

import (
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/explain"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/preflight"
)

// console is the workflow.Reporter of a command.
type console struct {
	stderr   io.Writer
	warnings warningPrinter
	viewer   explain.Viewer
	// progress is set from the first call of Progress until Finished.
	progress *progress
	// leftOut holds the warnings of objects that are left out, which their sets repeat.
	leftOut []string
	// bundled is set if the command was given a bundle.
	bundled bool
}

func newConsole(cmd *cobra.Command) *console {
	return &console{stderr: cmd.ErrOrStderr(), warnings: newWarningPrinter(cmd), viewer: viewerOf(cmd, false), bundled: cmd.Flags().Changed("bundle")}
}

// viewerOf has advice carry the flags that chose the cluster.
func viewerOf(cmd *cobra.Command, noOperator bool) explain.Viewer {
	return explain.Viewer{NoOperator: noOperator, Kubeconfig: cmd.Flag("kubeconfig").Value.String(), Context: cmd.Flag("context").Value.String()}
}

func (c *console) Note(text string)    { c.Step("note: " + text) }
func (c *console) Warning(text string) { c.Step("warning: " + text) }
func (c *console) Step(text string)    { fmt.Fprintln(c.stderr, printable(text)) }

// Problems prints the errors last, and folds none of them.
func (c *console) Problems(problems manifest.Problems) {
	c.warnings.print(warningsOfProblems(problems))
	for _, problem := range problems {
		if problem.Kind == preflight.KindUnserved {
			c.leftOut = append(c.leftOut, problem.Message)
		}
		if problem.Severity == manifest.Error {
			c.Step("error: " + fault.HideLogins(problem.String()))
		}
	}
}

func (c *console) Progress(rows []engine.Row) {
	if c.progress == nil {
		c.progress = newProgress(c.stderr)
	}
	c.progress.show(rows)
}

func (c *console) Finished(rows []engine.Row, unwatched, failed bool) {
	if c.progress != nil {
		c.progress.end()
		c.progress = nil
	}
	c.warnings.print(warningsOfRows(c.withoutTold(rows)))
	if unwatched {
		c.Note("no operator is running, so nothing watches the cluster now; start one with keelson run")
	}
	if failed {
		c.viewer.NoOperator = unwatched
		c.printCauses(rows)
	}
}

// withoutTold returns the rows without the warnings that Problems has printed with their file and line,
// and without those of a bundle that the user has just asked for.
func (c *console) withoutTold(rows []engine.Row) []engine.Row {
	rows = slices.Clone(rows)
	for i, row := range rows {
		rows[i].Warnings = slices.DeleteFunc(slices.Clone(row.Warnings), func(text string) bool {
			return slices.Contains(c.leftOut, text) || (c.bundled && addon.IsBundleWarning(text))
		})
	}
	return rows
}
