package registry

import (
	"testing"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/object"
)

func TestAStatusDoesNotHoldForALaterGeneration(t *testing.T) {
	at := func(generation int64) *object.Object {
		o := &object.Object{}
		o.UID, o.Generation = "uid", generation
		return o
	}
	for name, status := range map[string]addon.Status{"ready": addon.AllReady, "stalled": {State: addon.Failed, Stalled: true}} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, root, giver)
			f.declare(giver, Declaration{}).Finish(addon.Outcome{Status: status}, at(2), false)
			set := f.declare(root, Declaration{})
			for generation, want := range map[int64]addon.Status{1: status, 2: status, 3: {State: addon.Checking}} {
				if got := set.StatusAt(giver, at(generation)); got != want {
					t.Errorf("at generation %d the status is %+v, want %+v", generation, got, want)
				}
			}

			f.Observe(giver, true)
			f.declare(giver, Declaration{}).Finish(addon.Outcome{Status: status}, at(3), false)
			f.expectDue(root, true)
			if got := f.begin(root).StatusAt(giver, at(3)); got != status {
				t.Errorf("once the add-on has caught up its status is %+v, want %+v", got, status)
			}
		})
	}
}
