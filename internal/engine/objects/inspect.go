package objects

import (
	"cmp"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/engine/reconcile"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/health"
	"github.com/keelson-dev/keelson/internal/object"
)

// inspect repairs a member, and works out its status. budget counts down the members that may be explained.
func (x *executor) inspect(m *member, budget *int) {
	rc, policy := x.rc, m.change.Policy
	if m.Live != nil && rc.Writing() {
		m.err = cmp.Or(x.removeFinalizer(m), m.err)
	}
	recorded, decided := x.inspectJob(m)
	desired, owner := x.asApplied(m)
	watched := m.Live != nil && !m.shared() && !policy.Ignore
	if m.err == nil && watched && !m.due && !m.createOnly() && policy.NoUpdate == "" && !m.leftToPeer() && !m.encrypted() {
		if m.err = x.checkOwners(m); m.err == nil {
			m.Live, m.err = x.inspector.Repair(rc, owner, desired, m.Live)
		}
	}
	if m.err == nil && watched && rc.Writing() && m.marksShared != m.Live.ResourceVersion && owner.HasUnsharedMarks(m.Live) {
		m.err = x.shareMarks(m)
	}
	m.Status, m.Log, m.PodFailure = addon.AllReady, "", false
	if decided && !recorded.Ready {
		x.showUnready(m, recorded, new(int))
	} else if m.err == nil && !decided && watched && !m.Addon && m.Ref != rc.Ref {
		var result health.Result
		result, m.err = x.inspector.Health(rc, desired, m.Live)
		if !result.Ready {
			x.showUnready(m, result, budget)
		}
	}
	switch {
	case m.err != nil:
		m.Status = x.statusOfError(m)
	case m.Ready && m.change.YieldsToRival() && !rc.Inherited.Deleting && m.differsFromLive():
		// It is no stall, since the peer may be about to write the same.
		m.State, m.Ready, m.Message = addon.Waiting, false, fmt.Sprintf("has different content, applied by %s; keep it in only one of them", m.change.Peer.Ref)
	}
}

// shareMarks finishes a write that was interrupted, or made by an earlier release.
func (x *executor) shareMarks(m *member) error {
	return x.rc.Attempt(&m.backoff, func() error {
		err := x.rc.Applier(x.set.Owner).ShareMarks(x.rc.Ctx, m.Ref)
		if err == nil {
			m.marksShared = m.Live.ResourceVersion
		}
		return err
	})
}

func (x *executor) showUnready(m *member, result health.Result, budget *int) {
	if *budget > 0 {
		*budget--
		result = x.inspector.Explain(x.rc, m.Live, result)
	}
	m.Status = addon.Status{State: addon.Progressing, Message: x.rc.OneLine(result.Message), Applied: true, Stalled: result.Stalls()}
	m.ReadyByAPI = result.AwaitsAddress && x.rc.Unit.ReadyWithoutAddress
	m.Cause, m.PodFailure, m.Log = x.rc.RedactCause(result.Cause, m.desired), result.PodFailure, x.rc.Redact(result.Log, m.desired)
	if result.Failed {
		m.State = addon.Failed
	}
}

func (x *executor) statusOfError(m *member) addon.Status {
	if errors.Is(m.err, reconcile.ErrRequeue) {
		return addon.Status{State: addon.Checking}
	}
	status := addon.Status{State: addon.Failed, Message: x.rc.OneLine(m.err.Error(), m.desired), Stalled: fault.IsStall(m.err)}
	status.Cause = x.rc.RedactCause(fault.CauseOf(m.err), m.desired)
	if fault.IsWait(m.err) {
		status.State = addon.Waiting
	}
	return status
}

// asApplied returns a member's manifest and owner as the live object would bear them. One that the
// API's original controller left gets Keelson's marks only with its first change.
func (x *executor) asApplied(m *member) (*object.Object, apply.Owner) {
	owner := x.set.Owner
	if m.Live == nil || !owner.Inherits(m.Live) {
		return m.desired, owner
	}
	if m.unmarked == nil {
		u := m.desired.ToUnstructured()
		unstructured.RemoveNestedField(u.Object, "metadata", "annotations", apply.AnnotationDigest)
		m.unmarked = object.FromUnstructured(u)
	}
	return m.unmarked, owner.Original()
}

// inspectChecks returns the objects that the set waits for without applying them.
func (x *executor) inspectChecks() []*member {
	rc := x.rc
	var checked []*member
	budget := explained
	for _, ref := range x.set.Checks {
		m := &member{Member: addon.Member{Ref: rc.APIs.Place(ref, ""), Checked: true}}
		if m.Ref == rc.Ref || rc.Deleting() {
			continue
		}
		m.Addon = x.isAddon(m.Ref) && rc.Registry.Exists(m.Ref)
		checked = append(checked, m)
		if m.Addon {
			continue
		}
		var result health.Result
		m.Live, result, m.err = rc.Awaited(m.Ref, rc.Unit.Health)
		if !result.Ready {
			m.AppliedBy, _ = rc.Registry.WantedBy(m.Ref)
		}
		if !result.Ready && budget > 0 && !x.listed(m.Ref) {
			budget--
			result = x.inspector.Explain(rc, m.Live, result)
		}
		m.Status = addon.Status{State: addon.Progressing, Message: rc.OneLine(result.Message), Applied: true, Serving: true, Stalled: result.Stalls()}
		m.ReadyByAPI = result.AwaitsAddress && rc.Unit.ReadyWithoutAddress
		m.Cause, m.Log = rc.RedactCause(result.Cause), rc.Redact(result.Log)
		switch {
		case m.err != nil:
			m.Status = x.statusOfError(m)
		case result.Ready:
			m.State, m.ReadyByAPI, m.Ready = addon.Ready, true, true
		case result.Failed:
			m.State = addon.Failed
		}
	}
	return checked
}
