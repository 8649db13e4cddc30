package cli

import (
	"cmp"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/fleet"
	"github.com/keelson-dev/keelson/internal/workflow"
)

// rolloutResult is the result of the fleet commands in -o json and yaml.
type rolloutResult struct {
	Name     string                     `json:"name"`
	Revision string                     `json:"revision"`
	Ready    bool                       `json:"ready"`
	Phase    keelsonv1.RolloutPhase     `json:"phase,omitempty"`
	Wave     string                     `json:"wave,omitempty"`
	Message  string                     `json:"message"`
	Clusters []keelsonv1.RolloutCluster `json:"clusters"`
}

func rolloutResultOf(r *keelsonv1.Rollout) rolloutResult {
	result := rolloutResult{
		Name: r.Name, Revision: fleet.RevisionOf(r.Spec.Template), Message: "has not been reconciled yet",
		Clusters: append([]keelsonv1.RolloutCluster{}, r.Status.Clusters...),
	}
	if ready := meta.FindStatusCondition(r.Status.Conditions, "Ready"); ready != nil && ready.ObservedGeneration == r.Generation {
		result.Ready, result.Message = meta.IsStatusConditionTrue(r.Status.Conditions, "Ready"), ready.Message
	}
	if r.Status.ObservedGeneration == r.Generation {
		result.Phase, result.Wave = r.Status.Phase, r.Status.Wave
	}
	return result
}

func (r rolloutResult) printClusters(w io.Writer) {
	for i, c := range r.Clusters {
		if i == 0 {
			fmt.Fprintln(w, "CLUSTER\tWAVE\tREVISION\tSTATE\tDETAIL")
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\n", printable(c.Name), printable(c.Wave), printable(cmp.Or(c.Revision, "-")), printable(string(c.State)), printable(c.Message))
	}
}

func newFleetStatusCommand(c *connection) *cobra.Command {
	var output format
	cmd := &cobra.Command{
		Use:   "status [NAME]",
		Short: "Show the status of Rollouts, or of one Rollout's clusters",
		Long:  "Status reads the hub's records, and connects to no other cluster.",
		Example: `  keelson fleet status
  keelson fleet status platform -o json`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, names []string) error {
			s, err := c.open(cmd, workflow.Settings{})
			if err != nil {
				return err
			}
			store := fleet.Store{Hub: s.Cluster}
			if len(names) == 0 {
				return listRollouts(cmd, store, output)
			}
			r, err := store.Get(cmd.Context(), names[0])
			if err != nil {
				return err
			}
			result := rolloutResultOf(r)
			return output.print(cmd.OutOrStdout(), result, func(w io.Writer) {
				fmt.Fprintf(w, "%s, revision %s: %s\n\n", r.Name, result.Revision, printable(result.Message))
				result.printClusters(w)
			})
		},
	}
	output.register(cmd)
	return cmd
}

func listRollouts(cmd *cobra.Command, store fleet.Store, output format) error {
	rollouts, err := store.List(cmd.Context())
	if err != nil {
		return err
	} else if len(rollouts) == 0 {
		fmt.Fprintln(cmd.ErrOrStderr(), "There are no Rollouts; add one with: keelson fleet apply -f ROLLOUT -f PATH")
	}
	results := []rolloutResult{}
	for _, r := range rollouts {
		results = append(results, rolloutResultOf(r))
	}
	return output.print(cmd.OutOrStdout(), map[string][]rolloutResult{"rollouts": results}, func(w io.Writer) {
		for i, r := range results {
			if i == 0 {
				fmt.Fprintln(w, "NAME\tREVISION\tPHASE\tDETAIL")
			}
			fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", r.Name, r.Revision, printable(string(cmp.Or(r.Phase, "-"))), printable(r.Message))
		}
	})
}
