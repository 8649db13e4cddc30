package release

import (
	"slices"
	"time"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"

	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/object"
)

// hookRunsOf returns when the hooks that run a program did so, in order, by the clock of whoever ran Helm.
func hookRunsOf(hooks []*releasev1.Hook) (runs []apply.HookRun) {
	for _, hook := range hooks {
		if run := hook.LastRun; runsProgram(hook) && !run.CompletedAt.IsZero() {
			runs = append(runs, apply.HookRun{Started: run.StartedAt, Completed: run.CompletedAt})
		}
	}
	slices.SortFunc(runs, func(a, b apply.HookRun) int { return a.Started.Compare(b.Started) })
	return runs
}

func runsProgram(hook *releasev1.Hook) bool { return hook.Kind == "Job" || hook.Kind == "Pod" }

// byServerClock returns the runs of a revision that Helm began at one time and the server stored at another. That
// was after it began and before its first hook, so the clocks differ at least by as much as it seems not to be.
// A rollback copies the runs of an earlier revision, which are left out.
func byServerClock(runs []apply.HookRun, began, stored time.Time) []apply.HookRun {
	runs = slices.DeleteFunc(slices.Clone(runs), func(run apply.HookRun) bool { return run.Started.Before(began) })
	if len(runs) == 0 {
		return nil
	}
	ahead := max(stored.Sub(runs[0].Started), 0)
	behind := max(began.Sub(stored.Add(time.Second)), 0) // The server cuts its time to the second.
	for i, run := range runs {
		runs[i] = apply.HookRun{Started: run.Started.Add(ahead - behind), Completed: run.Completed.Add(ahead - behind)}
	}
	return runs
}

// HookRuns returns when the revision's hooks ran, unless the action that ran them has marked what they wrote.
func (r *Record) HookRuns() []apply.HookRun {
	if r == nil || r.Note.HooksMarked {
		return nil
	}
	return byServerClock(r.hookRuns, r.LastDeployed, r.Created)
}

var postHooks = map[Step]releasev1.HookEvent{Upgrade: releasev1.HookPostUpgrade, Rollback: releasev1.HookPostRollback}

// markHookWrites records on the objects of a revision that has just succeeded what its hooks have changed. If that
// fails, the record's times remain to tell.
func (s *session) markHookWrites(revision *releasev1.Release) {
	runs := byServerClock(hookRunsOf(revision.Hooks), revision.Info.LastDeployed, s.storedAt)
	if len(runs) == 0 {
		return
	}
	event, known := postHooks[s.Step]
	if !known {
		event = releasev1.HookPostInstall
	}
	if slices.ContainsFunc(revision.Hooks, func(hook *releasev1.Hook) bool { return runsProgram(hook) && slices.Contains(hook.Events, event) }) {
		runs[len(runs)-1].Completed = time.Time{}
	}
	applier := s.applier
	applier.Owner.HookRuns = runs
	err := inParallel(s.contents.Objects, func(o *object.Object) error {
		return applier.MarkHookWrites(s.ctx, applier.Owner.WithMetadata(o))
	})
	s.note.HooksMarked = err == nil
}
