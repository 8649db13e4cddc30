package engine

import (
	"errors"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// followsStatus reports whether a set's standing has to be read from its status, because another
// controller serves it or because it cannot be built here as whoever serves it builds it.
func (p *pass) followsStatus() bool {
	reports := p.unit.ReportsReady || (p.unit.ServedBy != "" && p.api.Original.InstallsOwnVersion)
	return p.observing && reports && !p.deleting() && (p.unit.ServedBy != "" || (p.unbuilt != nil && !errors.Is(p.unbuilt, errChecking)))
}

func (p *pass) followSetStatus() error {
	set := p.unit.Objects
	p.set.revision, p.set.members, p.set.claims, p.set.dropped = "", nil, nil, nil
	p.engine.locked(p.disband)
	inventory := object.Union(set.Inventory)
	p.declare(p.unit.Facts, declaration{owner: set.Owner, claims: inventory, holds: inventory, known: true})
	if err := p.followStatus(nil); err != nil || !p.out.Ready || !set.Fresh {
		return err
	}
	return fault.Waitf("has not been applied yet")
}

// recorded takes the standing from the object's status, if that tells of trouble. Readiness is
// never taken from there.
func (p *pass) recorded() bool {
	if !p.statusStands() {
		return false
	}
	state, message := addon.RecordedState(p.stored)
	if state == addon.Checking || state == addon.Ready {
		return false
	}
	p.out.Status = addon.Status{State: state, Message: message, Stalled: p.recordedStall()}
	return true
}

func (p *pass) statusStands() bool {
	return p.stored != nil && (p.unit.ServedBy != "" || !addon.RetryPending(p.stored))
}

func (p *pass) recordedStall() bool {
	return p.statusStands() && meta.IsStatusConditionTrue(addon.ConditionsOf(p.stored), "Stalled")
}
