package release

import (
	"errors"
	"fmt"
	"slices"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/kube"
	"helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/object"
)

// uninstall asks the guard about every object before it deletes any, and takes up an uninstall
// that was interrupted.
func (s *session) uninstall() error {
	s.use(s.Spec.Uninstall, true)
	holds := s.Record.Holds()
	s.Pruner.DeletedWith = holds
	if s.Successor != nil {
		s.Pruner.DeletedWith = object.Without(holds, object.Refs(s.Successor.Record.Objects))
	}
	if err := s.Pruner.Check(s.ctx, s.Pruner.DeletedWith); err != nil {
		return err
	}
	if s.Step == Reinstall {
		s.keepCRDs()
	}
	if err := s.clearHooks(); err != nil {
		return err
	}
	batch := s.Pruner.Batch()
	for _, ref := range s.Record.Note.Leftovers {
		if _, err := s.remove(batch, ref); err != nil {
			return err
		}
	}
	if err := s.deleteInventory(); err != nil || s.Record.key == "" || (s.Record.Uninstalled() && s.options.KeepHistory) {
		return err
	}
	config := s.configuration()
	history, err := config.Releases.History(s.Spec.Name)
	if err != nil {
		return err
	}
	for _, stored := range history {
		skipFinishedHooks(stored.(*releasev1.Release))
	}
	note := s.Record.Note
	note.Format, note.Holder, note.EverDeployed = noteFormat, s.helm.holder, s.Record.EverDeployed
	s.store.notes[s.Record.key] = note.annotations()

	uninstall := action.NewUninstall(config)
	uninstall.Timeout, uninstall.WaitStrategy = s.options.timeout(), kube.StatusWatcherStrategy
	// Delete hooks clean up after the whole application, which goes on in a successor that shares objects.
	uninstall.DisableHooks = s.options.DisableHooks || len(s.Pruner.DeletedWith) < len(holds) || s.namespaceTerminating()
	uninstall.KeepHistory, uninstall.DeletionPropagation = s.options.KeepHistory, s.options.Propagation
	s.stored = true
	if _, err = uninstall.Run(s.Spec.Name); err != nil && s.failure != nil {
		return s.failure // Helm's own error leaves the cause out.
	}
	return err
}

// keepCRDs has the release claim its own CRDs, so that recovery never takes an API away.
func (s *session) keepCRDs() {
	others := s.Pruner.Claimant
	s.Pruner.Claimant = func(ref object.Ref) (apply.Owner, bool) {
		if heir, claimed := others(ref); claimed || ref.GroupKind() != object.CRD {
			return heir, claimed
		}
		return s.Pruner.Owner, true
	}
}

// skipFinishedHooks keeps a resumed uninstall from repeating pre-delete hooks, whose service
// account may be gone by now.
func skipFinishedHooks(stored *releasev1.Release) {
	unfinished := slices.ContainsFunc(stored.Hooks, func(hook *releasev1.Hook) bool {
		return slices.Contains(hook.Events, releasev1.HookPreDelete) &&
			(hook.LastRun.Phase != releasev1.HookPhaseSucceeded || hook.LastRun.StartedAt.Before(stored.Info.Deleted))
	})
	if stored.Info.Status != common.StatusUninstalling || unfinished {
		return
	}
	for _, hook := range stored.Hooks {
		hook.Events = slices.DeleteFunc(hook.Events, func(event releasev1.HookEvent) bool { return event == releasev1.HookPreDelete })
	}
}

// namespaceTerminating reports whether hooks could not be created.
func (s *session) namespaceTerminating() bool {
	namespace, err := s.Cluster.Typed.CoreV1().Namespaces().Get(s.ctx, s.Spec.Namespace, metav1.GetOptions{})
	return err == nil && namespace.DeletionTimestamp != nil
}

// reinstall is tried once for a request. Where the guard refuses, later attempts are in place.
func (s *session) reinstall() error {
	s.Count.Reinstalled = true
	guard := s.Pruner
	if err := s.uninstall(); errors.Is(err, apply.ErrDataLoss) {
		return fmt.Errorf("%s; it is not reinstalled, because %w", s.Record.Description, err)
	} else if err != nil {
		return err
	}
	s.Record, s.stored, s.Pruner = nil, false, guard
	clear(s.store.notes)
	return s.install()
}
