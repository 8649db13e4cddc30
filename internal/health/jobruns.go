package health

import (
	"encoding/json"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-dev/keelson/internal/format"
	"github.com/keelson-dev/keelson/internal/object"
)

const (
	// AnnotationJobs holds an add-on's JobRuns.
	AnnotationJobs = "keelson.dev/jobs"
	// AnnotationJobSucceeded is a person's word that Jobs which ended unseen have succeeded. It lists their tokens.
	AnnotationJobSucceeded = "keelson.dev/job-succeeded"

	jobRunsFormat = 1
	// longestFailure bounds what is kept of a failure's message, since an object's annotations are bounded.
	longestFailure = 300
)

// JobResult is how a run of a Job ended.
type JobResult string

// JobUnknown is for a Job that is gone, and that no process saw finish.
const (
	JobRunning   JobResult = "running"
	JobSucceeded JobResult = "succeeded"
	JobFailed    JobResult = "failed"
	JobUnknown   JobResult = "unknown"
)

// JobRun is the last run of a Job, which outlasts the Job's TTL. The zero value means that none is known.
type JobRun struct {
	// Manifest is the JobDigest of what ran. It is empty for a Job that the add-on only waits for.
	Manifest string    `json:"manifest,omitempty"`
	UID      types.UID `json:"uid,omitempty"`
	Result   JobResult `json:"result"`
	Failure  string    `json:"failure,omitempty"`
	// Retry is the last request of `keelson retry` that does not apply to this run.
	Retry string `json:"retry,omitempty"`
}

// JobRuns holds runs by the Job's "namespace/name".
type JobRuns map[string]JobRun

type storedJobRuns struct {
	Format int     `json:"format"`
	Jobs   JobRuns `json:"jobs"`
}

// ReadJobRuns returns the runs in an add-on's annotations. The map is never nil.
func ReadJobRuns(annotations map[string]string) (JobRuns, error) {
	var stored storedJobRuns
	var err error
	if text := annotations[AnnotationJobs]; text != "" {
		record := format.Record{Name: "annotation " + AnnotationJobs, Version: jobRunsFormat, Repair: "check how the add-on's Jobs ended, and remove the annotation"}
		err = record.Decode([]byte(text), &stored)
	}
	if err != nil || stored.Jobs == nil {
		return JobRuns{}, err
	}
	return stored.Jobs, nil
}

// Annotation returns the value of AnnotationJobs, which is "" for no runs.
func (r JobRuns) Annotation() string {
	if len(r) == 0 {
		return ""
	}
	text, _ := json.Marshal(storedJobRuns{jobRunsFormat, r}) // It holds only strings.
	return string(text)
}

// JobDigest identifies a Job's manifest.
func JobDigest(manifest *object.Object) string {
	return strings.TrimPrefix(object.Digest(manifest), "sha256:")[:16]
}

// Token names the run in AnnotationJobSucceeded.
func (r JobRun) Token(job object.Ref) string { return job.Name + "@" + r.Manifest }

// Due reports whether a request of `keelson retry` asks for another run.
func (r JobRun) Due(retry string) bool {
	return (r.Result == JobFailed || r.Result == JobUnknown) && r.Retry != retry
}

// Health is that of a Job which is gone. It gives no next step.
func (r JobRun) Health(job object.Ref) Result {
	switch r.Result {
	case JobSucceeded:
		return ready
	case JobFailed:
		return failed(unready(job, "%s", r.Failure))
	case JobUnknown:
		return failed(unready(job, "was deleted before its result was recorded"))
	}
	return unready(job, "has not finished")
}

// JobFacts are what has been observed of one Job.
type JobFacts struct {
	Ref object.Ref
	// Manifest is the JobDigest of what the add-on wants, and Expires says that this has a TTL.
	Manifest string
	Expires  bool
	// Live is nil if the Job does not exist. Deleted is then the last state of the recorded run, if a watch had it.
	Live, Deleted *object.Object
	// Written says that the manifest has been applied, and Started that this has just created the live Job.
	Written, Started bool
	// Predates says that it was applied by a program that records no runs, and that no status tells of trouble with it.
	Predates bool
	// Retry is the newest request of `keelson retry`, and Handled the last one that a status has answered.
	Retry, Handled string
	// Accepted is the value of AnnotationJobSucceeded.
	Accepted string
	Checks   *Expressions
}

// Next returns what is known of the Job's last run, given what was known before. A Job without a TTL
// needs a record only to tell whether a retry came before or after its run.
func (f JobFacts) Next(last JobRun) JobRun {
	run, known, seen := last, last != JobRun{}, f.Live
	switch {
	case f.Live != nil && f.Live.UID != last.UID:
		run = JobRun{Manifest: f.Manifest, UID: f.Live.UID, Result: JobRunning, Retry: f.Handled}
		if f.Started || known {
			run.Retry = f.Retry
		}
	case f.Live != nil && f.Written:
		run.Manifest = f.Manifest
	case f.Live != nil:
	case known && (last.Manifest == f.Manifest || !f.Written):
		seen = f.Deleted
	case !f.Written || !f.Expires:
		return JobRun{}
	case f.Predates && !known:
		return JobRun{Manifest: f.Manifest, Result: JobSucceeded}
	default:
		run = JobRun{Manifest: f.Manifest, Result: JobUnknown, Retry: f.Handled}
	}
	run = f.conclude(run, seen)
	if !known && !f.Expires && run.Result != JobFailed && f.Retry == f.Handled {
		return JobRun{}
	}
	return run
}

// conclude gives a run the result that the Job shows. seen is nil if there is nothing to go by.
func (f JobFacts) conclude(run JobRun, seen *object.Object) JobRun {
	switch result, finished := f.Checks.ComputeFinished(seen); {
	case finished && result.Ready:
		run.Result, run.Failure = JobSucceeded, ""
	case finished:
		failure := strings.TrimPrefix(result.Message, f.Ref.String()+" ")
		run.Result, run.Failure = JobFailed, strings.ToValidUTF8(failure[:min(len(failure), longestFailure)], "")
	case f.Live != nil:
		run.Result, run.Retry = JobRunning, f.Retry
	case run.Result == JobRunning:
		run.Result = JobUnknown
	}
	if run.Result == JobUnknown && slices.Contains(strings.Split(f.Accepted, ","), run.Token(f.Ref)) {
		run.Result = JobSucceeded
	}
	return run
}

// ComputeFinished returns the health of a Job that has finished, even if it is being deleted. job may be nil.
func (e *Expressions) ComputeFinished(job *object.Object) (result Result, finished bool) {
	if job == nil {
		return Result{}, false
	}
	u := job.ToUnstructured()
	if condition(u, "Complete").Status != "True" && condition(u, "Failed").Status != "True" {
		return Result{}, false
	}
	u.SetDeletionTimestamp(nil)
	return e.Compute(object.FromUnstructured(u)), true
}
