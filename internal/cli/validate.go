package cli

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/keelson-dev/keelson/internal/preflight"
)

// validationResult is the result of validate in -o json and yaml.
type validationResult struct {
	Valid bool `json:"valid"`
	preflight.Coverage
	Problems []problemJSON `json:"problems"`
	// Unfetched is filled in only by --fetch.
	Unfetched []preflight.Unrendered `json:"unfetched,omitempty"`
}

type problemJSON struct {
	File     string `json:"file"`
	Line     int    `json:"line,omitempty"`
	Severity string `json:"severity"`
	Message  string `json:"message"`
}

func newValidateCommand(c *connection) *cobra.Command {
	var input files
	var output format
	var kubeVersion string
	var fetch bool
	cmd := &cobra.Command{
		Use:   "validate -f PATH...",
		Short: "Report every problem in the manifests, with file and line",
		Long: `Validate checks syntax, types, duplicates, dependencies, charts and values schemas, without a cluster.
Without --fetch it needs no network, and checks only local and cached charts.`,
		Example: `  keelson validate -f addons/
  keelson validate -f addons/ --strict -o json
  keelson validate -f addons/ --fetch`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s := newLocalSession(cmd, input.settings)
			options, err := input.options(cmd, c, s)
			if err != nil {
				return err
			}
			options.Offline, options.KubeVersion = !fetch, kubeVersion
			folder, invalid := s.Check(cmd.Context(), options)
			if folder == nil {
				return invalid
			}
			result := validationResult{Coverage: folder.Coverage(), Problems: []problemJSON{}}
			if fetch {
				result.Unfetched = folder.Unfetched()
			}
			invalid = errors.Join(unrenderedError(result.Unfetched, "fetched or rendered"), invalid)
			result.Valid = invalid == nil
			for _, problem := range folder.Problems {
				result.Problems = append(result.Problems, problemJSON{problem.Position.File, problem.Position.Line, problem.Severity.String(), problem.Message})
			}
			if err := output.print(cmd.OutOrStdout(), result, func(w io.Writer) {
				if result.Valid {
					printCoverage(w, result.Coverage)
				}
			}); err != nil {
				return err
			}
			return invalid
		},
	}
	input.registerChecks(cmd)
	output.register(cmd)
	registerKubeVersion(cmd, &kubeVersion)
	cmd.Flags().BoolVar(&fetch, "fetch", false, "download and render every chart and source; fail if that fails")
	return cmd
}

func printCoverage(w io.Writer, c preflight.Coverage) {
	fmt.Fprintf(w, "%s checked, no errors\n", plural(c.Objects, "object"))
	if c.Charts > 0 {
		fmt.Fprintf(w, "also checked: %s rendered from %s\n", plural(c.ChartObjects, "object"), plural(c.Charts, "chart"))
	}
	if c.Unchecked > 0 {
		fmt.Fprintf(w, "not checked: the chart or the files of %s\n", plural(c.Unchecked, "add-on"))
	}
}

func registerKubeVersion(cmd *cobra.Command, version *string) {
	cmd.Flags().StringVar(version, "kube-version", preflight.DefaultKubeVersion, "Kubernetes version to render charts for")
}
