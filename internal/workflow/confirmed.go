package workflow

import (
	"slices"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/object"
)

// readyFilter keeps progress from calling an add-on ready for its old revision. Its set or its source may be about to
// change it, so it counts as ready only once the command has seen it being applied, or all has come to rest.
type readyFilter map[object.Ref]bool

// apply returns the rows to show. atRest says that no new input is on its way to any add-on.
func (trusted readyFilter) apply(rows []engine.Row, atRest bool) []engine.Row {
	rows = slices.Clone(rows)
	for i, row := range rows {
		switch {
		case row.State == addon.Applying, atRest && row.Applied:
			trusted[row.Ref] = true
		case row.Ready && !trusted[row.Ref]:
			rows[i].Status = addon.Status{State: addon.Checking}
		}
	}
	return rows
}
