package cli

import "github.com/spf13/cobra"

func newOutdatedCommand(*connection) *cobra.Command {
	return &cobra.Command{Use: "outdated", Hidden: true}
}
