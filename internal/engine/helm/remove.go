package helm

import (
	"time"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/release"
)

// remove uninstalls, and lets the object go once the release is seen to be gone.
func (x *executor) remove(record *release.Record) error {
	rc, spec := x.rc, x.spec
	rc.Out.State = addon.Removing
	if rc.Observing {
		if rc.UseRecordedTrouble() && rc.Out.State != addon.Removing {
			return nil
		}
		return rc.ReleaseFinalizer()
	}
	if err := rc.AwaitDeclarations(); err != nil {
		return err
	}
	_, movedOn := rc.Registry.Claimant(rc.Ref, spec.Ref())
	maker := noteOf(record).Addon
	neverOurs := (maker != "" || spec.OwnOnly) && maker != rc.Ref.ID()
	if record == nil || (record.Uninstalled() && spec.Uninstall.KeepHistory) || movedOn || neverOurs {
		if x.inJobMode() {
			if err := x.removeJobs(); err != nil {
				return err
			}
			finished := x.content.Jobs.Uninstall(false).Finished
			rc.Notify(finished.Warning, finished.Reason, finished.Message)
		}
		return rc.ReleaseFinalizer()
	}
	if err := rc.Await(rc.Registry.AwaitDependants(rc.Ref)); err != nil {
		return err
	}
	if err := x.awaitHeirs(record); err != nil {
		return err
	}
	if x.inJobMode() {
		return x.uninstallByJob(record)
	}
	if release.Classify(record, spec, nil, time.Now()) == release.Locked {
		rc.WakeAt(record.LockExpiry(spec))
		return fault.Waitf("waits for another program, which has the release %s", record.Status)
	}
	rc.RetryWithConsent(&x.backoff)
	return x.start(release.Action{Step: release.Uninstall, Spec: spec, Record: record})
}

// removeReplaced uninstalls the release that the object had under another name or namespace, once
// nothing else keeps the new one from being installed.
func (x *executor) removeReplaced(rendering *release.Rendering) (done bool, err error) {
	rc := x.rc
	if x.content.Replaces == nil {
		return true, nil
	}
	old := *x.spec
	old.Identity, old.Uninstall.KeepHistory = *x.content.Replaces, false
	record, err := new(release.Reader).Read(rc.Ctx, rc.Live, old.Identity)
	if _, claimed := rc.Registry.Claimant(rc.Ref, old.Ref()); record == nil || record.Namespace != old.Namespace || claimed {
		return err == nil, err
	}
	if rendering != nil {
		if err := rc.AwaitDeclarations(); err != nil {
			return false, err
		}
		if err := x.awaitPrerequisites(rendering); err != nil {
			return false, err
		}
	}
	return false, x.start(release.Action{Step: release.Uninstall, Spec: &old, Record: record})
}
