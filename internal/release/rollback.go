package release

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/source"
)

// rolledBackTo returns the revision that a stored one restored, or zero. Helm 3 tells that only in the description.
func rolledBackTo(stored *releasev1.Release) int {
	text, isRollback := strings.CutPrefix(stored.Info.Description, "Rollback to ")
	if target, err := strconv.Atoi(text); isRollback && err == nil {
		return target
	}
	return 0
}

// Restores reports whether the deployed revision is the given one, or a rollback to it.
func (r *Record) Restores(revision int) bool {
	return r.Deployed() && (r.Number == revision || r.RolledBackTo == revision)
}

// PreviousRevision returns the revision that a person means by "back", or zero. After a rollback that is still
// its target, where helm would return to the revision that was undone.
func (r *Record) PreviousRevision() int {
	switch {
	case r.Uninstalled():
		return 0
	case r.Deployed() && r.RolledBackTo > 0:
		return r.RolledBackTo
	}
	return r.lastReady
}

// CheckRollback says why the release cannot be at the given revision.
func (i Installed) CheckRollback(revision int) error {
	switch record := i.Record; {
	case record.Uninstalled():
		return fault.Stallf("%s is not installed", i)
	case !i.Own:
		return fault.Stallf("%s was neither installed nor adopted by this add-on", i)
	case !record.Restores(revision) && !slices.Contains(record.keys, record.keyOf(revision)):
		return fault.Stallf("%s has no revision %d in its history", i, revision)
	}
	return nil
}

// Stored returns an earlier revision in the form of a rendering. Its Chart has only a name and a version.
func (i Installed) Stored(ctx context.Context, c *cluster.Cluster, revision int) (*Rendering, error) {
	if err := i.CheckRollback(revision); err != nil {
		return nil, err
	}
	stored, contents, err := loadRevision(ctx, c, i.Identity, i.Record.keyOf(revision))
	if err != nil {
		return nil, err
	}
	summary := summarize(stored, contents)
	if summary.Namespace != i.Record.Namespace {
		return nil, fault.Stallf("revision %d of %s is for namespace %s", revision, i, summary.Namespace)
	}
	chart := &source.Chart{Name: summary.ChartName, Version: summary.ChartVersion}
	return &Rendering{Chart: chart, Contents: contents, folder: i.Record.Note.Defines}, nil
}

// rollback serves both a failure's remedy and a person's request.
func (s *session) rollback() error {
	s.useKeepingMethod(s.Spec.Rollback)
	rollback, options := action.NewRollback(s.configuration()), s.options
	rollback.Version, rollback.MaxHistory = s.Record.RollbackTarget, s.Spec.MaxHistory
	if s.Spec.RollbackTo > 0 {
		// The history is not trimmed, since an interrupted attempt needs its target again.
		rollback.Version, rollback.MaxHistory, s.Count.Upgrading = s.Spec.RollbackTo, 0, true
		if err := s.checkRestored(); err != nil {
			return err
		}
	}
	if s.Record.Note.RolledBack { // The hooks of an abandoned upgrade stay, since one may be migrating data.
		if err := s.clearHooks(); err != nil {
			return err
		}
	}
	rollback.Timeout, rollback.WaitStrategy, rollback.WaitForJobs = options.timeout(), waitStrategy(options), options.WaitForJobs
	rollback.DisableHooks, rollback.ServerSideApply = options.DisableHooks, strconv.FormatBool(s.serverSide)
	rollback.ForceConflicts, rollback.ForceReplace, rollback.CleanupOnFail = options.ForceConflicts, options.ForceReplace, options.CleanupOnFail
	err := rollback.Run(s.Spec.Name)
	if err != nil && s.stored && s.note.Holder != "" { // Helm leaves the revision pending if a hook fails.
		return errors.Join(err, s.markFailed(err))
	}
	return err
}

func (s *session) markFailed(cause error) error {
	stored, err := s.store.load(s.key)
	if err != nil {
		return err
	}
	stored.SetStatus(common.StatusFailed, fmt.Sprintf("Rollback %q failed: %s", s.Spec.Name, cause))
	return sessionDriver{s.store, s}.Update(s.key, stored)
}

// checkRestored refuses to write over an object that has left the release and is somebody else's by now. Helm
// checks that for an upgrade, but not for a rollback.
func (s *session) checkRestored() error {
	return inParallel(s.Rendering.Objects, func(o *object.Object) error {
		if s.Record.Deployed() && s.Record.has(o.Ref()) && !s.mayMove(o.Ref()) {
			return nil
		}
		live, err := s.Cluster.Fetch(s.ctx, o.Ref(), "")
		if live == nil {
			return err
		}
		if moves := s.noteExisting(o.Ref(), live); !moves && !s.applier.Owner.Owns(live) && !s.options.TakeOwnership {
			return fault.Stallf("nothing was changed, because %s exists and no longer belongs to the release", o.Ref())
		}
		return nil
	})
}
