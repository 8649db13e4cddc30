package objects

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/engine/reconcile"
	"github.com/keelson-dev/keelson/internal/engine/registry"
	"github.com/keelson-dev/keelson/internal/health"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
)

// recordIsOutdated reports whether the stored status tells of a member that an observer knows better: one that
// is written or only checked, or whose declared dependencies have since become ready.
func (x *executor) recordIsOutdated() bool {
	rc := x.rc
	if rc.Stored == nil || rc.Unit.ServedElsewhere() || rc.Deleting() {
		return false
	}
	state, message := addon.RecordedState(rc.Stored)
	name, _, _ := strings.Cut(message, ": ")
	named := func(ref object.Ref) bool { return strings.HasPrefix(name+" ", ref.String()+" ") }
	if state != addon.Progressing && state != addon.Failed {
		return false
	}
	at := slices.IndexFunc(x.members, func(m *member) bool { return named(m.Ref) })
	if at < 0 {
		checked := slices.ContainsFunc(rc.Out.Set.Members, func(m addon.Member) bool { return m.Checked && named(m.Ref) })
		return checked && !slices.ContainsFunc(x.members, func(m *member) bool { return m.due })
	}
	m := x.members[at]
	waited := addon.RecordedCause(rc.Stored.Annotations, "").WaitsFor == m.Ref
	return !m.due || (waited && len(m.node.DependsOn) > 0 && x.edgesMet(m))
}

func (x *executor) edgesMet(m *member) bool {
	blocker, unknown, err := x.rc.Registry.AwaitEdges(m.Ref)
	return blocker == nil && len(unknown) == 0 && err == nil
}

// judgeInventory goes by the live objects for the health of a set that its status says is applied. That
// status may be old, or in an API's words for which applied is enough.
func (x *executor) judgeInventory(readyByAPI bool) {
	rc, out := x.rc, &x.rc.Out
	var worst *member
	budget, unready := explained, 0
	var record manifest.Record
	if rc.Stored != nil {
		record, _ = manifest.ReadRecord(rc.Stored.Annotations) // Build reports one that cannot be read.
	}
	var listed []*member
	var awaited []object.Ref
	for _, ref := range slices.DeleteFunc(slices.Clone(x.inventory), record.Ignores) {
		listed = append(listed, x.judgeListed(ref, &budget))
	}
	x.markTenants(listed, x.storedOf)
	for _, m := range listed {
		out.Set.Members = append(out.Set.Members, m.Member)
		if m.isWrittenTenant() && x.awaitsTenant(m) {
			awaited = append(awaited, m.Ref)
		}
		if m.Ready || m.isWrittenTenant() {
			continue
		}
		if unready++; worst == nil || urgency(m.Status) > urgency(worst.Status) {
			worst = m
		}
	}
	switch {
	case worst != nil:
		out.Status = x.describe(addon.Status{Applied: true, Serving: true, ReadyByAPI: readyByAPI, Stalled: worst.Stalled && unready == 1}, worst, unready)
		out.WaitsFor, out.Log = worst.Ref, worst.Log
	case !readyByAPI && len(x.inventory) > 0 && len(x.set.Checks) == 0:
		out.Status, out.WaitsFor = addon.AllReady, object.Ref{}
		out.Message = cmp.Or(rc.Unit.Summary, count(len(x.inventory), "object"))
	}
	noteAwaitedTenants(&out.Status, awaited)
}

// storedOf returns the object of a member that judgeListed has made, or nil.
func (x *executor) storedOf(m *member) *object.Object {
	if m.Live != nil || !m.Addon {
		return m.Live
	}
	stored, _ := x.set.Owner.GetCached(x.rc.Ctx, x.rc.Live, m.Ref, "", false) // One that cannot be read is no tenant's.
	return stored
}

// judgeListed judges an object of which only the inventory is known.
func (x *executor) judgeListed(ref object.Ref, budget *int) *member {
	rc := x.rc
	m := &member{Member: addon.Member{Ref: ref, Status: addon.AllReady, Written: true, Addon: x.isAddon(ref)}}
	if m.Addon && rc.Registry.Exists(ref) {
		// Flux's own Kustomization lists itself.
		if ref != rc.Ref {
			m.Status = rc.Registry.Status(ref)
		}
		return m
	}
	m.Live, m.err = x.set.Owner.GetCached(rc.Ctx, rc.Live, ref, "", true)
	result := health.Missing(ref)
	if m.desired = m.Live; m.Live != nil {
		result, m.err = x.inspector.Health(rc, m.Live, m.Live)
	}
	switch {
	case m.err != nil:
		m.Status = x.statusOfError(m)
	case m.Live == nil && ref.GroupKind() == object.Job: // It may have expired, and the status has its verdict.
	case !result.Ready:
		x.showUnready(m, result, budget)
	}
	return m
}

// memberUnderWay reports whether an add-on of the set is on its way, and no member has failed or stalled.
// A stall that the set has recorded is then from before that add-on's new inputs.
func (x *executor) memberUnderWay() bool {
	stuck := slices.ContainsFunc(x.members, func(m *member) bool { return m.Stalled || m.State == addon.Failed })
	return !stuck && slices.ContainsFunc(x.members, func(m *member) bool { return m.Addon && (m.State.Transient() || m.State == addon.Checking) })
}

// followsStatus reports whether the set's status has to be read from its object, because another
// controller serves it or because it cannot be built here as whoever serves it builds it.
func (x *executor) followsStatus() bool {
	rc, elsewhere := x.rc, x.rc.Unit.ServedElsewhere()
	reports := rc.API.ReportsReady || (elsewhere && rc.API.Original.InstallsOwnVersion)
	unbuilt := rc.BuildErr != nil && !errors.Is(rc.BuildErr, reconcile.ErrRequeue)
	return rc.Observing && reports && !rc.Deleting() && (elsewhere || unbuilt)
}

func (x *executor) followStatus() error {
	rc := x.rc
	x.revision, x.members, x.claims, x.dropped, rc.Manifests = "", nil, nil, nil, nil
	rc.Registry.SetMembers(nil, nil)
	rc.Declare(rc.Unit.Facts, registry.Declaration{Owner: x.set.Owner, Claims: x.inventory, Inventory: x.inventory, Built: true})
	ready, err := rc.UseRecordedStatus()
	switch {
	case ready && x.newRevision() && x.suspended():
		rc.Out.State = addon.Suspended
		return x.stallSuspended("is not applied")
	case ready && x.newRevision():
		return x.awaitWriter()
	case ready || (err == nil && rc.RecordedAsApplied()):
		x.judgeInventory(ready)
	}
	return err
}
