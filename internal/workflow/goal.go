package workflow

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/lease"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/operator"
)

var errStalled = errors.New("stopped, because nothing more can happen without your help")

// goal is what a command works towards.
type goal struct {
	// roots are the add-ons to act on, with all that is below them.
	roots []object.Ref
	// holder, if set, is the set that writes the roots' objects. It acts too, but not its other add-ons.
	holder object.Ref
	// heirs has, for each object that the roots let go, the set that is to take it over. Those sets act too.
	heirs map[object.Ref]object.Ref
	// reached is asked whenever the engine is at rest. Its error ends the command as a failure.
	reached func(rows []engine.Row) (bool, error)
	// enough, if set, is asked when the time is up. It reports whether the command has succeeded all the same.
	enough func() bool
	// confirmedBy, if set, is a root that must also be ready by its stored status if another process does the work.
	// Until then that process may still write from an earlier revision.
	confirmedBy object.Ref
	// decrypted holds the objects of which the sets have only the names.
	decrypted map[object.Ref]*object.Object
	// refreshing, if set, reports whether a source has yet to fetch the revision that was checked.
	refreshing func(rows []engine.Row) bool
	// shown, if set, narrows the rows that are shown.
	shown func(engine.Row) bool
}

// settled reports whether an add-on is ready, or will not get there.
func settled(rows []engine.Row, ref object.Ref) (bool, error) {
	switch row := find(rows, ref); {
	case row == nil:
		return true, fmt.Errorf("%s has been deleted", ref)
	case unawaited(row):
		return true, nil
	case row.Stalled:
		return true, errStalled
	default:
		return row.Ready, nil
	}
}

// awaitsRetry reports whether an add-on is ready only by what it was before `keelson retry`.
func awaitsRetry(row *engine.Row) bool {
	return row != nil && row.Object != nil && row.Ready && row.State != addon.Ignored && row.ServedBy == "" && addon.RetryPending(row.Object)
}

func unawaited(row *engine.Row) bool { return row.Set != nil && row.Set.Unawaited }

// handingOver reports whether an heir is still at work on an object that it gets. One that has to wait
// for something else does not hold the command up.
func (g goal) handingOver(rows []engine.Row) bool {
	for _, row := range rows {
		if row.Set == nil || row.Stalled || !isSet(row.Ref) {
			continue
		}
		for _, m := range row.Set.Members {
			// Beside an operator, a set is blocked until that has written it.
			atWork := m.State == addon.Checking || m.State == addon.Applying || (!m.Written && row.Set.Blocked && !m.Stalled)
			if atWork && g.heirs[m.Ref] == row.Ref {
				return true
			}
		}
	}
	return false
}

func (g goal) confirmed(rows []engine.Row) bool {
	row := find(rows, g.confirmedBy)
	if row == nil || row.Object == nil {
		return true
	}
	state, _ := addon.RecordedState(row.Object)
	return state == addon.Ready || (unawaited(row) && (state == addon.Progressing || state == addon.Failed))
}

// pursue works until the goal is reached, and reports the progress. It returns the last rows of all add-ons.
func (s *Session) pursue(ctx context.Context, g goal) ([]engine.Row, error) {
	options, err := s.engineOptions(ctx)
	if err != nil {
		return nil, err
	}
	for api, original := range options.Originals {
		s.report.Note(fmt.Sprintf("%s serves the %s API, so Keelson only stores and watches those objects", original, api))
	}
	handedOver, heirs := slices.Collect(maps.Keys(g.heirs)), slices.Collect(maps.Values(g.heirs))
	options.Scope = func(lineage []object.Ref) bool {
		return isBelow(lineage, g.roots) || isBelow(lineage, handedOver) || slices.Contains(heirs, lineage[0]) || lineage[0] == g.holder
	}
	options.Decrypted = g.decrypted
	var rows, shown, followed []engine.Row
	var failure error
	var holder *lease.Holder
	filter, seen := readyFilter{}, map[object.Ref]bool{}
	led, err := runOrFollow(ctx, s.self, options, func(other lease.Holder) {
		holder = &other
		s.report.Note(other.String() + " holds the lease; watching")
	}, func(snapshot engine.Snapshot) (done bool) {
		rows = snapshot.Rows
		shown = slices.DeleteFunc(slices.Clone(rows), func(row engine.Row) bool {
			return !isBelow(row.Lineage, g.roots) || (g.shown != nil && !g.shown(row))
		})
		// An add-on that leaves its set, or is between two sets, is not shown as removed while it exists.
		for _, row := range shown {
			seen[row.Ref] = true
		}
		followed = slices.DeleteFunc(slices.Clone(rows), func(row engine.Row) bool { return !seen[row.Ref] })
		s.report.Progress(filter.apply(followed, !snapshot.Busy && (g.refreshing == nil || !g.refreshing(rows))))
		failure = nil
		if !snapshot.Busy && !g.handingOver(rows) {
			done, failure = g.reached(rows)
		}
		if done && failure == nil && holder != nil && !g.confirmed(rows) {
			done, failure = false, fmt.Errorf("%s has not reported %s as ready", holder, g.confirmedBy)
		}
		return done
	})
	if errors.Is(ctx.Err(), context.DeadlineExceeded) && g.enough != nil && g.enough() && (holder == nil || g.confirmed(rows)) {
		err = nil
	}
	err = errors.Join(err, failure)
	if shown != nil {
		s.report.Progress(followed)
	}
	s.report.Finished(shown, led, err != nil)
	if errors.Is(err, context.Canceled) {
		err = errors.New("interrupted; run the command again to continue")
	}
	return rows, err
}

// AwaitReady works until the add-ons are ready, or one of them will not get there. It returns their
// rows, with those of the add-ons below them.
func (s *Session) AwaitReady(ctx context.Context, refs ...object.Ref) ([]engine.Row, error) {
	if err := operator.Prepare(ctx, s.Cluster, nil); err != nil {
		return nil, err
	}
	rows, err := s.pursue(ctx, goal{roots: refs, reached: func(rows []engine.Row) (bool, error) {
		for _, ref := range refs {
			if awaitsRetry(find(rows, ref)) {
				return false, nil
			}
			if done, err := settled(rows, ref); !done || err != nil {
				return done, err
			}
		}
		return true, nil
	}})
	return within(rows, refs...), err
}
