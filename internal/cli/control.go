package cli

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/plan"
	"github.com/keelson-dev/keelson/internal/workflow"
)

func newRetryCommand(c *connection) *cobra.Command {
	return newControlCommand(c, &cobra.Command{
		Use:     "retry NAME",
		Short:   "Try a failed add-on again now, with its count of failures reset",
		Example: "  keelson retry ingress",
	}, (*workflow.Session).Retry, (*workflow.Session).PlanRetried)
}

func newSuspendCommand(c *connection) *cobra.Command {
	return newControlCommand(c, &cobra.Command{
		Use:     "suspend NAME",
		Short:   "Stop changing and repairing an add-on, or all the add-ons of a set",
		Example: "  keelson suspend ingress",
	}, (*workflow.Session).Suspend, nil)
}

func newResumeCommand(c *connection) *cobra.Command {
	return newControlCommand(c, &cobra.Command{
		Use:     "resume NAME",
		Short:   "Resume a suspended add-on, or end its rollback",
		Example: "  keelson resume ingress",
	}, (*workflow.Session).Resume, (*workflow.Session).PlanResumed)
}

// planFunc returns what a command would have an add-on change.
type planFunc func(*workflow.Session, context.Context, []engine.Row, object.Ref) (*plan.Plan, error)

// recordFunc writes a command's request to an add-on.
type recordFunc func(*workflow.Session, context.Context, engine.Row) error

// newControlCommand makes a command that records a request. One that has a plan then waits until the add-on is ready.
func newControlCommand(c *connection, cmd *cobra.Command, record recordFunc, planOf planFunc) *cobra.Command {
	var w waiting
	var confirm confirmation
	var recordOnly bool
	waits := planOf != nil
	if waits {
		w.register(cmd)
		confirm.registerYes(cmd)
		cmd.Flags().BoolVar(&recordOnly, "record-only", false, "only record the request, for an operator or a later apply")
	}
	cmd.Args, cmd.ValidArgsFunction = cobra.ExactArgs(1), completeAddons(c)
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		ctx, cancel := w.limit(cmd.Context())
		defer cancel()
		s, snapshot, row, err := c.lookUp(cmd, names[0])
		if err != nil {
			return err
		}
		ref := row.Ref
		if waits && confirm.asks(cmd) {
			planned, err := planOf(s, cmd.Context(), snapshot.Rows, ref)
			if err != nil {
				return fmt.Errorf("cannot make the plan, so nothing was changed; --yes goes on without one: %w", err)
			}
			if err := confirmObjects(cmd, planned.Deleted()); err != nil {
				return err
			}
			ctx, cancel = w.limit(cmd.Context())
			defer cancel()
		}
		if err := record(s, ctx, row); err != nil {
			return err
		}
		if !waits || recordOnly {
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "%s: %s recorded\n", ref, cmd.Name())
			return err
		}
		rows, err := s.AwaitReady(ctx, ref)
		return errors.Join(err, w.output.print(cmd.OutOrStdout(), statusOf(rows), func(out io.Writer) {
			if err == nil {
				fmt.Fprintf(out, "%s is ready\n", ref)
			}
		}))
	}
	return cmd
}
