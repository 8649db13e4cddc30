package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/addon/rollout"
	"github.com/keelson-dev/keelson/internal/fleet"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/workflow"
)

func newFleetCommand(c *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "fleet",
		Short: "Roll a folder out to many clusters, in waves",
		Long:  "A Rollout names the clusters and waves. It is stored in the hub: the cluster of the current context.",
		Example: `  keelson fleet apply -f rollout.yaml -f addons/
  keelson fleet status`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newFleetApplyCommand(c), newFleetStatusCommand(c), newFleetApproveCommand(c), newFleetUndoCommand(c))
	return cmd
}

// contextConfig returns the configuration of another context of the same kubeconfig.
func (c *connection) contextConfig(name string) (*rest.Config, error) {
	return (&connection{kubeconfig: c.kubeconfig, context: name}).config()
}

// fleetRun holds what the commands that move a Rollout have in common.
type fleetRun struct {
	*connection
	waiting
	confirmation
	recordOnly bool
}

func (f *fleetRun) register(cmd *cobra.Command) {
	cmd.Flags().DurationVar(&f.timeout, "timeout", 0, "overall time limit; the Rollout's timeout is per cluster (default none)")
	cmd.Flags().BoolVar(&f.recordOnly, "record-only", false, "only record the change, for the hub's operator or a later fleet apply")
	f.output.register(cmd)
}

// connect opens the hub for as long as the command lasts.
func (f *fleetRun) connect(cmd *cobra.Command) (*workflow.Session, error) {
	return f.open(cmd, workflow.Settings{Rollout: rollout.Options{Context: f.contextConfig}})
}

// confirm shows, on a terminal, what each cluster would lose, and asks if any would.
func (f *fleetRun) confirm(cmd *cobra.Command, find func(context.Context) (*workflow.FleetDeletions, error)) error {
	if !f.asks(cmd) {
		return nil
	}
	stderr := cmd.ErrOrStderr()
	fmt.Fprintln(stderr, "asking each cluster what this would delete; --yes skips that")
	found, err := find(cmd.Context())
	if err != nil || len(found.Planned)+len(found.Pruned) == 0 {
		return err
	}
	// Most clusters lose the same objects, and are listed together.
	var lists [][]object.Ref
	var clusters [][]string
	for _, name := range slices.Sorted(maps.Keys(found.Planned)) {
		at := slices.IndexFunc(lists, func(list []object.Ref) bool { return slices.Equal(list, found.Planned[name]) })
		if at < 0 {
			at, lists, clusters = len(lists), append(lists, found.Planned[name]), append(clusters, nil)
		}
		clusters[at] = append(clusters[at], name)
	}
	for i, list := range lists {
		fmt.Fprintf(stderr, "\nOn %s:\n", printable(strings.Join(clusters[i], ", ")))
		printDeletions(stderr, "  ", list)
	}
	if len(found.Pruned) > 0 {
		fmt.Fprintf(stderr, "\nOn %s, for which no plan could be made, these objects and everything that they installed:\n", printable(strings.Join(found.Unplanned, ", ")))
		printDeletions(stderr, "  ", found.Pruned)
	}
	return confirmDeletion(cmd)
}

// finish works until the Rollout can go no further by itself, and prints where it stands.
func (f *fleetRun) finish(cmd *cobra.Command, s *workflow.Session, r *keelsonv1.Rollout) error {
	if f.recordOnly {
		return f.output.print(cmd.OutOrStdout(), rolloutResultOf(r), func(w io.Writer) {
			fmt.Fprintf(w, "%s: revision %s recorded\n", r.Name, fleet.RevisionOf(r.Spec.Template))
		})
	}
	ctx, cancel := f.limit(cmd.Context())
	defer cancel()
	progress := &fleetProgress{out: cmd.ErrOrStderr(), last: map[string]keelsonv1.RolloutCluster{}}
	progress.remember(r.Status.Clusters)
	status, err := s.RunRollout(ctx, r, progress.show)
	if errors.Is(err, context.Canceled) {
		return errors.New("interrupted; run keelson fleet apply to continue")
	}
	r, readErr := fleet.Store{Hub: s.Cluster}.Get(cmd.Context(), r.Name)
	if readErr != nil {
		return errors.Join(err, readErr)
	}
	result := rolloutResultOf(r)
	paused := status.State == addon.Waiting && status.Stalled && result.Phase == keelsonv1.RolloutAwaitingApproval
	if err == nil && !status.Ready && !paused {
		err = fmt.Errorf("%s: %s%s", r.Name, printable(status.Message), nextStep(r))
	}
	return errors.Join(err, f.output.print(cmd.OutOrStdout(), result, func(w io.Writer) {
		result.printClusters(w)
		if err == nil {
			fmt.Fprintf(w, "\n%s: %s\n", r.Name, printable(status.Message))
		}
	}))
}

func nextStep(r *keelsonv1.Rollout) string {
	status := r.Status
	switch {
	case status.Phase == keelsonv1.RolloutHalted && slices.ContainsFunc(status.History, func(h keelsonv1.RolloutRevision) bool { return h.Revision != status.Revision }):
		return "\nApply a fix, apply again to retry, or go back with: keelson fleet undo " + r.Name
	case status.Phase == keelsonv1.RolloutHalted:
		return "\nApply a fix, or apply again to retry."
	case fleet.Count(status.Clusters, keelsonv1.ClusterUnreachable) > 0:
		return "\nAn unreachable cluster catches up at the next keelson fleet apply. For clusters from Secrets or a placement, the hub's operator also retries."
	}
	return ""
}

// fleetProgress prints a line when a cluster's state changes, or the cause of it.
type fleetProgress struct {
	out     io.Writer
	version string
	last    map[string]keelsonv1.RolloutCluster
}

func (p *fleetProgress) remember(clusters []keelsonv1.RolloutCluster) {
	for _, c := range clusters {
		p.last[c.Name] = c
	}
}

func (p *fleetProgress) show(o *object.Object) {
	var r keelsonv1.Rollout
	if o.ResourceVersion == p.version || o.Decode(&r) != nil {
		return
	}
	p.version = o.ResourceVersion
	for _, c := range r.Status.Clusters {
		if last := p.last[c.Name]; c.State != keelsonv1.ClusterPending && (last.State != c.State || last.Message != c.Message) {
			fmt.Fprintln(p.out, printable(strings.TrimSuffix(fmt.Sprintf("%s (wave %s): %s: %s", c.Name, c.Wave, c.State, c.Message), ": ")))
		}
	}
	p.remember(r.Status.Clusters)
}

func newFleetApproveCommand(c *connection) *cobra.Command {
	var wave string
	cmd := newFleetChangeCommand(&fleetRun{connection: c}, &cobra.Command{
		Use:   "approve NAME",
		Short: "Approve a wave, and continue the rollout",
		Long:  "An approval covers one wave of the current revision.",
		Example: `  keelson fleet approve platform
  keelson fleet approve platform --wave production --record-only`,
	}, func(cmd *cobra.Command, s *workflow.Session, name string) (*keelsonv1.Rollout, error) {
		return fleet.Store{Hub: s.Cluster}.Approve(cmd.Context(), name, wave)
	})
	cmd.Flags().StringVar(&wave, "wave", "", "wave to approve, even in advance (default: the waiting wave)")
	return cmd
}

func newFleetUndoCommand(c *connection) *cobra.Command {
	f := &fleetRun{connection: c}
	cmd := newFleetChangeCommand(f, &cobra.Command{
		Use:     "undo NAME",
		Short:   "Roll back to the previous revision that completed every wave",
		Long:    "Undo restores that revision's folder, variables and settings. It follows the waves, without soak or approval.",
		Example: "  keelson fleet undo platform",
	}, func(cmd *cobra.Command, s *workflow.Session, name string) (*keelsonv1.Rollout, error) {
		err := f.confirm(cmd, func(ctx context.Context) (*workflow.FleetDeletions, error) { return s.UndoDeletions(ctx, name) })
		if err != nil {
			return nil, err
		}
		return fleet.Store{Hub: s.Cluster}.Undo(cmd.Context(), name)
	})
	f.registerYes(cmd)
	return cmd
}

func newFleetChangeCommand(f *fleetRun, cmd *cobra.Command, change func(*cobra.Command, *workflow.Session, string) (*keelsonv1.Rollout, error)) *cobra.Command {
	f.register(cmd)
	cmd.Args = cobra.ExactArgs(1)
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		s, err := f.connect(cmd)
		if err != nil {
			return err
		}
		r, err := change(cmd, s, names[0])
		if err != nil {
			return err
		}
		return f.finish(cmd, s, r)
	}
	return cmd
}
