package changeset

import (
	"fmt"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// Refusal returns the stall for an object that is another's, and nil for any other change.
func (c Change) Refusal() error {
	if c.Action != Refuse {
		return nil
	}
	var err error
	switch {
	case c.Reason == Contested && c.Policy.Ownership == addon.Shared:
		err = fmt.Errorf("%s is disabled here, but is part of %s; change one of them", c.Ref, c.Peer.Ref)
	case c.Reason == Contested:
		err = fmt.Errorf("%s is also part of %s; keep it in only one of them", c.Ref, c.Peer.Ref)
	case c.Reason == Differs:
		err = DiffersError(c.Ref, c.Peer.Ref)
	case c.Reason == Foreign:
		err = fmt.Errorf("%s belongs to %s; remove it from there first", c.Ref, c.Other)
	case c.Reason == Controlled:
		err = fmt.Errorf("%s is controlled by %s; remove it from there first", c.Ref, c.Other)
	case c.Reason == Unowned:
		err = fmt.Errorf("%s exists outside any release; let the add-on take ownership, or delete the object", c.Ref)
	default:
		return nil
	}
	return fault.WithReason(addon.ReasonContested, fault.Stall(err))
}

// DiffersError is the refusal of an object that another set has with other content.
func DiffersError(ref, set object.Ref) error {
	return fmt.Errorf("%s is also part of %s, with different content; to take it over, pass --take-ownership, "+
		"or in a Rollout set spec.template.takeOwnership", ref, set)
}
