package release

import (
	"fmt"
	"slices"
	"time"

	"helm.sh/helm/v4/pkg/release/common"

	"github.com/keelson-dev/keelson/internal/object"
)

// Facts are all that Decide goes by.
type Facts struct {
	Spec *Spec
	Releases
	// Rendering is that of the spec, or nil if the record Answers it or the add-on is being removed.
	Rendering *Rendering
	Count     FailureCount
	// Removing says that the add-on is being deleted.
	Removing bool
	// WantedBy, if set, returns the other add-on that asks for a release, by the release's Ref.
	WantedBy func(release object.Ref) (object.Ref, bool)
	Now      time.Time
}

// Decision is one step on one release.
type Decision struct {
	Step    Step
	Release Installed
	// Reason is a clause that says why.
	Reason string
	// Deletes lists what an Uninstall or a Reinstall deletes, unless the guard or another add-on keeps it.
	Deletes []object.Ref
	// Replaced says that the release is not the one that the spec names.
	Replaced bool
	// Heir is the add-on to which a release is left, if any.
	Heir object.Ref
}

// Decide returns the steps that make an add-on's releases what it asks for, in order, supposing that each
// succeeds. There is at least one. An executor takes the first and decides again; a plan shows them all.
func Decide(f Facts) []Decision {
	replaced := f.Replacing()
	if f.Removing {
		return f.removal(replaced)
	}
	if reason := f.refusal(); reason != "" {
		return []Decision{{Step: Refuse, Release: f.Current, Reason: reason}}
	}
	steps := f.steps(f.Current)
	if last := steps[len(steps)-1]; last.Step == GiveUp {
		return steps
	}
	for _, old := range replaced {
		if Classify(old.Record, f.Spec, nil, f.Now) == Locked {
			steps = slices.Insert(steps, 0, await(old, true))
		}
		steps = append(steps, Decision{
			Step: Uninstall, Release: old, Replaced: true, Reason: fmt.Sprintf("%s replaces it", f.Current),
			Deletes: object.Without(old.Record.Holds(), f.wanted()),
		})
	}
	return steps
}

// Action returns the action that takes a step, less what only its executor knows: the cluster, the add-on and the guard.
func (f Facts) Action(d Decision) Action {
	a := Action{Step: d.Step, Spec: f.Spec, Record: d.Release.Record, Count: f.Count}
	a.Foreign = !d.Release.Own && a.Record != nil && a.Record.addon == ""
	switch {
	case d.Replaced:
		spec := *f.Spec
		spec.Identity, spec.Uninstall.KeepHistory = d.Release.Identity, false
		a.Spec = &spec
		if !f.Removing {
			a.Successor = &f.Current
		}
	case !f.Removing:
		a.Rendering = f.Rendering
		if d.Step == Install || d.Step == Upgrade || d.Step == Reinstall || d.Step == HandOver {
			a.Replaced = f.Replacing()
		}
	}
	return a
}

// Replacing returns the replaced releases that no other add-on asks for.
func (f Facts) Replacing() []Installed {
	return slices.DeleteFunc(slices.Clone(f.Replaced), func(old Installed) bool {
		_, wanted := f.wantedByAnother(old)
		return wanted
	})
}

func (f Facts) wantedByAnother(release Installed) (object.Ref, bool) {
	if f.WantedBy == nil || release.archive != "" {
		return object.Ref{}, false
	}
	return f.WantedBy(release.Ref())
}

// wanted lists the objects of the revision that is asked for.
func (f Facts) wanted() []object.Ref {
	if f.Rendering != nil {
		return object.Refs(f.Rendering.Objects)
	} else if record := f.Current.Record; !record.Uninstalled() {
		return object.Refs(record.Objects)
	}
	return nil
}

// refusal says why the release under the spec's name must not be made into what the spec asks for, or is "".
func (f Facts) refusal() string {
	record, own := f.Current.Record, f.Current.Own
	switch {
	case record.Uninstalled():
		return ""
	case record.Namespace != f.Spec.Namespace:
		return fmt.Sprintf("%s exists already, for namespace %s", f.Spec.Ref(), record.Namespace)
	case f.Rendering == nil || f.Spec.RollbackTo > 0 || record.ChartName == f.Rendering.Chart.Name || f.Spec.OtherChart == ReplaceAnyChart:
		return ""
	case own && (f.Spec.OtherChart == ReplaceOwnChart || !record.Deployed()):
		return ""
	}
	return fmt.Sprintf("%s has the chart %s, which %s would replace", f.Spec.Ref(), record.ChartName, f.Rendering.Chart.Name)
}

// steps returns the next step for the spec's own release, and those that follow an unlock or a remedy.
func (f Facts) steps(release Installed) []Decision {
	state := Classify(release.Record, f.Spec, f.Rendering, f.Now)
	next := Decision{Step: Next(state, release.Record, f.Spec, f.Count), Release: release, Reason: stateReasons[state]}
	var after Record
	if release.Record != nil {
		after = *release.Record
	}
	switch next.Step {
	case Await, Unlock:
		if next.Step == Await {
			next = await(release, false)
		}
		after.Status, after.Note.Verdict = common.StatusFailed, verdictInterrupted
	case Rollback:
		if f.Spec.RollbackTo > 0 {
			return []Decision{next}
		}
		after.Status, after.Note.Verdict, after.Note.Tests = common.StatusDeployed, "", ""
		after.Note.Request, after.Note.Chart, after.Note.RolledBack = requestRolledBack, "", true
		release.Record = &after
		return []Decision{next, {Step: Next(Outdated, &after, f.Spec, f.Count), Release: release, Reason: stateReasons[Failed]}}
	case Uninstall:
		next.Deletes = release.Record.Holds()
		after.Status, after.Note.Leftovers = common.StatusUninstalled, nil
	case Reinstall:
		next.Deletes = slices.DeleteFunc(release.Record.Holds(), func(ref object.Ref) bool { return ref.GroupKind() == object.CRD })
		return []Decision{next}
	case GiveUp:
		next.Reason = stateReasons[Failed]
		return []Decision{next}
	default:
		return []Decision{next}
	}
	release.Record = &after
	return append([]Decision{next}, f.steps(release)...)
}

var stateReasons = map[State]string{
	Absent:       "it is not installed",
	StalePending: "it is stuck in a pending state",
	Interrupted:  "its last action was interrupted",
	Failed:       "its last attempt failed",
	Equivalent:   "it already matches the spec",
	Outdated:     "it differs from the spec",
	Untested:     "its tests have not run",
	Current:      "it is up to date",
}

func await(release Installed, replaced bool) Decision {
	return Decision{Step: Await, Release: release, Replaced: replaced, Reason: fmt.Sprintf("another Helm client is working on the release, which is %s", release.Record.Status)}
}

// removal uninstalls the add-on's own releases, the replaced ones first. The last step is about the spec's release.
func (f Facts) removal(replaced []Installed) (steps []Decision) {
	uninstall := func(release Installed, replaced bool) {
		if Classify(release.Record, f.Spec, nil, f.Now) == Locked {
			steps = append(steps, await(release, replaced))
		}
		steps = append(steps, Decision{Step: Uninstall, Release: release, Replaced: replaced, Reason: "its add-on is removed", Deletes: release.Record.Holds()})
	}
	for _, old := range replaced {
		uninstall(old, true)
	}
	record := f.Current.Record
	heir, wanted := f.wantedByAnother(f.Current)
	switch {
	case record == nil || (record.Uninstalled() && len(record.Holds()) == 0 && (f.Spec.Uninstall.KeepHistory || !f.Current.Own)):
		steps = append(steps, Decision{Step: NoAction, Release: f.Current, Reason: stateReasons[Absent]})
	case wanted:
		steps = append(steps, Decision{Step: Leave, Release: f.Current, Heir: heir, Reason: fmt.Sprintf("its release is now managed by %s", heir)})
	case !f.Current.Own:
		steps = append(steps, Decision{Step: Leave, Release: f.Current, Reason: fmt.Sprintf("%s stays, since this add-on neither installed nor adopted it", f.Spec.Ref())})
	default:
		uninstall(f.Current, false)
	}
	return steps
}
