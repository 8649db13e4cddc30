package cli

import "github.com/spf13/cobra"

func newImportCommand(*connection) *cobra.Command {
	return &cobra.Command{Use: "import", Hidden: true}
}
