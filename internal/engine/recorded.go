package engine

import (
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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

func conditionsOf(o *object.Object) []metav1.Condition {
	var stored struct {
		Status struct {
			Conditions []metav1.Condition `json:"conditions"`
		} `json:"status"`
	}
	_ = o.Decode(&stored) // A status of another shape records nothing.
	return slices.DeleteFunc(stored.Status.Conditions, func(c metav1.Condition) bool {
		return c.ObservedGeneration != 0 && c.ObservedGeneration != o.Generation
	})
}

// recordedState reads the Ready condition that whoever serves the object has written.
func recordedState(o *object.Object) (State, string) {
	ready := meta.FindStatusCondition(conditionsOf(o), "Ready")
	switch {
	case ready == nil:
		return Checking, ""
	case ready.Status == metav1.ConditionTrue:
		return Ready, ready.Message
	case slices.Contains([]State{Waiting, Applying, Progressing, Suspended, Removing}, State(ready.Reason)):
		return State(ready.Reason), ready.Message
	case ready.Status == metav1.ConditionUnknown:
		return Applying, ready.Message
	case ready.Reason == ReasonDependency:
		return Waiting, ready.Message
	}
	return Failed, ready.Message
}

// recorded takes the standing from the object's status, if that tells of trouble. Readiness is
// never taken from there.
func (p *pass) recorded() bool {
	if !p.statusStands() {
		return false
	}
	state, message := recordedState(p.stored)
	if state == Checking || state == Ready {
		return false
	}
	p.out.Standing = Standing{State: state, Message: message, Stalled: p.recordedStall()}
	return true
}

func (p *pass) statusStands() bool {
	return p.stored != nil && (p.unit.ServedBy != "" || !RetryPending(p.stored))
}

func (p *pass) recordedStall() bool {
	return p.statusStands() && meta.IsStatusConditionTrue(conditionsOf(p.stored), "Stalled")
}
