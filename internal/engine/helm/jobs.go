package helm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/changeset"
	"github.com/keelson-dev/keelson/internal/engine/reconcile"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/health"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
)

// annotationRequest on a Job says which request it serves. An observer goes by that, since it
// does not know the settings that shape the rest of the Job.
const annotationRequest = "keelson.dev/request"

// inJobMode reports whether the release is, or until now was, in the hands of a Job.
func (x *executor) inJobMode() bool {
	rc, jobs := x.rc, x.content.Jobs
	return jobs != nil && !rc.Unit.ServedElsewhere() && rc.Stored != nil && (x.hasJobs() || (jobs.Wanted && !rc.Observing && !rc.Deleting()))
}

// hasJobs reports whether objects of the release's Jobs may exist.
func (x *executor) hasJobs() bool {
	return x.content.Jobs != nil && x.rc.Stored != nil && x.rc.Stored.Annotations[addon.AnnotationJobMode] != ""
}

// reconcileByJob is reconcileInProcess for a release that Jobs make.
func (x *executor) reconcileByJob(record *release.Record, leaving bool) error {
	rc := x.rc
	resources := x.content.Jobs.Install(nil, false)
	job, err := resources.Objects.Owner.GetCached(rc.Ctx, rc.Direct, resources.Job, "", false)
	if err != nil {
		return err
	}
	rc.Out.Release.Job = job
	retiring := !rc.Observing && !x.content.Jobs.Wanted
	forThisRelease := job != nil && x.content.Jobs.Installs(job)
	x.releases.Current.Own = x.releases.Current.Own || (forThisRelease && madeBy(job, record))
	current := rc.BuildErr == nil && forThisRelease && !job.Deleting() && job.Annotations[annotationRequest] == x.spec.CountFailures().Key
	answered := current && x.whyIncomplete(job, record) == nil

	// The preview only serves the order. A Job may reach a chart that this process cannot.
	var rendering *release.Rendering
	var unrendered error
	if answered {
		x.rendering = nil
	} else if rc.BuildErr == nil && !rc.Observing && !leaving && !retiring {
		rendering, unrendered = x.render(record)
		unrendered = renderError(rendering, unrendered)
	}
	x.declare(record, rendering, answered)

	if retiring {
		return x.retireJobs()
	}
	if err := x.refuseHostAccess(resources); fault.IsStall(err) && x.hasJobs() {
		return x.retireJobs() // A deleted add-on is then uninstalled by this process.
	} else if err != nil {
		return err
	}
	rc.Unit.Annotations = labels.Merge(rc.Unit.Annotations, labels.Set{addon.AnnotationJobMode: "job"})
	if err := x.ensureFinalizer(); err != nil {
		return err
	}
	switch {
	case rc.Deleting():
		return x.remove()
	case leaving:
		return fault.Waitf("is about to be removed")
	case rc.BuildErr != nil:
		return rc.BuildErr
	case rc.Inherited.Suspended:
		return x.suspend(record, answered)
	case len(rc.Unwritten) > 0:
		return rc.AwaitWrites()
	case rc.Observing && current:
		return x.followJob(job, record, nil)
	case rc.Observing && rc.UseRecordedTrouble():
		return nil
	case rc.Observing:
		return rc.AwaitOthers()
	}
	if !current {
		if err := x.prepareForJob(record, rendering); err != nil {
			return err
		}
	}
	resources = x.content.Jobs.Install(job, record.Protected(x.spec) || (!current && x.takesOver(record, rendering)))
	if job, err = x.runJob(resources, current && x.rerunDue(x.whyIncomplete(job, record))); err != nil {
		return err
	}
	return x.followJob(job, record, unrendered)
}

// madeBy reports whether a Job has installed a release or deployed a revision of it. Its image may leave no note.
func madeBy(job *object.Object, record *release.Record) bool {
	return !record.Uninstalled() && record.Note.Addon == "" && !record.Created.Before(job.CreationTimestamp.Time) &&
		(record.Deployed() || !record.EverDeployed)
}

// takesOver reports whether a Job may get objects that exist, which its failure must not delete.
func (x *executor) takesOver(record *release.Record, rendering *release.Rendering) bool {
	switch {
	case rendering == nil || rendering.Err != nil:
		return record.Uninstalled() && x.spec.Install.TakeOwnership
	case !record.Uninstalled(): // What has moved to it is in its inventory.
		return slices.ContainsFunc(rendering.Objects, func(o *object.Object) bool { return slices.Contains(record.Note.Leftovers, o.Ref()) })
	}
	return slices.ContainsFunc(rendering.Objects, func(o *object.Object) bool {
		live, err := x.rc.Target.Fetch(x.rc.Ctx, o.Ref(), "")
		return o.Name != "" && (live != nil || err != nil)
	})
}

// prepareForJob hands over what moves into the release, since the Job's image knows nothing of other add-ons.
func (x *executor) prepareForJob(record *release.Record, rendering *release.Rendering) error {
	rc, owner, facts := x.rc, x.spec.Owner(), x.facts(rendering)
	if next := release.Decide(facts)[0]; next.Step == release.Refuse {
		return refusal(next)
	}
	if rendering == nil || rendering.Err != nil {
		rendering = &release.Rendering{}
	}
	if err := rc.AwaitDeclarations(); err != nil {
		return err
	}
	if err := x.awaitPrerequisites(rendering); err != nil {
		return err
	}
	// The Job's image may have no guard.
	for _, o := range rendering.Objects {
		if !apply.UpdateMayLoseData(o.Ref()) {
			continue
		}
		if err := rc.Applier(owner).CheckUpdate(rc.Ctx, o.ToUnstructured()); err != nil {
			return err
		}
	}
	moves, err := x.acquire(changeset.Upgrade, record, rendering.Objects)
	if err != nil {
		return err
	}
	a := facts.Action(release.Decision{Step: release.HandOver, Release: x.releases.Current})
	if len(rendering.Objects) > 0 && (len(moves) > 0 || len(a.Replaced) > 0) {
		a.Moves = moves
		if err := x.complete(&a); err != nil {
			return err
		}
		rc.RetryWithConsent(&x.reclaiming)
		if err := rc.Attempt(&x.reclaiming, func() error { return x.actions.helm.Run(rc.Ctx, a).Err }); err != nil {
			return err
		}
	}
	// The Job's image may know nothing of Keelson's CRDs.
	return rendering.ReplacePlaceholders(rc.Ctx, rc.Applier(owner), x.spec.Install)
}

// runJob applies a Job that says which request it serves, and returns it.
func (x *executor) runJob(resources addon.JobResources, again bool) (*object.Object, error) {
	set, request := resources.Objects, x.spec.CountFailures().Key
	set.Revision = object.Digest(set.Revision, request)
	set.Load = func(ctx context.Context) ([]*object.Object, error) {
		objects, err := resources.Objects.Load(ctx)
		for i, o := range objects {
			if o.Ref() == resources.Job {
				u := o.ToUnstructured()
				u.SetAnnotations(labels.Merge(u.GetAnnotations(), labels.Set{annotationRequest: request}))
				objects[i] = object.FromUnstructured(u)
			}
		}
		return objects, err
	}
	job, created, err := x.jobs.RunJob(x.rc, set, resources.Job, again)
	if created {
		x.rc.Notify(false, resources.Begun.Reason, resources.Begun.Message)
	}
	return job, err
}

// refuseHostAccess returns an error for a tenant's Job whose pod would reach into its node. The server
// refuses such a pod only in namespaces that enforce Pod Security.
func (x *executor) refuseHostAccess(resources addon.JobResources) error {
	rc := x.rc
	if resources.HostAccess == "" || !rc.Engine.Lockdown.Enabled() || rc.Observing {
		return nil
	}
	err := rc.Target.Permit(rc.Ctx, "patch", object.NewRef(object.Node, "", ""))
	if !apierrors.IsForbidden(err) {
		return err
	}
	return fault.Stallf(
		"its Job would have access to its node (%s), which needs a service account that may patch Nodes; change bootstrap and the security contexts, or the account",
		resources.HostAccess)
}

// uninstallByJob asks the guard first, since the Job's image may have none.
func (x *executor) uninstallByJob(record *release.Record) error {
	rc := x.rc
	if namespace, err := rc.Namespace(rc.Ref.Namespace); err != nil {
		return err
	} else if namespace == nil || namespace.Deleting() {
		return x.retireJobs() // No Job can be created, so this process uninstalls.
	}
	pruner := rc.Pruner(rc.Ref, x.spec.Owner())
	pruner.DeletedWith = record.Holds()
	rc.RetryWithConsent(&x.backoff)
	resources := x.content.Jobs.Uninstall(rc.Registry.Consents(rc.Ref, rc.Ref))
	job, err := resources.Objects.Owner.GetCached(rc.Ctx, rc.Direct, resources.Job, "", false)
	if err == nil && job == nil {
		err = rc.Attempt(&x.backoff, func() error { return x.guardUninstall(pruner) })
	}
	if err != nil {
		return err
	}
	if job, err = x.runJob(resources, job != nil && x.rerunDue(x.whyIncomplete(job, record))); err != nil {
		return err
	}
	return x.followJob(job, record, nil)
}

// guardUninstall refuses to lose data, and hands over the objects that other add-ons want.
func (x *executor) guardUninstall(pruner apply.Pruner) error {
	if err := pruner.Check(x.rc.Ctx, pruner.DeletedWith); err != nil {
		return err
	}
	for _, ref := range pruner.DeletedWith {
		if heir, claimed := pruner.Claimant(ref); claimed {
			if err := apply.HandOver(x.rc.Ctx, x.rc.Target, ref, pruner.Owner, heir); err != nil {
				return err
			}
		}
	}
	return nil
}

// removeJobs deletes every Job of the add-on, and after those what they needed.
func (x *executor) removeJobs() error {
	return x.jobs.RemoveJobs(x.rc, x.content.Jobs.Uninstall(false).Objects)
}

// retireJobs removes what Jobs have left, and then hands the release to this process.
func (x *executor) retireJobs() error {
	rc := x.rc
	if rc.Inherited.Suspended && !rc.Deleting() {
		return x.suspend(nil, false)
	}
	if err := x.removeJobs(); err != nil {
		return err
	}
	return rc.PatchOwn(metav1.ObjectMeta{UID: rc.Stored.UID, Annotations: map[string]string{addon.AnnotationJobMode: ""}})
}

// errUnfinished is what whyIncomplete says of a Job that has not succeeded.
var errUnfinished = errors.New("the Job has not finished")

// whyIncomplete says why the release is not what a Job was to make of it, or returns nil.
func (x *executor) whyIncomplete(job *object.Object, record *release.Record) error {
	var typed batchv1.Job
	if err := job.Decode(&typed); err != nil || typed.Status.CompletionTime == nil {
		return errUnfinished
	}
	switch {
	case x.rc.Deleting():
		return errors.New("the release is still there")
	case record.Uninstalled():
		return errors.New("there is no release")
	case !record.Deployed():
		return fmt.Errorf("the release is %s", record.Status)
	case record.Note.Request == "" && record.Created.After(typed.Status.CompletionTime.Time):
		return errors.New("the release has been changed since")
	case !record.SuitsAPIs(x.rc.APIs):
		return errors.New("an API that the chart checks for has since been added or removed")
	}
	return nil
}

// rerunDue spaces out the Jobs that leave the release incomplete. The first delay also lets the watch of the
// release catch up with that of the Job.
func (x *executor) rerunDue(incomplete error) bool {
	switch {
	case incomplete == nil:
		x.reruns = reconcile.Backoff{}
	case errors.Is(incomplete, errUnfinished):
		x.reruns.Err = nil
	case x.reruns.Err == nil:
		x.rc.Fail(&x.reruns, fault.Stall(incomplete))
	case x.rc.InBackoff(&x.reruns) == nil:
		x.reruns.Err = nil
		return true
	}
	return false
}

// followJob tells where a Job stands, and looks after the release once the Job has made it.
func (x *executor) followJob(job *object.Object, record *release.Record, unrendered error) error {
	rc, out := x.rc, &x.rc.Out
	out.Release.Job = job
	incomplete := x.whyIncomplete(job, record)
	if incomplete == nil {
		return x.maintain(record)
	}
	out.State = addon.Applying
	if rc.Deleting() {
		out.State = addon.Removing
	}
	if !errors.Is(incomplete, errUnfinished) {
		out.Message = fmt.Sprintf("%s has finished, but %s; it will run again", job.Ref(), incomplete)
		if x.reruns.Failures > 1 {
			return fault.Stallf("%s", out.Message)
		}
		return nil
	}
	result := health.Compute(job)
	if result.Ready {
		result = health.Result{Message: job.Ref().String() + " is suspended"}
	}
	result = health.Explain(rc.Ctx, rc.Direct, job, result)
	out.Message, out.Cause, out.Log = result.Message, result.Cause, result.Log
	if !result.Failed && !result.PodFailure {
		return nil
	}
	if unrendered != nil {
		result.Message += ": " + unrendered.Error()
		result.Cause = cmp.Or(fault.CauseOf(unrendered), result.Cause)
	} else if !record.Uninstalled() && !record.Deployed() && !record.Pending() {
		result.Message += ": " + record.Description
		result.Cause = cmp.Or(record.Cause(), result.Cause)
	}
	if result.Failed {
		return fault.WithReason(addon.ReasonJobFailed, fault.Stallf("%w; to start a new Job, run: keelson retry %s", result.Err(), rc.Ref.Name))
	}
	return result.Err()
}
