package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/outdated"
	"github.com/keelson-dev/keelson/internal/preflight"
	"github.com/keelson-dev/keelson/internal/source"
	"github.com/keelson-dev/keelson/internal/workflow"
)

// outdatedFlags holds the flags of outdated.
type outdatedFlags struct {
	input             files
	output            format
	kubeVersion       string
	offline, exitCode bool
}

func newOutdatedCommand(c *connection) *cobra.Command {
	var flags outdatedFlags
	cmd := &cobra.Command{
		Use:   "outdated [-f PATH...]",
		Short: "List the charts and tagged sources that have newer versions",
		Long: `Outdated shows, for each chart and each source with a tag or a range: what is pinned, the newest version
in that range, and the newest of all. It also marks deprecated charts. With -f it reads manifests and needs no
cluster. Without -f it reads the cluster, and also shows what is installed. It changes nothing.`,
		Example: `  keelson outdated -f addons/
  keelson outdated --kube-version 1.37
  keelson outdated -f addons/ --exit-code -o json`,
		RunE: func(cmd *cobra.Command, _ []string) error { return flags.run(cmd, c) },
	}
	flags.input.registerChecks(cmd)
	withFiles := cmd.Args
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(flags.input.paths)+len(args) > 0 {
			return withFiles(cmd, args)
		}
		for _, name := range []string{"source", "no-checkout", "var", "var-file", "strict"} {
			if cmd.Flags().Changed(name) {
				return fmt.Errorf("--%s needs manifests; name them with -f", name)
			}
		}
		return nil
	}
	flags.output.register(cmd)
	cmd.Flags().StringVar(&flags.kubeVersion, "kube-version", "", "also list the add-ons whose charts or objects this Kubernetes version would refuse")
	cmd.Flags().BoolVar(&flags.offline, "offline", false, "ask no repository, and use the versions that the last run cached")
	cmd.Flags().BoolVar(&flags.exitCode, "exit-code", false, "exit with 2 if anything is outdated, deprecated or refused")
	return cmd
}

func (f *outdatedFlags) run(cmd *cobra.Command, c *connection) (err error) {
	fetcher := source.NewFetcher(source.DefaultCacheDir())
	fetcher.UseLocalLogins()
	options := outdated.Options{Lister: source.NewLister(fetcher, f.offline), Live: len(f.input.paths) == 0}
	if cmd.Flags().Changed("kube-version") {
		if options.Target, err = outdated.ParseTarget(f.kubeVersion); err != nil {
			return fmt.Errorf("--kube-version: %w", err)
		} else if options.Target.BeyondKnown() {
			newConsole(cmd).Warning("Keelson knows the APIs of Kubernetes up to " + preflight.DefaultKubeVersion + ", and only the removals announced by then")
		}
	}
	folder, err := f.survey(cmd, c, options)
	if err != nil {
		return err
	}
	// Warnings about the manifests are for validate to print.
	invalid := slices.DeleteFunc(slices.Clone(folder.Problems), func(problem manifest.Problem) bool { return problem.Severity != manifest.Error })
	newConsole(cmd).Problems(invalid)
	report, err := outdated.Check(cmd.Context(), folder, options)
	if err != nil {
		return err
	}
	if err := f.output.print(cmd.OutOrStdout(), report, func(w io.Writer) { printOutdated(w, report, options.Live) }); err != nil {
		return err
	}
	failures := []error{unknownPinsError(report.Pins), unrenderedError(report.Unchecked, "checked")}
	if len(invalid) > 0 {
		failures = append(failures, &workflow.InvalidError{Errors: invalid})
	}
	if err := errors.Join(failures...); err != nil || !f.exitCode || !report.NeedsAttention() {
		return err
	}
	return exitError{exitChanges}
}

func (f *outdatedFlags) survey(cmd *cobra.Command, c *connection, check outdated.Options) (_ *preflight.Folder, err error) {
	f.input.settings.LocalLogins = true
	s := newSession(cmd, f.input.settings)
	if check.Live {
		if s, err = c.open(cmd, f.input.settings); err != nil {
			return nil, err
		}
	}
	options, err := f.input.options(cmd, c, s)
	if err != nil {
		return nil, err
	}
	options.Offline, options.NoCharts = f.offline, check.Target == nil
	if check.Live {
		return preflight.SurveyLive(cmd.Context(), options, c.namespace)
	}
	return preflight.Survey(cmd.Context(), options)
}

func printOutdated(w io.Writer, report *outdated.Report, live bool) {
	row := func(cells ...string) {
		if !live {
			cells = slices.Delete(cells, 3, 4)
		}
		for i, cell := range cells {
			cells[i] = printable(cmp.Or(cell, "-"))
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	if len(report.Pins) > 0 {
		row("ADD-ON", "CHART OR SOURCE", "PINNED", "INSTALLED", "IN RANGE", "NEWEST", "STATUS")
	} else if report.Complete {
		fmt.Fprintln(w, "no add-on has a chart from a repository, or a tagged source")
	}
	for _, pin := range report.Pins {
		status := []string{string(pin.Status)}
		if pin.Deprecated {
			status = append(status, "deprecated")
		}
		if !pin.CachedAt.IsZero() {
			status = append(status, "cached "+age(pin.CachedAt)+" ago")
		}
		row(pin.String(), cmp.Or(pin.Chart, pin.Repository), pin.Pinned, pin.Installed, pin.InRange, pin.Newest, strings.Join(append(status, pin.Notes...), "; "))
	}
	if len(report.Refusals) > 0 {
		fmt.Fprintf(w, "\nKubernetes %s would refuse:\n", report.KubeVersion)
	} else if report.KubeVersion != "" && len(report.Unchecked) == 0 {
		fmt.Fprintf(w, "\nKubernetes %s would refuse no chart and no API version\n", report.KubeVersion)
	}
	for _, refusal := range report.Refusals {
		fmt.Fprintf(w, "  %s\t%s\n", printable(refusal.String()), printable(refusal.Reason))
	}
}

// unknownPinsError tells each failure once, however many pins it hits.
func unknownPinsError(pins []outdated.Pin) error {
	var causes []string
	hit, unknown := map[string][]outdated.Pin{}, 0
	for _, pin := range pins {
		if pin.Status != outdated.Unknown {
			continue
		}
		cause := strings.TrimPrefix(pin.Repository+": "+pin.Error, ": ")
		if unknown++; hit[cause] == nil {
			causes = append(causes, cause)
		}
		hit[cause] = append(hit[cause], pin)
	}
	if unknown == 0 {
		return nil
	}
	text := fmt.Sprintf("the versions of %s could not be checked:", plural(unknown, "add-on"))
	for _, cause := range causes {
		who := hit[cause][0].String()
		if more := len(hit[cause]) - 1; more > 0 {
			who += fmt.Sprintf(" and %d more", more)
		}
		text += fmt.Sprintf("\n  %s: %s", who, cause)
	}
	return errors.New(text)
}
