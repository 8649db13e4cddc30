package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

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
		Short: "Show what apply would change, down to the fields of rendered objects",
		Long: `Plan takes the flags with which apply chooses and prunes manifests. It writes nothing: it asks the server
by dry runs. Of Helm values it names the keys that change, and it shows the fields that they change.
It hides the data of Secrets, values under keys such as password or token, logins and tokens in
URLs, and every field that depends on one of those or on a decrypted value.`,
		Example: `  keelson plan -f addons/
  keelson plan -f addons/ --prune --exit-code
  keelson plan -f addons/ -o markdown > comment.md`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			checked, err := change.check(cmd.Context(), cmd)
			if err != nil {
				return err
			}
			planned, err := checked.Plan(cmd.Context())
			if err != nil {
				return err
			}
			out := cmd.OutOrStdout()
			switch output {
			case "":
				err = printPlan(out, planned, usesColor(out))
			case "markdown":
				err = printPlanMarkdown(out, planned)
			default:
				err = output.print(out, planned, nil)
			}
			if err == nil && exitCode && planned.Changes() {
				return exitError{exitChanges}
			}
			return err
		},
	}
	change.register(cmd)
	output.register(cmd, "markdown")
	cmd.Flags().BoolVar(&exitCode, "exit-code", false, "exit with 2 if anything would change")
	return cmd
}

// confirmApply shows the plan, and asks before anything is deleted. The plan of a set that does not
// exist yet is not worth the wait: the live table tells it.
func confirmApply(ctx context.Context, change *workflow.Apply, stdin io.Reader, stderr io.Writer) error {
	if change.IsNew() {
		return nil
	}
	planned, err := change.Plan(ctx)
	if err != nil {
		return fmt.Errorf("cannot make the plan, so nothing was changed; --yes applies without one: %w", err)
	}
	if !planned.Changes() {
		return nil
	}
	if err := printPlan(stderr, planned, usesColor(stderr)); err != nil || !planned.Deletes() {
		fmt.Fprintln(stderr)
		return err
	}
	if !agrees(ctx, stdin, stderr, "This deletes objects. Go on?") {
		return errNotConfirmed
	}
	return nil
}

var errNotConfirmed = errors.New("not confirmed; nothing was changed")

func agrees(ctx context.Context, stdin io.Reader, stderr io.Writer, question string) bool {
	fmt.Fprintf(stderr, "\n%s [y/N] ", question)
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(stdin).ReadString('\n') // No answer is a no.
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-ctx.Done():
		fmt.Fprintln(stderr)
		return false
	case said := <-answer:
		return slices.Contains([]string{"y", "yes"}, said)
	}
}
