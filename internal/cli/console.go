package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
)

// console is the workflow.Reporter of a command.
type console struct {
	stderr io.Writer
	// progress is set from the first call of Progress until Finished.
	progress *progress
}

func (c *console) Note(text string)    { c.Step("note: " + text) }
func (c *console) Warning(text string) { c.Step("warning: " + text) }
func (c *console) Step(text string)    { fmt.Fprintln(c.stderr, printable(text)) }

func (c *console) Problems(problems manifest.Problems) {
	for _, problem := range problems {
		c.Step(fault.HideLogins(problem.String()))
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
	for _, row := range rows {
		for _, warning := range row.Warnings {
			c.Warning(row.Ref.String() + ": " + warning)
		}
	}
	if unwatched {
		c.Note("no operator is running, so nothing watches the cluster now; keelson run keeps it ready")
	}
	if failed {
		printCauses(c.stderr, rows)
	}
}

// printCauses lists what is not ready, and ends with the culprits: those that wait for no other.
func printCauses(w io.Writer, rows []engine.Row) {
	var effects, causes []string
	shown := engine.Snapshot{Rows: rows}
	add := func(ref object.Ref, status addon.Status, log string, isEffect bool) {
		if status.Ready || status.State == addon.Checking {
			return
		}
		text := printable(ref.String() + ": " + strings.TrimPrefix(strings.TrimPrefix(status.Message, ref.String()+" "), ref.String()+": "))
		for line := range strings.Lines(log) {
			text += "\n      | " + strings.TrimRight(printable(line), " ")
		}
		if isEffect {
			effects = append(effects, text)
		} else {
			causes = append(causes, text)
		}
	}
	for _, row := range rows {
		if row.Set == nil || row.State == addon.Waiting || row.WaitsFor == (object.Ref{}) {
			add(row.Ref, row.Status, row.Log, shown.Find(row.WaitsFor) != nil)
			continue
		}
		for _, member := range row.Set.Members {
			if own := shown.Find(member.Ref); own == nil || own.Status != member.Status {
				add(member.Ref, member.Status, member.Log, member.State == addon.Waiting && len(rows) > 1)
			}
		}
	}
	if len(effects)+len(causes) > 0 {
		fmt.Fprintf(w, "\nNot ready:\n  %s\n\n", strings.Join(slices.Concat(effects, causes), "\n  "))
	}
}
