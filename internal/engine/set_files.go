package engine

import (
	"maps"
	"slices"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
)

// JudgeFiles is for a set whose objects were read from files. It compares them with the record among
// the annotations of the add-on's stored object, and the engine keeps that record up to date. It
// returns the errors of broken files, with which Build must fail.
func (s *ObjectSet) JudgeFiles(annotations map[string]string, contents manifest.Contents) error {
	record, err := manifest.ReadRecord(annotations)
	if err != nil {
		return err
	}
	verdict := record.Judge(contents)
	if len(verdict.Broken) > 0 {
		return fault.Stall(verdict.Broken.Err())
	}
	s.files = &verdict
	return nil
}

// PruneRefusal returns why the objects that have left the set may move, but may not be deleted, or nil.
func (s *ObjectSet) PruneRefusal() error {
	if s.files == nil {
		return nil
	}
	return fault.Stall(s.files.Unexplained.Err())
}

// doubtsRemoval reports whether an object may have left the set by accident.
func (p *pass) doubtsRemoval(ref object.Ref) bool {
	files := p.unit.Objects.files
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
func (p *pass) withFileRecord(annotations map[string]string, set *ObjectSet, outcome *SetOutcome) map[string]string {
	if set == nil || set.files == nil || set.Paused || outcome == nil || p.set.revision != set.Revision {
		return annotations
	}
	missing := slices.ContainsFunc(object.Without(outcome.Inventory, p.set.claims), func(ref object.Ref) bool { return ref != p.ref })
	all := map[string]string{manifest.RecordAnnotation: set.files.Next(missing).String()}
	maps.Copy(all, annotations)
	return all
}
