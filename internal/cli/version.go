package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/keelson-dev/keelson/internal/version"
)

func newVersionCommand() *cobra.Command {
	var output format
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print Keelson's version",
		Example: "  keelson version",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			info := version.Get()
			return output.print(cmd.OutOrStdout(), info, func(w io.Writer) {
				fmt.Fprintf(w, "keelson %s (%s, %s)\n", info.Version, info.GoVersion, info.Platform)
			})
		},
	}
	output.register(cmd)
	return cmd
}
