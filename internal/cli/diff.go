package cli

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/sandbox"
	"github.com/keelson-dev/keelson/internal/startup"
	"github.com/keelson-dev/keelson/internal/workflow"
)

// diffGCPercent trades memory for time in a comparison, whose heap is small and nearly all garbage.
const diffGCPercent = 400

type diffCommand struct {
	*connection
	files
	output                       format
	request                      workflow.DiffRequest
	kubeVersion                  string
	noCharts, exitCode, rehearse bool
}

func newDiffCommand(c *connection) *cobra.Command {
	d := &diffCommand{connection: c}
	cmd := &cobra.Command{
		Use:   "diff -f PATH... [--base REF]",
		Short: "Compare the rendered manifests with a Git revision",
		Long: `Diff renders the working tree and a Git revision, and compares the objects, with secrets hidden.
It needs no cluster. It fails if the change has an error, or affects an add-on that cannot be
rendered. With --rehearse it also fails if the change breaks an add-on in a sandbox.`,
		Example: `  keelson diff -f addons/
  keelson diff -f clusters/prod --base origin/main -o markdown > comment.md
  keelson diff -f addons/ --base origin/main --rehearse`,
		RunE: func(cmd *cobra.Command, _ []string) error { return d.run(cmd) },
	}
	d.registerChecks(cmd)
	d.output.register(cmd, "text", "markdown")
	registerKubeVersion(cmd, &d.kubeVersion)
	flags := cmd.Flags()
	flags.StringVar(&d.request.Base, "base", "HEAD", "Git `revision` to compare with")
	flags.BoolVar(&d.noCharts, "no-charts", false, "do not render charts; needs no network")
	flags.BoolVar(&d.exitCode, "exit-code", false, "exit with 2 if anything changes")
	flags.BoolVar(&d.rehearse, "rehearse", false, "apply the base, then the change, to a sandbox (of --kube-version, if available)")
	flags.BoolVar(&d.request.AllowDataLoss, "allow-data-loss", false, "allow data loss in the rehearsal")
	flags.DurationVar(&d.request.Timeout, "timeout", defaultTimeout, "time limit for each of the rehearsal's two applies; 0 for none")
	return cmd
}

func (d *diffCommand) run(cmd *cobra.Command) (err error) {
	if d.rehearse && d.noCharts {
		return errors.New("a rehearsal installs the charts; leave out either --rehearse or --no-charts")
	}
	if os.Getenv("GOGC") == "" && !d.rehearse {
		startup.ResumeGC()
		debug.SetGCPercent(diffGCPercent)
	}
	d.settings.Kustomization.Builds = new(manifest.Builds)
	s := newLocalSession(cmd, d.settings)
	request := d.request
	if request.Options, err = d.options(cmd, d.connection, s); err != nil {
		return err
	}
	request.KubeVersion, request.NoCharts, request.Offline = d.kubeVersion, d.noCharts, d.noCharts
	if d.rehearse {
		request.Sandbox = &sandbox.Options{Nodes: sandbox.DefaultNodes, Progress: cmd.ErrOrStderr()}
		if cmd.Flags().Changed("kube-version") {
			request.Sandbox.KubeVersion = d.kubeVersion
		}
	}
	// Holding the signals to the end keeps a second Ctrl-C, or a closed terminal, from cutting the clean-up short.
	ctx, stop := signal.NotifyContext(cmd.Context(), stopSignals()...)
	defer stop()
	diff, err := s.Diff(ctx, request)
	if diff == nil {
		return err
	}
	if err := errors.Join(err, d.output.printReport(cmd.OutOrStdout(), diff, reportOfDiff(diff, err))); err != nil {
		return err
	}
	if failures := diff.OwnFailures(); failures > 0 {
		return fmt.Errorf("the change has %s", plural(failures, "failure"))
	} else if d.exitCode && (diff.Changes() || len(diff.BaseErrors) > 0) {
		return exitError{exitChanges}
	}
	return nil
}
