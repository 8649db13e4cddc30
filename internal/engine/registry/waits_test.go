package registry

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/object"
)

func TestADependantIsWokenByTheStatusThatItWaitsFor(t *testing.T) {
	f := newFixture(t, giver, heir, other)
	finish(f.declare(giver, Declaration{}), addon.Status{State: addon.Progressing, Applied: true})
	f.declare(other, Declaration{})
	blockedBy := func() addon.State {
		blocker, _, _ := f.declare(heir, Declaration{}, giver).AwaitEdges(heir)
		if blocker == nil {
			return ""
		}
		return blocker.Status.State
	}
	if got := blockedBy(); got != addon.Progressing {
		t.Fatalf("it is blocked by %q", got)
	}
	finish(f.begin(other), addon.AllReady)
	f.expectDue(heir, false)
	finish(f.begin(giver), addon.AllReady)
	f.expectDue(heir, true)
	if got := blockedBy(); got != "" {
		t.Fatalf("it is blocked by %q", got)
	}

	stale := f.begin(giver)
	f.Invalidate(giver)
	finish(stale, addon.AllReady)
	if got := blockedBy(); got != addon.Checking {
		t.Fatalf("it is blocked by %q, although the dependency is ready only with its earlier inputs", got)
	}
}

func TestTheWaitForDeclarations(t *testing.T) {
	for name, c := range map[string]struct {
		// eachSecond happens while the add-on waits, which it does for want.
		eachSecond func(f *fixture)
		want       time.Duration
	}{
		"the other declares": {func(f *fixture) { f.declare(other, Declaration{}) }, time.Second},
		"the other hangs":    {func(*fixture) {}, QuietAfter},
		"changes never end":  {func(f *fixture) { f.Invalidate(other) }, settleWithin},
		"a later change does not count": {func(f *fixture) {
			f.declare(other, Declaration{})
			f.Invalidate(other)
		}, time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f, began := newFixture(t, giver, other), time.Now()
				for {
					if _, settled := f.declare(giver, Declaration{}).AwaitDeclarations(); settled || time.Since(began) > time.Hour {
						break
					}
					time.Sleep(time.Second)
					c.eachSecond(f)
				}
				if got := time.Since(began); got != c.want {
					t.Errorf("it waited for %s, want %s", got, c.want)
				}
			})
		})
	}
}

// A reader that saw a ready source without an artifact would report a wait, and write its status twice.
func TestAStatusIsNotReadWithAnotherArtifact(t *testing.T) {
	for name, c := range map[string]struct {
		artifact any
		want     addon.State
	}{
		"the same":  {"revision 1", addon.Ready},
		"another":   {"revision 2", addon.Checking},
		"withdrawn": {nil, addon.Checking},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, giver, heir)
			source := f.declare(giver, Declaration{})
			source.SetArtifact("revision 1")
			finish(source, addon.AllReady)

			source.SetArtifact(c.artifact)
			if _, status, _ := f.begin(heir).Artifact(giver); status.State != c.want {
				t.Errorf("before the source's reconcile has ended, it is %s, want %s", status.State, c.want)
			}
			finish(source, addon.AllReady)
			f.expectDue(heir, c.want == addon.Checking)
		})
	}
}

func TestAPlannedManifestIsReadInPlaceOfTheObject(t *testing.T) {
	f, manifest := newFixture(t, root, heir), &object.Object{}
	reader, set := f.declare(heir, Declaration{}), f.declare(root, Declaration{})
	reader.Overlay(x, true)
	set.SetMembers([]Member{{Ref: x, Planned: manifest}}, nil)
	if reader.Current() || f.begin(heir).Overlay(x, true).Planned != manifest {
		t.Fatal("the reader is not built again from the manifest")
	}
	if set.Overlay(x, true).Planned != nil {
		t.Error("the set is built from its own manifest")
	}
	set.MemberWritten(x)
	f.expectDue(heir, true)
	if f.begin(heir).Overlay(x, true).Planned != nil {
		t.Error("the manifest is read although it has been written")
	}
}
