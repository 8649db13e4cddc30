package plan

import (
	"cmp"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/changeset"
	"github.com/keelson-dev/keelson/internal/health"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
)

// jobRuns returns what the add-on has recorded, and the newest request to retry it.
func (a *entry) jobRuns() (runs health.JobRuns, retry string) {
	if a.stored == nil {
		return nil, ""
	}
	annotations := a.stored.Object.Annotations
	runs, _ = health.ReadJobRuns(annotations) // The add-on stalls on a record that cannot be read.
	return runs, annotations[keelsonv1.AnnotationRetry]
}

// hasRun reports whether a set's Job, which does not exist, is left so. Without a record, that takes a set
// which has been applied in full.
func (w *want) hasRun(listed bool) bool {
	if !w.desired.Expires() {
		return listed
	}
	runs, retry := w.by.jobRuns()
	run, recorded := runs[w.desired.Ref().Key()]
	if !recorded {
		return listed && w.by.isApplied()
	}
	return run.Manifest == health.JobDigest(w.desired) && !run.Due(retry)
}

func (a *entry) isApplied() bool {
	if a.stored == nil || a.stored.Unit.Objects() == nil {
		return false
	}
	stored, revision := a.stored.Unit.Objects(), ""
	if next := a.unit().Objects(); next != nil {
		revision = next.Revision
	}
	return stored.Applied == cmp.Or(revision, stored.Revision)
}

// skipsJob reports whether an upgrade leaves out a Job, because it has succeeded.
func (w *want) skipsJob(live *object.Object) bool {
	if w.writer != byAction || w.revision.kind != changeset.Upgrade || live != nil || !w.desired.Expires() {
		return false
	}
	runs, _ := w.by.jobRuns()
	if _, recorded := runs[w.desired.Ref().Key()]; recorded {
		return release.HasSucceeded(runs, w.desired)
	}
	record := w.revision.record
	return record.Deployed() && !record.Note.RecordsJobs && w.previous != nil && health.JobDigest(w.previous) == health.JobDigest(w.desired)
}
