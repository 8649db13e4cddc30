package workflow

import (
	"slices"
	"sync"
	"time"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/engine/reconcile"
	"github.com/keelson-dev/keelson/internal/explain"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/preflight"
)

// stallGrace lets a tenant that has stalled try once more, since the platform may just have granted its rights.
const stallGrace = reconcile.FirstStallRetry + time.Second

// tenants says how apply treats the add-ons that fetch or apply a tenant's own repository. No set waits for
// those. The command does, for as long as they get on, since without an operator nothing else would apply them.
type tenants struct {
	// failed are those in whose repositories the checks have found errors, and platforms those whose
	// files are the platform's after all.
	failed, platforms []object.Ref
	noWait            bool
}

func tenantsOf(folder *preflight.Folder, noWait bool) tenants {
	t := tenants{noWait: noWait}
	for _, item := range folder.Items {
		if item.FailedTenant() {
			t.failed = append(t.failed, item.Object.Ref())
		} else if item.PassesForTenant() {
			t.platforms = append(t.platforms, item.Object.Ref())
		}
	}
	return t
}

// among lists the tenants' add-ons that the rows' sets apply.
func (t tenants) among(rows []engine.Row) (refs []object.Ref) {
	for _, row := range rows {
		if row.Set == nil {
			continue
		}
		for _, m := range row.Set.Members {
			if m.Tenant && !m.Dropped && !slices.Contains(t.platforms, m.Ref) {
				refs = append(refs, m.Ref)
			}
		}
	}
	return refs
}

// without returns the rows that are the platform's.
func (t tenants) without(rows []engine.Row) []engine.Row {
	refs := t.among(rows)
	return slices.DeleteFunc(slices.Clone(rows), func(row engine.Row) bool { return isBelow(row.Lineage, refs) })
}

// platformSettled is settled for the add-ons that only pass for a tenant's.
func (t tenants) platformSettled(rows []engine.Row) (bool, error) {
	for _, ref := range t.platforms {
		if row := find(rows, ref); row == nil || (t.noWait && row.Applied) {
			continue
		}
		if done, err := settled(rows, ref); !done || err != nil {
			return done, err
		}
	}
	return true, nil
}

// atRest reports whether each tenant is ready, or in trouble that waiting is unlikely to end. The platform
// has been ready for the given time.
func (t tenants) atRest(rows []engine.Row, waited time.Duration) bool {
	explained := sync.OnceValue(func() *explain.Cluster { return explain.Of(engine.Snapshot{Rows: rows}) })
	stuck := func(row *engine.Row) bool {
		switch {
		case row == nil:
			return false
		case row.InTrouble() && (row.Applied || slices.Contains(t.failed, row.Ref)):
			return true
		}
		return waited > stallGrace && (row.Stalled || (!row.Applied && explained().NeedsAttention(row.Ref)))
	}
	for _, ref := range t.among(rows) {
		row := find(rows, ref)
		acting := slices.ContainsFunc(within(rows, ref), func(below engine.Row) bool { return below.Shown() == addon.Applying })
		switch {
		case row == nil, row.Ready, t.noWait && row.Applied:
		case acting:
			return false
		case stuck(row), slices.Contains(t.failed, row.WaitsFor) && stuck(find(rows, row.WaitsFor)):
		default:
			return false
		}
	}
	return true
}

// UnreadyTenants returns the tenants' add-ons among the rows of Run that are not ready, or with
// SkipReadiness not applied.
func (a *Apply) UnreadyTenants(rows []engine.Row) []object.Ref {
	t := tenantsOf(a.folder, a.request.SkipReadiness)
	return slices.DeleteFunc(t.among(rows), func(ref object.Ref) bool {
		row := find(rows, ref)
		return row != nil && (row.Ready || (t.noWait && row.Applied))
	})
}
