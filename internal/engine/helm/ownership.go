package helm

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/changeset"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
)

func (x *executor) objectFacts() changeset.Facts {
	facts := x.rc.Facts()
	facts.Former = x.releases.FormerOwners()
	return facts
}

// observeWanted returns the facts about the manifests. It reads only the objects that another add-on
// has to do with, or that the release lists. Helm checks whose the others are.
func (x *executor) observeWanted(record *release.Record, manifests []*object.Object) (observed []changeset.Object, err error) {
	rc, inventory := x.rc, record.Holds()
	for _, desired := range manifests {
		o := rc.Registry.Describe(changeset.Object{Ref: desired.Ref(), Desired: desired, Leftover: record.HasLeftover(desired.Ref())})
		_, o.Listed = slices.BinarySearchFunc(inventory, o.Ref, object.Compare)
		if len(o.Peers) == 0 && !o.Listed {
			continue
		}
		if o.Live, err = x.spec.Owner().GetCached(rc.Ctx, rc.Live, o.Ref, rc.VersionOf(desired), true); err != nil {
			return nil, err
		}
		observed = append(observed, rc.Registry.Describe(o))
	}
	return observed, nil
}

// acquire returns the objects that a revision takes from other add-ons, with their owners. It fails if
// the release, or one of its objects, is another add-on's to keep.
func (x *executor) acquire(revision changeset.Revision, record *release.Record, manifests []*object.Object) (moves map[object.Ref]apply.Owner, err error) {
	rc, facts := x.rc, x.objectFacts()
	if facts.Objects, err = x.observeWanted(record, manifests); err != nil {
		return nil, err
	}
	itself := changeset.Object{Ref: x.spec.Ref(), Desired: &object.Object{}, Listed: noteOf(record).Addon == rc.Ref.ID()}
	facts.Revision, facts.Objects = revision, append(facts.Objects, rc.Registry.Describe(itself))
	moves = map[object.Ref]apply.Owner{}
	for _, change := range changeset.Decide(rc.Unit, facts) {
		if err := rc.Obstacle(change); err != nil {
			return nil, err
		}
		if change.Action == changeset.Move {
			moves[change.Ref] = change.Peer.Owner
		}
	}
	return moves, nil
}

// sharedKinds gives, for each kind of the crds folder, another add-on that defines it.
func (x *executor) sharedKinds(rendering *release.Rendering) map[schema.GroupKind]object.Ref {
	shared := map[schema.GroupKind]object.Ref{}
	for _, definition := range object.Definitions(rendering.CRDs) {
		for _, provider := range x.rc.Registry.Providers(graph.KindFact(definition.Kind)) {
			if provider != x.rc.Ref {
				shared[definition.Kind] = provider
			}
		}
	}
	return shared
}

// displaced returns the changes for those objects of a deployed release that have another's marks, or may have another's content.
func (x *executor) displaced(record *release.Record) (changes []changeset.Change, err error) {
	facts := x.objectFacts()
	if facts.Objects, err = x.observeWanted(record, record.Objects); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(changeset.Decide(x.rc.Unit, facts), func(change changeset.Change) bool { return change.Reason == changeset.Unchanged }), nil
}

// reclaim takes back what went to an heir that has since withdrawn. The heir may have written it, so it
// is applied again whatever the unit says of drift.
func (x *executor) reclaim(record *release.Record) error {
	rc, owner := x.rc, x.spec.Owner()
	changes, err := x.displaced(record)
	if err != nil || !rc.Writing() || rc.Inherited.Deleting {
		return err
	}
	for _, change := range changes {
		if change.Action == changeset.Wait {
			return rc.Obstacle(change)
		}
		if !change.Writes() {
			continue
		}
		desired := record.Objects[slices.IndexFunc(record.Objects, func(o *object.Object) bool { return o.Ref() == change.Ref })]
		err := rc.Attempt(&x.reclaiming, func() error { return rc.Applier(owner).Reclaim(rc.Ctx, desired, change.Peer.Owner) })
		if err != nil {
			return err
		}
	}
	return nil
}

// decideDropped decides for objects that the release has and no longer wants.
func (x *executor) decideDropped(refs []object.Ref) ([]changeset.Change, error) {
	rc, facts := x.rc, x.objectFacts()
	for _, ref := range refs {
		live, err := x.spec.Owner().GetCached(rc.Ctx, rc.Live, ref, "", true)
		if err != nil {
			return nil, err
		}
		o := changeset.Object{Ref: ref, Live: live, Listed: true}
		if live != nil {
			o = rc.Registry.Describe(o)
		}
		facts.Objects = append(facts.Objects, o)
	}
	return changeset.Decide(rc.Unit, facts), nil
}

// awaitHeirs holds an uninstall back until other add-ons have taken the objects that move to them.
func (x *executor) awaitHeirs(uninstall release.Decision) error {
	claimed := slices.DeleteFunc(slices.Clone(uninstall.Deletes), func(ref object.Ref) bool {
		_, claimed := x.rc.Registry.Claimant(x.rc.Ref, ref)
		return !claimed
	})
	changes, err := x.decideDropped(claimed)
	for _, change := range changes {
		if change.Action == changeset.Keep {
			return x.rc.AwaitHeir(change)
		}
	}
	return err
}
