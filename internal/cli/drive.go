package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/addon/addonset"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/operator"
)

const (
	defaultTimeout = 10 * time.Minute
	// closeTimeout bounds the tidying up after a command, which goes on after an interrupt.
	closeTimeout = 10 * time.Second
)

var errStalled = errors.New("stopped, because nothing more can happen without your help")

// waiting holds the flags of a command that works until a goal is reached.
type waiting struct {
	timeout time.Duration
	output  format
	began   time.Time
}

func (w *waiting) register(cmd *cobra.Command) {
	cmd.Flags().DurationVar(&w.timeout, "timeout", defaultTimeout, "how long to work and wait; 0 is without limit")
	w.output.register(cmd)
}

func (w *waiting) limit(ctx context.Context) (context.Context, context.CancelFunc) {
	w.began = time.Now()
	if w.timeout <= 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, w.timeout, fmt.Errorf("timed out after %s", w.timeout))
}

// goal is what a command works towards.
type goal struct {
	// roots are the add-ons to act on, with all that is below them.
	roots []object.Ref
	// reached is asked whenever the engine is at rest. Its error ends the command as a failure.
	reached func(rows []engine.Row) (bool, error)
	// shown, if set, narrows the rows that are shown.
	shown func(engine.Row) bool
}

// drive works on the goal and shows the progress. It returns the last rows of all add-ons; on
// failure it has printed the causes.
func (w *waiting) drive(ctx context.Context, cmd *cobra.Command, s *session, g goal) ([]engine.Row, error) {
	stderr := cmd.ErrOrStderr()
	options, err := s.engineOptions(ctx)
	if err != nil {
		return nil, err
	}
	for api, rival := range options.Originals {
		fmt.Fprintf(stderr, "note: %s serves the %s API, so Keelson only stores and watches those objects\n", rival, api)
	}
	options.Scope = func(lineage []object.Ref) bool {
		return slices.ContainsFunc(lineage, func(ref object.Ref) bool { return slices.Contains(g.roots, ref) })
	}
	progress := newProgress(stderr)
	var rows, shown []engine.Row
	var failure error
	led, err := operator.Drive(ctx, s.self, options, func(other operator.Holder) {
		fmt.Fprintf(stderr, "note: %s holds the lease; watching\n", printable(other.String()))
	}, func(snapshot engine.Snapshot) (done bool) {
		rows = snapshot.Rows
		shown = slices.DeleteFunc(slices.Clone(rows), func(row engine.Row) bool {
			return !options.Scope(row.Lineage) || (g.shown != nil && !g.shown(row))
		})
		progress.show(shown)
		if !snapshot.Busy {
			done, failure = g.reached(rows)
		}
		return done
	})
	progress.end()
	for _, row := range shown {
		for _, warning := range row.Warnings {
			fmt.Fprintf(stderr, "warning: %s: %s\n", row.Ref, printable(warning))
		}
	}
	if led {
		fmt.Fprintln(stderr, "note: no operator is running, so nothing watches the cluster now; keelson run keeps it ready")
	}
	if err = errors.Join(err, failure); err != nil {
		printCauses(stderr, shown)
	}
	if errors.Is(err, context.Canceled) {
		err = errors.New("interrupted; run the command again to go on")
	}
	return rows, err
}

// settled reports whether an add-on is ready, or will not get there.
func settled(rows []engine.Row, ref object.Ref) (bool, error) {
	switch row := find(rows, ref); {
	case row == nil:
		return true, fmt.Errorf("%s has been deleted", ref)
	case row.Stalled:
		return true, errStalled
	default:
		return row.Ready, nil
	}
}

func find(rows []engine.Row, ref object.Ref) *engine.Row {
	return engine.Snapshot{Rows: rows}.Find(ref)
}

func within(rows []engine.Row, root object.Ref) []engine.Row {
	return slices.DeleteFunc(slices.Clone(rows), func(row engine.Row) bool { return !slices.Contains(row.Lineage, root) })
}

// printCauses lists what is not ready, and ends with the culprits: those that wait for no other.
func printCauses(w io.Writer, rows []engine.Row) {
	var effects, causes []string
	add := func(ref object.Ref, standing addon.Status, log string, isEffect bool) {
		if standing.Ready || standing.State == addon.Checking {
			return
		}
		text := printable(ref.String() + ": " + strings.TrimPrefix(standing.Message, ref.String()+" "))
		for line := range strings.Lines(log) {
			text += "\n      | " + strings.TrimRight(printable(line), " ")
		}
		if isEffect {
			effects = append(effects, text)
		} else {
			causes = append(causes, text)
		}
	}
	for _, row := range rows {
		if row.Set == nil || row.State == addon.Waiting || row.WaitsFor == (object.Ref{}) {
			add(row.Ref, row.Status, row.Log, find(rows, row.WaitsFor) != nil)
			continue
		}
		for _, member := range row.Set.Members {
			if own := find(rows, member.Ref); own == nil || own.Status != member.Status {
				add(member.Ref, member.Status, member.Log, member.State == addon.Waiting && len(rows) > 1)
			}
		}
	}
	if len(effects)+len(causes) > 0 {
		fmt.Fprintf(w, "\nNot ready:\n  %s\n\n", strings.Join(slices.Concat(effects, causes), "\n  "))
	}
}

// closeStore ends a command's use of the store, also after an interrupt.
func closeStore(ctx context.Context, store *addonset.Store, rows []engine.Row, succeeded bool) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	return store.Close(ctx, rows, succeeded)
}
