package cli

import (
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
	allowDataLoss bool
}

// deletionResult is the result of delete in -o json and yaml.
type deletionResult struct {
	Deleted []object.Ref `json:"deleted"`
}

func newDeleteCommand(c *connection) *cobra.Command {
	d := &deleteCommand{connection: c}
	cmd := &cobra.Command{
		Use:   "delete (NAME... | -f PATH...)",
		Short: "Remove add-ons, or everything that some manifests applied, in reverse order",
		Long: `Delete uninstalls dependants before what they depend on. It stops before it would lose data, and
applying the manifests again undoes whatever it has not done yet.`,
		Example: `  keelson delete ingress
  keelson delete -f addons/
  keelson delete AddonSet/addons --allow-data-loss`,
		ValidArgsFunction: completeAddons(c),
		RunE:              d.run,
	}
	d.files.register(cmd)
	d.waiting.register(cmd)
	cmd.Flags().StringVar(&d.name, "name", "", "name of the AddonSet that the manifests were applied as")
	registerAllowDataLoss(cmd, &d.allowDataLoss)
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
	request := workflow.DeleteRequest{Names: names, Namespace: d.namespace, AllowDataLoss: d.allowDataLoss}
	if len(names) == 0 {
		if request.Files, err = d.options(cmd, d.connection, s); err != nil {
			return err
		}
	}
	removal, err := s.CheckDelete(ctx, request)
	if err != nil {
		return err
	}
	deleted, err := removal.Run(ctx)
	if err != nil {
		return err
	}
	return d.output.print(cmd.OutOrStdout(), deletionResult{Deleted: append([]object.Ref{}, deleted...)}, func(w io.Writer) {
		if len(deleted) == 0 {
			fmt.Fprintln(w, "nothing to delete: Keelson manages none of these objects")
		} else {
			fmt.Fprintf(w, "deleted %s in %s\n", plural(len(deleted), "object"), elapsed(d.began))
		}
	})
}
