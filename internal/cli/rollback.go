package cli

import (
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/keelson-dev/keelson/internal/addon"
)

func newRollbackCommand(c *connection) *cobra.Command {
	var w waiting
	var confirm confirmation
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "rollback NAME [REVISION]",
		Short: "Restore an earlier Helm revision, and hold the add-on there",
		Long: `Rollback shows its plan, restores the revision and waits until it is healthy. The default is the last revision
that worked. The add-on stays there, under an operator too, until its spec changes or you run keelson resume.`,
		Example: `  keelson rollback ingress
  keelson rollback ingress 3 --dry-run`,
		Args: cobra.RangeArgs(1, 2), ValidArgsFunction: completeAddons(c),
		RunE: func(cmd *cobra.Command, args []string) error {
			revision, err := parseRevision(args[1:])
			if err != nil {
				return err
			}
			s, _, row, err := c.lookUp(cmd, args[0])
			if err != nil {
				return err
			}
			rollback, err := s.NewRollback(row, revision)
			if err != nil {
				return err
			}
			planned, err := rollback.Plan(cmd.Context())
			if err != nil {
				return fmt.Errorf("cannot make the plan, so nothing was changed: %w", err)
			}
			shown := reportOfPlan(planned)
			shown.summary = fmt.Sprintf("Roll %s back to revision %d.", row.Ref, rollback.Revision)
			if !planned.Changes() {
				shown.summary = fmt.Sprintf("Hold %s at revision %d, which it has already.", row.Ref, rollback.Revision)
			}
			if dryRun {
				return errors.Join(w.output.printReport(cmd.OutOrStdout(), planned, shown), rollback.Refusal(planned))
			}
			stderr := cmd.ErrOrStderr()
			if err := errors.Join(shown.printText(stderr, usesColor(stderr)), rollback.Refusal(planned)); err != nil {
				return err
			}
			if planned.Deletes() && confirm.asks(cmd) {
				if err := confirmDeletion(cmd); err != nil {
					return err
				}
			}
			fmt.Fprintln(stderr)
			ctx, cancel := w.limit(cmd.Context())
			defer cancel()
			rows, err := rollback.Run(ctx)
			return errors.Join(err, w.output.print(cmd.OutOrStdout(), statusOf(rows), func(out io.Writer) {
				if err == nil {
					fmt.Fprintf(out, "%s is rolled back to revision %d, and held there; to continue, %s\n", row.Ref, rollback.Revision, addon.RollbackAdvice(row.Ref))
				}
			}))
		},
	}
	w.register(cmd)
	confirm.registerYes(cmd)
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only show the plan")
	return cmd
}

// parseRevision returns zero if there is no argument.
func parseRevision(args []string) (int, error) {
	if len(args) == 0 {
		return 0, nil
	}
	revision, err := strconv.Atoi(args[0])
	if err != nil || revision < 1 {
		return 0, fmt.Errorf("%q is not a revision; keelson history lists their numbers", args[0])
	}
	return revision, nil
}
