package workflow

import (
	"errors"
	"fmt"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/preflight"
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
	return done, fmt.Errorf("the cluster differs from the manifests; keelson plan shows how:\n%w", errors.Join(errs...))
}

// ignoredByHand fails for an add-on that only its live object has Keelson leave alone. Unless it has a release, nothing
// tells whether a change is waiting.
func ignoredByHand(folder *preflight.Folder, rows []engine.Row) error {
	for _, item := range folder.Items {
		if item.Unit == nil || item.Unit.Ignored != "" || item.Unit.Release() != nil {
			continue
		}
		if row := find(rows, item.Object.Ref()); row != nil && row.State == addon.Ignored {
			return fmt.Errorf("%s %s; %s", row.Ref, row.Message, addon.AdviceIgnoredByHand)
		}
	}
	return nil
}
