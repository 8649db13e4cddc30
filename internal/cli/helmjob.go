package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/keelson-dev/keelson/internal/addon/helmchart"
	"github.com/keelson-dev/keelson/internal/workflow"
)

const helmJobCommand = "helm-job"

// routeHelmJob tells a Job's "install" and "delete" from the commands of those names. A Job names
// no command, because its image may as well be klipper-helm.
func routeHelmJob(args []string) []string {
	if helmchart.InJob(args, os.Getenv) {
		return append([]string{helmJobCommand}, args...)
	}
	return args
}

func newHelmJobCommand(c *connection) *cobra.Command {
	return &cobra.Command{
		Use:   helmJobCommand + " (install [FLAGS] | delete)",
		Short: "Install or remove one HelmChart's release, as its Job does",
		Long: `This is what Keelson's image runs in the Job of a HelmChart. It takes klipper-helm's arguments,
variables and volumes. KEELSON_JOB_ROOT names a folder to find the volumes in, in place of /.`,
		Example: `  NAME=web CHART=oci://registry.example.com/web CHART_NAMESPACE=default TARGET_NAMESPACE=web \
    HELM_DRIVER=secret keelson helm-job install --create-namespace --set replicas=2`,
		Hidden: true, DisableFlagParsing: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			config, err := c.config()
			if err != nil {
				return err
			}
			return workflow.RunHelmJob(cmd.Context(), config, args, func(text string) { fmt.Fprintln(cmd.ErrOrStderr(), text) })
		},
	}
}

// registerJobFlags adds the flags of the Job executor to `keelson run`.
func registerJobFlags(cmd *cobra.Command, c *connection, options *helmchart.Options) {
	flags, jobs := cmd.Flags(), &options.Jobs
	var executor, resources, tolerations string
	flags.StringVar(&executor, "helm-executor", "in-process", "where Helm runs for HelmCharts: in-process, or job")
	flags.StringVar(&jobs.Image, "default-job-image", os.Getenv("DEFAULT_JOB_IMAGE"), "image of a HelmChart's Job: Keelson's own, or klipper-helm (default $DEFAULT_JOB_IMAGE)")
	flags.StringVar(&jobs.ClusterRole, "job-cluster-role", "cluster-admin", "ClusterRole to bind to each Job's service account")
	flags.StringVar(&resources, "job-resources", "", "requests and limits of each Job, as JSON; {} for none (default as on k3s)")
	flags.StringVar(&tolerations, "job-tolerations", "", "further tolerations of each Job, as a JSON list")
	flags.StringToStringVar(&jobs.BootstrapSelector, "job-bootstrap-selector", nil, "node labels for the Jobs of bootstrap charts (default node-role.kubernetes.io/control-plane=true)")
	flags.Lookup("job-bootstrap-selector").DefValue = ""
	flags.IntVar(&jobs.APIServerPort, "api-server-port", 6443, "port of the API server on those nodes' loopback")

	decode := func(flag, text string, into any) error {
		decoder := json.NewDecoder(strings.NewReader(cmp.Or(text, "null")))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(into); err != nil {
			return fmt.Errorf("--%s: %w", flag, err)
		}
		return nil
	}
	cmd.PreRunE = func(*cobra.Command, []string) error {
		options.Namespace, jobs.Always = c.namespace, executor == "job"
		switch {
		case !jobs.Always && executor != "in-process":
			return fmt.Errorf("unknown Helm executor %q; use in-process or job", executor)
		case jobs.Always && jobs.Image == "":
			return errors.New("--helm-executor=job needs --default-job-image, since Keelson was not told its own image")
		case jobs.APIServerPort < 1 || jobs.APIServerPort > 65535:
			return fmt.Errorf("--api-server-port %d is not a port", jobs.APIServerPort)
		}
		return errors.Join(decode("job-resources", resources, &jobs.Resources), decode("job-tolerations", tolerations, &jobs.Tolerations))
	}
}
