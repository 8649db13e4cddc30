package cli

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
)

// namesCluster lists the commands that say first which cluster they work on: plan, and those that change one.
var namesCluster = []string{
	"plan", "apply", "delete", "rollback", "retry", "suspend", "resume", "certs rotate", "install", "uninstall", "takeover",
	"fleet apply", "fleet approve", "fleet undo",
}

// nameCluster prints the context and the server, if the command is one that does.
func (c *connection) nameCluster(cmd *cobra.Command, config *rest.Config) {
	if !slices.Contains(namesCluster, strings.TrimPrefix(cmd.CommandPath(), cmd.Root().Name()+" ")) {
		return
	}
	var parts []string
	if name := c.title(); name != "" {
		parts = append(parts, "context "+name)
	}
	// An address that cannot be parsed may hold a login. Connecting reports it.
	if server, _, err := rest.DefaultServerUrlFor(config); err == nil {
		parts = append(parts, "server "+(&url.URL{Scheme: server.Scheme, Host: server.Host, Path: server.Path}).String())
	}
	fmt.Fprintln(cmd.ErrOrStderr(), printable("cluster: "+strings.Join(parts, ", ")))
}
