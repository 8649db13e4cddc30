package cli

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/workflow"
)

type certificateList struct {
	Certificates []addon.Certificate `json:"certificates"`
}

func newCertsCommand(c *connection) *cobra.Command {
	var output format
	cmd := &cobra.Command{
		Use:     "certs",
		Short:   "List the add-ons' certificates by expiry",
		Example: "  keelson certs\n  keelson certs -o json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := c.open(cmd, workflow.Settings{})
			if err != nil {
				return err
			}
			all, err := s.Certificates(cmd.Context(), c.namespace)
			if err != nil && len(all) == 0 {
				return err
			}
			return errors.Join(err, output.print(cmd.OutOrStdout(), certificateList{all}, func(w io.Writer) {
				if len(all) == 0 {
					fmt.Fprintln(cmd.ErrOrStderr(), "no add-on has a certificate")
					return
				}
				printCertificates(w, all)
			}))
		},
	}
	output.register(cmd)
	cmd.AddCommand(newRotateCommand(c))
	return cmd
}

func printCertificates(w io.Writer, all []addon.Certificate) {
	fmt.Fprintln(w, "NAMESPACE\tNAME\tSUBJECT\tEXPIRES\tLEFT\tRENEWED BY")
	for _, c := range all {
		left, by := "expired", "you"
		if until := time.Until(c.NotAfter); until > 0 {
			left = duration.HumanDuration(until)
		}
		if c.Managed {
			by = "keelson"
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\n", c.Namespace, c.Name, printable(c.Subject), c.NotAfter.UTC().Format(time.DateOnly), left, by)
	}
}

type rotateCommand struct {
	*connection
	waiting
	recordOnly bool
}

func newRotateCommand(c *connection) *cobra.Command {
	r := &rotateCommand{connection: c}
	cmd := &cobra.Command{
		Use:     "rotate NAME",
		Short:   "Replace a certificate or CA, and wait until it is in use",
		Example: "  keelson certs rotate typha-certs\n  keelson certs rotate tigera-operator/tigera-ca-private --timeout 1h",
		Args:    cobra.ExactArgs(1),
		RunE:    func(cmd *cobra.Command, names []string) error { return r.run(cmd, names[0]) },
	}
	r.register(cmd)
	cmd.Flags().BoolVar(&r.recordOnly, "record-only", false, "only record the request, for an operator or a later apply")
	return cmd
}

func (r *rotateCommand) run(cmd *cobra.Command, name string) error {
	ctx, cancel := r.limit(cmd.Context())
	defer cancel()
	s, err := r.open(cmd, workflow.Settings{})
	if err != nil {
		return err
	}
	current, err := s.Rotate(ctx, workflow.RotateRequest{Name: name, Namespace: r.namespace, RecordOnly: r.recordOnly})
	if err != nil {
		return err
	}
	result := "rotation recorded"
	if !r.recordOnly {
		result = "rotated, and valid until " + current.NotAfter.UTC().Format(time.DateOnly)
	}
	return r.output.print(cmd.OutOrStdout(), current, func(w io.Writer) { fmt.Fprintf(w, "%s: %s\n", current.Secret(), result) })
}
