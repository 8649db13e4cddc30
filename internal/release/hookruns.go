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

// HookRuns returns when the hooks of this revision and of other programs' earlier ones ran, unless an action has marked what they wrote.
func (r *Record) HookRuns() []apply.HookRun {
	if r == nil || r.Note.HooksMarked {
		return nil
	}
	return slices.Concat(r.earlierHookRuns, byServerClock(r.hookRuns, r.LastDeployed, r.Created))
}

// readEarlierHookRuns goes through the revisions that other programs made before the newest, if that has a hook with a program.
func readEarlierHookRuns(store *store, newest *releasev1.Release, history []*object.Object) (runs []apply.HookRun) {
	note, _ := readNote(history[0].Annotations) // assemble reports a damaged one.
	if note.HooksMarked || !slices.ContainsFunc(newest.Hooks, func(hook *releasev1.Hook) bool {
		return runsProgram(hook) && !slices.Equal(hook.Events, []releasev1.HookEvent{releasev1.HookTest})
	}) {
		return nil
	}
	for _, record := range slices.Backward(history[1:]) {
		if record.Annotations[annotationNote] != "" {
			continue
		}
		if stored, err := store.load(record.Name); err == nil { // Helm may have trimmed it.
			runs = append(runs, byServerClock(hookRunsOf(stored.Hooks), stored.Info.LastDeployed, record.CreationTimestamp.Time)...)
		}
	}
	return runs
}

// markEarlierHookWrites comes before an upgrade, which would take what unmarked hooks wrote for a person's edits.
func (s *session) markEarlierHookWrites() error {
	if runs := s.Record.HookRuns(); s.Step == Upgrade && len(runs) > 0 {
		return s.markWrites(runs, s.Record.Objects)
	}
	return nil
}

func (s *session) markWrites(runs []apply.HookRun, objects []*object.Object) error {
	applier, apis := s.applier, s.Cluster.APIs()
	applier.Owner.HookRuns = runs
	return inParallel(objects, func(o *object.Object) error {
		if !apis.Serves(o.GroupVersionKind()) {
			return nil
		}
		return applier.MarkHookWrites(s.ctx, applier.Owner.WithMetadata(o))
	})
}

var postHooks = map[Step]releasev1.HookEvent{Upgrade: releasev1.HookPostUpgrade, Rollback: releasev1.HookPostRollback}

// markHookWrites records on the objects of a revision that has just succeeded what its hooks have changed. If that
// fails, the record's times remain to tell.
func (s *session) markHookWrites(revision *releasev1.Release) {
	runs := byServerClock(hookRunsOf(revision.Hooks), revision.Info.LastDeployed, s.storedAt)
	if len(runs) == 0 {
		s.note.HooksMarked = s.Step == Upgrade
		return
	}
	event, known := postHooks[s.Step]
	if !known {
		event = releasev1.HookPostInstall
	}
	if slices.ContainsFunc(revision.Hooks, func(hook *releasev1.Hook) bool { return runsProgram(hook) && slices.Contains(hook.Events, event) }) {
		runs[len(runs)-1].Completed = time.Time{}
	}
	s.note.HooksMarked = s.markWrites(runs, s.contents.Objects) == nil
}
