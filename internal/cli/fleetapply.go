package cli

import (
	"github.com/spf13/cobra"
)

type fleetApplyCommand struct {
	fleetRun
	input  files
	dryRun bool
}

func newFleetApplyCommand(c *connection) *cobra.Command {
	a := &fleetApplyCommand{fleetRun: fleetRun{connection: c}}
	cmd := &cobra.Command{
		Use:   "apply -f PATH...",
		Short: "Apply manifests to the clusters that their Rollout names",
		Long: `Apply validates the manifests for each cluster, stores them on the hub, and runs until the Rollout
completes, halts, or needs approval. Run it again to continue, and to retry failed or unreachable
clusters. On a terminal it asks before deleting anything.`,
		Example: `  keelson fleet apply -f rollout.yaml -f addons/
  keelson fleet apply -f rollout.yaml -f addons/ --dry-run`,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.run(cmd) },
	}
	a.input.registerFolder(cmd)
	a.register(cmd)
	a.registerYes(cmd)
	cmd.Flags().BoolVar(&a.dryRun, "dry-run", false, "check everything and show each cluster's wave, but store nothing")
	return cmd
}

func (a *fleetApplyCommand) run(cmd *cobra.Command) error {
	ctx := cmd.Context()
	s, unreachable := a.connect(cmd)
	options, err := a.input.options(cmd, a.connection, s)
	if err != nil {
		return err
	}
	change, err := s.CheckFleetApply(ctx, options, a.input.explicit(a.connection), unreachable)
	if err != nil {
		return err
	}
	if a.dryRun {
		result := rolloutResult{Name: change.Plan.Rollout.Name, Message: "nothing was changed", Clusters: change.Plan.Order()}
		return a.output.print(cmd.OutOrStdout(), result, result.printClusters)
	}
	if err := a.confirm(cmd, change.Deletions); err != nil {
		return err
	}
	r, err := change.Store(ctx)
	if err != nil {
		return err
	}
	return a.finish(cmd, s, r)
}
