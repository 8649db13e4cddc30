package workflow

import (
	"errors"
	"fmt"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/engine"
)

// withoutDrift is the last part of apply's goal, for add-ons that are ready. It is not reached while an operator has
// yet to restore an object, and fails on drift that nothing will repair.
func withoutDrift(rows []engine.Row) (done bool, err error) {
	var errs []error
	done = true
	for _, row := range rows {
		drifts := row.Unrepaired()
		if len(drifts) == 0 {
			continue
		}
		named := drifts[0]
		for _, drift := range drifts {
			if drift.Remedy == addon.ByEngine {
				done = false
			} else if named.Remedy == addon.ByEngine {
				named = drift
			}
		}
		more := ""
		if len(drifts) > 1 {
			more = fmt.Sprintf(" (and %d more)", len(drifts)-1)
		}
		errs = append(errs, fmt.Errorf("%s: %s%s", row.Ref, named.Note, more))
	}
	if len(errs) == 0 {
		return true, nil
	}
	return done, fmt.Errorf("the cluster is not as the manifests say, and keelson plan shows how:\n%w", errors.Join(errs...))
}
