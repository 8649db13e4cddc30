package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/keelson-dev/keelson/internal/plan"
	"github.com/keelson-dev/keelson/internal/workflow"
)

// exitChanges is the exit code of plan --exit-code when something would change.
const exitChanges = 2

func newPlanCommand(c *connection) *cobra.Command {
	change := &folderChange{connection: c}
	var output format
	var exitCode bool
	cmd := &cobra.Command{
		Use:   "plan -f PATH...",
		Short: "Show what apply would change, field by field",
		Long: `Plan shows what apply would change, using server-side dry runs. It writes nothing. It hides Secret
data, credentials, decrypted values, and the fields that depend on them.`,
		Example: `  keelson plan -f addons/
  keelson plan -f addons/ --prune --exit-code
  keelson plan -f addons/ -o markdown > comment.md`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			defer change.close()
			checked, err := change.check(cmd.Context(), cmd)
			if err != nil {
				return err
			}
			planned, err := checked.Plan(cmd.Context())
			if err != nil {
				return err
			}
			err = output.printReport(cmd.OutOrStdout(), planned, reportOfPlan(planned))
			if err == nil && exitCode && planned.Differs() {
				return exitError{exitChanges}
			}
			return err
		},
	}
	change.register(cmd)
	output.register(cmd, "text", "markdown")
	cmd.Flags().BoolVar(&exitCode, "exit-code", false, "exit with 2 if the cluster differs from the manifests")
	return cmd
}

// confirmApply shows the plan, and asks before anything is deleted. The plan of a set that does not
// exist yet is shown only if it deletes something: the live table tells the rest.
func confirmApply(cmd *cobra.Command, change *workflow.Apply) error {
	planned, err := change.Plan(cmd.Context())
	if err != nil {
		return fmt.Errorf("cannot make the plan, so nothing was changed; --yes applies without one: %w", err)
	}
	if err := change.Refusal(cmd.Context()); err != nil {
		return err
	}
	if !planned.Changes() || (change.IsNew() && !planned.Deletes()) {
		return nil
	}
	return confirmPlan(cmd, planned)
}

// confirmPlan shows a plan, and asks if it deletes anything.
func confirmPlan(cmd *cobra.Command, planned *plan.Plan) error {
	stderr := cmd.ErrOrStderr()
	if err := reportOfPlan(planned).printText(stderr, usesColor(stderr)); err != nil || !planned.Deletes() {
		fmt.Fprintln(stderr)
		return err
	}
	return confirmDeletion(cmd)
}
