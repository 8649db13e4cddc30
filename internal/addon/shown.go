package addon

import "github.com/keelson-dev/keelson/internal/fault"

// Degraded is the state of an add-on that has not failed, and has a known problem such as a crash loop.
// Only Shown gives it: the engine goes on as in the state that it stands for.
const Degraded State = "Degraded"

// RolledBack is the state of a healthy add-on that `keelson rollback` holds. Only Shown gives it: to the engine it is Suspended.
const RolledBack State = "RolledBack"

// Unknown is the state of every add-on in a display that has lost its cluster.
const Unknown State = "Unknown"

// Shown returns the state that conditions, commands, metrics and the page give.
func (s Status) Shown() State {
	switch {
	case (s.State == Applying || s.State == Progressing) && s.Cause.KeepsPodsDown():
		return Degraded
	case s.State == Ready && s.Cause != (fault.Cause{}): // A source whose cache stands in for its server.
		return Degraded
	case s.State == Suspended && s.Cause.Type == fault.RolledBack:
		return RolledBack
	}
	return s.State
}

// InTrouble reports whether something is known to be wrong, and the add-on is not just on its way.
func (s Status) InTrouble() bool { return s.Stalled || s.State == Failed || s.Shown() == Degraded }
