package rehearsal

import (
	"slices"
	"time"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/explain"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// Nothing in a sandbox pulls an image or starts a program, so an apply that stands still will not get on. It is given up
// after troublePatience if all that it waits for is in trouble, and otherwise after workPatience.
const (
	troublePatience = 5 * time.Second
	workPatience    = 90 * time.Second
)

// Progress follows one apply.
type Progress struct {
	// Order has the add-ons in the order in which they were seen to act.
	Order []object.Ref

	seen      map[step]bool
	lastMoved time.Time
}

// step is a state that an add-on or a member has reached. A retry that ends as before is no new one.
type step struct {
	ref            object.Ref
	state          addon.State
	cause          fault.CauseType
	applied, ready bool
}

// Stuck takes the rows of a moment, and reports whether waiting longer is of no use.
func (p *Progress) Stuck(rows []engine.Row, now time.Time) bool {
	note := func(ref object.Ref, status addon.Status) {
		if p.seen == nil {
			p.seen = map[step]bool{}
		}
		if reached := (step{ref, status.State, status.Cause.Type, status.Applied, status.Ready}); !p.seen[reached] {
			p.seen[reached], p.lastMoved = true, now
		}
	}
	for _, row := range rows {
		note(row.Ref, row.Status)
		if (row.State == addon.Applying || row.State == addon.Removing) && !slices.Contains(p.Order, row.Ref) {
			p.Order = append(p.Order, row.Ref)
		}
		if row.Set != nil {
			for _, member := range row.Set.Members {
				note(member.Ref, member.Status)
			}
		}
	}
	if still := now.Sub(p.lastMoved); len(rows) == 0 || still < troublePatience || still >= workPatience {
		return len(rows) > 0 && still >= workPatience
	}
	culprits := explain.Of(engine.Snapshot{Rows: rows}).Culprits()
	unchecked := missingChecks(rows)
	return len(culprits) > 0 && !slices.ContainsFunc(culprits, func(c explain.Culprit) bool {
		return !c.InTrouble() && !unchecked[c.Ref] && c.State != addon.Waiting && c.State != addon.Suspended
	})
}
