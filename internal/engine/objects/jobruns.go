package objects

import (
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/changeset"
	"github.com/keelson-dev/keelson/internal/engine/reconcile"
	"github.com/keelson-dev/keelson/internal/health"
	"github.com/keelson-dev/keelson/internal/object"
)

// recordsRuns reports whether the member is a Job whose runs the add-on records. A staged one is Keelson's own,
// and whoever made it says when it runs again.
func (m *member) recordsRuns() bool {
	return m.Ref.GroupKind() == object.Job && m.stage() == 0 && m.change.Policy.Ownership == addon.Owned && !m.change.Policy.Ignore
}

// observeAbsentJob goes by the recorded run for whether a Job that does not exist has had its manifest.
func (x *executor) observeAbsentJob(m *member) {
	if !m.recordsRuns() || m.Live != nil || m.err != nil {
		return
	}
	x.rc.ObserveJob(m.desired, health.JobFacts{Written: m.written && !x.rc.HasJobRun(m.Ref), Predates: true})
	run, due := x.rc.JobRun(m.desired)
	m.written = run != health.JobRun{} && !due
}

// forgetDroppedJobs passes over the auxiliary objects of a release, whose runs are those of the release's own Jobs.
func (x *executor) forgetDroppedJobs() {
	if x.rc.BuildErr == nil && !x.rc.IsAuxiliary() {
		x.rc.KeepJobRuns(x.claims)
	}
}

// inspectJob stores a Job's run before anything may depend on it, and deletes a failed Job that is to run again.
// It decides the health of a Job that has expired or is to run again.
func (x *executor) inspectJob(m *member) (result health.Result, decides bool) {
	rc := x.rc
	if m.answer != nil {
		rc.ObserveJob(m.desired, health.JobFacts{Live: m.answer, Written: true, Started: m.change.Action == changeset.Create})
		m.answer = nil
	}
	if !m.recordsRuns() || m.due || m.err != nil {
		return health.Result{}, false
	}
	rc.ObserveJob(m.desired, health.JobFacts{Live: m.Live, Written: true})
	m.err = rc.Attempt(&m.backoff, func() error {
		return reconcile.First(rc.StoreJobRuns, func() error { return rc.DeleteJobToRetry(x.set.Owner, m.desired, m.Live) })
	})
	if m.err != nil {
		return health.Result{}, false
	}
	return rc.RecordedHealth(m.desired, m.Live)
}
