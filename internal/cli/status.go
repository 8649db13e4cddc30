package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/explain"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/lease"
	"github.com/keelson-dev/keelson/internal/notify"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/operator"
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
	Set string `json:"set,omitempty"`
	explain.Account
	WaitsFor string         `json:"waitsFor,omitempty"`
	Warnings []string       `json:"warnings,omitempty"`
	Drifted  []object.Ref   `json:"drifted,omitempty"`
	Release  *releaseStatus `json:"release,omitempty"`
}

type releaseStatus struct {
	Revision     int    `json:"revision"`
	Status       string `json:"status"`
	Chart        string `json:"chart"`
	ChartVersion string `json:"chartVersion"`
}

// statusOf is the result of a command that has worked on the rows.
func statusOf(rows []engine.Row) statusResult {
	return statusIn(explain.Of(engine.Snapshot{Rows: rows}), rows)
}

func statusIn(cluster *explain.Cluster, rows []engine.Row) statusResult {
	result := statusResult{Ready: true, Addons: []addonStatus{}}
	for _, row := range rows {
		status := addonStatus{Ref: row.Ref, Account: cluster.Account(row.Ref), Warnings: row.Warnings, Drifted: row.Drifted}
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
		result.Ready, result.Addons = result.Ready && status.Ready, append(result.Addons, status)
	}
	return result
}

// statusCommand holds the flags of status.
type statusCommand struct {
	*connection
	output          format
	watch, exitCode bool
}

func newStatusCommand(c *connection) *cobra.Command {
	s := &statusCommand{connection: c}
	cmd := &cobra.Command{
		Use:   "status [NAME...]",
		Short: "Show the status of every add-on",
		Long: `Status checks the live objects, so it needs no operator. It writes nothing. Add-ons are listed after
their dependencies, and a blocked add-on names the one that blocks it.`,
		Example: `  keelson status
  keelson status ingress -o json
  keelson status --exit-code
  keelson status --watch`,
		ValidArgsFunction: completeAddons(c),
		RunE: func(cmd *cobra.Command, names []string) error {
			if s.watch {
				return s.follow(cmd, names)
			}
			return s.run(cmd, names)
		},
	}
	s.output.register(cmd)
	cmd.Flags().BoolVarP(&s.watch, "watch", "w", false, "show changes until interrupted")
	cmd.Flags().BoolVar(&s.exitCode, "exit-code", false, "exit with 1 if no add-on is shown, or one is not ready or has drift to repair")
	cmd.MarkFlagsMutuallyExclusive("watch", "exit-code")
	return cmd
}

func (s *statusCommand) run(cmd *cobra.Command, names []string) error {
	session, snapshot, err := s.snapshot(cmd)
	if err != nil {
		return err
	}
	rows, err := workflow.Select(snapshot.Rows, names, s.namespace)
	if err != nil {
		return err
	}
	unwatched := len(rows) > 0 && session.Unwatched(cmd.Context())
	cluster := explain.Of(snapshot).For(viewerOf(cmd, unwatched))
	result := statusIn(cluster, rows)
	if err := s.output.print(cmd.OutOrStdout(), result, func(w io.Writer) { printStatusTable(w, cluster, result.Addons) }); err != nil {
		return err
	}
	report := newConsole(cmd)
	if s.output == "" {
		printStatusNotes(report, cluster, rows, result.Addons)
	}
	if unwatched {
		report.Note("no operator is running, so nothing is being repaired")
	}
	warnOfNotifications(cmd.Context(), report, session)
	if len(rows) == 0 {
		report.Step("There are no add-ons; add some with: keelson apply -f PATH")
	}
	differs := slices.ContainsFunc(rows, func(row engine.Row) bool { return len(row.Unrepaired()) > 0 })
	if s.exitCode && (!result.Ready || differs || len(rows) == 0) {
		return exitError{code: 1}
	}
	return nil
}

// warnOfNotifications says what keeps events from people, unless the user may not read the operator's flags.
func warnOfNotifications(ctx context.Context, report *console, session *workflow.Session) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	address := flags.String(eventsFlag, "", "")
	holder, held, err := lease.CurrentHolder(ctx, session.Cluster)
	if err != nil || operator.ReadPublishedFlags(ctx, session.Cluster, flags) != nil {
		return
	}
	for _, warning := range notify.Check(ctx, session.Cluster, *address, held && holder.Role == lease.RoleOperator) {
		report.Warning(warning)
	}
}

// follow keeps a live table on a terminal. Elsewhere it prints a line, or a document, for each change.
func (s *statusCommand) follow(cmd *cobra.Command, names []string) (failure error) {
	config, err := s.config()
	if err != nil {
		return err
	}
	progress := newProgress(cmd.OutOrStdout())
	defer progress.end()
	var last statusResult
	err = newSession(cmd, workflow.Settings{}).Follow(cmd.Context(), config, func(seen workflow.Observation) bool {
		var rows []engine.Row
		if rows, failure = workflow.Select(seen.Rows, names, s.namespace); failure != nil {
			return true
		}
		var lost string
		if seen.Contact.Lost != "" {
			lost = fmt.Sprintf("the cluster has not answered since %s", seen.Contact.Answered.UTC().Format(time.RFC3339))
			rows = unknown(rows, lost)
		}
		if s.output == "" {
			progress.show(rows)
			return false
		}
		status := statusOf(rows)
		if lost == "" {
			status = statusIn(explain.Of(seen.Snapshot).For(viewerOf(cmd, seen.Contact.Holder == workflow.HolderNobody)), rows)
		}
		if (seen.Settled() || lost != "") && !reflect.DeepEqual(status, last) {
			if s.output == "yaml" {
				fmt.Fprintln(cmd.OutOrStdout(), "---")
			}
			last, failure = status, s.output.print(cmd.OutOrStdout(), status, nil)
		}
		return failure != nil
	})
	if errors.Is(err, context.Canceled) {
		return failure
	}
	return cmp.Or(failure, err)
}

// unknown returns the rows as they stand while the cluster cannot be read.
func unknown(rows []engine.Row, why string) []engine.Row {
	rows = slices.Clone(rows)
	for i := range rows {
		rows[i].Outcome = addon.Outcome{Status: addon.Status{State: addon.Unknown, Message: why, Cause: fault.Cause{Type: fault.ClusterUnreachable}}}
	}
	return rows
}
