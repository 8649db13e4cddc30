package registry

import (
	"testing"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/changeset"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
)

func TestMayPrune(t *testing.T) {
	cohort, claims := Settings{Cohort: "repository"}, []object.Ref{x}
	for name, c := range map[string]struct {
		meanwhile func(f *fixture)
		want      bool
	}{
		"nothing happens":      {func(*fixture) {}, true},
		"a stranger changes":   {func(f *fixture) { f.Invalidate(other) }, true},
		"a sibling changes":    {func(f *fixture) { f.Invalidate(heir) }, false},
		"a stranger claims it": {func(f *fixture) { f.declare(other, Declaration{Claims: claims}) }, false},
		"on another cluster":   {func(f *fixture) { f.declare(other, Declaration{Claims: claims, Site: "far"}) }, true},
		"the commit is reverted, and the heir has already withdrawn": {func(f *fixture) {
			f.Invalidate(giver)
			f.Invalidate(heir)
			f.declare(heir, Declaration{Settings: cohort})
		}, false},
		"a sibling cannot be built": {func(f *fixture) {
			f.begin(heir).Declare(graph.Node{Ref: heir}, Declaration{Settings: cohort})
		}, false},
		"the set that applied it has yet to declare": {func(f *fixture) { f.Observe(root, true) }, false},
		"a sibling is being deleted": {func(f *fixture) {
			f.begin(heir).Declare(graph.Node{Ref: heir}, Declaration{Settings: Settings{Cohort: "repository", Inherited: Inherited{Deleting: true}}})
		}, true},
		"a sibling is being deleted, and will be created again": {func(f *fixture) {
			f.declare(other, Declaration{}).SetMembers([]Member{{Ref: heir, Addon: true, Planned: &object.Object{}}}, nil)
			f.begin(heir).Declare(graph.Node{Ref: heir}, Declaration{Settings: Settings{Cohort: "repository", Inherited: Inherited{Deleting: true}}})
		}, false},
		"a sibling that cannot be built is planned by a set that is being deleted": {func(f *fixture) {
			deleted := Declaration{Settings: Settings{Inherited: Inherited{Deleting: true}}}
			f.declare(other, deleted).SetMembers([]Member{{Ref: heir, Addon: true, Planned: &object.Object{}}}, nil)
			f.begin(heir).Declare(graph.Node{Ref: heir}, Declaration{Settings: cohort})
		}, true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, giver, heir, other)
			f.declare(heir, Declaration{Settings: cohort})
			f.declare(other, Declaration{})
			h := f.declare(giver, Declaration{Settings: Settings{Cohort: "repository", AppliedBy: root.ID()}, Inventory: claims})
			c.meanwhile(f)
			if got := h.MayPrune(x); got != c.want {
				t.Fatalf("got %v", got)
			}
			if !c.want {
				f.expectDue(giver, true)
			}
		})
	}
}

func TestADroppedAddonStaysUntilItsObjectsHaveMoved(t *testing.T) {
	f, refs := newFixture(t, root, giver, heir), []object.Ref{x}
	set := f.declare(root, Declaration{Inventory: []object.Ref{giver}})
	set.SetMembers([]Member{{Ref: giver, Addon: true, Hold: Dropped, Retiring: true}}, nil)
	f.declare(giver, Declaration{Claims: refs, Inventory: refs})
	taker := f.declare(heir, Declaration{Claims: refs, Pending: refs})

	if peers := taker.Describe(changeset.Object{Ref: x}).Peers; len(peers) != 1 || peers[0].Wants || !peers[0].Lists {
		t.Errorf("the heir sees %+v, want an add-on that lists the object and no longer wants it", peers)
	}
	set = f.begin(root)
	if transfer := set.Describe(changeset.Object{Ref: giver}).Transfer; transfer == nil || transfer.Object != x || transfer.Heir.Ref != heir {
		t.Fatalf("the transfer is %+v", transfer)
	}
	f.expectDue(root, false)

	f.declare(heir, Declaration{Claims: refs})
	f.expectDue(root, true)
	if !f.begin(root).MayPrune(giver) {
		t.Error("the add-on may not be pruned although the heir has written its object")
	}
}

func TestAnAddonIsWokenWhenTheOwnerOfAnObjectBecomesKnown(t *testing.T) {
	for _, owner := range []apply.Owner{apply.ReleaseOwner("ns", "heir", "helm"), apply.SetOwner(heir)} {
		t.Run(owner.String(), func(t *testing.T) {
			f := newFixture(t, giver, heir, other)
			o := changeset.Object{Ref: x, Live: &object.Object{}}
			o.Live.Annotations = owner.Annotations
			if peers := f.declare(giver, Declaration{Claims: []object.Ref{x}}).Describe(o).Peers; len(peers) > 0 {
				t.Fatalf("the peers are %+v before any has declared", peers)
			}
			f.declare(other, Declaration{Owner: owner, Site: "far"})
			f.expectDue(giver, false)

			f.declare(heir, Declaration{Owner: owner})
			f.expectDue(giver, true)
			if peers := f.begin(giver).Describe(o).Peers; len(peers) != 1 || peers[0].Ref != heir {
				t.Errorf("the peers are %+v, want the heir", peers)
			}
		})
	}
}

func TestAnAddonIsWokenWhenAnObjectThatItAskedAboutIsClaimed(t *testing.T) {
	f, refs := newFixture(t, giver, heir, other), []object.Ref{x}
	if by, wanted := f.declare(giver, Declaration{}).WantedBy(x); wanted {
		t.Fatalf("%s wants it before any has declared", by)
	}
	f.declare(other, Declaration{Claims: refs, Site: "far"})
	f.declare(heir, Declaration{Claims: []object.Ref{named("unrelated")}})
	f.expectDue(giver, false)

	f.declare(heir, Declaration{Claims: refs})
	f.expectDue(giver, true)
	if by, _ := f.begin(giver).WantedBy(x); by != heir {
		t.Errorf("it is wanted by %v, want the heir", by)
	}
}

func TestAnAddonThatLeavesIsFreed(t *testing.T) {
	f, refs := newFixture(t, root), []object.Ref{x}
	f.declare(root, Declaration{})
	for _, ref := range []object.Ref{giver, heir} {
		f.Observe(ref, true)
		h := f.declare(ref, Declaration{Claims: refs, Inventory: refs})
		h.Overlay(object.NewRef(object.Secret, "ns", "values"), true)
		h.Artifact(other)
		h.Status(root)
		h.SetMembers([]Member{{Ref: x, Node: graph.Node{Ref: x}}}, nil)
		if !h.Leave() {
			t.Fatal("it could not leave")
		}
	}
	if kept := len(f.subscribers) + len(f.topics) + len(f.claims) + len(f.inventories) + len(f.undeclared) + len(f.unbuilt); kept > 0 || len(f.entries) != 1 || len(f.ids) != 1 {
		t.Errorf("it has %d entries, and %d other records", len(f.entries), kept)
	}
}

func TestAnAddonThatIsCreatedAgainDoesNotLeave(t *testing.T) {
	f := newFixture(t, giver)
	h := f.begin(giver)
	f.Observe(giver, true)
	if h.Leave() || !h.Exists(giver) {
		t.Error("it has left")
	}
	f.expectDue(giver, true)
}

func TestTheMemberOfARenamedSetKeepsItsClaims(t *testing.T) {
	oldName, newName := named("old"), named("new")
	f, members := newFixture(t, root, oldName, newName, heir, giver), []object.Ref{heir}
	f.declare(root, Declaration{}).SetMembers([]Member{{Ref: oldName, Addon: true, Hold: Dropped, Retiring: true}}, nil)
	f.declare(heir, Declaration{Claims: []object.Ref{x}})
	f.declare(newName, Declaration{Claims: members}).SetMembers([]Member{{Ref: heir, Addon: true, Hold: Wanted}}, nil)
	f.declare(oldName, Declaration{Claims: members, Inventory: members}).SetMembers([]Member{{Ref: heir, Addon: true, Hold: Owned}}, nil)
	if _, claimed := f.begin(giver).Claimant(giver, x); !claimed {
		t.Error("its claim does not count")
	}
}

func TestAnAddonListsWhatItsRunningActionHasMarked(t *testing.T) {
	f, owner := newFixture(t, giver, heir), apply.SetOwner(heir)
	f.declare(heir, Declaration{Owner: owner, Claims: []object.Ref{x}})
	live := &object.Object{}
	for _, want := range []bool{false, true} {
		if peers := f.begin(giver).Describe(changeset.Object{Ref: x, Live: live}).Peers; len(peers) != 1 || peers[0].Lists != want {
			t.Errorf("the peers are %+v, want one with Lists %v", peers, want)
		}
		live.Annotations = owner.Annotations
	}
}

func TestAnHeirIsWokenWhenTheGiversWriteHasEnded(t *testing.T) {
	refs := []object.Ref{x}
	pending := Declaration{Claims: refs, Pending: refs}
	for name, begin := range map[string]func(*fixture){
		"a Helm action":               func(f *fixture) { f.declare(giver, Declaration{Claims: refs, Pending: refs, Acting: true}) },
		"a reconcile of older inputs": func(f *fixture) { f.declare(giver, pending); f.Invalidate(giver) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, giver, heir)
			writing := func() bool { return f.declare(heir, pending).Describe(changeset.Object{Ref: x}).Peers[0].Writing }
			begin(f)
			if !writing() {
				t.Fatal("the giver does not count as writing")
			}
			f.expectDue(heir, false)
			f.declare(giver, pending)
			f.expectDue(heir, true)
			if writing() {
				t.Fatal("the giver still counts as writing")
			}
		})
	}
}

func TestAnAddonIsNotReadyOnceAnObjectThatItYieldedIsFree(t *testing.T) {
	refs, owner := []object.Ref{x}, apply.SetOwner(giver)
	live := &object.Object{}
	live.Annotations = owner.Annotations
	holding := Declaration{Owner: owner, Claims: refs, Inventory: refs}
	for name, c := range map[string]struct {
		change func(*fixture)
		ready  bool
	}{
		"the holder declares the same": {func(f *fixture) { f.declare(giver, holding) }, true},
		"it drops the object":          {func(f *fixture) { f.declare(giver, Declaration{Owner: owner, Inventory: refs}) }, false},
		"its set drops it": {func(f *fixture) {
			f.begin(root).SetMembers([]Member{{Ref: giver, Addon: true, Hold: Dropped, Retiring: true}}, nil)
		}, false},
		"its set is deleted": {func(f *fixture) {
			f.declare(root, Declaration{Settings: Settings{Inherited: Inherited{Deleting: true}}})
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, root, giver, heir)
			f.declare(root, Declaration{}).SetMembers([]Member{{Ref: giver, Addon: true}}, nil)
			f.declare(giver, holding)
			h := f.declare(heir, Declaration{Claims: refs, Pending: refs})
			h.Describe(changeset.Object{Ref: x, Desired: &object.Object{}, Live: live})
			finish(h, addon.AllReady)
			c.change(f)
			if got := f.begin(root).Status(heir).Ready; got != c.ready {
				t.Errorf("it is ready: %v, want %v", got, c.ready)
			}
		})
	}
}
