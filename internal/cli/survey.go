package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/keelson-dev/keelson/internal/addon/addonset"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/operator"
)

// surveyPatience is how long a survey waits for a busy cluster to come to rest.
const surveyPatience = 20 * time.Second

// observe connects, and calls look after each change in the cluster until it returns true. It writes nothing.
func observe(ctx context.Context, c *connection, look func(engine.Snapshot) bool) (*session, error) {
	s := newSession(operator.Settings{})
	if err := s.connect(ctx, c); err != nil {
		return nil, err
	}
	options, err := s.engineOptions(ctx)
	if err != nil {
		return nil, err
	}
	return s, operator.Observe(ctx, options, look)
}

// survey connects, and returns where every add-on stands.
func survey(ctx context.Context, c *connection) (*session, []engine.Row, error) {
	s, snapshot, err := takeSnapshot(ctx, c)
	return s, snapshot.Rows, err
}

func takeSnapshot(ctx context.Context, c *connection) (s *session, last engine.Snapshot, err error) {
	began := time.Now()
	s, err = observe(ctx, c, func(snapshot engine.Snapshot) bool {
		last = snapshot
		return snapshot.Settled() || time.Since(began) > surveyPatience
	})
	return s, last, err
}

// surveyOne is survey for a command that is about one add-on.
func surveyOne(ctx context.Context, c *connection, name string) (*session, engine.Snapshot, engine.Row, error) {
	s, snapshot, err := takeSnapshot(ctx, c)
	if err != nil {
		return nil, snapshot, engine.Row{}, err
	}
	rows, err := choose(snapshot.Rows, []string{name}, c.namespace)
	if err != nil {
		return nil, snapshot, engine.Row{}, err
	}
	return s, snapshot, rows[0], nil
}

// unwatched reports whether it is known that no process holds the lease.
func (s *session) unwatched(ctx context.Context) bool {
	_, held, err := operator.CurrentHolder(ctx, s.cluster)
	return err == nil && !held
}

// choose returns the rows with the given names, or without names all those in the namespace.
func choose(rows []engine.Row, names []string, namespace string) ([]engine.Row, error) {
	if namespace != "" {
		rows = slices.DeleteFunc(slices.Clone(rows), func(row engine.Row) bool {
			return row.Ref.Namespace != namespace && (row.Ref.Namespace != "" || len(names) == 0)
		})
	}
	if len(names) == 0 {
		return rows, nil
	}
	var chosen []engine.Row
	for _, name := range names {
		pattern, err := object.ParsePattern(name)
		if err != nil {
			return nil, err
		}
		matches := slices.DeleteFunc(slices.Clone(rows), func(row engine.Row) bool { return !pattern.Matches(row.Ref) })
		if len(matches) > 1 { // A set is often named after the one add-on in it.
			matches = slices.DeleteFunc(matches, func(row engine.Row) bool { return row.Ref == addonset.Ref(row.Ref.Name) })
		}
		switch len(matches) {
		case 0:
			return nil, fmt.Errorf("there is no add-on %s; keelson status lists them", pattern)
		case 1:
			chosen = append(chosen, matches[0])
		default:
			var ids []string
			for _, match := range matches {
				ids = append(ids, match.Ref.ID())
			}
			return nil, fmt.Errorf("%s could be %s; write the one you mean", pattern, strings.Join(ids, " or "))
		}
	}
	return chosen, nil
}

func completeAddons(c *connection) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), 3*time.Second)
		defer cancel()
		_, rows, _ := survey(ctx, c) // Without a cluster there is nothing to offer.
		var names []cobra.Completion
		for _, name := range displayNames(rows) {
			names = append(names, name)
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}
