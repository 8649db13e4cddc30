package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/health"
	"github.com/keelson-dev/keelson/internal/object"
)

// summarize gives the set the standing of its worst member.
func (p *pass) summarize(held error) {
	memory, out := &p.set, &p.out
	all := slices.Concat(memory.members, p.droppedMembers(), p.checkedMembers())
	p.engine.locked(func(b *board) {
		for _, m := range all {
			if m.Addon && m.err == nil && (!m.Dropped || m.Live.Deleting()) {
				m.Status = b.watch(m.Ref, p.runner)
			}
		}
	})
	sum := addon.Status{State: addon.Ready, Applied: true, Serving: true, ReadyByAPI: true, Ready: true, Stalled: true}
	var worst *member
	var stale []string
	unready := 0
	out.Set.Blocked = held != nil && p.unit.Objects.Fresh
	for _, m := range all {
		out.Set.Members, out.Warnings = append(out.Set.Members, p.viewOf(m)), append(out.Warnings, m.keeperWarning()...)
		if m.Deferred {
			out.Warnings = append(out.Warnings, fmt.Sprintf("%s is not pruned yet: it %s", m.Ref, m.Message))
			continue
		}
		if len(m.yielded) > 0 {
			out.Warnings = append(out.Warnings, fmt.Sprintf("%s keeps fields that %s changed", m.Ref, strings.Join(m.yielded, " and ")))
		}
		if m.Live != nil && !m.Dropped && p.handsOff(m.Live) {
			out.Warnings = append(out.Warnings, fmt.Sprintf("%s is not updated while it has the annotation %s", m.Ref, p.unit.Objects.HandsOff))
		}
		if m.Dropped && !p.prunes(m.Ref) {
			stale = append(stale, m.Ref.String())
			continue
		}
		out.Set.Pruning = out.Set.Pruning || m.Dropped
		out.Set.Blocked = out.Set.Blocked || (held != nil && m.due)
		done := !m.Dropped && (m.Ready || (m.Applied && p.unit.Objects.SkipReadiness && m.State != addon.Checking))
		sum.Applied, sum.Serving = sum.Applied && m.Applied && !m.Dropped, sum.Serving && m.Serving
		sum.ReadyByAPI = sum.ReadyByAPI && p.releases(m) && !out.Set.Blocked
		if done {
			continue
		}
		unready++
		sum.Ready, sum.Stalled = false, sum.Stalled && m.Stalled
		if worst == nil || urgency(m.Status) > urgency(worst.Status) {
			worst = m
		}
	}
	out.Warnings = append(out.Warnings, memory.unserved...)
	if len(stale) > 0 {
		out.Warnings = append(out.Warnings, fmt.Sprintf("no longer in the manifests, and not pruned: %s", abridge(stale)))
	}
	if sum.Applied && p.unbuilt == nil && !p.deleting() {
		memory.applied = memory.revision
	}
	out.Set.Inventory, out.Set.Applied = memory.inventory, memory.applied
	out.Status, out.WaitsFor = p.describeSet(sum, worst, unready), object.Ref{}
	if worst != nil {
		out.WaitsFor, out.Log, out.Reason = worst.Ref, worst.Log, fault.Reason(worst.err)
	}
}

func (p *pass) describeSet(sum addon.Status, worst *member, unready int) addon.Status {
	if worst == nil {
		sum.Stalled, sum.Message = false, cmp.Or(p.unit.Summary, count(len(p.set.members), "object"))
		if p.inherited.suspended {
			sum.State = addon.Suspended
		}
		return sum
	}
	if sum.Message = worst.Message; !strings.HasPrefix(sum.Message, worst.Ref.String()) {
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
	case p.deleting():
		sum.State = addon.Removing
	case p.inherited.suspended:
		sum.State = addon.Suspended
	default:
		sum.State = addon.Progressing
	}
	return sum
}

// urgency ranks the states of members, so that a cause is named before its effects.
func urgency(s addon.Status) int {
	return slices.Index([]addon.State{addon.Checking, addon.Waiting, addon.Suspended, addon.Removing, addon.Applying, addon.Progressing, addon.Failed}, s.State)
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func abridge(items []string) string {
	const shown = 3
	if len(items) <= shown {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:shown], ", "), len(items)-shown)
}

// checkedMembers judges the objects that the set waits for without applying them.
func (p *pass) checkedMembers() []*member {
	var checked []*member
	for _, ref := range p.unit.Objects.Checks {
		m := &member{Member: addon.Member{Ref: p.apis.Place(ref, ""), Checked: true}}
		if m.Ref == p.ref || p.deleting() {
			continue
		}
		p.engine.locked(func(*board) { m.Addon = p.isAddon(m.Ref) && p.engine.runners[m.Ref] != nil })
		checked = append(checked, m)
		if m.Addon {
			continue
		}
		verdict := health.Missing(m.Ref)
		if m.Live, m.err = p.live.Get(p.ctx, m.Ref); m.Live != nil {
			verdict = p.unit.Health.Compute(m.Live)
		} else if p.hasExpired(m.Ref) {
			verdict = health.Result{Ready: true}
		}
		m.Status = addon.Status{State: addon.Progressing, Message: p.oneLine(verdict.Message), Applied: true, Serving: true, Stalled: verdict.Failed}
		switch {
		case m.err != nil:
			m.Status = p.standingOf(m)
		case verdict.Ready:
			m.State, m.ReadyByAPI, m.Ready = addon.Ready, true, true
		case verdict.Failed:
			m.State = addon.Failed
		}
	}
	return checked
}

func (p *pass) hasExpired(ref object.Ref) bool {
	return slices.ContainsFunc(p.set.members, func(m *member) bool { return m.Ref == ref && m.written && m.desired.Expires() })
}

// releases reports whether a member lets the set's own API call the set ready.
func (p *pass) releases(m *member) bool {
	switch {
	case m.Dropped:
		return p.unit.ReportsReady && !p.deleting() && (m.err == nil || fault.IsWait(m.err))
	case p.unit.ReadyWithoutHealth && !m.Checked:
		return !m.due && m.err == nil
	}
	return m.ReadyByAPI
}
