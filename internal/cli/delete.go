package cli

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/workflow"
)

type deleteCommand struct {
	*connection
	files
	waiting
	confirmation
	allowDataLoss, dryRun bool
}

// deletionResult is the result of delete in -o json and yaml.
type deletionResult struct {
	Deleted []object.Ref `json:"deleted"`
}

func newDeleteCommand(c *connection) *cobra.Command {
	d := &deleteCommand{connection: c}
	cmd := &cobra.Command{
		Use:   "delete (NAME... | -f PATH...)",
		Short: "Delete add-ons, by name or by manifests, in reverse order",
		Long: `Delete uninstalls dependants before their dependencies, and asks first on a terminal. If data would
be lost, it changes nothing. Objects shared with another AddonSet stay.`,
		Example: `  keelson delete ingress
  keelson delete -f addons/
  keelson delete AddonSet/addons --allow-data-loss`,
		ValidArgsFunction: completeAddons(c),
		RunE:              d.run,
	}
	d.files.register(cmd)
	d.waiting.register(cmd)
	cmd.Flags().StringVar(&d.name, "name", "", "AddonSet to delete from (default: those applied from the manifests)")
	registerAllowDataLoss(cmd, &d.allowDataLoss)
	d.registerYes(cmd)
	cmd.Flags().BoolVar(&d.dryRun, "dry-run", false, "only list the deletions; exit with 1 if any is refused")
	return cmd
}

func (d *deleteCommand) run(cmd *cobra.Command, names []string) error {
	if len(d.paths) > 0 {
		d.paths, names = append(d.paths, names...), nil
	} else if len(names) == 0 {
		return errors.New("name the add-ons, or their manifests with -f; see 'keelson delete --help'")
	}
	ctx, cancel := d.limit(cmd.Context())
	defer cancel()
	s, err := d.open(cmd, workflow.Settings{})
	if err != nil {
		return err
	}
	options, err := d.options(cmd, d.connection, s)
	if err != nil {
		return err
	}
	request := workflow.DeleteRequest{Names: names, Options: options, Explicit: d.explicit(d.connection), AllowDataLoss: d.allowDataLoss}
	removal, err := s.CheckDelete(ctx, request)
	if err != nil {
		return err
	}
	if d.dryRun {
		return d.printPlan(ctx, cmd.OutOrStdout(), removal)
	}
	if d.asks(cmd) {
		if err := confirmRemoval(cmd, removal); err != nil {
			return err
		}
		ctx, cancel = d.limit(cmd.Context())
		defer cancel()
	}
	deleted, err := removal.Run(ctx)
	if err != nil {
		return err
	}
	return d.output.print(cmd.OutOrStdout(), deletionResult{Deleted: append([]object.Ref{}, deleted...)}, func(w io.Writer) {
		if len(deleted) == 0 {
			fmt.Fprintln(w, "nothing to delete: Keelson manages none of these objects, or other sets keep them")
		} else {
			fmt.Fprintf(w, "deleted %s in %s\n", plural(len(deleted), "object"), elapsed(d.began))
		}
	})
}

func (d *deleteCommand) printPlan(ctx context.Context, w io.Writer, removal *workflow.Delete) error {
	planned, err := removal.Plan(ctx)
	switch {
	case err != nil:
		return err
	case d.output == "":
		err = reportOfPlan(planned).printText(w, usesColor(w))
	default:
		err = d.output.print(w, planned, nil)
	}
	return errors.Join(err, removal.Refusal(ctx))
}

func confirmRemoval(cmd *cobra.Command, removal *workflow.Delete) error {
	planned, err := removal.Plan(cmd.Context())
	if err != nil {
		return fmt.Errorf("cannot make the plan, so nothing was changed; --yes deletes without one: %w", err)
	}
	if err := removal.Refusal(cmd.Context()); err != nil || !planned.Changes() {
		return err
	}
	return confirmPlan(cmd, planned)
}
