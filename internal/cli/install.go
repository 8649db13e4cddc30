package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/install"
	"github.com/keelson-dev/keelson/internal/operator"
	"github.com/keelson-dev/keelson/internal/release"
)

// leasePatience is how long uninstall waits for the lease. One that a killed pod held expires sooner.
const leasePatience = 25 * time.Second

// handoverPatience is how long the lease may be free while it passes from an old pod to a new one.
const handoverPatience = 2 * time.Second

type installCommand struct {
	*connection
	waiting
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
		Use:   "install --image IMAGE [-- FLAGS OF RUN]",
		Short: "Put the operator in the cluster, or upgrade it",
		Long: `Install makes the Helm release keelson in the namespace keelson-system, and waits until the operator
is up. Its pod can start before the cluster has a network. Run again, it changes only what you name.`,
		Example: `  keelson install --image registry.example.com/keelson:v1
  keelson install --replicas 2 -- --apis helmchart --helm-executor job
  keelson install --set monitoring.podMonitor=true --dry-run`,
		RunE: i.run,
	}
	i.register(cmd)
	flags := cmd.Flags()
	flags.StringVar(&i.request.Image, "image", "", "the operator's image, which make image builds")
	flags.IntVar(&i.replicas, "replicas", 1, "number of pods; one works and the others stand by")
	flags.StringVar(&i.request.APIServer, "api-server", "", "HOST:PORT at which the pod reaches the API server, or \"service\" (default loopback, if there are control-plane nodes)")
	flags.StringArrayVar(&i.request.Files, "values", nil, "file with values for the chart")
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
	installer, record, err := openInstaller(ctx, cmd, i.connection)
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
	if err := installer.Install(ctx, values); err != nil {
		return err
	}
	if !i.noWait {
		if err := awaitOperator(ctx, cmd.ErrOrStderr(), installer); err != nil {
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

// openInstaller refuses a later Keelson's release, and one that an add-on manages, since the operator
// would undo any change to that.
func openInstaller(ctx context.Context, cmd *cobra.Command, c *connection) (install.Installer, *release.Record, error) {
	if c.namespace != "" && c.namespace != keelsonv1.SystemNamespace {
		return install.Installer{}, nil, errors.New("the operator goes in the namespace keelson-system; leave out --namespace")
	}
	s := newSession(operator.Settings{})
	if err := s.connect(cmd.Context(), c); err != nil {
		return install.Installer{}, nil, err
	}
	installer := install.Installer{Cluster: s.cluster, Helm: s.helm, Progress: func(text string) { fmt.Fprintln(cmd.ErrOrStderr(), printable(text)) }}
	record, err := installer.Record(ctx)
	if err == nil {
		err = install.CheckVersion(record)
	}
	if err != nil || install.Manager(record) == "" {
		return installer, record, err
	}
	_, rows, err := survey(ctx, c)
	for _, row := range rows {
		if row.Ref.ID() == install.Manager(record) && row.State != addon.Suspended {
			err = fmt.Errorf("%s manages the operator's release; change that, or first run: keelson suspend %s", row.Ref, row.Ref.Name)
		}
	}
	return installer, record, err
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

func awaitOperator(ctx context.Context, stderr io.Writer, installer install.Installer) error {
	if err := installer.AwaitReady(ctx); err != nil {
		for line := range strings.Lines(fault.Log(err)) {
			fmt.Fprintln(stderr, "  |", strings.TrimRight(printable(line), " "))
		}
		return err
	}
	err := wait.PollUntilContextTimeout(ctx, handoverPatience/20, handoverPatience, true, func(context.Context) (bool, error) {
		_, held, err := operator.CurrentHolder(ctx, installer.Cluster)
		return held, err
	})
	if wait.Interrupted(err) {
		fmt.Fprintln(stderr, "warning: nothing holds the lease, so no operator is working yet; in a sandbox no pod really runs, so use keelson run")
		return nil
	}
	return err
}

type uninstallCommand struct {
	*connection
	waiting
}

// uninstallResult is the result of uninstall in -o json and yaml.
type uninstallResult struct {
	Uninstalled bool `json:"uninstalled"`
	// Released counts the objects whose finalizers were removed.
	Released int `json:"released"`
}

func newUninstallCommand(c *connection) *cobra.Command {
	u := &uninstallCommand{connection: c}
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Remove the operator, and leave every add-on running",
		Long: `Uninstall stops and removes the operator, and then removes the finalizers that only Keelson would.
Add-ons, their Helm releases, the CRDs and the stored manifests stay, so a later install carries on.
To remove add-ons as well, run keelson delete first.`,
		Example: "  keelson uninstall",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return u.run(cmd) },
	}
	u.register(cmd)
	return cmd
}

func (u *uninstallCommand) run(cmd *cobra.Command) error {
	ctx, cancel := u.limit(cmd.Context())
	defer cancel()
	installer, record, err := openInstaller(ctx, cmd, u.connection)
	if err != nil {
		return err
	}
	result := uninstallResult{Uninstalled: record != nil}
	if result.Uninstalled {
		if err := installer.Uninstall(ctx); err != nil {
			return err
		}
	}
	if result.Released, err = u.releaseAddons(ctx, installer); err != nil {
		return err
	}
	return u.output.print(cmd.OutOrStdout(), result, func(w io.Writer) {
		what := map[bool]string{true: "removed the operator", false: "no operator was installed"}[result.Uninstalled]
		fmt.Fprintf(w, "%s; took Keelson's finalizers off %s; every add-on is left as it was\n", what, plural(result.Released, "object"))
	})
}

// releaseAddons works under the lease, or another Keelson would put the finalizers back.
func (u *uninstallCommand) releaseAddons(ctx context.Context, installer install.Installer) (count int, err error) {
	if used, err := installer.Used(ctx); !used {
		return 0, err
	}
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	stopWaiting := func() bool { return false }
	defer func() { stopWaiting() }()
	err = operator.Exclusively(ctx, installer.Cluster, operator.NewHolder(operator.RoleCommand), func(other operator.Holder) {
		installer.Progress("waiting for the lease, which " + other.String() + " holds")
		stopWaiting()
		stopWaiting = time.AfterFunc(leasePatience, func() {
			giveUp(fmt.Errorf("%s is still working, so the finalizers stay; stop it, and run this again", printable(other.String())))
		}).Stop
	}, func(ctx context.Context) error {
		stopWaiting()
		s, rows, err := survey(ctx, u.connection)
		if err != nil {
			return err
		}
		options, err := s.engineOptions(ctx)
		if err != nil {
			return err
		}
		changed, err := installer.RemoveFinalizers(ctx, options, rows)
		for _, ref := range changed {
			if row := find(rows, ref); row != nil && row.Object.Deleting() {
				installer.Progress("warning: " + ref.String() + " was being deleted; what it had not removed yet stays")
			}
		}
		count = len(changed)
		return err
	})
	return count, err
}
