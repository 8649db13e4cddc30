package cli

import (
	"cmp"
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
	"github.com/keelson-dev/keelson/internal/addon/addonset"
	"github.com/keelson-dev/keelson/internal/addon/rollout"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/fleet"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/operator"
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
func (f *fleetRun) connect(cmd *cobra.Command) (*session, error) {
	s := newSession(operator.Settings{Rollout: rollout.Options{Context: f.contextConfig}})
	return s, s.connect(cmd.Context(), f.connection)
}

// finish works until the Rollout can go no further by itself, and prints where it stands.
func (f *fleetRun) finish(cmd *cobra.Command, s *session, r *keelsonv1.Rollout) error {
	if f.recordOnly {
		return f.output.print(cmd.OutOrStdout(), rolloutResultOf(r), func(w io.Writer) {
			fmt.Fprintf(w, "%s: revision %s recorded\n", r.Name, fleet.RevisionOf(r.Spec.Template))
		})
	}
	ctx, cancel := f.limit(cmd.Context())
	defer cancel()
	standing, err := f.work(ctx, cmd.ErrOrStderr(), s, r)
	if errors.Is(err, context.Canceled) {
		return errors.New("interrupted; run keelson fleet apply to go on")
	}
	r, readErr := fleet.Store{Hub: s.cluster}.Get(cmd.Context(), r.Name)
	if readErr != nil {
		return errors.Join(err, readErr)
	}
	result := rolloutResultOf(r)
	paused := standing.State == addon.Waiting && standing.Stalled && result.Phase == keelsonv1.RolloutAwaitingApproval
	if err == nil && !standing.Ready && !paused {
		err = fmt.Errorf("%s: %s%s", r.Name, printable(standing.Message), nextStep(r))
	}
	return errors.Join(err, f.output.print(cmd.OutOrStdout(), result, func(w io.Writer) {
		result.printClusters(w)
		if err == nil {
			fmt.Fprintf(w, "\n%s: %s\n", r.Name, printable(standing.Message))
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

// work runs the Rollout here, or watches the hub's operator do it, and prints each cluster's changes.
func (f *fleetRun) work(ctx context.Context, stderr io.Writer, s *session, r *keelsonv1.Rollout) (standing addon.Status, failure error) {
	ref, byContexts := fleet.Ref(r.Name), len(r.Spec.Clusters.Contexts) > 0
	options, err := s.engineOptions(ctx)
	if err != nil {
		return standing, err
	}
	// The hub may be one of the clusters, and its set is then the work of whoever holds its lease.
	options.Scope = func(lineage []object.Ref) bool {
		return lineage[0] == ref || (!byContexts && slices.Contains(lineage, addonset.Ref(r.Name)))
	}
	shown := &fleetProgress{out: stderr, last: map[string]keelsonv1.RolloutCluster{}}
	shown.remember(r.Status.Clusters)
	look := func(snapshot engine.Snapshot) bool {
		row := snapshot.Find(ref)
		if row == nil || row.Object == nil {
			if !snapshot.Busy && row == nil {
				failure = fmt.Errorf("%s has been deleted", ref)
			}
			return failure != nil
		}
		standing = row.Status
		if row.Object.Generation > r.Generation {
			failure = fmt.Errorf("another command has changed %s", ref)
		}
		shown.show(row.Object)
		return failure != nil || (!snapshot.Busy && (row.Ready || row.Stalled || row.State == addon.Waiting || row.State == addon.Suspended))
	}
	holds := func(other operator.Holder) {
		fmt.Fprintf(stderr, "note: %s holds the lease\n", printable(other.String()))
	}
	var led bool
	if byContexts {
		err = operator.DriveAlone(ctx, s.self, "rollout-"+r.Name, options, holds, look)
	} else if led, err = operator.Drive(ctx, s.self, options, holds, look); led {
		fmt.Fprintln(stderr, "note: no operator is running on the hub, so nothing watches the fleet now; keelson run does")
	}
	return standing, cmp.Or(failure, err)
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
		r, err := change(fleet.Store{Hub: s.cluster}, cmd.Context(), names[0])
		if err != nil {
			return err
		}
		return f.finish(cmd, s, r)
	}
	return cmd
}
