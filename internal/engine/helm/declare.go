package helm

import (
	"slices"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/changeset"
	"github.com/keelson-dev/keelson/internal/engine/registry"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
)

// declare claims the rendered objects. While those are unknown it claims the deployed ones.
func (x *executor) declare(record *release.Record, rendering *release.Rendering, answered bool) {
	spec, rendered := x.spec, rendering != nil && rendering.Err == nil
	facts := addon.Describe(spec)
	d := registry.Declaration{Owner: spec.Owner(), Former: x.releases.FormerOwners(), Inventory: x.releases.Holds()}
	d.Built = answered || rendered || x.rc.Unit.ServedElsewhere()
	if rendering != nil {
		facts = facts.And(rendering.Describe())
	}
	if rendered {
		d.Claims, d.Unmarked = object.Refs(rendering.Objects), changeset.UnmarkedOfRendering(rendering)
	} else if !record.Uninstalled() {
		d.Claims, facts = object.Refs(record.Objects), facts.And(record.Describe())
		d.Unmarked = changeset.UnmarkedOfRecord(record)
	}
	if !d.Built && record.Uninstalled() {
		d.Claims = slices.Clone(d.Inventory) // Those of a replaced release may be wanted again.
	}
	d.Claims, d.Originals = append(d.Claims, spec.Ref()), x.originals(record, rendering, d.Built)
	d.Pending = x.pending(record, d.Claims, answered)
	x.rc.Declare(facts, d)
}

// declareWrites adds to the declared inventory what an action may mark. Its record lists those objects before
// they are written, but is not read again until the action has ended.
func (x *executor) declareWrites(a release.Action) {
	if a.Rendering == nil || a.Step == release.Adopt {
		return
	}
	d, node := x.rc.Registry.Declared(x.rc.Ref)
	d.Inventory, d.Acting = object.Union(d.Inventory, object.Refs(a.Rendering.Objects)), true
	x.rc.Declare(graph.Facts{Needs: node.Needs, Provides: node.Provides}, d)
}

// pending returns the claims that the release has yet to write.
func (x *executor) pending(record *release.Record, claims []object.Ref, answered bool) (refs []object.Ref) {
	if !answered || !record.Deployed() {
		return object.Union(claims)
	}
	changes, _ := x.displaced(record) // maintain reports the error.
	for _, change := range changes {
		refs = append(refs, change.Ref)
	}
	return object.Union(refs)
}

// originals looks for original controllers in the stored revision, and in the next one if that is
// rendered. While the next one is unknown, what was pending stays so.
func (x *executor) originals(record *release.Record, rendering *release.Rendering, built bool) []addon.InstalledOriginal {
	rc := x.rc
	var stored, next []*object.Object
	if !record.Uninstalled() {
		stored = addon.InstalledBy(record.Contents)
	}
	if rendering != nil && rendering.Err == nil {
		next = addon.InstalledBy(rendering.Contents)
	}
	found := rc.FindOriginals(slices.Concat(next, stored), func(manifest *object.Object) bool {
		if slices.Contains(next, manifest) || record.Pending() {
			return true
		}
		// Drift repair creates a deleted object again, but leaves the replicas of a stopped one to whoever set them.
		live, _ := rc.Direct.Get(rc.Ctx, manifest.Ref())
		return live == nil && rc.Unit.Drift.Mode == addon.RepairDrift && slices.Contains(record.Objects, manifest)
	})
	if built || rc.Deleting() {
		return found
	}
	previous, _ := rc.Registry.Declared(rc.Ref)
	for _, last := range previous.Originals {
		same := func(other addon.InstalledOriginal) bool {
			return other.API == last.API && other.Workload == last.Workload
		}
		if last.Pending && !slices.ContainsFunc(found, same) {
			found = append(found, last)
		}
	}
	return found
}
