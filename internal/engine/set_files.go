package engine

import (
	"maps"
	"slices"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
)

// doubtsRemoval reports whether an object may have left the set by accident.
func (p *pass) doubtsRemoval(ref object.Ref) bool {
	files := p.unit.Objects.Files
	return files != nil && len(files.Unexplained) > 0 && !p.asksToDelete(ref)
}

// refusesToPrune returns why a dropped object stays. It does not keep one that another add-on wants.
func (p *pass) refusesToPrune(ref object.Ref) (err error) {
	if !p.doubtsRemoval(ref) {
		return nil
	}
	p.engine.locked(func(b *board) {
		if _, wanted := b.claimant(ref, p.ref); !wanted {
			err = p.unit.Objects.PruneRefusal()
		}
		b.graphWatchers.add(p.runner)
	})
	return err
}

// withFileRecord adds the record of the set's files to the annotations of a report.
func (p *pass) withFileRecord(annotations map[string]string, set *addon.ObjectSet, outcome *addon.SetOutcome) map[string]string {
	if set == nil || set.Files == nil || set.Paused || outcome == nil || p.set.revision != set.Revision {
		return annotations
	}
	missing := slices.ContainsFunc(object.Without(outcome.Inventory, p.set.claims), func(ref object.Ref) bool { return ref != p.ref })
	all := map[string]string{manifest.RecordAnnotation: set.Files.Next(missing).String()}
	maps.Copy(all, annotations)
	return all
}
