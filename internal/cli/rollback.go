package cli

import "github.com/spf13/cobra"

func newRollbackCommand(*connection) *cobra.Command {
	return &cobra.Command{Use: "rollback", Hidden: true}
}
