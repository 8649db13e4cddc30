package reconcile

import (
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/engine/registry"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/settings"
)

// UseSettings reads the ClusterSettings, unless the add-on has its own, and gives them to the unit.
func (rc *Context) UseSettings(own *object.Object) (_ *settings.Settings, err error) {
	if !rc.Unit.TakesSettings() {
		return nil, nil
	}
	if own == nil {
		if own, err = rc.clusterSettings(); err != nil {
			return nil, err
		}
	}
	all, err := addon.ReadSettings(rc.Ctx, env{rc}, own)
	if fault.IsStall(err) {
		// Going on without them could pull from a registry, or by a route, that is not allowed.
		rc.Out.WaitsFor = settings.Ref
		return nil, fault.WithReason(addon.ReasonDependency, fault.Stall(fault.Waitf("waits for %s: %s", settings.Ref, err.Error())))
	} else if err != nil {
		return nil, err
	}
	return rc.Unit.UseSettings(all, rc.Object)
}

// clusterSettings returns the object as a set is about to leave it. Unlike other inputs it is not
// waited for, since the set that writes it may itself be waiting for this add-on.
func (rc *Context) clusterSettings() (*object.Object, error) {
	overlay := rc.Registry.Overlay(settings.Ref, true)
	if overlay.Suspended {
		overlay = registry.Overlay{}
	}
	// Reading a kind that is not served would make every new CRD an input of every add-on.
	if overlay.Planned != nil || overlay.Retiring || !rc.Engine.Cluster.APIs().Serves(settings.Ref.GroupKind().WithVersion("")) {
		return overlay.Planned, nil
	}
	return rc.getInput(rc.Ctx, settings.Ref)
}
