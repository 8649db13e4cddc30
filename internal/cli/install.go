package cli

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/install"
	"github.com/keelson-dev/keelson/internal/workflow"
)

type installCommand struct {
	*connection
	waiting
	confirmation
	request        install.Request
	replicas       int
	dryRun, noWait bool
}

// installResult is the result of install in -o json and yaml.
type installResult struct {
	Revision int  `json:"revision"`
	Ready    bool `json:"ready"`
}

func newInstallCommand(c *connection) *cobra.Command {
	i := &installCommand{connection: c}
	cmd := &cobra.Command{
		Use:   "install [-- FLAGS OF RUN]",
		Short: "Put the operator in the cluster, or upgrade it",
		Long: `Install makes the Helm release keelson in the namespace keelson-system, and waits until the operator
is up. If the cluster has no pod network yet, the pod uses the host network. Run it again to upgrade:
values and flags that you do not name stay as they are.
A released keelson installs its own release's image. One that was built from source needs --image.`,
		Example: `  keelson install
  keelson install --image registry.example.com/keelson:v1
  keelson install --replicas 2 -- --apis helmchart --helm-executor job
  keelson install --set monitoring.podMonitor=true --dry-run`,
		RunE: i.run,
	}
	i.register(cmd)
	i.registerYes(cmd)
	flags := cmd.Flags()
	flags.StringVar(&i.request.Image, "image", "", "the operator's image (default this release's; a build from source has none)")
	flags.IntVar(&i.replicas, "replicas", 1, "number of pods; one works and the others stand by")
	flags.StringVar(&i.request.APIServer, "api-server", "", "HOST:PORT at which the pod reaches the API server, or \"service\" (default loopback on a control-plane node's host network, else service)")
	flags.StringArrayVarP(&i.request.Files, "values", "f", nil, "file with values for the chart")
	flags.StringArrayVar(&i.request.Assignments, "set", nil, "value for the chart, as KEY=VALUE")
	flags.BoolVar(&i.request.Reset, "reset-values", false, "forget the values and flags that are installed")
	flags.BoolVar(&i.dryRun, "dry-run", false, "print the objects, and change nothing")
	flags.BoolVar(&i.noWait, "no-wait", false, "do not wait for the operator to be up")
	return cmd
}

func (i *installCommand) run(cmd *cobra.Command, args []string) error {
	if err := i.parse(cmd, args); err != nil {
		return err
	}
	ctx, cancel := i.limit(cmd.Context())
	defer cancel()
	s, err := i.openSystem(cmd)
	if err != nil {
		return err
	}
	installer, record, err := s.Installer(ctx)
	if err != nil {
		return err
	}
	values, err := installer.Values(ctx, record, i.request)
	if err != nil {
		return err
	}
	if i.dryRun {
		return printInstallation(ctx, cmd.OutOrStdout(), i.output, installer, values)
	}
	if i.asks(cmd) {
		dropped, err := installer.Dropped(ctx, record, values)
		if err == nil {
			err = confirmObjects(cmd, dropped)
		}
		if err != nil {
			return err
		}
		ctx, cancel = i.limit(cmd.Context())
		defer cancel()
	}
	if err := installer.Install(ctx, values); err != nil {
		return err
	}
	if !i.noWait {
		if err := s.AwaitOperator(ctx, installer); err != nil {
			return err
		}
	}
	if record, err = installer.Record(ctx); err != nil {
		return err
	}
	return i.output.print(cmd.OutOrStdout(), installResult{Revision: record.Number, Ready: !i.noWait}, func(w io.Writer) {
		state := map[bool]string{false: "ready", true: "applied"}[i.noWait]
		fmt.Fprintf(w, "the operator is %s: revision %d, in %s\n", state, record.Number, elapsed(i.began))
	})
}

// parse completes the request. It tries the operator's flags here, where a mistake costs no crash loop.
func (i *installCommand) parse(cmd *cobra.Command, args []string) error {
	if cmd.Flags().Changed("replicas") {
		i.request.Replicas = &i.replicas
	}
	switch dash := cmd.ArgsLenAtDash(); {
	case len(args) > 0 && dash != 0:
		return fmt.Errorf("unexpected argument %q; the operator's flags go after --", args[0])
	case dash < 0:
		return nil
	}
	i.request.Args = append([]string{}, args...)
	_, err := parseRunFlags(args)
	return err
}

// openSystem connects for a command that is about the operator, whose namespace is fixed.
func (c *connection) openSystem(cmd *cobra.Command) (*workflow.Session, error) {
	if c.namespace != "" && c.namespace != keelsonv1.SystemNamespace {
		return nil, errors.New("the operator goes in the namespace keelson-system; leave out --namespace")
	}
	return c.open(cmd, workflow.Settings{})
}

func printInstallation(ctx context.Context, w io.Writer, output format, installer install.Installer, values map[string]any) error {
	objects, err := installer.Render(ctx, values)
	if err != nil {
		return err
	}
	var items []*unstructured.Unstructured
	for _, o := range objects {
		items = append(items, o.ToUnstructured())
	}
	return output.printObjects(w, items)
}

type uninstallCommand struct {
	*connection
	waiting
	confirmation
}

func newUninstallCommand(c *connection) *cobra.Command {
	u := &uninstallCommand{connection: c}
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Remove the operator, and leave every add-on running",
		Long: `Uninstall stops and removes the operator, and then removes the finalizers that only Keelson would.
Add-ons, their Helm releases, the CRDs and the stored manifests stay, so a later install carries on.
To remove add-ons as well, run keelson delete first. On a terminal it lists what it deletes, and asks.`,
		Example: "  keelson uninstall",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return u.run(cmd) },
	}
	u.register(cmd)
	u.registerYes(cmd)
	return cmd
}

func (u *uninstallCommand) run(cmd *cobra.Command) error {
	ctx, cancel := u.limit(cmd.Context())
	defer cancel()
	s, err := u.openSystem(cmd)
	if err != nil {
		return err
	}
	installer, record, err := s.Installer(ctx)
	if err != nil {
		return err
	}
	if u.asks(cmd) {
		if err := confirmObjects(cmd, install.Objects(record)); err != nil {
			return err
		}
		ctx, cancel = u.limit(cmd.Context())
		defer cancel()
	}
	result, err := s.Uninstall(ctx, installer, record)
	if err != nil {
		return err
	}
	return u.output.print(cmd.OutOrStdout(), result, func(w io.Writer) {
		what := map[bool]string{true: "removed the operator", false: "no operator was installed"}[result.Uninstalled]
		fmt.Fprintf(w, "%s; took Keelson's finalizers off %s; every add-on is left as it was\n", what, plural(result.Released, "object"))
	})
}
