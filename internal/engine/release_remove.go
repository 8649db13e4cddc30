package engine

import (
	"cmp"
	"errors"
	"time"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/release"
)

// removeRelease uninstalls, and lets the object go once the release is seen to be gone.
func (p *pass) removeRelease(record *release.Record) error {
	spec := p.unit.Release
	p.out.State = addon.Removing
	if p.observing {
		if p.recorded() && p.out.State != addon.Removing {
			return nil
		}
		return p.releaseFinalizer()
	}
	if err := p.awaitDeclarations(); err != nil {
		return err
	}
	_, movedOn := p.pruner(spec.Owner()).Claimant(spec.Ref())
	neverOurs := (noted(record).Addon != "" || spec.OwnOnly) && noted(record).Addon != p.ref.ID()
	if record == nil || (record.Uninstalled() && spec.Uninstall.KeepHistory) || movedOn || neverOurs {
		if p.delegated() {
			if err := p.clearErrands(); err != nil {
				return err
			}
			p.events = append(p.events, p.unit.Delegate.Uninstall(false).Finished)
		}
		return p.releaseFinalizer()
	}
	if err := p.awaitDependants(p.ref); err != nil {
		return err
	}
	if p.delegated() {
		return p.uninstallByJob(record)
	}
	if release.Classify(record, spec, nil, time.Now()) == release.Locked {
		p.wakeAt(record.LockExpiry(spec))
		return fault.Waitf("waits for another program, which has the release %s", record.Status)
	}
	if p.inherited.allowDataLoss && errors.Is(p.release.backoff.err, apply.ErrDataLoss) {
		p.release.backoff = backoff{}
	}
	return p.start(release.Action{Step: release.Uninstall, Spec: spec, Record: record})
}

// removeReplaced uninstalls the release that the object had under another name or namespace, once
// nothing else keeps the new one from being installed.
func (p *pass) removeReplaced(rendering *release.Rendering) (done bool, err error) {
	if p.unit.Replaces == nil {
		return true, nil
	}
	old := *p.unit.Release
	old.Identity, old.Uninstall.KeepHistory = *p.unit.Replaces, false
	record, err := new(release.Reader).Read(p.ctx, p.live, old.Identity)
	if _, claimed := p.pruner(old.Owner()).Claimant(old.Ref()); record == nil || record.Namespace != old.Namespace || claimed {
		return err == nil, err
	}
	if rendering != nil {
		if err := cmp.Or(p.awaitDeclarations(), p.awaitPlace(rendering)); err != nil {
			return false, err
		}
	}
	return false, p.start(release.Action{Step: release.Uninstall, Spec: &old, Record: record})
}
