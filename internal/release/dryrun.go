package release

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// checkBeforeHooks refuses a revision that would lose data, or that is certain to fail, so that nothing of it is applied.
func (s *session) checkBeforeHooks(contents Contents) error {
	if err := s.readBaseline(); err != nil {
		return err
	}
	writes := s.writesOf(contents)
	if !s.options.DisableHooks && !s.hooksDidNotHelp() {
		writes.Hooks = contents.HooksOf(s.preHookEvent())
	}
	if err := s.check(writes, contents.Objects); err != nil {
		return fmt.Errorf("nothing was changed, because %w", err)
	}
	return nil
}

// checkAfterHooks gives the objects that were left to the hooks another dry run, before any is written.
func (s *session) checkAfterHooks() error {
	deferred := slices.DeleteFunc(slices.Clone(s.contents.Objects), func(o *object.Object) bool { return !s.deferred[o.Ref()] })
	if len(deferred) == 0 || s.options.DisableHooks || len(s.contents.HooksOf(s.preHookEvent())) == 0 {
		return nil
	}
	err := retry.OnError(propagation, isRefusal, func() error { return s.check(s.writesOf(s.contents), deferred) })
	if err != nil {
		s.note.Refused = isRefusal(err)
		return fmt.Errorf("only the hooks have run, because %w", err)
	}
	return nil
}

// hooksDidNotHelp reports whether the same request has been refused after its hooks. They are not run again for nothing.
func (s *session) hooksDidNotHelp() bool {
	if s.Record.Uninstalled() || s.Step == Rollback {
		return false
	}
	last, spec := s.Record.Note, s.Spec
	return last.Refused && last.Request == spec.Request() && last.Chart == s.Rendering.Chart.ContentDigest && last.Retry == spec.Retry && last.Force == spec.Force
}

func (s *session) preHookEvent() string {
	switch {
	case s.Step == Rollback:
		return "pre-rollback"
	case s.upgrading():
		return "pre-upgrade"
	}
	return "pre-install"
}

func (s *session) upgrading() bool {
	return s.Step == Upgrade || (s.Step == HandOver && !s.Record.Uninstalled() && s.Record.EverDeployed)
}

func (s *session) writesOf(contents Contents) Writes {
	return Writes{Objects: contents.Objects, Previous: s.baseline.Of}
}

// readBaseline leaves that of an install empty.
func (s *session) readBaseline() (err error) {
	switch {
	case s.Spec.RollbackTo > 0:
		s.baseline, err = s.Record.Baseline(s.ctx, s.Cluster, s.Spec.Identity, nil)
	case s.Step == Rollback:
		s.baseline = baselineOf(s.Record.Objects)
	case s.upgrading():
		s.baseline, err = s.Record.Baseline(s.ctx, s.Cluster, s.Spec.Identity, s.Rendering)
	}
	return err
}

// lastManifest is what server-side apply tells the new values by. An install may follow a failed one.
func (s *session) lastManifest(ref object.Ref) *object.Object {
	return cmp.Or(s.baseline.Of(ref), s.Record.Object(ref))
}

// check returns the first refusal that the revision cannot mend itself, and notes the others as deferred.
func (s *session) check(writes Writes, objects []*object.Object) error {
	var ownWebhooks []string
	for _, o := range writes.Objects {
		for _, webhook := range o.ClosedWebhooks() {
			ownWebhooks = append(ownWebhooks, webhook.Name)
		}
	}
	dryRuns := !s.options.ForceReplace && (s.Step == Upgrade || s.Spec.RollbackTo > 0 || s.options.TakeOwnership || len(s.moving) > 0 || len(s.Replaced) > 0)
	return inParallel(objects, func(o *object.Object) error {
		if !dryRuns && !apply.UpdateMayLoseData(o.Ref()) {
			return nil
		}
		manifest := s.applier.Owner.WithMetadata(o)
		// Client-side apply does not go through the applier, and so not through its guard.
		err := s.applier.CheckUpdate(s.ctx, manifest)
		if errors.Is(err, apply.ErrDataLoss) {
			return err
		}
		if err == nil && dryRuns {
			err = s.dryRun(manifest)
		}
		// The revision itself may bring the missing namespace, or mend its own webhook.
		webhook, _ := fault.UnreachableWebhook(err)
		if err == nil || apierrors.IsNotFound(err) || slices.Contains(ownWebhooks, webhook) {
			return nil
		}
		if !isRefusal(err) {
			return err
		}
		if _, mendable := writes.MayMend(s.ctx, s.applier, manifest, err); !mendable {
			if _, fromServer := errors.AsType[*apierrors.StatusError](err); !fromServer {
				return err
			}
			return fmt.Errorf("the server would refuse %w", err)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.deferred[o.Ref()] = true
		return nil
	})
}

// isRefusal leaves out the cluster's own trouble.
func isRefusal(err error) bool {
	_, unreachable := fault.UnreachableWebhook(err)
	return unreachable || fault.IsStall(err) || apierrors.IsForbidden(err)
}

// dryRun uses the release's own method. A client-side release that goes server-side first takes over the fields
// that it patched, so its result is that of a patch too.
func (s *session) dryRun(manifest *unstructured.Unstructured) error {
	ref, applier := object.RefOf(manifest), s.applier
	options := apply.Options{DryRun: true, Force: s.options.ForceConflicts}
	if from, moves := s.moving[ref]; moves { // The release will have inherited that manager's fields.
		applier.Owner.Manager, options.Force = from.Manager, true
	}
	justUpdated := func(err error) bool { return isRefusal(err) && slices.Contains(s.updatedKinds, ref.GroupKind()) }
	return retry.OnError(propagation, justUpdated, func() (err error) {
		if !s.serverSide || (!s.Record.Uninstalled() && !s.Record.ServerSide) {
			_, err = DryRunClientSide(s.ctx, applier, manifest, s.baseline)
		} else {
			_, err = applier.WriteRevision(s.ctx, manifest, s.lastManifest(ref), options)
		}
		return err
	})
}

// propagation covers the three seconds that the API server may take to go by a CRD, a policy or a quota that was just written.
var propagation = wait.Backoff{Duration: 50 * time.Millisecond, Factor: 2, Steps: 7}

// repeatIfDeferred gives what the revision has written time to take effect on an object that depends on it.
func (s *session) repeatIfDeferred(ref object.Ref, write func() error) error {
	return retry.OnError(propagation, func(err error) bool { return s.deferred[ref] && isRefusal(err) }, write)
}
