package engine

import (
	"slices"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
)

// broughtMemory saves decoding an add-on's workloads at each pass.
type broughtMemory struct {
	workloads  []*object.Object
	candidates []addon.Candidate
}

// findBrought returns the original controllers among the add-on's manifests.
func (p *pass) findBrought(manifests []*object.Object, due func(*object.Object) bool) []addon.InstalledOriginal {
	if p.unit.Kubeconfig != nil {
		return nil
	}
	memory, workloads := &p.brought, addon.ControllerWorkloads(manifests)
	if !slices.Equal(workloads, memory.workloads) {
		*memory = broughtMemory{workloads, addon.Candidates(p.engine.options.Frontends, workloads)}
	}
	var found []addon.InstalledOriginal
	for _, candidate := range memory.candidates {
		brought, confirmed := candidate.Confirm(p.ctx, p.direct, p.unit.ServiceAccount, !p.deleting() && due(candidate.Manifest))
		if confirmed {
			found = append(found, brought)
		}
	}
	return found
}

// broughtByRelease looks at the stored revision, and at the next one if that is rendered. While
// the next one is unknown, what was pending stays so.
func (p *pass) broughtByRelease(record *release.Record, rendering *release.Rendering, known bool) []addon.InstalledOriginal {
	var stored, next []*object.Object
	if !record.Uninstalled() {
		stored = addon.InstalledBy(record.Contents)
	}
	if rendering != nil && rendering.Err == nil {
		next = addon.InstalledBy(rendering.Contents)
	}
	found := p.findBrought(slices.Concat(next, stored), func(manifest *object.Object) bool {
		if slices.Contains(next, manifest) || record.Pending() {
			return true
		}
		// Drift repair creates a deleted object again, but leaves the replicas of a stopped one to whoever set them.
		live, _ := p.direct.Get(p.ctx, manifest.Ref())
		return live == nil && p.unit.Drift.Mode == addon.RepairDrift && slices.Contains(record.Objects, manifest)
	})
	if known || p.deleting() {
		return found
	}
	p.engine.locked(func(b *board) {
		for _, last := range b.entry(p.ref).brings {
			same := func(other addon.InstalledOriginal) bool {
				return other.API == last.API && other.Workload == last.Workload
			}
			if last.Pending && !slices.ContainsFunc(found, same) {
				found = append(found, last)
			}
		}
	})
	return found
}

// broughtBySet looks at the members, and at those that have left the set and still exist.
func (p *pass) broughtBySet() []addon.InstalledOriginal {
	var manifests, due []*object.Object
	for _, m := range p.set.members {
		if slices.Contains(addon.ControllerKinds, m.Ref.GroupKind()) {
			manifests = append(manifests, m.desired)
			if m.due {
				due = append(due, m.desired)
			}
		}
	}
	for _, m := range p.droppedMembers() {
		manifests = append(manifests, m.Live)
	}
	return p.findBrought(manifests, func(manifest *object.Object) bool { return slices.Contains(due, manifest) })
}
