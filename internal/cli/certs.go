package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/operator"
	"github.com/keelson-dev/keelson/internal/pki"
)

type certificateList struct {
	Certificates []addon.Certificate `json:"certificates"`
}

func newCertsCommand(c *connection) *cobra.Command {
	var output format
	cmd := &cobra.Command{
		Use:     "certs",
		Short:   "List the add-ons' certificates, the soonest to expire first",
		Example: "  keelson certs\n  keelson certs -o json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s := newSession(operator.Settings{})
			if err := s.connect(cmd.Context(), c); err != nil {
				return err
			}
			all, err := listCertificates(cmd.Context(), s, c.namespace)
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

func listCertificates(ctx context.Context, s *session, namespace string) ([]addon.Certificate, error) {
	view := s.cluster.NewView(func() {})
	defer view.Close()
	all, err := addon.Certificates(ctx, view, s.frontends)
	return slices.DeleteFunc(all, func(c addon.Certificate) bool { return namespace != "" && c.Namespace != namespace }), err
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
		Short:   "Replace a certificate or a CA, and wait until its users have the new one",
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
	s, rows, err := survey(cmd.Context(), r.connection)
	if err != nil {
		return err
	}
	old, err := r.find(ctx, s, name)
	if err != nil {
		return err
	}
	roots, err := rotators(ctx, s, rows, old)
	if err != nil {
		return err
	}
	request := metav1.ObjectMeta{Annotations: map[string]string{pki.RotateAnnotation: old.Fingerprint}}
	if _, err := s.cluster.PatchMetadata(ctx, old.Secret(), request); err != nil {
		return err
	}
	current, result := old, "rotation recorded"
	if !r.recordOnly {
		if err := r.await(ctx, cmd, s, roots); err != nil {
			return err
		}
		if current, err = r.find(ctx, s, old.Secret().Key()); err != nil {
			return err
		} else if current.Fingerprint == old.Fingerprint {
			return fmt.Errorf("%s has not been replaced; the request stands, and keelson status may say why", old.Secret())
		}
		result = "rotated, and valid until " + current.NotAfter.UTC().Format(time.DateOnly)
	}
	return r.output.print(cmd.OutOrStdout(), current, func(w io.Writer) { fmt.Fprintf(w, "%s: %s\n", current.Secret(), result) })
}

// find returns the one managed certificate that is called "name" or "namespace/name".
func (r *rotateCommand) find(ctx context.Context, s *session, name string) (addon.Certificate, error) {
	all, err := listCertificates(ctx, s, r.namespace)
	if err != nil {
		return addon.Certificate{}, err
	}
	all = slices.DeleteFunc(all, func(c addon.Certificate) bool { return c.Name != name && c.Secret().Key() != name })
	managed := slices.DeleteFunc(slices.Clone(all), func(c addon.Certificate) bool { return !c.Managed })
	switch {
	case len(all) == 0:
		return addon.Certificate{}, fmt.Errorf("there is no certificate %q; list them with: keelson certs", name)
	case len(managed) == 0:
		return addon.Certificate{}, fmt.Errorf("%s is your own, and Keelson never overwrites it; replace it yourself", all[0].Secret().Key())
	case len(managed) > 1:
		return addon.Certificate{}, fmt.Errorf("%q could be %s or %s; write the one you mean", name, managed[0].Secret().Key(), managed[1].Secret().Key())
	}
	return managed[0], nil
}

// rotators returns the add-ons that would serve a request, and fails if none will.
func rotators(ctx context.Context, s *session, rows []engine.Row, c addon.Certificate) ([]object.Ref, error) {
	options, err := s.engineOptions(ctx)
	if err != nil {
		return nil, err
	}
	for _, frontend := range s.frontends {
		if api := frontend.API(); api.Kind.GroupKind() == c.Owner() && options.Originals[api.Name] != "" {
			return nil, fmt.Errorf("%s serves the %s, so Keelson cannot rotate its certificates", options.Originals[api.Name], c.Kind)
		}
	}
	var roots []object.Ref
	for _, row := range rows {
		if row.Ref.GroupKind() == c.Owner() && row.State != addon.Ignored {
			roots = append(roots, row.Ref)
		}
	}
	if len(roots) == 0 {
		return nil, fmt.Errorf("no %s uses %s", c.Kind, c.Secret())
	}
	return roots, nil
}

func (r *rotateCommand) await(ctx context.Context, cmd *cobra.Command, s *session, roots []object.Ref) error {
	if err := operator.Prepare(ctx, s.cluster, nil); err != nil {
		return err
	}
	_, err := r.drive(ctx, cmd, s, goal{roots: roots, reached: func(rows []engine.Row) (bool, error) {
		for _, ref := range roots {
			if done, err := settled(rows, ref); !done || err != nil {
				return done, err
			}
		}
		return true, nil
	}})
	if errors.Is(context.Cause(ctx), context.Canceled) {
		// Running this command again would ask for a further rotation.
		return errors.New("interrupted; the rotation goes on under keelson run or the next apply")
	}
	return err
}
