package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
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
		Short: "Take one folder to many clusters, in waves",
		Long:  "A Rollout names the clusters and the waves. It and its state are kept in the cluster of the current context, the hub.",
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
	recordOnly bool
}

func (f *fleetRun) register(cmd *cobra.Command) {
	cmd.Flags().DurationVar(&f.timeout, "timeout", 0, "how long to work and wait in all; the Rollout's own timeout is for each cluster (default no limit)")
	cmd.Flags().BoolVar(&f.recordOnly, "record-only", false, "only record the change, for the hub's operator or a later keelson fleet apply")
	f.output.register(cmd)
}

// connect opens the hub for as long as the command lasts.
func (f *fleetRun) connect(cmd *cobra.Command) (*workflow.Session, error) {
	return f.open(cmd, workflow.Settings{Rollout: rollout.Options{Context: f.contextConfig}})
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
		return errors.New("interrupted; run keelson fleet apply to go on")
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
		return "\nAn unreachable cluster catches up when keelson fleet apply, or for Secrets and placements the hub's operator, next finds it."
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
	cmd := newFleetChangeCommand(c, &cobra.Command{
		Use:   "approve NAME",
		Short: "Let the wave that waits for approval start, and go on",
		Long:  "An approval holds for one wave and for the present revision.",
		Example: `  keelson fleet approve platform
  keelson fleet approve platform --wave production --record-only`,
	}, func(store fleet.Store, ctx context.Context, name string) (*keelsonv1.Rollout, error) {
		return store.Approve(ctx, name, wave)
	})
	cmd.Flags().StringVar(&wave, "wave", "", "the wave to approve, also ahead of its turn (default the one that waits)")
	return cmd
}

func newFleetUndoCommand(c *connection) *cobra.Command {
	return newFleetChangeCommand(c, &cobra.Command{
		Use:     "undo NAME",
		Short:   "Go back to the last other revision that got through every wave",
		Long:    "Undo restores that revision's folder, variables and settings. It keeps to the waves, without their soak or approval.",
		Example: "  keelson fleet undo platform",
	}, fleet.Store.Undo)
}

func newFleetChangeCommand(c *connection, cmd *cobra.Command, change func(fleet.Store, context.Context, string) (*keelsonv1.Rollout, error)) *cobra.Command {
	f := &fleetRun{connection: c}
	f.register(cmd)
	cmd.Args = cobra.ExactArgs(1)
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		s, err := f.connect(cmd)
		if err != nil {
			return err
		}
		r, err := change(fleet.Store{Hub: s.Cluster}, cmd.Context(), names[0])
		if err != nil {
			return err
		}
		return f.finish(cmd, s, r)
	}
	return cmd
}
