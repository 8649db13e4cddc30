package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/keelson-dev/keelson/internal/bundle"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/workflow"
)

// folderChange holds the flags that apply and plan share.
type folderChange struct {
	*connection
	files
	prune, allowDataLoss, takeOwnership bool
	leaveOut                            []string
	// noWait is a flag of apply alone.
	noWait bool

	bundleFile, registry string
	// bundled is set by check, and removed by close.
	bundled *workflow.Bundled
}

func (f *folderChange) register(cmd *cobra.Command) {
	f.registerChecks(cmd)
	cmd.Flags().StringVar(&f.name, "name", "", "name of the AddonSet (default: the first path's base name)")
	cmd.Flags().BoolVar(&f.prune, "prune", false, "delete objects that were removed from the manifests")
	cmd.Flags().BoolVar(&f.takeOwnership, "take-ownership", false, "take over objects that another AddonSet applies with different content")
	cmd.Flags().StringSliceVar(&f.leaveOut, "leave-out", nil, "KIND to skip, from now on, while its CRD is missing; KIND- undoes that")
	registerAllowDataLoss(cmd, &f.allowDataLoss)
	cmd.Flags().StringVar(&f.bundleFile, "bundle", "", "`file` from keelson bundle create, in place of -f and of every chart and source server")
	cmd.Flags().StringVar(&f.registry, "registry", "", "with --bundle, have every image pulled from the `registry` that keelson bundle push has filled")
	withPaths := cmd.Args
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		switch {
		case f.bundleFile == "" && cmd.Flags().Changed("registry"):
			return errors.New("--registry needs --bundle; for a folder, set mirrors in its ClusterSettings")
		case f.bundleFile == "":
			return withPaths(cmd, args)
		case len(f.paths)+len(args)+len(f.sources) > 0:
			return errors.New("a bundle holds its own manifests and sources; pass -f and --source to keelson bundle create instead")
		}
		return nil
	}
}

// openBundle checks the bundle, if one is named.
func (f *folderChange) openBundle(cmd *cobra.Command) (registry bundle.Registry, err error) {
	if cmd.Flags().Changed("registry") { // An empty shell variable must not mean the public registries.
		if registry, err = bundle.ParseRegistry(f.registry); err != nil {
			return "", fmt.Errorf("--registry: %w", err)
		}
	}
	if f.bundleFile != "" {
		f.bundled, err = workflow.OpenBundle(cmd.Context(), f.bundleFile)
	}
	return registry, err
}

func (f *folderChange) close() {
	if f.bundled != nil {
		_ = f.bundled.Close() // Only temporary files would be left.
	}
}

// check reads the folder and the cluster. The connection lasts as long as the command.
func (f *folderChange) check(ctx context.Context, cmd *cobra.Command) (*workflow.Apply, error) {
	registry, err := f.openBundle(cmd)
	if err != nil {
		return nil, err
	}
	s, unreachable := f.open(cmd, f.settings)
	request := workflow.ApplyRequest{
		Explicit: f.explicit(f.connection), SkipReadiness: f.noWait, AllowDataLoss: f.allowDataLoss,
		TakeOwnership: f.takeOwnership, LeaveOut: f.leaveOut,
	}
	if request.Options, err = f.options(cmd, f.connection, s); err == nil && f.bundled != nil {
		err = s.UseBundle(&request, f.bundled, registry)
	}
	if err != nil {
		return nil, err
	}
	request.Applies, request.Prune = true, f.prune
	if unreachable != nil {
		// Problems in the files are worth knowing even when the cluster is out of reach.
		request.Offline = true
		if _, err := s.Check(ctx, request.Options); err != nil {
			return nil, errors.Join(fmt.Errorf("%w; nothing was changed", err), unreachable)
		}
		return nil, unreachable
	}
	change, err := s.CheckApply(ctx, request)
	if err == nil && f.bundled != nil {
		change.WarnOfRegistry(ctx, f.bundled, registry)
	}
	return change, err
}

type applyCommand struct {
	folderChange
	waiting
	confirmation
}

func newApplyCommand(c *connection) *cobra.Command {
	a := &applyCommand{folderChange: folderChange{connection: c}}
	cmd := &cobra.Command{
		Use:   "apply -f PATH...",
		Short: "Apply manifests in dependency order, and wait until they are ready",
		Long: `Apply validates the manifests, stores them in the cluster as an AddonSet, and reconciles until
every add-on is ready. If an operator is running, apply only watches it. On a terminal it shows
the plan, and asks before deleting anything.`,
		Example: `  keelson apply -f addons/
  keelson apply -f addons/ --prune --timeout 20m
  keelson apply --bundle addons.tar --registry registry.example.com/mirror
  kustomize build clusters/prod | keelson apply -f - --name prod`,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.run(cmd) },
	}
	a.folderChange.register(cmd)
	a.waiting.register(cmd)
	cmd.Flags().BoolVar(&a.noWait, "no-wait", false, "do not wait for readiness; order is kept, and hooks still run")
	cmd.Flags().BoolVarP(&a.yes, "yes", "y", false, "skip the plan and the confirmation")
	return cmd
}

func registerAllowDataLoss(cmd *cobra.Command, allow *bool) {
	cmd.Flags().BoolVar(allow, "allow-data-loss", false, "allow deleting volumes and their owners, non-empty CRDs and namespaces, and the pod network")
}

func (a *applyCommand) run(cmd *cobra.Command) error {
	ctx, cancel := a.limit(cmd.Context())
	defer cancel()
	defer a.close()
	change, err := a.check(ctx, cmd)
	if err != nil {
		return err
	}
	if a.asks(cmd) && !slices.Contains(a.paths, "-") {
		if err := confirmApply(cmd, change); err != nil {
			return err
		}
		// The time that a person takes to answer does not count.
		ctx, cancel = a.limit(cmd.Context())
		defer cancel()
	}
	rows, err := change.Run(ctx)
	if rows == nil {
		return err
	}
	return errors.Join(err, a.output.print(cmd.OutOrStdout(), statusOf(rows), func(w io.Writer) {
		if err == nil && change.Picked() != nil {
			fmt.Fprintf(w, "a part of %s is %s: %s, in %s\n", change.Set().Name, a.state(), object.Abridge(change.Picked()), elapsed(a.began))
		} else if err == nil {
			fmt.Fprintln(w, a.summary(rows, change.Set(), change.UnreadyTenants(rows)))
		}
	}))
}

func (a *applyCommand) state() string {
	if a.noWait {
		return "applied"
	}
	return "ready"
}

func (a *applyCommand) summary(rows []engine.Row, set object.Ref, unreadyTenants []object.Ref) string {
	addons, plain := len(rows)-1, 0
	for _, member := range (engine.Snapshot{Rows: rows}).Find(set).Set.Members {
		if member.Dropped && member.Addon {
			addons--
		} else if !member.Dropped && !member.Addon {
			plain++
		}
	}
	state := a.state()
	if len(unreadyTenants) > 0 {
		state += ", except for its tenants' " + object.Abridge(unreadyTenants)
	}
	return fmt.Sprintf("%s is %s: %s and %s, in %s", set.Name, state, plural(addons, "add-on"), plural(plain, "other object"), elapsed(a.began))
}
