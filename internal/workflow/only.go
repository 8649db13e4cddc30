package workflow

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/addon/addonset"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/object"
)

// storedManifests returns those that a set has now, beside which some add-ons are applied.
func (s *Session) storedManifests(ctx context.Context, request ApplyRequest) ([]*object.Object, error) {
	if request.Prune {
		return nil, errors.New("--only prunes nothing; leave out either it or --prune")
	}
	store, err := addonset.Open(ctx, s.Cluster)
	if err != nil || !store.Has(request.Set) {
		return nil, err
	}
	manifests, err := store.Manifests(ctx, request.Set)
	if err == nil && manifests == nil && len(addonset.Inventory(store.Get(request.Set))) > 0 {
		err = fmt.Errorf("the stored content of AddonSet %s is missing; apply it once without --only", request.Set)
	}
	return manifests, err
}

// roots are the add-ons that an apply acts on with all that is below them.
func (a *Apply) roots() []object.Ref {
	if a.folder.Picked != nil {
		return a.folder.Picked
	}
	return []object.Ref{a.Set()}
}

// partSettled is settled for some members of a set, whatever becomes of the others.
func partSettled(rows []engine.Row, set object.Ref, picked []object.Ref, noWait bool) (bool, error) {
	row := find(rows, set)
	if row == nil {
		return true, fmt.Errorf("%s has been deleted", set)
	} else if row.Set == nil {
		return row.Stalled, stallOf(row.Stalled)
	}
	ready, stalled := 0, false
	for _, m := range row.Set.Members {
		switch {
		case !slices.Contains(picked, m.Ref):
		case m.Written && (m.Ready || (noWait && m.Applied)):
			ready++
		case m.Stalled:
			stalled = true
		case m.State == addon.Checking || m.State == addon.Applying:
			return false, nil
		}
	}
	if ready == len(picked) {
		return true, nil
	}
	return stalled || row.Stalled, stallOf(stalled || row.Stalled)
}

func stallOf(stalled bool) error {
	if stalled {
		return errStalled
	}
	return nil
}
