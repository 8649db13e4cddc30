// Package helm executes the changes of a Helm release, in this process or through Jobs.
package helm

import (
	"cmp"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/changeset"
	"github.com/keelson-dev/keelson/internal/engine/objects"
	"github.com/keelson-dev/keelson/internal/engine/reconcile"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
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
	// identity is that of the release that the rest is about.
	identity release.Identity
	reader   release.Reader
	record   *release.Record
	// rendering is kept only until the release answers the request.
	rendering    *release.Rendering
	renderedFrom string
	// lookupsStale asks for another preview, and lookedAgain says that one was asked for since the last action.
	lookupsStale, lookedAgain bool
	failures                  release.FailureCount
	backoff                   reconcile.Backoff
	finished                  release.Step
	failure                   string
	// pruning, reclaiming and replacing space out the failures to delete leftovers, to take an object
	// from another owner, and to uninstall a replaced release.
	pruning, reclaiming, replacing reconcile.Backoff
	inspector                      reconcile.Inspector
	// jobs holds the objects of Job mode, and reruns spaces out the Jobs that finish without making the release.
	jobs   objects.State
	reruns reconcile.Backoff
	// secrets are those of the revision and the request that secretsOf identifies.
	secrets   *release.Secrets
	secretsOf string
	// comparison is for a release that is left alone.
	comparison comparison
}

// NewState returns the state of a release that has not been read yet.
func NewState(actions *Actions) *State { return &State{actions: actions} }

// Reset forgets what was known of an object that has been replaced.
func (s *State) Reset() { s.cache = cache{} }

// ForgetFailures lets everything that failed be tried again at once.
func (s *State) ForgetFailures() {
	s.backoff, s.reclaiming, s.replacing = reconcile.Backoff{}, reconcile.Backoff{}, reconcile.Backoff{}
	s.jobs.ForgetFailures()
}

// executor is one reconcile of one release.
type executor struct {
	*State
	rc      *reconcile.Context
	content *addon.Release
	spec    *release.Spec
	// releases are the add-on's, as this reconcile found them.
	releases release.Releases
	// unhealthy is the object that the release's health is told by, if one is not ready.
	unhealthy object.Ref
}

// Reconcile brings the unit's release one step closer to its spec.
func (s *State) Reconcile(rc *reconcile.Context) error {
	x := &executor{State: s, rc: rc, content: rc.Unit.Release(), spec: rc.Unit.Release().Spec}
	if rc.Confined() && !rc.Observing {
		if err := rc.Target.Permit(rc.Ctx, "list", reconcile.RecordsOf(x.spec.Identity)); err != nil {
			return x.denied(err)
		}
	}
	if err := x.readRollback(); err != nil {
		return err
	}
	if running := x.superviseAction(); running {
		return nil
	}
	if err := x.read(); fault.IsWait(err) {
		return reconcile.ErrRequeue // The watch is a moment behind.
	} else if err != nil {
		return err
	}
	record := s.record
	x.observeJobs(record)
	rc.Out.Release = &addon.ReleaseOutcome{Record: record, Installed: x.releases.Current, Failures: s.failures, Finished: s.finished, Failure: s.failure}

	leaving := rc.Deleting() || rc.Registry.Inherited(rc.Ref).Deleting
	switch {
	case x.spec.RollbackTo > 0:
		return x.reconcileRollback(record, leaving)
	case x.inJobMode():
		return x.reconcileByJob(record, leaving)
	}
	return x.reconcileInProcess(record, leaving)
}

func (x *executor) read() (err error) {
	rc := x.rc
	var annotations map[string]string
	if rc.Stored != nil {
		annotations = rc.Stored.Annotations
	}
	if x.releases, err = x.reader.Find(rc.Ctx, rc.Live, rc.Ref, annotations, x.spec); err != nil {
		return err
	}
	if x.identity != x.spec.Identity {
		x.identity, x.failures, x.failure, x.backoff = x.spec.Identity, release.FailureCount{}, "", reconcile.Backoff{}
	}
	x.record = x.releases.Current.Record
	x.failures = x.spec.CountFailures(x.content.Failures, x.record.FailureCount(), x.failures)
	return nil
}

// facts are what release.Decide goes by. rendering is nil if the release answers the request.
func (x *executor) facts(rendering *release.Rendering) release.Facts {
	return release.Facts{
		Spec: x.spec, Releases: x.releases, Rendering: rendering, Count: x.failures, Removing: x.rc.Deleting(), Now: time.Now(),
		WantedBy: x.rc.Registry.WantedBy,
	}
}

// ensureFinalizer also notes on the object where its releases are, before one is written there.
func (x *executor) ensureFinalizer() error {
	unit := x.rc.Unit
	unit.Annotations = labels.Merge(unit.Annotations, labels.Set{release.AnnotationReleases: x.releases.Annotation(x.rc.Ref, x.spec)})
	return x.rc.EnsureFinalizer()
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
	return cmp.Or(rc.AwaitWrites(), fault.WithReason(addon.ReasonDenied, fault.Waitf("waits for RBAC permissions: %s", err.Error())))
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

	if err := x.ensureFinalizer(); err != nil {
		return err
	}
	switch {
	case rc.Deleting():
		return x.remove()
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
// under an earlier name, has to be adopted.
func (x *executor) keeps(record *release.Record) bool {
	maker := record.Note.Addon
	return maker == "" || maker == x.rc.Ref.ID()
}

func noteOf(record *release.Record) release.Note {
	if record == nil {
		return release.Note{}
	}
	return record.Note
}

func (x *executor) step(record *release.Record, rendering *release.Rendering) (err error) {
	rc := x.rc
	if rendering != nil && rendering.Err != nil {
		if err := rc.AwaitOrder(); err != nil { // What the templates miss may be on its way.
			return err
		}
		x.keepRepairing(record)
		return fault.WithReason(cmp.Or(fault.Reason(rendering.Err), addon.ReasonRender), rendering.Err)
	}
	facts := x.facts(rendering)
	next := release.Decide(facts)[0]
	a := facts.Action(next)
	rc.Out.Release.Step = a.Step
	switch a.Step {
	case release.NoAction:
		x.backoff = reconcile.Backoff{}
		return x.maintain(record)
	case release.Refuse:
		if x.releases.Current.Own {
			x.keepRepairing(record)
		}
		return refusal(next)
	case release.Await:
		return x.awaitLock(next)
	case release.GiveUp:
		x.keepRepairing(record)
		// A rollback is complete once what the failed revision added is gone.
		if record.Deployed() && record.Note.RolledBack && record.NeedsPruning() {
			if err := x.pruneLeftovers(record); err != nil {
				rc.Out.Warnings = append(rc.Out.Warnings, err.Error())
			}
		}
		return x.gaveUp(record)
	case release.Rollback:
		if x.spec.RollbackTo > 0 {
			if err := rc.AwaitDeclarations(); err != nil {
				return err
			}
			if a.Moves, err = x.acquire(changeset.Upgrade, record, rendering.Objects); err != nil {
				return err
			}
		}
	case release.Adopt, release.Install, release.Upgrade, release.Reinstall:
		if len(a.Replaced) > 0 {
			rc.RetryWithConsent(&x.backoff)
		}
		if a.Rendering == nil { // A revision that failed its tests is tried again.
			if a.Rendering, err = x.render(record); err != nil || a.Rendering.Err != nil {
				return renderError(a.Rendering, err)
			}
		}
		if err := x.prepare(&a); err != nil {
			return err
		}
		for _, warning := range x.spec.SchemaWarnings(a.Rendering.Chart) {
			rc.Notify(true, "SchemaNotRead", warning)
		}
	}
	return x.start(a)
}

func refusal(d release.Decision) error {
	return fault.WithReason(release.ReasonOtherRelease, fault.Stallf("%s", d.Reason))
}

func (x *executor) awaitLock(d release.Decision) error {
	expiry := d.Release.Record.LockExpiry(x.spec)
	x.rc.WakeAt(expiry)
	return fault.Waitf("waits for another Helm client, because the release is %s; that operation will count as interrupted at %s",
		d.Release.Record.Status, expiry.UTC().Format(time.RFC3339))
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
	if err := x.lookAgain(a.Rendering); err != nil {
		return err
	}
	if err := x.clearFailedJobs(a.Record); err != nil {
		return err
	}
	a.SharedKinds = x.sharedKinds(a.Rendering)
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
	return rc.AwaitPrerequisites(rendering.Objects, addon.Describe(spec).And(rendering.Prerequisites()))
}
