package plan

import (
	"context"
	"errors"
	"slices"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/changeset"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/preflight"
	"github.com/keelson-dev/keelson/internal/release"
)

// gatherIgnored finds the add-ons that stay ignored for a mark which only their live object has.
func (p *planner) gatherIgnored(ctx context.Context) error {
	for _, a := range p.addons {
		if a.own == nil || a.stored == nil || a.stored.Unit == nil || a.stored.Unit.Ignored == "" || a.unit().Ignored != "" {
			continue
		}
		if next := p.Folder.AsStored(ctx, a.asWritten(ctx)); next.Unit != nil && next.Unit.Ignored != "" {
			a.ignored = next.Unit
		}
	}
	return nil
}

// asWritten returns a stored add-on's object as its set will leave it. If the server refuses the write, the
// comparison of the object says so, and the object stays as it is.
func (a *entry) asWritten(ctx context.Context) *object.Object {
	written, err := a.own.applier().Write(ctx, a.own.manifest(), a.stored.Object, apply.Options{DryRun: true})
	if err != nil {
		return a.stored.Object
	}
	return object.FromUnstructured(written.Object)
}

// planUnapplied flags what apply would leave unlike the manifests, and so fail for.
func (p *planner) planUnapplied(ctx context.Context) error {
	if p.DeletionsOnly {
		return nil
	}
	p.planLeftOut()
	return each(p.addons, func(a *entry) error {
		switch advice := a.resumption(); {
		case a.item == nil || a.unit().ServedElsewhere() || a.unit().Kubeconfig != nil || (a.item.Unbuilt() != nil && a.ignored == nil):
			return nil
		case a.rollbackTo > 0:
			return nil
		case a.ignored != nil && a.unit().Release() == nil:
			a.failure(Unapplied, a.Ref, "%s, so apply will fail; %s", a.ignored.Ignored, addon.AdviceIgnoredByHand)
			return nil
		case advice != "" && a.unit().Release() != nil:
			return p.planIdleRelease(ctx, a, advice)
		case advice != "":
			return p.planIdleMembers(ctx, a, a.wants, advice)
		}
		for _, w := range a.wants {
			if advice := w.decided.Policy.UpdateAdvice(); advice != "" {
				if err := p.planIdleMembers(ctx, a, []*want{w}, advice); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// resumption tells a person how to have Keelson act on the add-on again, or is "" if it does.
func (a *entry) resumption() string {
	if unit := a.ignoredUnit(); unit != nil {
		return unit.Advice[addon.ReasonIgnored]
	}
	for above := a; above != nil; above = above.parent {
		switch gate := above.unit().Gate; {
		case above.annotated(keelsonv1.AnnotationSuspend) && (above.parent == nil || !above.parent.annotated(keelsonv1.AnnotationSuspend)):
			return "to continue, " + addon.Suspension{Addon: above.Ref}.String()
		case !gate.SuspendsMembers() && (!gate.Suspended || above != a):
		case gate.Resume != addon.Suspension{}:
			return "to continue, " + gate.Resume.String()
		default:
			return "to continue, " + addon.Suspension{Addon: above.Ref, Field: addon.FieldSuspend}.String()
		}
	}
	return ""
}

// ignoredUnit returns the unit that says why the add-on is ignored, or nil.
func (a *entry) ignoredUnit() *addon.Unit {
	if a.unit().Ignored != "" {
		return a.unit()
	}
	return a.ignored
}

func (a *entry) flagWaiting(ref object.Ref, advice string) {
	a.failure(Unapplied, ref, "has a change waiting, so apply will fail; %s", advice)
}

func (p *planner) planIdleRelease(ctx context.Context, a *entry, advice string) error {
	spec, record := a.unit().Release().Spec, a.record
	matches := record.Answers(spec, p.Folder.APIs())
	if !matches && a.ignoredUnit() != nil {
		var err error
		if matches, err = p.Helm.Matches(ctx, record, spec, p.targetOf(a)); errors.Is(err, release.ErrNotCompared) {
			a.note("%v", err)
		} else if err != nil {
			return err
		}
	}
	if !matches {
		a.flagWaiting(a.Ref, advice)
		return nil
	}
	p.wantAsDeployed(a, record)
	return p.planIdleMembers(ctx, a, a.wants, advice)
}

// planIdleMembers compares objects that the add-on will not write.
func (p *planner) planIdleMembers(ctx context.Context, a *entry, wants []*want, advice string) error {
	for _, w := range wants {
		ref := w.desired.Ref()
		if w.writer == unknown || w.ownership() != addon.Owned {
			continue
		}
		live, err := a.owner.GetCached(ctx, p.view, ref, "", true)
		if err == nil {
			err = p.decide(w, live, false)
		}
		w.change.Ref = ref
		switch exempt := w.decided.Policy.NoUpdate != ""; {
		case err != nil:
		case w.writer == bySet && (w.decided.Action != changeset.Keep || (exempt && apply.ManifestChanged(w.desired, live))) && w.decided.Reason != changeset.Inherited:
			w.shownBy.flagWaiting(ref, advice)
		case w.writer == bySet && w.decided.Reason != changeset.Unchanged && !exempt, live == nil && w.desired.Expires():
		case apply.Differs(a.owner.WithMetadata(w.desired), live):
			err = p.compareDrift(ctx, w, live, advice)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// planLeftOut shows the objects that have no CRD, and what the set accepts of that.
func (p *planner) planLeftOut() {
	root := p.byRef[p.Set]
	if root == nil || root.item == nil {
		return
	}
	for _, kind := range p.LeaveOut {
		if !slices.Contains(p.LeftOutBefore, kind) {
			root.note("from now on it may leave out objects of the kind %s", kind)
		}
	}
	for _, kind := range p.LeftOutBefore {
		if !slices.Contains(p.LeaveOut, kind) {
			root.note("it may no longer leave out objects of the kind %s", kind)
		}
	}
	for _, item := range p.Folder.Items {
		set := root
		if item.Parent != nil {
			set = p.byRef[item.Parent.Object.Ref()]
		}
		switch {
		case !item.LeftOut() || set == nil || set.unit().ServedElsewhere() || set.unit().Kubeconfig != nil || set.unit().Objects().Ignores(item.Object):
		case set.leaveOut().And(addon.LeaveOutOf(nil, p.LeaveOut...)).Accepts(item.Object):
			set.note("%s is left out until the cluster has its CRD, as --leave-out allows", item.Object.Ref())
		default:
			set.failure(Unapplied, item.Object.Ref(), "is left out because its CRD is missing, so apply will fail; %s", addon.LeaveOutAdvice(item.Object))
		}
	}
}

// leaveOut returns the kinds that the annotations of a set, and of those above it, accept.
func (a *entry) leaveOut() (kinds addon.LeaveOut) {
	for ; a != nil; a = a.parent {
		for _, item := range []*preflight.Item{a.item, a.stored} {
			if item != nil && item.Object.Annotations[keelsonv1.AnnotationLeaveOut] != "" {
				kinds = kinds.And(addon.LeaveOutOf(item.Object))
				break
			}
		}
	}
	return kinds
}
