package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/keelson-dev/keelson/internal/workflow"
)

func newImagesCommand(c *connection) *cobra.Command {
	var input files
	var output format
	var kubeVersion string
	cmd := &cobra.Command{
		Use:   "images -f PATH...",
		Short: "List the images that the manifests need, before and after mirroring",
		Long: `Images renders every add-on, hooks included, and lists its images beside what the folder's
ClusterSettings turn them into. It finds them in pods, in custom resources, and in containers'
arguments and variables, and warns of anything else that may be an image. It needs no cluster.
It cannot see an image whose name is built into an operator.`,
		Example: `  keelson images -f addons/
  keelson images -f addons/ -o json | jq -r '.images[] | "\(.copyFrom) \(.pulledAs)"' | xargs -n2 crane copy`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s := newLocalSession(cmd, input.settings)
			options, err := input.options(cmd, c, s)
			if err != nil {
				return err
			}
			options.KubeVersion, options.WithoutSettings = kubeVersion, true
			folder, err := s.Check(cmd.Context(), options)
			if err != nil {
				return err
			}
			result, unread, err := workflow.ListImages(cmd.Context(), folder)
			if err != nil {
				return err
			}
			for _, suspect := range result.Suspected {
				newConsole(cmd).Warning(suspect.String())
			}
			if err := output.print(cmd.OutOrStdout(), result, func(w io.Writer) { printImages(w, result.Images) }); err != nil || result.Complete {
				return err
			}
			return fmt.Errorf("the list lacks the images of what could not be rendered: %s", printable(strings.Join(unread, ", ")))
		},
	}
	input.registerChecks(cmd)
	output.register(cmd)
	registerKubeVersion(cmd, &kubeVersion)
	return cmd
}

func printImages(w io.Writer, images []workflow.ImageUse) {
	for i, use := range images {
		if i == 0 {
			fmt.Fprintln(w, "IMAGE\tPULLED AS\tUSED BY")
		}
		fmt.Fprintf(w, "%s\t%s\t%s\n", printable(use.Image), printable(use.PulledAs), printable(strings.Join(use.UsedBy, ", ")))
	}
}
