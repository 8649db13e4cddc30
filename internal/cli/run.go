package cli

import (
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/keelson-dev/keelson/internal/notify"
	"github.com/keelson-dev/keelson/internal/operator"
	"github.com/keelson-dev/keelson/internal/startup"
	"github.com/keelson-dev/keelson/internal/workflow"
)

// operatorGCPercent trades some CPU for memory, since an operator mostly idles and its pod is sized by its peak.
const operatorGCPercent = 50

const eventsFlag = "events-addr"

func newRunCommand(c *connection) *cobra.Command { return runCommandFor(c, &workflow.Settings{}) }

// runCommandFor returns the command, whose flags fill in settings.
func runCommandFor(c *connection, settings *workflow.Settings) *cobra.Command {
	var apis []string
	var logFormat string
	var process operator.Operator
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run the operator, which keeps every add-on ready",
		Long: `Run serves the add-ons of the cluster until it is stopped, from inside the cluster or beside it.
Several may run at once: one holds the lease and works, and the others stand by.
It serves the whole cluster; --namespace narrows only HelmCharts, as it does on k3s.`,
		Example: `  keelson run
  keelson run --apis helmchart --log-format json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			handler, known := map[string]slog.Handler{
				"text": slog.NewTextHandler(cmd.ErrOrStderr(), nil), "json": slog.NewJSONHandler(cmd.ErrOrStderr(), nil),
			}[logFormat]
			if !known {
				return fmt.Errorf("unknown log format %q; use text or json", logFormat)
			}
			if err := notify.CheckAddress(process.EventsAddress); err != nil {
				return err
			}
			frontends := workflow.Frontends(*settings)
			config, err := c.config()
			if err == nil && len(apis) > 0 {
				frontends, err = operator.Select(frontends, apis)
			}
			if err != nil {
				return err
			}
			process.Config, process.Frontends, process.Log = config, frontends, slog.New(handler)
			process.Lockdown, process.Flags = settings.Lockdown, append(givenFlags(cmd.Flags()), settings.Klusterlet.Inherited(os.Getenv).Flags()...)
			startup.ResumeGC()
			if os.Getenv("GOGC") == "" {
				debug.SetGCPercent(operatorGCPercent)
			}
			startup.ReleaseMemory()
			return process.Run(cmd.Context())
		},
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&apis, "apis", nil, "APIs to serve and to install CRDs for, from "+strings.Join(operator.APINames(workflow.Frontends(*settings)), ", ")+" (default all)")
	flags.StringVar(&logFormat, "log-format", "text", "format of the log: text or json")
	flags.StringVar(&process.Address, "http-address", "", "address on which to serve /healthz, /readyz and /metrics, such as :9780 (default none)")
	flags.StringVar(&process.WebhookAddress, "webhook-address", "", "address on which to receive webhooks that refresh a source, such as :9292 (default none)")
	flags.StringVar(&process.EventsAddress, eventsFlag, "", "URL to which to post events in Flux's format (default the Service of Flux's notification-controller, if there is one)")
	flags.DurationVar(&process.Grace, "shutdown-grace", operator.DefaultGrace, "how long Helm actions under way may go on after a signal to stop")
	flags.StringVar(&settings.HelmChart.ControllerName, "controller-name", "helm-controller", "name in the managed-by annotation of the HelmCharts to serve")
	registerJobFlags(cmd, c, &settings.HelmChart)
	settings.RegisterOperatorFlags(flags)
	return cmd
}
