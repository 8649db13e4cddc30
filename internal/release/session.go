package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	helmrelease "helm.sh/helm/v4/pkg/release"
	"helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// session is one action under way. Helm calls back into it through sessionDriver and kubeClient.
type session struct {
	Action
	ctx     context.Context // Helm's interfaces pass none.
	helm    *Helm
	store   *store
	applier apply.Applier
	// jobWatches keeps the watches of watchJobs.
	jobWatches *cluster.View

	options    Options
	serverSide bool
	parsed     map[string][]*object.Object
	// chart, if set, is stored in place of the one that Helm was given.
	chart *chartv2.Chart

	// key and note belong to the revision that the action has stored, if stored is set.
	stored   bool
	storedAt time.Time
	key      string
	note     Note
	contents Contents
	reader   Reader
	// unrecorded holds, by record, the failure of its last update, which Helm may have ignored.
	unrecorded map[string]error

	// lookedUp holds the values that lookup read from Secrets. secrets is set by the first failure.
	lookedUp []string
	secrets  *Secrets

	// leftCRDs tells of each CRD of the crds folder that differs, and was not updated.
	leftCRDs []string
	baseline Baseline
	// updatedKinds are those whose CRDs of the crds folder the action has just changed.
	updatedKinds []schema.GroupKind

	// inventory is what the release's inventory lists now.
	inventory []object.Ref

	mu sync.Mutex
	// tookOver is set if an object that is new to the release exists already. adopted holds those that no
	// remedy may delete, and moving the owners of those to be handed over. All are final once stored is set.
	tookOver bool
	adopted  map[object.Ref]bool
	moving   map[object.Ref]apply.Owner
	// deferred holds the objects that the dry run refused, and that the revision itself may make valid.
	deferred map[object.Ref]bool
	// spared holds the hooks that Helm asked to delete, and that the guard kept.
	spared map[object.Ref]bool
	// failure is the first error that Helm was given, which decides the verdict.
	failure error
	// undeleted is set once a deletion has failed or was not seen through.
	undeleted bool
	deleted   map[object.Ref]types.UID
}

func newSession(ctx context.Context, h *Helm, a Action) *session {
	a.Replaced = slices.Clone(a.Replaced)
	s := &session{
		Action: a, ctx: ctx, helm: h,
		// The record of a cancelled action is still written, so that it does not stay pending.
		store:   newStore(context.WithoutCancel(ctx), a.Cluster, a.Spec.Identity),
		applier: apply.Applier{Cluster: a.Cluster, Owner: a.Spec.Owner(), AllowDataLoss: a.Pruner.AllowDataLoss},
		parsed:  map[string][]*object.Object{}, deleted: map[object.Ref]types.UID{},
		adopted: map[object.Ref]bool{}, moving: map[object.Ref]apply.Owner{}, unrecorded: map[string]error{},
		deferred: map[object.Ref]bool{}, spared: map[object.Ref]bool{},
	}
	s.jobWatches = a.Cluster.NewView(func() {})
	if a.Record != nil {
		s.inventory = a.Record.inventory
	}
	return s
}

func (s *session) use(options Options, serverSide bool) {
	options.ForceConflicts = options.ForceConflicts && serverSide
	options.ForceReplace = options.ForceReplace && !serverSide
	s.options, s.serverSide = options, serverSide
}

func (s *session) useKeepingMethod(options Options) {
	s.use(options, options.Method == ServerSide || (options.Method == Auto && s.Record.ServerSide))
}

// fail notes an error on its way to Helm.
func (s *session) fail(err error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failure = cmp.Or(s.failure, err)
	return err
}

func (s *session) parse(manifest string) ([]*object.Object, error) {
	if objects, ok := s.parsed[manifest]; ok {
		return objects, nil
	}
	objects, err := parseObjects(manifest, s.Spec.Namespace, s.Cluster.APIs())
	if err == nil {
		s.parsed[manifest] = objects
	}
	return objects, err
}

func (s *session) newNote() Note {
	note := Note{
		Format: noteFormat, Addon: s.Addon.ID(), Holder: s.helm.holder, Count: s.Count,
		Retry: s.Spec.Retry, Force: s.Spec.Force, NeverReady: s.NeverReady,
	}
	if s.Record != nil {
		note.Inherited, note.EverDeployed = s.Record.Inherited, s.Record.EverDeployed
		note.Foreign = s.Foreign && s.Record.EverDeployed && !s.Record.Uninstalled()
	}
	note.MarksCRDs = s.Record.Uninstalled() || s.Record.Note.MarksCRDs
	note.TookOver = s.tookOver || (!s.Record.Uninstalled() && s.Record.Note.TookOver)
	note.Adopted, note.RecordsJobs = s.adoptedObjects(), s.Step != Adopt || s.Record.Note.RecordsJobs
	if s.Step == Rollback {
		note.Request, note.RolledBack, note.Defines = requestRolledBack, true, s.Record.Note.Defines
		note.Cause, note.Undid = s.Record.Cause(), cmp.Or(s.Record.Note.Undid, fmt.Sprintf("%.1000s", s.Record.Description))
		return note
	}
	note.Request, note.Inputs, note.Chart = s.Spec.Request(), s.Spec.inputs(), s.Rendering.Chart.ContentDigest
	note.Asked, note.Defines = s.Rendering.Asked, s.Rendering.folder
	note.LeftCRDs = summarizeLeft(s.leftCRDs)
	if s.Step != Adopt { // A CRD that was left as it is may lack a version that the preview counted on.
		note.Asked = note.Asked.in(s.Cluster.APIs())
	}
	note.Adjust, note.Adjusted = s.Spec.Adjust.digest(), s.Rendering.adjusted
	return note
}

// begin runs when Helm has rendered a revision and has written nothing of it yet.
func (s *session) begin(key string, revision *releasev1.Release) error {
	if err := context.Cause(s.ctx); err != nil {
		return err
	}
	revision.Chart = cmp.Or(s.chart, revision.Chart)
	objects, err := s.parse(revision.Manifest)
	if err != nil {
		return err
	}
	if s.contents, err = newContents(objects, revision.Hooks, s.Spec.Namespace, s.Cluster.APIs()); err != nil {
		return err
	}
	if err := s.markEarlierHookWrites(); err != nil {
		return err
	}
	if err := s.checkBeforeHooks(s.contents); err != nil {
		return err
	}
	if s.Step != Rollback {
		s.Count.Upgrading = s.Step == Upgrade
	}
	s.key, s.note = key, s.newNote()
	s.note.Leftovers = object.Without(s.Record.Holds(), object.Refs(objects))
	if s.Step != Rollback {
		s.note.Adopted = object.Without(s.note.Adopted, s.note.Leftovers) // The spec no longer has them.
	}
	s.store.notes[key] = s.note.annotations()
	if err := s.archiveReplaced(); err != nil {
		return err
	}
	return s.addToInventory(s.note.Leftovers)
}

// conclude updates the note when Helm ends the session's revision.
func (s *session) conclude(revision *releasev1.Release) {
	if revision.Info.Status.IsPending() || s.note.Holder == "" {
		return
	}
	s.note.Holder = ""
	if revision.Info.Status != common.StatusDeployed {
		s.note.Cause = cmp.Or(fault.CauseOf(s.failure), fault.CauseInText(revision.Info.Description)).Redacted(s.redact)
		revision.Info.Description = s.redact(revision.Info.Description)
	}
	switch {
	case revision.Info.Status == common.StatusDeployed:
		s.note.Inherited, s.note.Foreign = false, s.note.Foreign && s.Step == Rollback
		if s.Step != Rollback && s.Spec.Test == nil {
			s.note.Adopted = nil // No remedy can follow.
		}
	case s.ctx.Err() != nil || transient(s.failure) || fault.IsFieldConflict(s.failure):
		s.note.Verdict = verdictInterrupted
	default:
		s.Count.Failures++
		s.note.Verdict, s.note.Count = verdictFailed, s.Count
	}
	s.store.notes[s.key] = s.note.annotations()
}

// recordError returns the failure of an update to a record that another attempt could make up for, or nil.
func (s *session) recordError() error {
	for key, err := range s.unrecorded {
		if worthRepeating(err) {
			return fmt.Errorf("write the release record %s: %w", key, err)
		}
	}
	return nil
}

// sessionDriver lets the session see the revisions that Helm stores.
type sessionDriver struct {
	*store
	session *session
}

func (d sessionDriver) Create(key string, stored helmrelease.Releaser) error {
	if err := d.session.begin(key, stored.(*releasev1.Release)); err != nil {
		return err
	}
	err := d.store.Create(key, stored)
	if err == nil {
		d.session.stored, d.session.storedAt = true, d.written.GetCreationTimestamp().Time
	}
	return err
}

// Update leaves the session's revision pending, as an interruption would, unless the one that it replaces
// was marked as superseded. Otherwise both would stay deployed.
func (d sessionDriver) Update(key string, stored helmrelease.Releaser) error {
	s, revision := d.session, stored.(*releasev1.Release)
	delete(s.unrecorded, key)
	if key == s.key {
		if err := s.recordError(); err != nil && revision.Info.Status == common.StatusDeployed {
			return err
		}
		if revision.Info.Status == common.StatusDeployed && s.note.Holder != "" {
			s.markHookWrites(revision)
		}
		s.conclude(revision)
	}
	if err := d.store.Update(key, stored); err != nil {
		s.unrecorded[key] = err
		return err
	}
	if key == s.key {
		s.reader = Reader{key: s.Spec.Storage() + "/" + key, resourceVersion: d.written.GetResourceVersion(), revision: summarize(revision, s.contents)}
	}
	return nil
}

// Delete keeps the record of a release whose objects may remain, although Helm would purge it.
func (d sessionDriver) Delete(key string) (helmrelease.Releaser, error) {
	if d.session.undeleted || d.session.ctx.Err() != nil {
		return nil, errors.New("the release is kept until its objects are gone")
	}
	deleted, err := d.store.Delete(key)
	if err == nil {
		delete(d.session.unrecorded, key)
	}
	return deleted, err
}
