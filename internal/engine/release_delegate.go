package engine

import (
	"errors"
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/health"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
)

const (
	// annotationRequest on a Job says which request it serves. An observer goes by that, since it
	// does not know the settings that shape the rest of the Job.
	annotationRequest = "keelson.dev/request"
)

// delegated reports whether the release is, or until now was, in the hands of a Job.
func (p *pass) delegated() bool {
	d := p.unit.Delegate
	return d != nil && p.unit.ServedBy == "" && p.stored != nil && (p.hasJobs() || (d.Wanted && !p.observing && !p.deleting()))
}

// syncDelegated is syncRelease for a release that Jobs make.
func (p *pass) syncDelegated(record *release.Record, leaving bool) error {
	errand := p.unit.Delegate.Install(nil, false)
	job, err := errand.Objects.Owner.GetCached(p.ctx, p.direct, errand.Job, "", false)
	if err != nil {
		return err
	}
	p.out.Release.Job = job
	retiring := !p.observing && !p.unit.Delegate.Wanted
	current := p.unbuilt == nil && job != nil && !job.Deleting() && job.Annotations[annotationRequest] == p.unit.Release.CountFailures().Key
	answered := current && p.shortfall(job, record) == nil

	// The preview only serves the order. A Job may reach a chart that this process cannot.
	var rendering *release.Rendering
	var unrendered error
	if answered {
		p.release.rendering = nil
	} else if p.unbuilt == nil && !p.observing && !leaving && !retiring {
		if rendering, unrendered = p.render(record); rendering != nil {
			unrendered = rendering.Err
		}
	}
	p.declareRelease(record, rendering, answered)

	if retiring {
		return p.retireJobs()
	}
	if err := p.refuseHostAccess(errand); fault.IsStall(err) && p.hasJobs() {
		return p.retireJobs() // A deleted add-on is then uninstalled by this process.
	} else if err != nil {
		return err
	}
	p.unit.Annotations = labels.Merge(p.unit.Annotations, labels.Set{addon.AnnotationDelegated: "job"})
	if err := p.claim(); err != nil {
		return err
	}
	switch {
	case p.deleting():
		return p.removeRelease(record)
	case leaving:
		return fault.Waitf("is about to be removed")
	case p.unbuilt != nil:
		return p.unbuilt
	case p.inherited.suspended:
		return p.suspend(record, answered)
	case len(p.unwritten) > 0:
		return p.awaitWrites()
	case p.observing && current:
		return p.followJob(job, record, nil)
	case p.observing && p.recorded():
		return nil
	case p.observing:
		return p.awaitOthers()
	}
	if !current {
		if err := p.clearWayForJob(record, rendering); err != nil {
			return err
		}
	}
	errand = p.unit.Delegate.Install(job, record.Protected(p.unit.Release) || (job == nil && p.takesOver(record, rendering)))
	if job, err = p.runErrand(errand, current && p.rerunDue(p.shortfall(job, record))); err != nil {
		return err
	}
	return p.followJob(job, record, unrendered)
}

// takesOver reports whether a first install may get objects that exist, which its failure must not delete.
func (p *pass) takesOver(record *release.Record, rendering *release.Rendering) bool {
	switch spec := p.unit.Release; {
	case spec.AllowDataLoss || !record.Uninstalled():
		return false
	case rendering == nil || rendering.Err != nil:
		return spec.Install.TakeOwnership
	}
	return slices.ContainsFunc(rendering.Objects, func(o *object.Object) bool {
		live, err := p.target.Fetch(p.ctx, o.Ref(), "")
		return o.Name != "" && (live != nil || err != nil)
	})
}

func (p *pass) clearWayForJob(record *release.Record, rendering *release.Rendering) error {
	if rendering == nil || rendering.Err != nil {
		rendering = &release.Rendering{}
	}
	if err := p.awaitDeclarations(); err != nil {
		return err
	}
	if err := p.awaitPlace(rendering); err != nil {
		return err
	}
	if err := p.acquireRelease(release.Upgrade, record, rendering); err != nil {
		return err
	}
	spec := p.unit.Release // The Job's image may know nothing of Keelson's CRDs.
	return rendering.ReplacePlaceholders(p.ctx, apply.Applier{Cluster: p.target, Owner: spec.Owner()}, spec.Install)
}

// errUnfinished is the shortfall of a Job that has not succeeded.
var errUnfinished = errors.New("the Job has not finished")

// shortfall says why the release is not what a Job was to make of it, or returns nil.
func (p *pass) shortfall(job *object.Object, record *release.Record) error {
	var typed batchv1.Job
	if err := job.Decode(&typed); err != nil || typed.Status.CompletionTime == nil {
		return errUnfinished
	}
	switch {
	case p.deleting():
		return errors.New("the release is still there")
	case record == nil:
		return errors.New("there is no release")
	case !record.Deployed():
		return fmt.Errorf("the release is %s", record.Status)
	case record.Note.Request == "" && record.Created.After(typed.Status.CompletionTime.Time):
		return errors.New("the release has been changed since")
	case !record.SuitsAPIs(p.apis):
		return errors.New("an API that the chart asks about has come or gone since")
	}
	return nil
}

// rerunDue spaces out the Jobs that leave a shortfall. The first delay also lets the watch of the
// release catch up with that of the Job.
func (p *pass) rerunDue(shortfall error) bool {
	reruns := &p.release.reruns
	switch {
	case shortfall == nil:
		*reruns = backoff{}
	case errors.Is(shortfall, errUnfinished):
		reruns.err = nil
	case reruns.err == nil:
		reruns.fail(fault.Stall(shortfall))
		p.wakeAt(reruns.until)
	case p.heldBack(reruns) == nil:
		reruns.err = nil
		return true
	}
	return false
}

// followJob tells where a Job stands, and looks after the release once the Job has made it.
func (p *pass) followJob(job *object.Object, record *release.Record, unrendered error) error {
	p.out.Release.Job = job
	shortfall := p.shortfall(job, record)
	if shortfall == nil {
		return p.rest(record)
	}
	p.out.State = addon.Applying
	if p.deleting() {
		p.out.State = addon.Removing
	}
	if !errors.Is(shortfall, errUnfinished) {
		p.out.Message = fmt.Sprintf("%s has finished, but %s; it will run again", job.Ref(), shortfall)
		if p.release.reruns.failures > 1 {
			return fault.Stallf("%s", p.out.Message)
		}
		return nil
	}
	verdict := health.Compute(job)
	if verdict.Ready {
		verdict = health.Result{Message: job.Ref().String() + " is suspended"}
	}
	verdict = health.Explain(p.ctx, p.direct, job, verdict)
	p.out.Message, p.out.Log = verdict.Message, verdict.Log
	if !verdict.Failed && !verdict.PodFailure {
		return nil
	}
	if unrendered != nil {
		verdict.Message += ": " + unrendered.Error()
	} else if record != nil && !record.Deployed() && !record.Pending() {
		verdict.Message += ": " + record.Description
	}
	if verdict.Failed {
		return fault.WithReason(addon.ReasonJobFailed, fault.Stallf("%s; to start a new Job, run: keelson retry %s", verdict.Message, p.ref.Name))
	}
	return errors.New(verdict.Message)
}

// uninstallByJob asks the guard first, since the Job's image may have none.
func (p *pass) uninstallByJob(record *release.Record) error {
	if namespace, err := p.namespace(p.ref.Namespace); err != nil {
		return err
	} else if namespace == nil || namespace.Deleting() {
		return p.retireJobs() // No Job can be created, so this process uninstalls.
	}
	owner := p.unit.Release.Owner()
	pruner := p.pruner(owner)
	pruner.DeletedWith = record.Holds()
	if p.inherited.allowDataLoss {
		p.release.backoff = backoff{}
	}
	errand := p.unit.Delegate.Uninstall(p.inherited.allowDataLoss)
	job, err := errand.Objects.Owner.GetCached(p.ctx, p.direct, errand.Job, "", false)
	if err == nil && job == nil {
		err = p.attempt(&p.release.backoff, func() error { return p.spare(pruner) })
	}
	if err != nil {
		return err
	}
	if job, err = p.runErrand(errand, job != nil && p.rerunDue(p.shortfall(job, record))); err != nil {
		return err
	}
	return p.followJob(job, record, nil)
}

// spare refuses to lose data, and hands over the objects that other add-ons want.
func (p *pass) spare(pruner apply.Pruner) error {
	if err := pruner.Check(p.ctx, pruner.DeletedWith); err != nil {
		return err
	}
	for _, ref := range pruner.DeletedWith {
		if heir, claimed := pruner.Claimant(ref); claimed {
			if err := apply.HandOver(p.ctx, p.target, ref, pruner.Owner, heir); err != nil {
				return err
			}
		}
	}
	return nil
}

// retireJobs removes what Jobs have left, and then hands the release to this process.
func (p *pass) retireJobs() error {
	if p.inherited.suspended && !p.deleting() {
		return p.suspend(nil, false)
	}
	if err := p.clearErrands(); err != nil {
		return err
	}
	return p.patchOwn(metav1.ObjectMeta{UID: p.stored.UID, Annotations: map[string]string{addon.AnnotationDelegated: ""}})
}
