package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/takeover"
	"github.com/keelson-dev/keelson/internal/workflow"
)

type takeoverCommand struct {
	*connection
	waiting
	confirmation
	keep, accept []string
	dryRun       bool
}

// takeoverResult is the result of takeover in -o json and yaml.
type takeoverResult struct {
	*takeover.Takeover
	Done bool `json:"done"`
}

func newTakeoverCommand(c *connection) *cobra.Command {
	t := &takeoverCommand{connection: c}
	cmd := &cobra.Command{
		Use:   "takeover " + strings.Join(takeover.Originals(), "|"),
		Short: "Replace another controller, such as Flux, without changing its add-ons",
		Long: `Takeover stops the original controllers, adopts their objects, and prints how to go back. It refuses
if a release would get a new revision, a workload would restart, or anything would be deleted.
On a terminal it asks first.`,
		Example: `  keelson takeover flux --dry-run
  keelson takeover kraan --keep source-controller
  keelson takeover tigera --accept Installation/default`,
		ValidArgs: takeover.Originals(),
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 || !slices.Contains(takeover.Originals(), args[0]) {
				return errors.New("name what to take over from: " + either(takeover.Originals()))
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error { return t.run(cmd, args[0]) },
	}
	t.register(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&t.dryRun, "dry-run", false, "only show the changes; exit with 1 if any is refused")
	flags.StringSliceVar(&t.keep, "keep", nil, "controllers to leave running, such as source-controller")
	flags.StringSliceVar(&t.accept, "accept", nil, "add-ons that may be upgraded, restarted or pruned, as [Kind/][namespace/]name")
	flags.BoolVarP(&t.yes, "yes", "y", false, "do not ask first")
	return cmd
}

func (t *takeoverCommand) run(cmd *cobra.Command, original string) error {
	ctx, cancel := t.limit(cmd.Context())
	defer cancel()
	s, change, err := t.check(ctx, cmd, original)
	if err != nil {
		return err
	}
	out, result := cmd.OutOrStdout(), takeoverResult{Takeover: change}
	if t.output == "" {
		if err := printTakeover(out, change); err != nil {
			return err
		}
	}
	switch {
	case len(change.Blockers) > 0:
		err = errors.New("refused, for " + plural(len(change.Blockers), "reason") + "; nothing was changed")
	case t.dryRun:
	case t.asks(cmd) && ask(cmd, "Take over?") != nil:
		err = errNotConfirmed
	default:
		// The time that a person takes to answer does not count.
		ctx, cancel = t.limit(cmd.Context())
		defer cancel()
		if err = s.Takeover(ctx, change); err != nil {
			err = fmt.Errorf("%w\nthe takeover has begun: run it again to continue, or go back with: %s", err, strings.Join(change.WayBack, "; "))
		}
		result.Done = err == nil
	}
	return errors.Join(err, t.output.print(out, result, func(w io.Writer) {
		if result.Done {
			fmt.Fprintf(w, "took over %s from %s, in %s\n", plural(len(change.Addons()), "add-on"), original, elapsed(t.began))
		}
	}))
}

func (t *takeoverCommand) check(ctx context.Context, cmd *cobra.Command, original string) (*workflow.Session, *takeover.Takeover, error) {
	if t.namespace != "" {
		return nil, nil, errors.New("a controller is replaced in the whole cluster; leave out --namespace")
	}
	accepted, err := object.ParsePatterns(strings.Join(t.accept, ","))
	if err != nil {
		return nil, nil, fmt.Errorf("--accept: %w", err)
	}
	s, err := t.open(cmd, workflow.Settings{})
	if err != nil {
		return nil, nil, err
	}
	change, err := s.CheckTakeover(ctx, workflow.TakeoverRequest{Original: original, Keep: t.keep, Accepted: accepted, ParseFlags: parseRunFlags})
	return s, change, err
}

func printTakeover(w io.Writer, change *takeover.Takeover) error {
	out := bufio.NewWriter(w)
	if err := reportOfPlan(change.Plan).printText(out, usesColor(w)); err != nil {
		return err
	}
	section := func(title string, lines []string) {
		if len(lines) > 0 {
			fmt.Fprintf(out, "\n%s:\n", title)
		}
		for _, line := range lines {
			fmt.Fprintln(out, " ", printable(line))
		}
	}
	var steps, blockers []string
	for _, annotation := range change.Annotations {
		steps = append(steps, fmt.Sprintf("annotate %s with %s=%s", annotation.Object, annotation.Key, annotation.Value))
	}
	for _, workload := range change.Workloads {
		if !workload.Stopped {
			steps = append(steps, fmt.Sprintf("scale %s to 0", workload.Ref))
		}
	}
	for _, ref := range change.Leftovers {
		steps = append(steps, "delete "+ref.String())
	}
	acceptable := false
	for _, blocker := range change.Blockers {
		if blocker.Addon != (object.Ref{}) {
			blocker.Message, acceptable = blocker.Addon.String()+": "+blocker.Message, true
		}
		blockers = append(blockers, blocker.Message)
	}
	if acceptable {
		blockers = append(blockers, "Wait for the original controller to finish, fix these add-ons, or accept each change with --accept NAME.")
	}
	section("Steps", steps)
	section("Notes", change.Notes)
	section("To go back", change.WayBack)
	section("Refused", blockers)
	return out.Flush()
}
