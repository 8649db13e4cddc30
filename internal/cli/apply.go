package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/addon/addonset"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/operator"
	"github.com/keelson-dev/keelson/internal/preflight"
)

// folderChange holds the flags that apply and plan share.
type folderChange struct {
	*connection
	files
	prune, allowDataLoss bool
}

func (f *folderChange) register(cmd *cobra.Command) {
	f.registerChecks(cmd)
	cmd.Flags().StringVar(&f.name, "name", "", "name of the AddonSet (default: the first path's base name)")
	cmd.Flags().BoolVar(&f.prune, "prune", false, "delete what this set applied before and the manifests no longer have")
	registerAllowDataLoss(cmd, &f.allowDataLoss)
}

// checkedChange is a folder that has passed every check, and of which nothing is written yet.
type checkedChange struct {
	*session
	folder  *preflight.Folder
	request addonset.Request
	store   *addonset.Store
}

// check reads the folder and the cluster. The connection lasts as long as the command.
func (f *folderChange) check(ctx context.Context, cmd *cobra.Command) (*checkedChange, error) {
	c := &checkedChange{session: newSession(f.settings)}
	unreachable := c.connect(cmd.Context(), f.connection)
	options, err := f.options(cmd, f.connection, c.session)
	if err != nil {
		return nil, err
	}
	// Problems in the files are worth knowing even when the cluster is out of reach.
	options.Offline, options.Applies, options.Prune = unreachable != nil, true, f.prune
	if c.folder, err = check(ctx, cmd.ErrOrStderr(), options); err != nil {
		return nil, errors.Join(fmt.Errorf("%w; nothing was changed", err), unreachable)
	} else if unreachable != nil {
		return nil, unreachable
	}
	c.request = addonset.Request{
		Name: options.Set, Named: f.name != "", Origin: f.origin(), Objects: c.folder.Objects(), Content: slices.Collect(maps.Values(c.folder.Content)),
		FileRecord: c.folder.FileRecord, Prune: f.prune, AllowDataLoss: f.allowDataLoss,
	}
	if len(c.request.Objects) == 0 && (!f.prune || c.request.Origin == "-") {
		return nil, errors.New("the manifests hold no objects; to remove all of a set, run keelson delete AddonSet/" + options.Set)
	}
	if c.store, err = addonset.Open(ctx, c.cluster); err != nil {
		return nil, err
	}
	return c, c.store.Check(c.request)
}

type applyCommand struct {
	folderChange
	waiting
	noWait, yes bool
}

func newApplyCommand(c *connection) *cobra.Command {
	a := &applyCommand{folderChange: folderChange{connection: c}}
	cmd := &cobra.Command{
		Use:   "apply -f PATH...",
		Short: "Bring the cluster to what the manifests say, in order, and wait until all is ready",
		Long: `Apply checks everything, stores the manifests in the cluster as an AddonSet, and works until every
add-on is ready. If an operator is running, that does the work and apply watches. On a terminal
it shows the plan for a set that exists, and asks before it deletes anything.`,
		Example: `  keelson apply -f addons/
  keelson apply -f addons/ --prune --timeout 20m
  kustomize build clusters/prod | keelson apply -f - --name prod`,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.run(cmd) },
	}
	a.folderChange.register(cmd)
	a.waiting.register(cmd)
	cmd.Flags().BoolVar(&a.noWait, "no-wait", false, "do not wait for readiness; order is kept, and hooks still run")
	cmd.Flags().BoolVarP(&a.yes, "yes", "y", false, "on a terminal, neither show the plan nor ask")
	return cmd
}

func registerAllowDataLoss(cmd *cobra.Command, allow *bool) {
	cmd.Flags().BoolVar(allow, "allow-data-loss", false, "also delete volume claims, CRDs that have objects, and namespaces that are not empty")
}

func (a *applyCommand) run(cmd *cobra.Command) error {
	ctx, cancel := a.limit(cmd.Context())
	defer cancel()
	stderr := cmd.ErrOrStderr()
	change, err := a.check(ctx, cmd)
	if err != nil {
		return err
	}
	if !a.yes && isTerminal(cmd.InOrStdin()) && isTerminal(stderr) && !slices.Contains(a.paths, "-") {
		if err := change.confirm(cmd.Context(), cmd.InOrStdin(), stderr); err != nil {
			return err
		}
		// The time that a person takes to answer does not count.
		ctx, cancel = a.limit(cmd.Context())
		defer cancel()
	}
	change.request.SkipReadiness = a.noWait
	s, store, request := change.session, change.store, change.request
	generation, err := change.write(ctx, stderr)
	if err != nil {
		return err
	}

	set := addonset.Ref(request.Name)
	sealed := &sealedWriter{cluster: s.cluster, folder: change.folder, set: set, noWait: a.noWait, pending: change.folder.Sealed()}
	rows, err := a.drive(ctx, cmd, s, goal{
		roots: []object.Ref{set},
		reached: func(rows []engine.Row) (bool, error) {
			if row := find(rows, set); row != nil && row.Object != nil && row.Object.Generation > generation {
				return true, fmt.Errorf("another command has changed AddonSet %s", set.Name)
			}
			if written, err := sealed.write(ctx, rows); err != nil || (!written && !find(rows, set).Stalled) {
				return err != nil, err
			}
			return settled(rows, set)
		},
	})
	err = errors.Join(err, closeStore(cmd.Context(), store, rows, err == nil))
	rows = within(rows, set)
	return errors.Join(err, a.output.print(cmd.OutOrStdout(), statusOf(rows), func(w io.Writer) {
		if err == nil {
			fmt.Fprintln(w, a.summary(rows, request))
		}
	}))
}

// write stores the folder, and returns the generation of its set.
func (c *checkedChange) write(ctx context.Context, stderr io.Writer) (int64, error) {
	if err := operator.Prepare(ctx, c.cluster, operator.Needed(c.frontends, kindsOf(c.folder))); err != nil {
		return 0, err
	}
	generation, yielded, err := c.store.Apply(ctx, c.request)
	for _, other := range yielded {
		fmt.Fprintf(stderr, "note: objects that AddonSet %s had now belong to %s\n", other, c.request.Name)
	}
	return generation, err
}

func kindsOf(folder *preflight.Folder) []schema.GroupKind {
	kinds := map[schema.GroupKind]bool{}
	for _, item := range folder.Items {
		kinds[item.Object.Ref().GroupKind()] = true
	}
	return slices.Collect(maps.Keys(kinds))
}

func (a *applyCommand) summary(rows []engine.Row, request addonset.Request) string {
	addons, plain := len(rows)-1, 0
	for _, member := range find(rows, addonset.Ref(request.Name)).Set.Members {
		if member.Dropped && member.Addon {
			addons--
		} else if !member.Dropped && !member.Addon {
			plain++
		}
	}
	state := "ready"
	if a.noWait {
		state = "applied"
	}
	return fmt.Sprintf("%s is %s: %s and %s, in %s", request.Name, state, plural(addons, "add-on"), plural(plain, "other object"), elapsed(a.began))
}
