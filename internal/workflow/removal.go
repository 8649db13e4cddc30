package workflow

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/addon/addonset"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/plan"
	"github.com/keelson-dev/keelson/internal/preflight"
)

// removal is the deletions that a command asks of AddonSets by name.
type removal struct {
	store *addonset.Store
	sets  []plan.Removal
}

// start stores the deletions, and returns the sets.
func (r removal) start(ctx context.Context, consent []object.Ref) ([]object.Ref, error) {
	for _, each := range r.sets {
		if err := r.store.Remove(ctx, each.Set.Name, each.Objects, consent); err != nil {
			return nil, err
		}
	}
	return setsOf(r.sets), nil
}

func setsOf(removals []plan.Removal) (refs []object.Ref) {
	for _, each := range removals {
		refs = append(refs, each.Set)
	}
	return refs
}

// pending returns the status of each object that its set has yet to be rid of.
func pending(rows []engine.Row, removals ...[]plan.Removal) (statuses []addon.Status) {
	for _, each := range slices.Concat(removals...) {
		switch row := find(rows, each.Set); {
		case row == nil:
		case row.State == addon.Checking:
			statuses = append(statuses, row.Status)
		case row.Set != nil:
			named := sets.New(each.Objects...)
			for _, member := range row.Set.Members {
				if named.Has(member.Ref) {
					statuses = append(statuses, member.Status)
				}
			}
		}
	}
	return statuses
}

// removed reports whether nothing is pending, or all that is pending is stalled.
func removed(pending []addon.Status) (bool, error) {
	switch {
	case len(pending) == 0:
		return true, nil
	case slices.ContainsFunc(pending, func(status addon.Status) bool { return !status.Stalled }):
		return false, nil
	}
	return true, errStalled
}

// disarm takes back the deletions that have stalled, and those that waited for them.
func (r removal) disarm(ctx context.Context, rows []engine.Row) error {
	var errs []error
	for _, each := range r.sets {
		row := find(rows, each.Set)
		if row == nil || row.Set == nil {
			continue
		}
		var remaining []object.Ref
		for _, member := range row.Set.Members {
			if member.Dropped && member.Live != nil && !member.Live.Deleting() {
				remaining = append(remaining, member.Ref)
			}
		}
		if len(remaining) > 0 {
			errs = append(errs, r.store.Disarm(ctx, each.Set.Name, remaining))
		}
	}
	return errors.Join(errs...)
}

// finish ends a command's use of the store, also after an interrupt, and returns the command's error.
// After a stall nothing stays armed. After a success the sets that are left empty go.
func (r removal) finish(ctx context.Context, rows []engine.Row, failure error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	if errors.Is(failure, errStalled) {
		failure = errors.Join(failure, r.disarm(ctx, rows))
	}
	if err := errors.Join(failure, r.store.Close(ctx, rows, failure == nil)); err != nil {
		return err
	}
	for _, each := range r.sets {
		if err := r.store.DeleteIfEmpty(ctx, each.Set.Name); err != nil {
			return err
		}
	}
	return nil
}

// refuse returns one error for all the reasons not to begin, or nil if there are none.
func refuse(reasons []error) error {
	const shown = 10
	if len(reasons) == 0 {
		return nil
	}
	if more := len(reasons) - shown; more > 0 {
		reasons = append(slices.Clone(reasons[:shown]), fmt.Errorf("and %d more", more))
	}
	return fmt.Errorf("refused, and nothing was changed:\n%w", errors.Join(reasons...))
}

// closeTimeout bounds the tidying up after a command, which goes on after an interrupt.
const closeTimeout = 10 * time.Second

func (s *Session) planRequest(ctx context.Context, folder *preflight.Folder) (plan.Request, error) {
	options, err := s.engineOptions(ctx)
	return plan.Request{
		Frontends: s.Frontends, Originals: options.Originals, Lockdown: s.settings.Lockdown, Cluster: s.Cluster, Helm: s.Helm, Folder: folder,
	}, err
}

// reportHeirs says which objects stay because another set has them.
func (s *Session) reportHeirs(heirs map[object.Ref]object.Ref) {
	bySet := map[object.Ref][]object.Ref{}
	for ref, heir := range heirs {
		bySet[heir] = append(bySet[heir], ref)
	}
	for _, heir := range slices.SortedFunc(maps.Keys(bySet), object.Compare) {
		s.report.Note(fmt.Sprintf("%s stays, and now belongs to %s, which also applies it", object.Abridge(object.Union(bySet[heir])), heir))
	}
}
