package registry

import (
	"slices"
	"testing"

	"github.com/keelson-dev/keelson/internal/object"
)

func TestADeletionWaitsForTheHeirOfADependant(t *testing.T) {
	base, middle, refs := named("base"), named("middle"), []object.Ref{x}
	f, dropped := newFixture(t, root, base, middle, giver, heir, other), []object.Ref{base, middle, giver, other}
	var members []Member
	for _, ref := range dropped {
		members = append(members, Member{Ref: ref, Addon: true, Hold: Dropped, Retiring: true})
	}
	f.declare(root, Declaration{Inventory: dropped}).SetMembers(members, nil)
	f.declare(base, Declaration{})
	f.declare(other, Declaration{}, base)
	f.declare(middle, Declaration{}, base)
	f.declare(giver, Declaration{Claims: refs, Inventory: refs}, middle)
	expect := func(want ...object.Ref) {
		t.Helper()
		if got := f.begin(root).Postponed(dropped); !slices.Equal(got, want) {
			t.Fatalf("%v are postponed, want %v", got, want)
		}
	}
	expect()

	f.declare(heir, Declaration{Claims: refs, Pending: refs})
	f.expectDue(root, true)
	expect(base, middle, giver)
	if blocker := f.begin(root).AwaitDependants(middle); blocker == nil || blocker.Ref != giver {
		t.Errorf("the dependency is held by %+v, want its dependant", blocker)
	}

	f.declare(heir, Declaration{Claims: refs})
	f.expectDue(root, true)
	expect()
}

func TestWhatComesBackDoesNotWaitForTheHeirOfADependant(t *testing.T) {
	refs := []object.Ref{x}
	for name, c := range map[string]struct {
		planned *object.Object
		pending []object.Ref
		waits   bool
	}{
		"it comes back":        {&object.Object{}, refs, false},
		"it goes for good":     {nil, refs, true},
		"the object has moved": {&object.Object{}, nil, true},
	} {
		t.Run(name, func(t *testing.T) {
			f, deleting := newFixture(t, root, other, giver, heir), Settings{Inherited: Inherited{Deleting: true}}
			f.declare(root, Declaration{}).SetMembers([]Member{{Ref: other, Addon: true, Planned: c.planned}}, nil)
			f.declare(giver, Declaration{Settings: deleting, Claims: refs, Inventory: refs}, other)
			f.declare(heir, Declaration{Claims: refs, Pending: c.pending})
			h := f.declare(other, Declaration{Settings: deleting})
			if asRelease, asSet := h.AwaitDependants(other) != nil, h.AwaitDependantSets() != nil; asRelease != c.waits || asSet != c.waits {
				t.Errorf("it waits as a release: %v, and as a set: %v; want %v", asRelease, asSet, c.waits)
			}
		})
	}
}

func TestADeletionIsPostponedByASetThatPrunesLast(t *testing.T) {
	base, dependant := named("base"), named("dependant")
	for name, c := range map[string]struct {
		set                        object.Ref
		prunesLast, deleting, want bool
	}{
		"another set prunes last":        {other, true, false, true},
		"it prunes first":                {other, false, false, false},
		"it has deleted the dependant":   {other, true, true, false},
		"the same set has the dependant": {root, true, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			f, dropped := newFixture(t, root, other, base, dependant), map[object.Ref][]Member{}
			dropped[root] = []Member{{Ref: base, Addon: true, Hold: Dropped, Retiring: true}}
			dropped[c.set] = append(dropped[c.set], Member{Ref: dependant, Addon: true, Hold: Dropped, Retiring: true})
			for set, members := range dropped {
				f.declare(set, Declaration{PrunesLast: c.prunesLast}).SetMembers(members, nil)
			}
			f.declare(base, Declaration{})
			f.declare(dependant, Declaration{Settings: Settings{Inherited: Inherited{Deleting: c.deleting}}}, base)
			if got := f.begin(root).Postponed([]object.Ref{base}); (len(got) > 0) != c.want {
				t.Errorf("%v are postponed, want any: %v", got, c.want)
			}
		})
	}
}
