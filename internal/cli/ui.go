package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/keelson-dev/keelson/internal/source"
	"github.com/keelson-dev/keelson/internal/ui"
	"github.com/keelson-dev/keelson/internal/workflow"
)

// pageRefresh is the least time between two editions of the page.
const pageRefresh = 200 * time.Millisecond

func newUICommand(c *connection) *cobra.Command {
	var address string
	cmd := &cobra.Command{
		Use:   "ui",
		Short: "Serve a live, read-only status page on this machine",
		Long: `The page shows the dependency graph, each add-on's status and history, fleets and certificates.
It reads with your kubeconfig, and writes nothing.`,
		Example: "  keelson ui\n  keelson ui --context prod --listen localhost:0",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := servePage(cmd, c, address); !errors.Is(err, context.Canceled) {
				return err
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&address, "listen", "127.0.0.1:7580", "loopback address to listen on; port 0 picks a free one")
	return cmd
}

func servePage(cmd *cobra.Command, c *connection, address string) error {
	if !source.IsLoopback(address) {
		return fmt.Errorf("--listen %s is not a loopback address; the page has no TLS, so reach it from elsewhere through an SSH tunnel", address)
	}
	config, err := c.config()
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("%w; choose another with --listen", err)
	}
	defer listener.Close()
	page := ui.New(c.title(), c.namespace, viewerOf(cmd, false))
	server := &http.Server{Handler: page.Handler(), ReadHeaderTimeout: 10 * time.Second}
	defer server.Close()
	serve := sync.OnceFunc(func() {
		go server.Serve(listener) //nolint:errcheck // It ends only when it is closed.
		fmt.Fprintf(cmd.OutOrStdout(), "http://%s%s\n", listener.Addr(), page.Path())
		fmt.Fprintln(cmd.ErrOrStderr(), "Serving the status page to whoever has this address; stop with Ctrl-C.")
	})
	return newSession(cmd, workflow.Settings{}).FollowAsPermitted(cmd.Context(), config, c.defaultNamespace(true), func(seen workflow.Observation) bool {
		page.Show(seen)
		serve()
		time.Sleep(pageRefresh)
		return false
	})
}
