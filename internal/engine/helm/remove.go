package helm

import (
	"fmt"
	"slices"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
)

// remove uninstalls the add-on's own releases, and lets the object go once they are seen to be gone.
func (x *executor) remove() error {
	rc := x.rc
	rc.Out.State = addon.Removing
	if rc.Observing {
		if rc.UseRecordedTrouble() && (rc.Out.State != addon.Removing || rc.HasFinalizer()) {
			return nil
		}
		return rc.ReleaseFinalizer()
	}
	if err := rc.AwaitDeclarations(); err != nil {
		return err
	}
	facts := x.facts(nil)
	decisions := release.Decide(facts)
	next := decisions[0]
	if next.Step == release.NoAction || next.Step == release.Leave {
		return x.finishRemoval(next)
	}
	if err := rc.Await(rc.Registry.AwaitDependants(rc.Ref)); err != nil {
		return err
	}
	if next.Step == release.Await && (next.Replaced || !x.inJobMode()) { // A Job waits for itself, and its own action looks the same.
		return x.awaitLock(next)
	}
	uninstalls := slices.DeleteFunc(decisions, func(d release.Decision) bool { return d.Step != release.Uninstall })
	next = uninstalls[0]
	if err := x.awaitHeirs(next); err != nil {
		return err
	}
	if x.inJobMode() && !next.Replaced && !next.Release.Record.Uninstalled() {
		return x.uninstallByJob(next.Release.Record)
	}
	rc.RetryWithConsent(&x.backoff)
	for _, later := range uninstalls[1:] { // A refusal must change nothing. The action asks about its own release.
		if err := later.Release.CheckUninstall(rc.Ctx, rc.Pruner(rc.Ref, x.spec.Owner()), nil); err != nil {
			return err
		}
	}
	return x.start(facts.Action(next))
}

func (x *executor) finishRemoval(last release.Decision) error {
	rc := x.rc
	if x.inJobMode() {
		if err := x.removeJobs(); err != nil {
			return err
		}
		finished := x.content.Jobs.Uninstall(false).Finished
		rc.Notify(finished.Warning, finished.Reason, finished.Message)
	}
	if last.Step == release.Leave && last.Heir == (object.Ref{}) {
		rc.Notify(true, "Abandoned", last.Reason)
	}
	return rc.ReleaseFinalizer()
}

// uninstallReplaced uninstalls a release that the add-on had under another name or namespace. The present one
// is deployed, and must be healthy too.
func (x *executor) uninstallReplaced() error {
	if len(x.releases.Replaced) == 0 || x.rc.Inherited.Deleting {
		return nil
	}
	rc, facts := x.rc, x.facts(nil)
	decisions := release.Decide(facts)
	at := slices.IndexFunc(decisions, func(d release.Decision) bool { return d.Replaced })
	if at < 0 {
		return nil
	}
	next := decisions[at]
	if !rc.Out.Ready {
		rc.Out.Warnings = append(rc.Out.Warnings, fmt.Sprintf("%s stays until this release is healthy", next.Release))
		return nil
	}
	return x.deleteLast(fmt.Sprintf("the replaced %s is kept: ", next.Release), func() error {
		if next.Step == release.Await {
			return x.awaitLock(next)
		}
		if err := x.awaitHeirs(next); err != nil {
			return err
		}
		rc.RetryWithConsent(&x.replacing)
		if err := rc.InBackoff(&x.replacing); err != nil {
			return err
		}
		return x.start(facts.Action(next))
	})
}
