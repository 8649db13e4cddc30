package cli

import "github.com/spf13/cobra"

func newBundleCommand(*connection) *cobra.Command {
	return &cobra.Command{Use: "bundle", Hidden: true}
}
