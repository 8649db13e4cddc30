package engine

import (
	"slices"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
	podsettings "github.com/keelson-dev/keelson/internal/settings"
)

// useSettings reads the ClusterSettings, unless the add-on brings its own, and gives them to the unit.
func (p *pass) useSettings(o *object.Object) (_ *podsettings.Settings, err error) {
	if !p.unit.TakesSettings() {
		return nil, nil
	}
	if o == nil {
		if o, err = p.clusterSettings(); err != nil {
			return nil, err
		}
	}
	all, err := addon.ReadSettings(p.ctx, liveEnv{p}, o)
	if fault.IsStall(err) {
		// Going on without them could pull from a registry, or by a route, that is not allowed.
		p.out.WaitsFor = podsettings.Ref
		return nil, fault.WithReason(addon.ReasonDependency, fault.Stall(fault.Waitf("waits for %s: %s", podsettings.Ref, err.Error())))
	} else if err != nil {
		return nil, err
	}
	return p.unit.UseSettings(all, p.object)
}

// clusterSettings returns the object as a set is about to leave it. Unlike other inputs it is not
// waited for, since the set that writes it may itself be waiting for this add-on.
func (p *pass) clusterSettings() (*object.Object, error) {
	var planned *object.Object
	var retiring bool
	p.engine.locked(func(b *board) {
		e := b.entry(podsettings.Ref)
		e.readers.add(p.runner)
		if e.parent != p.ref && !b.inherited(e.parent).suspended {
			planned, retiring = e.planned, e.retiring && !b.inherited(p.ref).deleting
		}
	})
	// Reading a kind that is not served would make every new CRD an input of every add-on.
	if planned != nil || retiring || !p.engine.options.Cluster.APIs().Serves(podsettings.Ref.GroupKind().WithVersion("")) {
		return planned, nil
	}
	return p.inputs.Get(p.ctx, podsettings.Ref)
}

// setSettings says which settings a set's members were loaded with.
type setSettings struct {
	// used is false for a set that has no workloads, and so reads no settings.
	used bool
	// own is the ClusterSettings among the members, if there is one.
	own    *object.Object
	digest string
}

// settingsHold reports whether the members have the settings that are now in force.
func (p *pass) settingsHold() bool {
	loaded := p.set.settings
	if !loaded.used {
		return true
	}
	current, err := p.useSettings(loaded.own)
	return err == nil && current.Digest() == loaded.digest
}

// loadWithSettings loads a set's objects as they are to be applied.
func (p *pass) loadWithSettings() (objects []*object.Object, loaded setSettings, err error) {
	if objects, err = p.unit.Objects.Load(p.ctx); err != nil {
		return nil, loaded, err
	}
	var workloads []int
	for i, o := range objects {
		if ref := o.Ref(); ref.GroupKind() == podsettings.Ref.GroupKind() && ref.Name == podsettings.Ref.Name {
			loaded.own = o
		} else if object.PodSpecPath(ref.GroupKind()) != nil && !p.ruleOf(ref).Shared {
			workloads = append(workloads, i)
		}
	}
	if loaded.used = len(workloads) > 0; !loaded.used {
		return objects, loaded, nil
	}
	current, err := p.useSettings(loaded.own)
	if err != nil {
		return nil, loaded, err
	}
	objects, loaded.digest = slices.Clone(objects), current.Digest()
	for _, i := range workloads {
		adjusted, err := current.Apply(objects[i])
		if err != nil {
			return nil, loaded, fault.Stallf("%s: %w", objects[i].Ref(), err)
		}
		objects[i] = adjusted
	}
	return objects, loaded, nil
}
