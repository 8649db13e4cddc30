package cli

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
)

func newRetryCommand(c *connection) *cobra.Command {
	return newControlCommand(c, &cobra.Command{
		Use:     "retry NAME",
		Short:   "Try a failed add-on again now, with its count of failures reset",
		Example: "  keelson retry ingress",
	}, keelsonv1.AnnotationRetry, func() string { return time.Now().UTC().Format(time.RFC3339Nano) }, true)
}

func newSuspendCommand(c *connection) *cobra.Command {
	return newControlCommand(c, &cobra.Command{
		Use:     "suspend NAME",
		Short:   "Stop changing and repairing an add-on, or all the add-ons of a set",
		Example: "  keelson suspend ingress",
	}, keelsonv1.AnnotationSuspend, func() string { return "true" }, false)
}

func newResumeCommand(c *connection) *cobra.Command {
	return newControlCommand(c, &cobra.Command{
		Use:     "resume NAME",
		Short:   "Take up a suspended add-on again",
		Example: "  keelson resume ingress",
	}, keelsonv1.AnnotationSuspend, func() string { return "" }, true)
}

// newControlCommand makes a command that sets one annotation on an add-on, and may then see it to ready.
func newControlCommand(c *connection, cmd *cobra.Command, annotation string, value func() string, waits bool) *cobra.Command {
	var w waiting
	var recordOnly bool
	if waits {
		w.register(cmd)
		cmd.Flags().BoolVar(&recordOnly, "record-only", false, "only record the request, for an operator or a later apply")
	}
	cmd.Args, cmd.ValidArgsFunction = cobra.ExactArgs(1), completeAddons(c)
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		ctx, cancel := w.limit(cmd.Context())
		defer cancel()
		s, _, row, err := c.lookUp(cmd, names[0])
		if err != nil {
			return err
		}
		ref := row.Ref
		if _, err := s.Cluster.PatchMetadata(ctx, ref, metav1.ObjectMeta{Annotations: map[string]string{annotation: value()}}); err != nil {
			return err
		}
		if !waits || recordOnly {
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "%s: %s recorded\n", ref, cmd.Name())
			return err
		}
		rows, err := s.AwaitReady(ctx, ref)
		return errors.Join(err, w.output.print(cmd.OutOrStdout(), statusOf(rows), func(out io.Writer) {
			if err == nil {
				fmt.Fprintf(out, "%s is ready\n", ref)
			}
		}))
	}
	return cmd
}
