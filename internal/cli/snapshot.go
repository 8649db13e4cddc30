package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/explain"
	"github.com/keelson-dev/keelson/internal/workflow"
)

// snapshot connects, and returns the status of every add-on.
func (c *connection) snapshot(cmd *cobra.Command) (*workflow.Session, engine.Snapshot, error) {
	s, err := c.open(cmd, workflow.Settings{})
	if err != nil {
		return nil, engine.Snapshot{}, err
	}
	snapshot, err := s.Snapshot(cmd.Context())
	return s, snapshot, err
}

// lookUp is snapshot for a command that is about one add-on.
func (c *connection) lookUp(cmd *cobra.Command, name string) (*workflow.Session, engine.Snapshot, engine.Row, error) {
	s, snapshot, err := c.snapshot(cmd)
	if err != nil {
		return nil, snapshot, engine.Row{}, err
	}
	rows, err := workflow.Select(snapshot.Rows, []string{name}, c.namespace)
	if err != nil {
		return nil, snapshot, engine.Row{}, err
	}
	return s, snapshot, rows[0], nil
}

func completeAddons(c *connection) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), 3*time.Second)
		defer cancel()
		cmd.SetContext(ctx)
		_, snapshot, _ := c.snapshot(cmd) // Without a cluster there is nothing to offer.
		var names []cobra.Completion
		for _, name := range explain.Names(snapshot.Rows) {
			names = append(names, name)
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}
