package addon

import (
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/manifest"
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
	s.Files = &verdict
	return nil
}

// RefuseToEmpty is for a set without files that has no objects, and does not say so on purpose. Those
// that it had may move, and are not deleted. remedy says how to remove them all.
func (s *ObjectSet) RefuseToEmpty(remedy string) {
	s.Files = &manifest.Verdict{}
	s.Files.Unexplained.Errorf(manifest.Position{File: "spec"}, "there are no objects left here; to remove them all on purpose, %s", remedy)
}

// PruneRefusal returns why the objects that have left the set may move, but may not be deleted, or nil.
func (s *ObjectSet) PruneRefusal() error {
	if s.Files == nil {
		return nil
	}
	return fault.Stall(s.Files.Unexplained.Err())
}
