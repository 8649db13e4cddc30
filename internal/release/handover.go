package release

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/object"
)

// mayMove reports whether an object may have to be handed over to the release.
func (s *session) mayMove(ref object.Ref) bool {
	_, listed := s.Moves[ref]
	return listed || slices.ContainsFunc(s.Replaced, func(old Installed) bool { return old.Record.holds(ref) })
}

// formerOwner returns the owner from whom the release may take a live object.
func (s *session) formerOwner(live *unstructured.Unstructured) (apply.Owner, bool) {
	if s.applier.Owner.Owns(live) {
		return apply.Owner{}, false
	}
	if from, listed := s.Moves[object.RefOf(live)]; listed && from.Owns(live) {
		return from, true
	}
	for _, old := range s.Replaced {
		if old.Owner().Owns(live) {
			return old.Owner(), true
		}
	}
	return apply.Owner{}, false
}

// noteExisting records an object of the new revision that exists already, and reports whether it moves.
// live is nil if it could not be read.
func (s *session) noteExisting(ref object.Ref, live *unstructured.Unstructured) (moves bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var from apply.Owner
	if live != nil {
		from, moves = s.formerOwner(live)
	}
	if moves {
		s.moving[ref] = from
	}
	held := s.Record.holds(ref) && (live == nil || s.applier.Owner.Owns(live))
	s.tookOver = s.tookOver || !held

	fromEarlierAttempt := held && s.Record.unsettled()
	ownNamespace := s.CreateNamespace && ref == object.NewRef(object.Namespace, "", s.Spec.Namespace)
	if !fromEarlierAttempt && !ownNamespace && (live == nil || !apply.Kept(live)) {
		s.adopted[ref] = true
	}
	return moves
}

// adoptedObjects lists the objects that existed before the release took them, in this attempt or in the
// failed ones before it.
func (s *session) adoptedObjects() []object.Ref {
	adopted := slices.Collect(maps.Keys(s.adopted))
	if s.Record.unsettled() {
		adopted = append(adopted, s.Record.Note.Adopted...)
	}
	return object.Union(adopted)
}

// handOver gives an object that moves the release's marks. The stored revision or the inventory must list it.
func (s *session) handOver(ref object.Ref) error {
	from, moves := s.moving[ref]
	if !moves {
		return nil
	}
	return s.applier.Take(s.ctx, ref, from)
}

// movedAway reports whether an object that the failed revision dropped is another add-on's now, so that a
// rollback must not take it back.
func (s *session) movedAway(ref object.Ref) bool {
	_, claimed := s.Pruner.Claimant(ref)
	return claimed && !s.Record.has(ref)
}

// handOverForJob takes the objects that move before a Job runs Helm, since the Job's image may not know how.
// No revision lists them yet, so the inventory does.
func (s *session) handOverForJob() error {
	if s.Record.Uninstalled() {
		s.use(s.Spec.Install, s.Spec.Install.Method != ClientSide)
	} else {
		s.useKeepingMethod(s.Spec.Upgrade)
	}
	if err := s.checkReplaced(); err != nil {
		return err
	}
	candidates := slices.DeleteFunc(object.Refs(s.Rendering.Objects), func(ref object.Ref) bool { return !s.mayMove(ref) })
	err := inParallel(candidates, func(ref object.Ref) error {
		live, err := s.Cluster.Fetch(s.ctx, ref, "")
		if live != nil {
			s.noteExisting(ref, live)
		}
		return err
	})
	if err != nil || len(s.moving) == 0 {
		return err
	}
	if err := s.createNamespace(); err != nil {
		return err
	}
	if err := s.checkBeforeHooks(s.Rendering.Contents); err != nil {
		return err
	}
	moving := slices.SortedFunc(maps.Keys(s.moving), object.Compare)
	if s.Record.unsettled() && s.Record.Note.Format != 0 {
		note := s.Record.Note
		note.Adopted = s.adoptedObjects()
		if err := s.Record.Annotate(s.ctx, s.Cluster, s.Spec.Identity, note); err != nil {
			return err
		}
	}
	if err := s.addToInventory(moving); err != nil {
		return err
	}
	if err := s.outdateReplaced(moving); err != nil {
		return err
	}
	return inParallel(moving, s.handOver)
}
