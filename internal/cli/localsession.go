package cli

import (
	"github.com/spf13/cobra"

	"github.com/keelson-dev/keelson/internal/workflow"
)

// newLocalSession returns the session of a command that has no cluster, and so uses the logins of helm and docker.
func newLocalSession(cmd *cobra.Command, settings workflow.Settings) *workflow.Session {
	settings.LocalLogins = true
	return newSession(cmd, settings)
}
