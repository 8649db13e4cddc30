package cli

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/explain"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/workflow"
)

func newWhyCommand(c *connection) *cobra.Command {
	var output format
	cmd := &cobra.Command{
		Use:   "why NAME",
		Short: "Explain why an add-on is not ready, and what to do",
		Example: `  keelson why ingress
  keelson why HelmRelease/monitoring/grafana -o json`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeAddons(c),
		RunE: func(cmd *cobra.Command, names []string) error {
			s, snapshot, err := c.snapshot(cmd)
			if err != nil {
				return err
			}
			ref, err := workflow.SelectOne(snapshot.Rows, names[0], c.namespace)
			if err != nil {
				return err
			}
			unwatched := s.Unwatched(cmd.Context())
			cluster := explain.Of(snapshot).For(viewerOf(cmd, unwatched))
			answer := cluster.Why(ref)
			row := snapshot.Find(ref)
			if row != nil {
				printDrift(newConsole(cmd), cluster, []engine.Row{*row})
			}
			if unwatched && row != nil && !row.Applied && answer.Cause != string(fault.NoOperator) {
				fmt.Fprintln(cmd.ErrOrStderr(), "note: no operator is running, so once the cause is fixed, run keelson apply again")
			}
			if answer.Stored != "" {
				fmt.Fprintln(cmd.ErrOrStderr(), "note: "+answer.Stored)
			}
			return output.print(cmd.OutOrStdout(), answer, func(w io.Writer) { printAnswer(w, answer) })
		},
	}
	output.register(cmd)
	return cmd
}

func printAnswer(w io.Writer, answer explain.Answer) {
	fmt.Fprintln(w, printable(answer.Summary))
	if answer.Ready {
		return
	}
	if !answer.Since.IsZero() {
		fmt.Fprintf(w, "Not ready since %s (%s ago).\n", answer.Since.Format(time.RFC3339), age(answer.Since))
	}
	if len(answer.Chain) > 1 {
		fmt.Fprintln(w)
		for i, link := range answer.Chain {
			if i == len(answer.Chain)-1 {
				link.Message = "the cause"
			}
			fmt.Fprintf(w, "  %s\t%s\t%s\n", printable(link.String()), link.State, printable(link.Message))
		}
	}
	if answer.Log != "" {
		fmt.Fprintln(w)
		for line := range strings.Lines(answer.Log) {
			fmt.Fprintln(w, "  | "+strings.TrimRight(printable(line), " "))
		}
	}
	fmt.Fprintf(w, "\nNext: %s\n", printable(answer.Next))
}
