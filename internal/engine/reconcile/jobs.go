package reconcile

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/health"
	"github.com/keelson-dev/keelson/internal/object"
)

// awaitedJobsKept bounds the runs of Jobs that an add-on only waits for, since nothing says when it stops waiting.
const awaitedJobsKept = 256

// jobRecord holds the runs of an add-on's Jobs. They run ahead of the stored ones until StoreJobRuns succeeds.
type jobRecord struct {
	uid          types.UID
	runs, stored health.JobRuns
}

// LoadJobRuns reads the runs from the add-on's object, unless some have yet to be stored there.
func (rc *Context) LoadJobRuns() (err error) {
	if rc.jobs.uid == rc.uid && !rc.Observing && !maps.Equal(rc.jobs.runs, rc.jobs.stored) {
		return nil
	}
	rc.jobs.uid = rc.uid
	rc.jobs.stored, err = health.ReadJobRuns(rc.storedAnnotations())
	rc.jobs.runs = maps.Clone(rc.jobs.stored)
	return err
}

// StoreJobRuns writes the runs if they have changed. It goes on when the engine stops, since nobody could find them out again.
func (rc *Context) StoreJobRuns() error {
	if rc.Observing || rc.Stored == nil || rc.Deleting() || rc.jobs.uid != rc.uid || maps.Equal(rc.jobs.runs, rc.jobs.stored) {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(rc.Ctx), statusTimeout)
	defer cancel()
	changes := metav1.ObjectMeta{UID: rc.Stored.UID, Annotations: map[string]string{health.AnnotationJobs: rc.jobs.runs.Annotation()}}
	if _, err := rc.Engine.Cluster.PatchMetadata(ctx, rc.Ref, changes); err != nil {
		return fmt.Errorf("record the runs of its Jobs: %w", err)
	}
	rc.jobs.stored = maps.Clone(rc.jobs.runs)
	return nil
}

func (rc *Context) storedAnnotations() map[string]string {
	if rc.Stored == nil {
		return nil
	}
	return rc.Stored.Annotations
}

// JobRuns returns a copy of the runs as they are known now.
func (rc *Context) JobRuns() health.JobRuns { return maps.Clone(rc.jobs.runs) }

// HasJobRun reports whether a run of a Job is known, from whichever manifest.
func (rc *Context) HasJobRun(job object.Ref) bool { return rc.jobs.runs[job.Key()] != health.JobRun{} }

// KeepJobRuns forgets the runs of the add-on's own Jobs, but for those among refs.
func (rc *Context) KeepJobRuns(refs []object.Ref) {
	maps.DeleteFunc(rc.jobs.runs, func(key string, run health.JobRun) bool {
		return run.Manifest != "" && !slices.ContainsFunc(refs, func(ref object.Ref) bool { return ref.GroupKind() == object.Job && ref.Key() == key })
	})
}

// ObserveJob brings the run of one of the add-on's Jobs up to date. The caller gives the facts Live, Written,
// Started and Predates.
func (rc *Context) ObserveJob(manifest *object.Object, facts health.JobFacts) {
	facts.Ref, facts.Manifest, facts.Expires = manifest.Ref(), health.JobDigest(manifest), manifest.Expires()
	if facts.Predates && facts.Live == nil && rc.Stored != nil {
		state, message := addon.RecordedState(rc.Stored)
		facts.Predates = state == addon.Ready || !strings.Contains(message, facts.Ref.String()+" ")
	}
	rc.observeJob(facts)
}

func (rc *Context) observeJob(facts health.JobFacts) {
	key, annotations := facts.Ref.Key(), rc.storedAnnotations()
	last := rc.jobs.runs[key]
	facts.Deleted, facts.Checks = rc.Live.Cluster().DeletedJob(last.UID), rc.Unit.Health
	facts.Retry, facts.Handled = annotations[keelsonv1.AnnotationRetry], annotations[addon.AnnotationRetried]
	facts.Accepted = rc.annotation(health.AnnotationJobSucceeded)
	run := facts.Next(last)
	if run == (health.JobRun{}) {
		delete(rc.jobs.runs, key)
		return
	}
	if run.Failure != "" && run.Failure != last.Failure {
		run.Failure = rc.OneLine(run.Failure)
	}
	rc.jobs.runs[key] = run
}

// JobRun returns the last run of a manifest, and whether `keelson retry` has asked for another. It returns
// the zero run for a manifest that is not known to have run, and for any that is no Job's.
func (rc *Context) JobRun(manifest *object.Object) (run health.JobRun, due bool) {
	ref := manifest.Ref()
	if ref.GroupKind() != object.Job {
		return health.JobRun{}, false
	}
	run = rc.jobs.runs[ref.Key()]
	if run.Manifest != health.JobDigest(manifest) {
		return health.JobRun{}, false
	}
	return run, rc.jobIsDue(run)
}

func (rc *Context) jobIsDue(run health.JobRun) bool {
	return run.Due(rc.storedAnnotations()[keelsonv1.AnnotationRetry])
}

// RecordedHealth returns the health of one of the add-on's objects where its recorded run decides that: for a
// Job that has expired, or that is to run again. live may be nil.
func (rc *Context) RecordedHealth(manifest, live *object.Object) (result health.Result, decides bool) {
	run, due := rc.JobRun(manifest)
	if run == (health.JobRun{}) || (!due && (!manifest.Expires() || (live != nil && !live.Deleting()))) {
		return health.Result{}, false
	}
	return rc.healthOfOwnRun(manifest.Ref(), run), true
}

func (rc *Context) healthOfOwnRun(job object.Ref, run health.JobRun) health.Result {
	result := healthOfRun(job, run, rc.Ref, rc.jobIsDue(run))
	result.Unconfirmed = rc.Observing && run.Result == health.JobUnknown && rc.jobs.stored[job.Key()] != run
	return result
}

// healthOfRun adds the next step to the health of a Job that an add-on applies.
func healthOfRun(job object.Ref, run health.JobRun, owner object.Ref, due bool) health.Result {
	if due {
		return health.Result{Message: job.String() + " is about to run again"}
	}
	result := run.Health(job)
	if result.Failed {
		result.Message += "; to run it again: keelson retry " + owner.Name
	}
	if run.Result == health.JobUnknown {
		result.Message += fmt.Sprintf("; if it succeeded, put the annotation %s=%s on %s", health.AnnotationJobSucceeded, run.Token(job), owner)
	}
	return result
}

// DeleteJobToRetry deletes the failed Job of a manifest that is to run again. live may be nil.
func (rc *Context) DeleteJobToRetry(owner apply.Owner, manifest, live *object.Object) error {
	run, due := rc.JobRun(manifest)
	if !due || !rc.Writing() || live == nil || live.UID != run.UID || live.Deleting() {
		return nil
	}
	owner.SkipPrune = nil
	deleted, err := rc.Pruner(rc.Ref, owner).DeleteToRecreate(rc.Ctx, live.Ref())
	if err != nil {
		return fmt.Errorf("delete %s to run it again: %w", live.Ref(), err)
	}
	if deleted == nil && (!owner.Owns(live) || owner.Keeps(live)) {
		return fault.Stallf("%s has failed, but is protected from pruning or belongs to another add-on; delete it yourself to run it again", live.Ref())
	}
	return nil
}

// Awaited reads an object that the add-on waits for by name, and judges it. It is missing if it does not
// exist, and is no Job that is known to have run.
func (rc *Context) Awaited(ref object.Ref, checks *health.Expressions) (live *object.Object, result health.Result, err error) {
	missing := health.Missing(ref)
	missing.Cause = fault.Missing(ref)
	if live, err = rc.Live.Get(rc.Ctx, ref); err != nil {
		return nil, missing, err
	}
	if ref.GroupKind() == object.Job && (live == nil || live.Expires()) {
		recorded, known, err := rc.awaitedJob(ref, live)
		if err != nil || (known && (live == nil || live.Deleting())) {
			return live, recorded, err
		}
	}
	if live == nil {
		return nil, missing, nil
	}
	result, err = checks.Judge(rc.Ctx, rc.Live, live)
	return live, result, err
}

// awaitedJob goes by the record of the add-on that applies the Job. If there is none, this add-on records what it sees.
func (rc *Context) awaitedJob(ref object.Ref, live *object.Object) (result health.Result, known bool, err error) {
	last, recorded := rc.jobs.runs[ref.Key()]
	if last.Manifest != "" {
		return rc.healthOfOwnRun(ref, last), true, nil
	}
	if peer, wanted := rc.Registry.WantedBy(ref); wanted {
		return rc.jobOfPeer(ref, peer)
	}
	if !recorded && live == nil {
		return health.Result{}, false, nil
	} else if !recorded {
		rc.makeRoomForAwaitedJob()
	}
	rc.observeJob(health.JobFacts{Ref: ref, Expires: true, Live: live})
	return rc.jobs.runs[ref.Key()].Health(ref), true, nil
}

// makeRoomForAwaitedJob forgets, at the limit, the run of one Job that the add-on only waits for. That Job
// then counts as missing, and never as a success.
func (rc *Context) makeRoomForAwaitedJob() {
	var awaited []string
	for key, run := range rc.jobs.runs {
		if run.Manifest == "" {
			awaited = append(awaited, key)
		}
	}
	if len(awaited) >= awaitedJobsKept {
		delete(rc.jobs.runs, slices.Min(awaited))
	}
}

func (rc *Context) jobOfPeer(job, peer object.Ref) (result health.Result, known bool, err error) {
	status := rc.Registry.Status(peer)
	stored, err := rc.Direct.Get(rc.Ctx, peer)
	if stored == nil || status.State == addon.Checking {
		return health.Result{}, false, err
	}
	runs, _ := health.ReadJobRuns(stored.Annotations) // The peer reports a record that cannot be read.
	switch run, recorded := runs[job.Key()]; {
	case !recorded:
		return health.Result{Ready: true}, status.Ready, nil
	case run.Result == health.JobSucceeded && !status.Applied: // The next revision may have another Job.
		return health.Result{Message: fmt.Sprintf("%s belongs to %s, which is not applied", job, peer)}, true, nil
	default:
		return healthOfRun(job, run, peer, run.Due(stored.Annotations[keelsonv1.AnnotationRetry])), true, nil
	}
}
