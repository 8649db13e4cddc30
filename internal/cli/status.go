package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"

	"github.com/spf13/cobra"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/workflow"
)

// statusResult is the result of status, and of the commands that wait, in -o json and yaml.
type statusResult struct {
	Ready  bool          `json:"ready"`
	Addons []addonStatus `json:"addons"`
}

type addonStatus struct {
	object.Ref
	// Set is the ID of the set that applies the add-on.
	Set      string         `json:"set,omitempty"`
	State    addon.State    `json:"state"`
	Ready    bool           `json:"ready"`
	Stalled  bool           `json:"stalled,omitempty"`
	Message  string         `json:"message,omitempty"`
	WaitsFor string         `json:"waitsFor,omitempty"`
	Warnings []string       `json:"warnings,omitempty"`
	Release  *releaseStatus `json:"release,omitempty"`
}

type releaseStatus struct {
	Revision     int    `json:"revision"`
	Status       string `json:"status"`
	Chart        string `json:"chart"`
	ChartVersion string `json:"chartVersion"`
}

func statusOf(rows []engine.Row) statusResult {
	result := statusResult{Ready: true, Addons: []addonStatus{}}
	for _, row := range rows {
		status := addonStatus{Ref: row.Ref, State: row.State, Ready: row.Ready, Stalled: row.Stalled, Message: row.Message, Warnings: row.Warnings}
		if len(row.Lineage) > 1 {
			status.Set = row.Lineage[1].ID()
		}
		if row.WaitsFor != (object.Ref{}) {
			status.WaitsFor = row.WaitsFor.ID()
		}
		if row.Release != nil && row.Release.Record != nil {
			record := row.Release.Record
			status.Release = &releaseStatus{record.Number, string(record.Status), record.ChartName, record.ChartVersion}
		}
		result.Ready, result.Addons = result.Ready && row.Ready, append(result.Addons, status)
	}
	return result
}

func newStatusCommand(c *connection) *cobra.Command {
	var output format
	var watch bool
	cmd := &cobra.Command{
		Use:   "status [NAME...]",
		Short: "Show where every add-on stands",
		Long:  "Status judges the live objects, so it is right also when no operator is running. It writes nothing.",
		Example: `  keelson status
  keelson status ingress -o json
  keelson status --watch`,
		ValidArgsFunction: completeAddons(c),
		RunE: func(cmd *cobra.Command, names []string) error {
			if watch {
				return watchStatus(cmd, c, names, output)
			}
			s, snapshot, err := c.snapshot(cmd)
			if err != nil {
				return err
			}
			rows, err := workflow.Select(snapshot.Rows, names, c.namespace)
			if err != nil {
				return err
			}
			if len(rows) > 0 && s.Unwatched(cmd.Context()) {
				fmt.Fprintln(cmd.ErrOrStderr(), "note: no operator is running, so nothing is being repaired")
			}
			if len(rows) == 0 {
				fmt.Fprintln(cmd.ErrOrStderr(), "There are no add-ons; add some with: keelson apply -f PATH")
			}
			return output.print(cmd.OutOrStdout(), statusOf(rows), func(w io.Writer) { printRows(w, cmd.ErrOrStderr(), rows) })
		},
	}
	output.register(cmd)
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "go on showing changes until interrupted")
	return cmd
}

// watchStatus keeps a live table on a terminal. Elsewhere it prints a line, or a document, for each change.
func watchStatus(cmd *cobra.Command, c *connection, names []string, output format) (failure error) {
	s, err := c.open(cmd, workflow.Settings{})
	if err != nil {
		return err
	}
	progress := newProgress(cmd.OutOrStdout())
	defer progress.end()
	var last statusResult
	err = s.Observe(cmd.Context(), func(snapshot engine.Snapshot) bool {
		if last.Addons == nil && !snapshot.Settled() {
			return false
		}
		var rows []engine.Row
		if rows, failure = workflow.Select(snapshot.Rows, names, c.namespace); failure != nil {
			return true
		}
		status := statusOf(rows)
		if output == "" {
			progress.show(rows)
		} else if snapshot.Settled() && !reflect.DeepEqual(status, last) {
			if output == "yaml" {
				fmt.Fprintln(cmd.OutOrStdout(), "---")
			}
			failure = output.print(cmd.OutOrStdout(), status, nil)
		}
		if snapshot.Settled() {
			last = status
		}
		return failure != nil
	})
	if errors.Is(err, context.Canceled) {
		return failure
	}
	return cmp.Or(failure, err)
}

func printRows(w, stderr io.Writer, rows []engine.Row) {
	for i, row := range rows {
		if i == 0 {
			fmt.Fprintln(w, "NAME\tNAMESPACE\tKIND\tSTATE\tDETAIL")
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\n", row.Ref.Name, cmp.Or(row.Ref.Namespace, "-"), row.Ref.Kind, row.State, printable(row.Message))
		for _, warning := range row.Warnings {
			fmt.Fprintf(stderr, "warning: %s: %s\n", row.Ref, printable(warning))
		}
	}
}
