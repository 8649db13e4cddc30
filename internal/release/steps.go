package release

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"strconv"
	"text/template"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/kube"
	"helm.sh/helm/v4/pkg/release/common"
	"helm.sh/helm/v4/pkg/storage"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/object"
)

func (s *session) run() error {
	switch s.Step {
	case Adopt:
		return s.adopt()
	case Unlock:
		return s.unlock()
	case Install:
		return s.install()
	case Upgrade:
		return s.upgrade()
	case RunTests:
		return s.test()
	case Rollback:
		return s.rollback()
	case Uninstall:
		return s.uninstall()
	case Reinstall:
		return s.reinstall()
	case HandOver:
		return s.handOverForJob()
	}
	return fmt.Errorf("%s is not an action", s.Step)
}

func (s *session) configuration() *action.Configuration {
	config := action.NewConfiguration(action.ConfigurationSetLogger(slog.DiscardHandler))
	config.Releases = storage.Init(sessionDriver{s.store, s})
	config.Releases.MaxHistory = s.Spec.MaxHistory
	config.KubeClient = newKubeClient(s)
	config.Capabilities = capabilitiesOf(s.Cluster.APIs())
	config.CustomTemplateFuncs = template.FuncMap{"lookup": s.lookup}
	config.HookOutputFunc = func(_, _, _ string) io.Writer { return io.Discard }
	return config
}

func waitStrategy(options Options) kube.WaitStrategy {
	if options.Wait {
		return kube.StatusWatcherStrategy
	}
	return kube.HookOnlyStrategy
}

// adopt notes that the deployed revision answers the request. Helm sees no change.
func (s *session) adopt() error {
	note := s.newNote()
	note.Holder, note.Inherited, note.Foreign = "", false, false
	note.Leftovers, note.Tests, note.NeverReady = s.Record.Note.Leftovers, s.Record.Note.Tests, s.Record.Note.NeverReady
	if s.Record.Inherited && s.Spec.Test != nil {
		note.Tests = s.Spec.Test.Inherited
	}
	changes := metav1.ObjectMeta{ResourceVersion: s.Record.resourceVersion, Annotations: note.annotations()}
	if label := s.Spec.OriginLabel; label != "" && s.Record.labels[label] == "" {
		changes.Labels = map[string]string{label: s.Spec.Labels[label]} // The helm command keeps labels.
	}
	_, err := s.Cluster.PatchMetadata(s.ctx, s.Record.ref(s.Spec.Identity), changes)
	return err
}

// unlock marks an abandoned revision as failed, in a way that sets off no failure policy.
func (s *session) unlock() error {
	stored, err := s.store.load(s.Record.key)
	if err != nil {
		return err
	}
	note := s.Record.Note
	note.Format, note.Holder, note.Verdict, note.Inherited = noteFormat, "", verdictInterrupted, s.Record.Inherited
	s.store.notes[s.Record.key] = note.annotations()
	stored.SetStatus(common.StatusFailed, fmt.Sprintf("Interrupted while %s", stored.Info.Status))
	return s.store.Update(s.Record.key, stored)
}

// install also serves a release that never was deployed, so that its install hooks get to run.
func (s *session) install() error {
	s.use(s.Spec.Install, s.Spec.Install.Method != ClientSide)
	chart, err := s.prepare()
	if err != nil {
		return err
	}
	// The watch has shown no record, and creating revision 1 fails if there is one after all.
	s.store.history, s.store.listed = nil, s.Record == nil
	install, options := action.NewInstall(s.configuration()), s.options
	install.ReleaseName, install.Namespace, install.Labels = s.Spec.Name, s.Spec.Namespace, s.Spec.Labels
	install.Replace, install.SkipCRDs = s.Record != nil, true
	install.Timeout, install.WaitStrategy, install.WaitForJobs = options.timeout(), waitStrategy(options), options.WaitForJobs
	install.DisableHooks, install.SkipSchemaValidation = options.DisableHooks, options.SkipSchemaValidation
	install.TakeOwnership, install.ServerSideApply, install.ForceConflicts = options.TakeOwnership, s.serverSide, options.ForceConflicts
	_, err = install.Run(chart, s.Spec.Values)
	return err
}

func (s *session) upgrade() error {
	s.useKeepingMethod(s.Spec.Upgrade)
	chart, err := s.prepare()
	if err != nil {
		return err
	}
	upgrade, options := action.NewUpgrade(s.configuration()), s.options
	upgrade.Namespace, upgrade.Labels, upgrade.MaxHistory = s.Spec.Namespace, s.Spec.Labels, s.Spec.MaxHistory
	upgrade.ResetValues, upgrade.ReuseValues = !options.ReuseValues, options.ReuseValues
	upgrade.Timeout, upgrade.WaitStrategy, upgrade.WaitForJobs = options.timeout(), waitStrategy(options), options.WaitForJobs
	upgrade.DisableHooks, upgrade.SkipSchemaValidation = options.DisableHooks, options.SkipSchemaValidation
	upgrade.TakeOwnership, upgrade.ServerSideApply = options.TakeOwnership, strconv.FormatBool(s.serverSide)
	upgrade.ForceConflicts, upgrade.ForceReplace, upgrade.CleanupOnFail = options.ForceConflicts, options.ForceReplace, options.CleanupOnFail
	// To reuse values, Helm merges them into the ones that it is given, which identify the request.
	_, err = upgrade.Run(s.Spec.Name, chart, cloneMaps(s.Spec.Values))
	if s.stored {
		s.store.recordEarlierMethods(s.Record.keyOf)
	}
	if err != nil && s.stored {
		// A helm upgrade would go on from the deployed revision, and leave what this one added.
		added := object.Without(object.Refs(s.contents.Objects), append(object.Refs(s.Record.Objects), s.inventory...))
		_ = s.addToInventory(added) // The failed revision lists them too.
	}
	return err
}

func cloneMaps(values map[string]any) map[string]any {
	clone := maps.Clone(values)
	for key, value := range clone {
		if nested, isMap := value.(map[string]any); isMap {
			clone[key] = cloneMaps(nested)
		}
	}
	return clone
}

// test records the result on the revision, unless the tests were cut short.
func (s *session) test() error {
	s.use(Options{}, s.Record.ServerSide)
	testing := action.NewReleaseTesting(s.configuration())
	testing.Namespace, testing.Timeout = s.Spec.Namespace, Options{Timeout: s.Spec.Test.Timeout}.timeout()
	testing.Filters[action.IncludeNameFilter], testing.Filters[action.ExcludeNameFilter] = s.Spec.Test.Include, s.Spec.Test.Exclude
	_, cleanUp, err := testing.Run(s.Spec.Name)
	cleanUpErr := cleanUp()
	if err == nil {
		err = cleanUpErr
	}
	if s.ctx.Err() != nil || transient(err) || s.store.written == nil {
		return err
	}
	s.stored = true
	note := s.Record.Note
	note.Tests = TestsPassed
	if err != nil {
		note.Tests = TestsFailed
		s.Count.Upgrading = note.Count.Upgrading
		if !s.Spec.Policy(s.Count).IgnoreTestFailures {
			s.Count.Failures++
			note.Verdict, note.Count = verdictFailed, s.Count
		}
	}
	tested := *s.Record
	tested.resourceVersion = s.store.written.GetResourceVersion()
	return errors.Join(err, tested.Annotate(s.ctx, s.Cluster, s.Spec.Identity, note))
}
