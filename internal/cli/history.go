package cli

import (
	"cmp"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/keelson-dev/keelson/internal/explain"
)

func newHistoryCommand(c *connection) *cobra.Command {
	var output format
	cmd := &cobra.Command{
		Use:               "history NAME",
		Short:             "List an add-on's Helm revisions and its recent events",
		Example:           "  keelson history ingress",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeAddons(c),
		RunE: func(cmd *cobra.Command, names []string) error {
			s, _, row, err := c.lookUp(cmd, names[0])
			if err != nil {
				return err
			}
			history, err := explain.HistoryOf(cmd.Context(), s.Cluster, row)
			if err != nil {
				return err
			}
			if len(history.Revisions)+len(history.Events) == 0 {
				fmt.Fprintf(cmd.ErrOrStderr(), "%s has no Helm revisions and no recent events\n", row.Ref)
			}
			return output.print(cmd.OutOrStdout(), history, func(w io.Writer) { printHistory(w, history) })
		},
	}
	output.register(cmd)
	return cmd
}

func printHistory(w io.Writer, history explain.History) {
	for i, r := range history.Revisions {
		if i == 0 {
			fmt.Fprintln(w, "REVISION\tTIME\tSTATUS\tCHART\tAPP VERSION\tDESCRIPTION")
		}
		fmt.Fprintf(w, "%d\t%s\t%s\t%s\t%s\t%s\n", r.Number, r.Time.Local().Format(time.DateTime), r.Status,
			printable(r.Chart+" "+r.ChartVersion), printable(cmp.Or(r.AppVersion, "-")), printable(r.Description))
	}
	if len(history.Revisions) > 0 && len(history.Events) > 0 {
		fmt.Fprintln(w)
	}
	for i, event := range history.Events {
		if i == 0 {
			fmt.Fprintln(w, "TIME\tEVENT\tMESSAGE")
		}
		fmt.Fprintf(w, "%s\t%s\t%s\n", event.Time.Local().Format(time.DateTime), printable(event.Reason), printable(event.Message))
	}
}
