package objects

import (
	"errors"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
)

// The waits that only an observer has, besides addon.ErrNotApplied.
var (
	errChangeWaiting = fault.WithCause(fault.Cause{Type: fault.NoOperator}, fault.Waitf("has a change waiting"))
	errGone          = fault.WithCause(fault.Cause{Type: fault.NoOperator}, fault.Waitf("is gone, and has not been restored yet"))
)

// suspended reports whether the set is held still by a suspension that Keelson honours, in whichever process.
func (x *executor) suspended() bool {
	return x.rc.Inherited.Suspended && (!x.rc.Observing || !x.rc.Unit.ServedElsewhere())
}

// stallSuspended is the stall of what a suspension holds back, such as "is not applied".
func (x *executor) stallSuspended(what string) error {
	resume := x.rc.Inherited.Resume
	return fault.WithCause(resume.Cause(), fault.Stall(fault.Waitf("%s while %s is suspended; to continue, %s", what, resume.Addon, resume)))
}

// awaitWriter is the wait of a set that this engine only observes.
func (x *executor) awaitWriter() error {
	if x.applied == "" {
		return addon.ErrNotApplied
	}
	return errChangeWaiting
}

// gone reports whether the member was written from its present manifest, and has since been deleted.
func (m *member) gone() bool {
	return m.Live == nil && m.due && m.written && m.change.Policy.Ownership == addon.Owned
}

// blockedMember words what holds the set back for one of its members.
func (x *executor) blockedMember(m *member, blocked error) error {
	switch {
	case x.suspended() && m.gone():
		return x.stallSuspended("is gone, and is not restored")
	case x.suspended() || !x.rc.Observing:
		return blocked
	case m.gone():
		return errGone
	case m.Live == nil:
		return addon.ErrNotApplied
	}
	return errChangeWaiting
}

// blockedSet is the error of a set that is held back. It names a member that is gone.
func (x *executor) blockedSet(blocked error) error {
	out := &x.rc.Out
	if named := byRef(x.members)[out.WaitsFor]; named != nil && errors.Is(named.err, errGone) {
		return fault.WithCause(named.Cause, fault.Waitf("%s", out.Message))
	}
	return blocked
}
