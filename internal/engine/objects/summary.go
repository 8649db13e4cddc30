package objects

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/changeset"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// summarize gives the set the status of its worst member.
func (x *executor) summarize(blocked error) {
	rc, out := x.rc, &x.rc.Out
	sum := addon.AllReady
	sum.Stalled = true
	var worst *member
	var notPruned []string
	var awaited []object.Ref
	unready, stalled := 0, false
	out.Set.Blocked, out.Set.Unawaited = blocked != nil && x.newRevision() && !x.recordAwaitsTenant(), x.set.SkipReadiness
	for _, m := range slices.Concat(x.members, x.dropped, x.inspectChecks()) {
		if m.Addon && m.err == nil && (!m.Dropped || m.Live.Deleting()) {
			m.Status = rc.Registry.StatusAt(m.Ref, m.Live)
		}
		out.Set.Members, out.Warnings = append(out.Set.Members, x.viewOf(m)), append(out.Warnings, m.warnings()...)
		if m.Deferred {
			continue
		}
		if m.isWrittenTenant() {
			if x.awaitsTenant(m) {
				awaited = append(awaited, m.Ref)
			}
			out.Warnings = append(out.Warnings, m.tenantWarnings()...)
			continue
		}
		if m.change.Action == changeset.Keep && m.change.Reason == changeset.NotPruned {
			notPruned = append(notPruned, m.Ref.String())
			continue
		}
		out.Set.Pruning = out.Set.Pruning || m.Dropped
		out.Set.Blocked = out.Set.Blocked || (blocked != nil && m.due)
		sum.Applied, sum.Serving = sum.Applied && m.Applied && !m.Dropped, sum.Serving && m.Serving
		sum.ReadyByAPI = sum.ReadyByAPI && x.readyByAPI(m) && !out.Set.Blocked
		if !m.Dropped && m.Ready {
			continue
		}
		unawaited := x.set.SkipReadiness && m.Applied && !m.Dropped && m.State != addon.Checking
		out.Set.Unawaited = out.Set.Unawaited && unawaited
		unready++
		sum.Ready, sum.Stalled, stalled = false, sum.Stalled && (m.Stalled || unawaited), stalled || m.Stalled
		if worst == nil || urgency(m.Status) > urgency(worst.Status) {
			worst = m
		}
	}
	sum.Stalled = sum.Stalled && (stalled || unready == 0)
	out.Warnings = append(out.Warnings, x.unserved...)
	if len(notPruned) > 0 {
		out.Warnings = append(out.Warnings, "no longer in the manifests, and not pruned: "+object.ListBriefly(notPruned))
	}
	if sum.Applied && rc.BuildErr == nil && !rc.Deleting() {
		x.applied = x.revision
	}
	out.Set.Inventory, out.Set.Applied = x.inventory, x.applied
	out.Status, out.WaitsFor = x.describe(sum, worst, unready), object.Ref{}
	noteAwaitedTenants(&out.Status, awaited)
	if worst != nil {
		out.WaitsFor, out.Log, out.Reason = worst.Ref, worst.Log, fault.Reason(worst.err)
	}
}

// viewOf returns a member as front ends see it.
func (x *executor) viewOf(m *member) addon.Member {
	view := m.Member
	view.Finalizer, view.Written = m.change.Policy.Finalizer, !m.due && m.err == nil
	view.Blocked, view.Reason = m.err != nil, fault.Reason(m.err)
	view.Foreign = !x.rc.Engine.IsAddon(m.Ref) || !x.rc.Registry.Serves(m.Ref)
	if m.change.Reason == changeset.Contested && view.Reason == addon.ReasonContested {
		view.WantedBy = m.change.Peer.Ref
	}
	return view
}

func (m *member) warnings() (warnings []string) {
	// A move that goes its usual way is not worth a warning.
	if m.Deferred && (!m.postponed || m.Stalled) {
		return []string{fmt.Sprintf("%s is not pruned yet: it %s", m.Ref, m.Message)}
	}
	if m.change.Reason == changeset.Yielded && m.err == nil && m.differsFromLive() {
		warnings = append(warnings, fmt.Sprintf("%s keeps the content that %s applies; keep it in only one of them", m.Ref, m.change.Peer.Ref))
	}
	if m.unapplied != "" {
		warnings = append(warnings, m.unapplied)
	}
	if why := m.change.Policy.NoUpdate; why != "" && !m.Dropped {
		warnings = append(warnings, fmt.Sprintf("%s is not updated while %s", m.Ref, why))
	}
	return warnings
}

func (m *member) differsFromLive() bool {
	if m.compared != m.Live.ResourceVersion {
		m.compared, m.differs = m.Live.ResourceVersion, changeset.HasOtherContent(m.desired, m.Live)
	}
	return m.differs
}

// readyByAPI reports whether a member lets the set's own API call the set ready.
func (x *executor) readyByAPI(m *member) bool {
	switch {
	case m.Dropped:
		return x.rc.API.ReportsReady && !x.rc.Deleting() && (m.err == nil || fault.IsWait(m.err))
	case x.rc.Unit.ReadyWithoutHealth && !m.Checked:
		return !m.due && m.err == nil
	}
	return m.ReadyByAPI
}

func (x *executor) describe(sum addon.Status, worst *member, unready int) addon.Status {
	rc := x.rc
	if worst == nil {
		sum.Stalled, sum.Message = false, cmp.Or(rc.Unit.Summary, count(len(x.members), "object"))
		if rc.Inherited.Suspended {
			sum.State = addon.Suspended
		}
		return sum
	}
	sum.Message, sum.Cause = worst.Message, worst.Cause
	if !strings.HasPrefix(sum.Message, worst.Ref.String()) {
		sum.Message = worst.Ref.String() + ": " + sum.Message
	}
	if unready > 1 {
		sum.Message += fmt.Sprintf(" (and %d more not ready)", unready-1)
	}
	switch {
	case worst.State == addon.Checking:
		sum.State, sum.Message = addon.Checking, ""
	case worst.State == addon.Failed:
		sum.State = addon.Failed
	case rc.Deleting():
		sum.State = addon.Removing
	case rc.Inherited.Suspended:
		sum.State = addon.Suspended
	default:
		sum.State = addon.Progressing
	}
	return sum
}

// urgency ranks the states of members, so that a cause is named before its effects.
func urgency(s addon.Status) int {
	return slices.Index([]addon.State{
		addon.Checking, addon.Waiting, addon.Suspended, addon.RolledBack, addon.Removing, addon.Applying, addon.Progressing, addon.Degraded, addon.Failed,
	}, s.Shown())
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
