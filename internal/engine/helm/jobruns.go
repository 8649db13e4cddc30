package helm

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/health"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
)

// writtenJob is a Job of a release that an action has written.
type writtenJob struct {
	manifest *object.Object
	// answer is the server's. It is nil once its run has been recorded.
	answer *object.Object
}

func (a *action) addJob(manifest, answer *object.Object) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.jobs = append(a.jobs, writtenJob{manifest, answer})
}

// takeJobs returns the Jobs that have been written so far, each with its answer only the first time.
func (a *action) takeJobs() []writtenJob {
	a.mu.Lock()
	defer a.mu.Unlock()
	jobs := slices.Clone(a.jobs)
	for i := range a.jobs {
		a.jobs[i].answer = nil
	}
	return jobs
}

// observeJobsOf records the runs that an action has started, while it goes on and when it has ended.
func (x *executor) observeJobsOf(a *action) {
	for _, job := range a.takeJobs() {
		if job.answer != nil {
			x.rc.ObserveJob(job.manifest, health.JobFacts{Live: job.answer, Written: true, Started: true})
		}
		x.observeJob(job.manifest, health.JobFacts{Written: true})
	}
}

// observeJob passes over a Job that cannot be read, which inspect reports. Until the manifest is known to be
// written, a live Job that is unlike it may be an earlier revision's.
func (x *executor) observeJob(manifest *object.Object, facts health.JobFacts) {
	rc := x.rc
	live, err := x.spec.Owner().GetCached(rc.Ctx, rc.Live, manifest.Ref(), "", true)
	if err == nil && (live == nil || facts.Written || !apply.Differs(manifest.ToUnstructured(), live)) {
		facts.Live = live
		rc.ObserveJob(manifest, facts)
	}
}

// observeJobs brings the runs of the release's Jobs up to date, whatever state it is in.
func (x *executor) observeJobs(record *release.Record) {
	if record.Uninstalled() {
		return
	}
	facts := health.JobFacts{Written: record.Deployed(), Predates: !record.Note.RecordsJobs}
	for _, manifest := range jobsOf(record) {
		x.observeJob(manifest, facts)
	}
	if record.Deployed() {
		x.rc.KeepJobRuns(object.Refs(jobsOf(record)))
	}
}

func jobsOf(record *release.Record) (jobs []*object.Object) {
	if record.Uninstalled() {
		return nil
	}
	for _, o := range record.Objects {
		if o.Ref().GroupKind() == object.Job && o.Name != "" {
			jobs = append(jobs, o)
		}
	}
	return jobs
}

// clearFailedJobs deletes the Jobs that are to run again, so that the next revision creates them.
func (x *executor) clearFailedJobs(record *release.Record) error {
	rc, owner := x.rc, x.spec.Owner()
	for _, manifest := range jobsOf(record) {
		if _, due := rc.JobRun(manifest); !due {
			continue
		}
		live, err := owner.GetCached(rc.Ctx, rc.Live, manifest.Ref(), "", true)
		if err := cmp.Or(err, rc.DeleteJobToRetry(owner, manifest, live)); err != nil {
			return err
		}
	}
	return rc.StoreJobRuns()
}

// inspectJob is for an object of a deployed release, and decides if that is a Job which has expired or is to run
// again. It deletes the failed Job, and once that is gone creates the next.
func (x *executor) inspectJob(owner apply.Owner, manifest, live *object.Object) (result health.Result, decides bool, err error) {
	rc := x.rc
	if manifest.Ref().GroupKind() != object.Job {
		return health.Result{}, false, nil
	}
	rc.ObserveJob(manifest, health.JobFacts{Live: live, Written: true, Predates: !x.record.Note.RecordsJobs}) // It may have changed since observeJobs.
	result, decides = rc.RecordedHealth(manifest, live)
	if _, due := rc.JobRun(manifest); !due || !rc.Writing() {
		return result, decides, nil
	}
	if live != nil {
		return result, true, rc.DeleteJobToRetry(owner, manifest, live)
	}
	written, err := rc.Applier(owner).Repair(rc.Ctx, owner.WithMetadata(manifest), nil, apply.Options{})
	if err != nil {
		return result, true, fmt.Errorf("run %s again: %w", manifest.Ref(), rc.NameWebhook(err))
	}
	rc.ObserveJob(manifest, health.JobFacts{Live: object.FromUnstructured(written.Object), Written: true, Started: true})
	rc.Wake()
	return result, true, nil
}
