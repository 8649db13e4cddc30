package plan

import (
	"context"
	"fmt"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/changeset"
	"github.com/keelson-dev/keelson/internal/health"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
)

// gatherRollbacks finds the add-ons that `keelson rollback` will still hold once their objects are written.
func (p *planner) gatherRollbacks(ctx context.Context) error {
	for _, a := range p.addons {
		if a.item == nil || a.stored == nil || a.unit().Release() == nil || a.unit().ServedElsewhere() || a.ignoredUnit() != nil {
			continue
		}
		next := a.item.Object
		if a.own != nil {
			if next = a.stored.Object; next.Annotations[addon.AnnotationRollback] != "" {
				next = a.asWritten(ctx)
			}
		}
		revision, ended, err := addon.RollbackOf(next)
		if err != nil {
			a.KnownAfterApply = err.Error()
		} else if ended {
			a.note("its spec has changed, so its rollback ends")
		}
		a.rollbackTo = revision
	}
	return nil
}

// planRollback plans a release that is to be at an earlier revision, whatever its chart and its values are now.
func (p *planner) planRollback(ctx context.Context, a *entry, facts release.Facts) error {
	record, number := facts.Current.Record, a.rollbackTo
	a.KnownAfterApply = ""
	if err := facts.Current.CheckRollback(number); err != nil {
		a.failure(Unapplied, a.Ref, "cannot be rolled back: %v", err)
		a.KnownAfterApply = "its rollback cannot be made"
		return nil
	}
	if a.own != nil {
		a.failure(Unapplied, a.Ref, "is held at revision %d by a rollback, so apply will fail; %s", number, addon.RollbackAdvice(a.Ref))
	}
	if record.Restores(number) {
		p.wantAsDeployed(a, record)
		return nil
	}
	target, err := facts.Current.Stored(ctx, a.target, number)
	if err != nil {
		return err
	}
	for _, d := range release.Decide(facts) {
		if d.Step == release.Await {
			a.note("%s, and the rollback will wait for it", d.Reason)
		}
	}
	a.step, a.Detail = Upgrade, fmt.Sprintf("back to revision %d: %s %s to %s", number, record.ChartName, record.ChartVersion, target.Chart.Version)
	if record.ChartVersion == target.Chart.Version {
		a.Detail = fmt.Sprintf("back to revision %d: %s %s", number, record.ChartName, record.ChartVersion)
	}
	a.holds, a.owner.HookRuns = object.Without(record.Holds(), record.Note.Adopted), record.HookRuns()
	next := &revision{kind: changeset.Upgrade, record: record, options: facts.Spec.Rollback, volatile: nothingVolatile}
	if next.baseline, err = record.Baseline(ctx, p.Cluster, facts.Spec.Identity, nil); err != nil {
		return err
	}
	p.wantRevision(a, target, next, "rollback")
	return p.flagRunningHooks(ctx, a, record)
}

func (p *planner) flagRunningHooks(ctx context.Context, a *entry, record *release.Record) error {
	for _, ref := range record.InstalledHooks {
		if record.Deployed() || ref.Name == "" || (ref.GroupKind() != object.Job && ref.GroupKind() != object.Pod) {
			continue
		}
		live, err := a.target.Fetch(ctx, ref, "")
		if err != nil {
			return err
		}
		if live == nil {
			continue
		}
		if result := health.ComputeHook(object.FromUnstructured(live)); !result.Ready && !result.Failed {
			a.risk(RunningHook, ref, "this hook of revision %d is still running, and the rollback does not stop it; delete it if it must not finish", record.Number)
		}
	}
	return nil
}
