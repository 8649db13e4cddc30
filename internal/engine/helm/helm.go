// Package helm executes the changes of a Helm release, in this process or through Jobs.
package helm

import (
	"cmp"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/changeset"
	"github.com/keelson-dev/keelson/internal/engine/objects"
	"github.com/keelson-dev/keelson/internal/engine/reconcile"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/release"
)

// State is what an add-on keeps of its release between reconciles. All but a running action can be
// worked out again from the cluster.
type State struct {
	actions *Actions
	action  *action
	cache
}

type cache struct {
	reader release.Reader
	record *release.Record
	// rendering is kept only until the release answers the request.
	rendering    *release.Rendering
	renderedFrom string
	failures     release.FailureCount
	backoff      reconcile.Backoff
	finished     release.Step
	failure      string
	// pruning and reclaiming space out the failures to delete leftovers, and to take an object back.
	pruning, reclaiming reconcile.Backoff
	inspector           reconcile.Inspector
	// jobs holds the objects of Job mode, and reruns spaces out the Jobs that finish without making the release.
	jobs   objects.State
	reruns reconcile.Backoff
	// secrets are those of the revision and the request that secretsOf identifies.
	secrets   *release.Secrets
	secretsOf string
}

// NewState returns the state of a release that has not been read yet.
func NewState(actions *Actions) *State { return &State{actions: actions} }

// Reset forgets what was known of an object that has been replaced.
func (s *State) Reset() { s.cache = cache{} }

// ForgetFailures lets everything that failed be tried again at once.
func (s *State) ForgetFailures() {
	s.backoff, s.reclaiming = reconcile.Backoff{}, reconcile.Backoff{}
	s.jobs.ForgetFailures()
}

// executor is one reconcile of one release.
type executor struct {
	*State
	rc      *reconcile.Context
	content *addon.Release
	spec    *release.Spec
}

// Reconcile brings the unit's release one step closer to its spec.
func (s *State) Reconcile(rc *reconcile.Context) error {
	x := &executor{State: s, rc: rc, content: rc.Unit.Release(), spec: rc.Unit.Release().Spec}
	if rc.Confined() && !rc.Observing {
		if err := rc.Target.Permit(rc.Ctx, "list", reconcile.RecordsOf(x.spec.Identity)); err != nil {
			return x.denied(err)
		}
	}
	if running := x.superviseAction(); running {
		return nil
	}
	record, err := s.reader.Read(rc.Ctx, rc.Live, x.spec.Identity)
	if fault.IsWait(err) {
		return reconcile.ErrRequeue // The watch is a moment behind.
	} else if err != nil {
		return err
	}
	s.record, s.failures = record, x.spec.CountFailures(x.content.Failures, noteOf(record).Count, s.failures)
	rc.Out.Release = &addon.ReleaseOutcome{Record: record, Failures: s.failures, Finished: s.finished, Failure: s.failure}

	leaving := rc.Deleting() || rc.Registry.Inherited(rc.Ref).Deleting
	if x.inJobMode() {
		return x.reconcileByJob(record, leaving)
	}
	return x.reconcileInProcess(record, leaving)
}

// denied does not even look for a release where the account may not. An add-on that has no finalizer
// has installed nothing, and is not held up.
func (x *executor) denied(err error) error {
	rc := x.rc
	switch {
	case apierrors.IsForbidden(err) && x.hasJobs():
		return x.retireJobs() // They may be from before the account, and then have a binding of their own.
	case rc.Deleting() && !rc.HasFinalizer():
		return rc.ReleaseFinalizer()
	}
	// It is a wait, since a set may be about to write the account's bindings, or their namespace.
	rc.WakeAt(rc.Now.Add(reconcile.FirstStallRetry))
	return cmp.Or(rc.AwaitWrites(), fault.WithReason(addon.ReasonDenied, fault.Waitf("waits for its rights: %s", err.Error())))
}

func (x *executor) reconcileInProcess(record *release.Record, leaving bool) error {
	rc := x.rc
	answered := rc.BuildErr == nil && record.Answers(x.spec, rc.APIs) && (rc.Observing || leaving || x.keeps(record))
	var rendering *release.Rendering
	if answered {
		x.rendering = nil
	} else if rc.BuildErr == nil && !rc.Observing && !leaving {
		rendering, rc.BuildErr = x.render(record)
	}
	x.declare(record, rendering, answered)

	if err := rc.EnsureFinalizer(); err != nil {
		return err
	}
	switch {
	case rc.Deleting():
		return x.remove(record)
	case rc.Observing:
		return x.observe(record, answered)
	case leaving && rc.Inherited.Grace && answered && release.Classify(record, x.spec, nil, rc.Now) == release.Current:
		return x.maintain(record)
	case leaving:
		return fault.Waitf("is about to be removed")
	case rc.BuildErr != nil:
		x.keepRepairing(record)
		return rc.BuildErr
	case rc.Inherited.Suspended:
		return x.suspend(record, answered)
	}
	if err := rc.AwaitWrites(); err != nil {
		return err
	}
	return x.step(record, rendering)
}

// keeps reports whether a record can stay as it is. One that another add-on made, such as this one
// under an earlier name, has to be adopted, and one for the namespace that is being left has to go.
func (x *executor) keeps(record *release.Record) bool {
	maker := record.Note.Addon
	return (maker == "" || maker == x.rc.Ref.ID()) && (x.content.Replaces == nil || record.Namespace == x.spec.Namespace)
}

func noteOf(record *release.Record) release.Note {
	if record == nil {
		return release.Note{}
	}
	return record.Note
}

func (x *executor) step(record *release.Record, rendering *release.Rendering) (err error) {
	rc, spec := x.rc, x.spec
	if rendering != nil && rendering.Err != nil {
		if err := rc.AwaitOrder(); err != nil { // What the templates miss may be on its way.
			return err
		}
		x.keepRepairing(record)
		return fault.WithReason(cmp.Or(fault.Reason(rendering.Err), addon.ReasonRender), rendering.Err)
	}
	if done, err := x.removeReplaced(rendering); !done {
		return err
	}
	a := release.Action{Spec: spec, Record: record, Rendering: rendering}
	a.Step = release.Next(release.Classify(record, spec, rendering, time.Now()), record, spec, x.failures)
	rc.Out.Release.Step = a.Step
	switch a.Step {
	case release.Rest:
		x.backoff = reconcile.Backoff{}
		return x.maintain(record)
	case release.Await:
		rc.WakeAt(record.LockExpiry(spec))
		return fault.Waitf("waits for another program, which has the release %s; it is taken as interrupted at %s",
			record.Status, record.LockExpiry(spec).UTC().Format(time.RFC3339))
	case release.GiveUp:
		x.keepRepairing(record)
		// A rollback is complete once what the failed revision added is gone.
		if note := noteOf(record); record.Deployed() && note.RolledBack && len(note.Leftovers) > 0 {
			if err := x.pruneLeftovers(record); err != nil {
				rc.Out.Warnings = append(rc.Out.Warnings, err.Error())
			}
		}
		return x.gaveUp(record)
	case release.Adopt, release.Install, release.Upgrade, release.Reinstall:
		if a.Rendering == nil { // A revision that failed its tests is tried again.
			if a.Rendering, err = x.render(record); err != nil || a.Rendering.Err != nil {
				return renderError(a.Rendering, err)
			}
		}
		if err := x.prepare(&a); err != nil {
			return err
		}
	}
	return x.start(a)
}

func renderError(rendering *release.Rendering, err error) error {
	if err != nil {
		return err
	}
	return rendering.Err
}

// prepare waits for what must happen before a release is adopted, installed or upgraded, and tells the
// action which objects move into it.
func (x *executor) prepare(a *release.Action) (err error) {
	if err := x.rc.AwaitDeclarations(); err != nil {
		return err
	}
	if a.Step == release.Adopt {
		_, err = x.acquire(changeset.Install, a.Record, nil)
		return err
	}
	if err := x.awaitPrerequisites(a.Rendering); err != nil {
		return err
	}
	if err := x.rc.InBackoff(&x.backoff); err != nil {
		return x.actionError(err)
	}
	revision := changeset.Install
	if a.Step == release.Upgrade {
		revision = changeset.Upgrade
	}
	a.Moves, err = x.acquire(revision, a.Record, a.Rendering.Objects)
	return err
}

// awaitPrerequisites waits for the add-ons, namespaces and kinds that a release comes after.
func (x *executor) awaitPrerequisites(rendering *release.Rendering) error {
	rc, spec := x.rc, x.spec
	if err := rc.AwaitEdges(rc.Ref); err != nil {
		return err
	}
	for _, namespace := range []string{spec.Namespace, spec.Storage()} {
		if namespace != spec.Namespace || !spec.CreateNamespace {
			if err := rc.AwaitNamespace(namespace); err != nil {
				return err
			}
		}
	}
	return rc.AwaitPrerequisites(rendering.Objects, addon.Describe(spec).And(rendering.Ground()))
}

func (x *executor) gaveUp(record *release.Record) error {
	failure, cause := x.failure, fault.CauseOf(x.backoff.Err)
	if record != nil && (failure == "" || !record.Deployed()) {
		failure, cause = record.Description, cmp.Or(record.Cause(), cause)
	}
	err := fault.Stallf("%s; no further attempt is made until you run: keelson retry %s", cmp.Or(failure, "it failed"), x.rc.Ref.Name)
	return fault.WithReason(addon.ReasonGaveUp, fault.WithCause(cause, fault.WithLog(err, fault.Log(x.backoff.Err))))
}
