package engine

import (
	"cmp"
	"errors"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/release"
)

// observeRelease tells where a release stands that this engine does not change.
func (p *pass) observeRelease(record *release.Record, answered bool) error {
	spec := p.unit.Release
	othersToChange := p.unit.ServedBy != "" || !p.inScope
	asFound := record.Deployed() && record.Inherited && othersToChange && (p.unbuilt != nil || record.HasValues(spec))
	switch {
	case len(p.unwritten) > 0:
		return p.awaitWrites()
	case p.unit.ReportsReady && !p.inherited.suspended && (p.unit.ServedBy != "" || errors.Is(p.unbuilt, addon.ErrNotFetched)):
		return p.followStatus(record)
	case p.inherited.suspended:
		return p.suspend(record, answered)
	case answered && release.Classify(record, spec, nil, p.now) == release.Current, asFound:
		return p.rest(record)
	case p.unbuilt != nil && !errors.Is(p.unbuilt, addon.ErrNotFetched):
		return p.unbuilt
	}
	if p.recorded() {
		p.out.Stalled = p.out.Stalled || (p.out.State == addon.Failed && p.needsHelp(record))
		return nil
	}
	if errors.Is(p.unbuilt, addon.ErrNotFetched) && record.Deployed() {
		return p.rest(record)
	}
	return p.awaitOthers()
}

func (p *pass) awaitOthers() error {
	return fault.Waitf("waits for %s", cmp.Or(p.unit.ServedBy, "keelson apply, or the operator"))
}

// needsHelp reports whether Keelson, wherever it acts on the release, has stalled. The record says
// so even where the API's status has no word for it.
func (p *pass) needsHelp(record *release.Record) bool {
	spec, tally := p.unit.Release, p.release.tally
	if record == nil || p.unbuilt != nil || p.unit.ServedBy != "" || release.Classify(record, spec, nil, p.now) != release.Failed {
		return false
	}
	return tally.Failures >= hopeless || release.Next(release.Failed, record, spec, tally) == release.GiveUp
}

// followStatus takes another's word for whether the release is what is asked for, and then judges
// its objects, if it has the record.
func (p *pass) followStatus(record *release.Record) (err error) {
	if p.stored == nil {
		return p.awaitWrites()
	} else if p.recorded() {
		return nil
	}
	state, message := addon.RecordedState(p.stored)
	if state != addon.Ready {
		return p.awaitOthers()
	}
	p.out.Status = addon.Status{State: addon.Ready, Message: message, Applied: true, Serving: true, Ready: true}
	if record.Deployed() {
		err = p.rest(record)
	}
	p.out.ReadyByAPI = true
	return err
}
