// Package objects executes the changes of a set of objects: it observes them, has changeset decide,
// and then writes, hands over and deletes them in the graph's order.
package objects

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/changeset"
	"github.com/keelson-dev/keelson/internal/engine/reconcile"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
)

// State is what an add-on keeps of its set between reconciles. The zero value is ready for use.
type State struct {
	revision string
	settings loadedSettings
	members  []*member
	// shared holds the manifests that other sets may have too. It is replaced, and never changed.
	shared map[object.Ref]*object.Object
	// claims are the objects that the set would own, and ignored those of them that are no members.
	claims, ignored []object.Ref
	// unknown holds kinds that were not served when the members were placed in their namespaces.
	unknown []schema.GroupKind
	// unserved has a warning for each object that was passed over, and leftOut has those objects.
	unserved []string
	leftOut  []*object.Object
	// inventory and applied run ahead of what is stored in the status.
	inventory []object.Ref
	applied   string
	started   bool
	// dropped holds what has left the set and still exists, the first to be deleted first.
	dropped []*member
	// unlisted holds the set's objects that are neither members nor dropped, since its content is unknown.
	unlisted  []*member
	backoff   reconcile.Backoff
	inspector reconcile.Inspector
}

// member is one object of a set.
type member struct {
	addon.Member
	desired *object.Object
	node    graph.Node
	// change is what was last decided for the object.
	change changeset.Change
	// due is set while the object has to be written.
	due bool
	// expected is set once the object is known to have existed; written, once it had this manifest.
	expected, written bool
	// decrypted is set if the set has only the name, and desired is from the command that has decrypted it.
	// sent is set once this engine has written it.
	decrypted, sent bool
	// disputed is set while another add-on wants the object too.
	disputed bool
	// postponed is set for a dropped object that stays until another add-on has written something.
	postponed bool
	// unapplied warns of new values that the last write left to an autoscaler or an injector.
	unapplied string
	// differs says whether an object that is left to a peer is unlike the manifest, at the version compared.
	differs  bool
	compared string
	// answer is the server's to the write of a Job, until its run is recorded.
	answer *object.Object
	edit   edit
	// unmarked is the manifest without its digest, once that is needed.
	unmarked *object.Object
	// marksShared is the resource version at which the marks were last shared, or the server refused that.
	marksShared string
	backoff     reconcile.Backoff
	// err is why the member is not applied, or not removed.
	err error
}

// executor is one reconcile of one set.
type executor struct {
	*State
	rc  *reconcile.Context
	set *addon.ObjectSet
}

func (s *State) executor(rc *reconcile.Context) *executor {
	return &executor{State: s, rc: rc, set: rc.Unit.Objects()}
}

// ForgetFailures lets everything that failed be tried again at once.
func (s *State) ForgetFailures() {
	s.backoff = reconcile.Backoff{}
	for _, m := range s.members {
		m.backoff = reconcile.Backoff{}
	}
}

// Pause is the least time between two reconciles. One costs in proportion to the set's size, and each
// member's change asks for one.
func (s *State) Pause() time.Duration { return time.Duration(len(s.members)) * 100 * time.Microsecond }

// Reconcile applies, watches and prunes the unit's set.
func (s *State) Reconcile(rc *reconcile.Context) error {
	x := s.executor(rc)
	if !s.started || rc.Observing {
		s.inventory, s.applied, s.started = object.Union(x.set.Inventory), x.set.Applied, true
	}
	if len(s.inventory) == 0 {
		// A front end may come to know of objects that the API's original controller left.
		s.inventory = object.Union(x.set.Inventory)
	}
	outcome := &addon.SetOutcome{Inventory: s.inventory, Applied: s.applied}
	rc.Out.Set = outcome
	defer func() { outcome.Files = x.fileRecord(outcome.Inventory) }()
	if x.followsStatus() {
		return x.followStatus()
	}
	if rc.Deleting() {
		s.revision, s.members, s.shared, s.claims, rc.Manifests, rc.BuildErr = "", nil, nil, nil, nil, nil
	} else if rc.BuildErr == nil {
		rc.BuildErr = rc.Attempt(&s.backoff, x.load)
	}
	if err := x.observe(); err != nil {
		return err
	}
	x.declare()
	if err := reconcile.First(rc.EnsureFinalizer, x.sendExtraPatches); err != nil {
		return err
	}

	if x.prunesFirst() {
		x.prune()
	}
	blocked := x.apply()
	awaited := rc.Out.WaitsFor // By the set as a whole, if it is blocked.
	if !x.prunesFirst() {
		x.prune()
	}
	x.summarize(blocked)
	x.noteUnapplied()
	if blocked != nil && outcome.Blocked && !outcome.Pruning {
		rc.Out.WaitsFor = cmp.Or(awaited, rc.Out.WaitsFor)
	}
	err := x.conclude(x.awaitAlways(blocked))
	outcome.Unawaited = outcome.Unawaited && err == nil && rc.Out.Applied
	return err
}

// conclude returns the error of a reconcile that got to its end.
func (x *executor) conclude(blocked error) error {
	rc, out := x.rc, &x.rc.Out
	recorded, notFetched := rc.Unit.Recorded, errors.Is(rc.BuildErr, addon.ErrNotFetched)
	switch {
	case rc.Deleting() && len(x.inventory) == 0:
		return reconcile.First(x.checkDependents, rc.ReleaseFinalizer)
	case recorded != nil && rc.Observing && (rc.Unit.ServedElsewhere() || notFetched || (recorded.Stalled && !out.Ready)):
		out.Status, out.WaitsFor = *recorded, object.Ref{}
		return nil
	case notFetched:
		rc.UseRecordedTrouble()
		return nil
	case rc.Observing && !x.suspended() && !out.Ready && x.recordIsOutdated():
		if named := byRef(x.members)[out.WaitsFor]; named != nil && named.due {
			return cmp.Or(rc.BuildErr, rc.AwaitEdges(named.Ref), rc.AwaitOthers())
		}
	case rc.Observing && !x.suspended() && !out.Ready && (out.Set.Blocked || (rc.RecordedStall() && !x.memberUnderWay())) && x.useRecordedTrouble():
	case out.Set.Blocked && !out.Set.Pruning:
		return cmp.Or(rc.BuildErr, x.blockedSet(blocked))
	case out.Ready:
		return cmp.Or(rc.BuildErr, x.set.Unfinished)
	}
	return rc.BuildErr
}

// useRecordedTrouble goes by whoever acts on the set, which knows why it has not been applied.
func (x *executor) useRecordedTrouble() (used bool) {
	out := &x.rc.Out
	worst := out.WaitsFor
	out.WaitsFor = object.Ref{}
	if used = x.rc.UseRecordedTrouble(); !used {
		out.WaitsFor = worst
	}
	return used
}

func (x *executor) prunesFirst() bool { return x.set.Prune.Mode == addon.PruneFirst }

func (x *executor) newRevision() bool { return x.rc.Unit.Gate.Wait == addon.WaitForRevision }

// paused reports whether the set is suspended, while the add-ons among its members go on as they are stored.
func (x *executor) paused() bool { return x.rc.Unit.Gate.Suspended && x.rc.Unit.Gate.MembersContinue }

func (x *executor) listed(ref object.Ref) bool {
	_, found := slices.BinarySearchFunc(x.inventory, ref, object.Compare)
	return found
}

// fileRecord returns the record of the set's files that goes with an inventory, or "".
func (x *executor) fileRecord(inventory []object.Ref) string {
	if x.set.Files == nil || x.paused() || x.revision != x.set.Revision {
		return ""
	}
	missing := slices.ContainsFunc(object.Without(inventory, x.claims), func(ref object.Ref) bool { return ref != x.rc.Ref })
	return x.set.Files.Next(missing).WithIgnored(x.ignored).String()
}
