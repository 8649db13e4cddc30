package objects

import (
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/engine/reconcile"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

const (
	// parallelWrites bounds the requests of one set.
	parallelWrites = 16
	// explained bounds the members of one set whose pods and events are read.
	explained = 5
)

// apply writes the members that are due and free to go, in their order, and inspects them all. It
// returns what holds the whole set back, if anything does.
func (x *executor) apply() (blocked error) {
	if x.revision != "" {
		x.rc.NoteRevision(object.Digest(x.revision, x.settings.digest), x.applied == x.revision)
	}
	members := x.members
	if x.newRevision() || slices.ContainsFunc(members, func(m *member) bool { return m.due }) {
		blocked = x.gateSet()
	}
	budget, progress := explained, false
	for len(members) > 0 && x.rc.Ctx.Err() == nil {
		end := slices.IndexFunc(members, func(m *member) bool { return m.order() != members[0].order() })
		if end < 0 {
			end = len(members)
		}
		batch := members[:end]
		members = members[end:]

		var free []*member
		for _, m := range batch {
			if !m.due || m.err != nil {
				continue
			}
			if m.err = x.admit(m, blocked); m.err == nil {
				free = append(free, m)
			}
		}
		x.writeAll(free)
		for _, m := range batch {
			x.inspect(m, &budget)
			progress = x.rc.Registry.SetMemberStatus(m.Ref, m.Status) || progress
		}
	}
	// A member that waits for a later one is written by another reconcile.
	if progress && slices.ContainsFunc(x.members, func(m *member) bool { return m.due && fault.IsWait(m.err) }) {
		x.rc.Wake()
	}
	return blocked
}

// admit returns why a member that is due may not be written now.
func (x *executor) admit(m *member, blocked error) error {
	if blocked != nil && !x.isPrerequisite(m) && !x.writesWhileObserving(m) {
		return x.blockedMember(m, blocked)
	}
	x.rc.RetryWithConsent(&m.backoff)
	if err := x.rc.InBackoff(&m.backoff); err != nil {
		return err
	}
	err := x.gateMember(m)
	if err != nil && !fault.IsWait(err) && !fault.IsStall(err) {
		x.rc.Fail(&m.backoff, err)
	}
	return err
}

func (x *executor) writeAll(members []*member) {
	if len(members) == 0 {
		return
	}
	// Restoring a deleted object begins no revision.
	if x.applied != x.revision || slices.ContainsFunc(members, func(m *member) bool { return m.Live != nil }) {
		x.rc.NoteWrite()
	}
	rc, checker := x.rc, x.fieldChecker()
	var group errgroup.Group
	group.SetLimit(parallelWrites)
	for _, m := range members {
		group.Go(func() error {
			if m.err = x.checkFields(m, checker); m.err == nil {
				m.err = rc.NameWebhook(fault.Survive(func() error { return x.write(m) }))
			}
			if m.err == nil {
				m.due, m.expected, m.written, m.backoff = false, true, true, reconcile.Backoff{}
				m.sent = true
				rc.Registry.MemberWritten(m.Ref)
			}
			return nil
		})
	}
	_ = group.Wait() // Each member keeps its error.
	for _, m := range members {
		switch {
		case errors.Is(m.err, errDecideAgain):
			m.expected, m.err = true, reconcile.ErrRequeue
			rc.Wake()
		case m.err != nil:
			rc.Fail(&m.backoff, m.err)
		case !m.shared():
			if m.Live == nil && x.applied == x.revision {
				rc.Notify(false, addon.ReasonDriftCorrected, "restored "+m.Ref.String())
			}
			m.Live, m.err = x.set.Owner.GetCached(rc.Ctx, rc.Live, m.Ref, m.desired.Version(), true)
		}
	}
}

// sendExtraPatches sends the patches that the front end asks for.
func (x *executor) sendExtraPatches() error {
	if x.set.ExtraPatch == nil || x.rc.Observing {
		return nil
	}
	for _, m := range slices.Concat(x.members, x.dropped, x.unlisted) {
		if m.Live == nil || m.Live.Deleting() || !x.set.Owner.Owns(m.Live) {
			continue
		}
		if patch := x.set.ExtraPatch(x.viewOf(m)); patch != nil {
			patched, err := x.rc.Target.Patch(x.rc.Ctx, m.Ref, types.MergePatchType, patch)
			if err != nil {
				return err
			}
			m.Live = patched
		}
	}
	return nil
}
