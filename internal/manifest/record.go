package manifest

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/keelson-dev/keelson/internal/format"
	"github.com/keelson-dev/keelson/internal/lazy"
	"github.com/keelson-dev/keelson/internal/object"
)

const (
	// RecordAnnotation holds the Record of a set, a layer, a Kustomization or a Rollout.
	RecordAnnotation = "keelson.dev/files"
	recordFormat     = 1
)

// Record remembers which files had objects and which were skipped, so that a broken file can be told
// from one that never was a manifest. Paths are stored as short hashes, to fit in an annotation.
// The zero Record knows nothing.
type Record struct {
	Format int `json:"format"`
	// Complete is set once every object of the inventory has been seen in a file.
	Complete bool `json:"complete,omitempty"`
	// Filled lists the files that had objects, with spaces between them.
	Filled string `json:"filled,omitempty"`
	// Skipped counts, by file or folder, what was skipped while no object was missing.
	Skipped map[string]int `json:"skipped,omitempty"`
	// Ignored lists the objects that the inventory has and that are never applied, with spaces between them.
	Ignored string `json:"ignored,omitempty"`
}

// WithIgnored returns the Record with the objects that are never applied.
func (r Record) WithIgnored(refs []object.Ref) Record {
	hashes := make([]string, len(refs))
	for i, ref := range refs {
		hashes[i] = pathHash(ref.ID())
	}
	slices.Sort(hashes)
	r.Ignored = strings.Join(hashes, " ")
	return r
}

// Ignores reports whether an object of the inventory is never applied.
func (r Record) Ignores(ref object.Ref) bool {
	return slices.Contains(strings.Fields(r.Ignored), pathHash(ref.ID()))
}

// ReadRecord returns the Record among an object's annotations, or the zero Record if there is none.
func ReadRecord(annotations map[string]string) (r Record, err error) {
	if text := annotations[RecordAnnotation]; text != "" {
		err = format.Record{Name: "annotation " + RecordAnnotation, Version: recordFormat, Repair: "remove it"}.Decode([]byte(text), &r)
	}
	return r, err
}

// String returns the value of RecordAnnotation.
func (r Record) String() string {
	data, _ := json.Marshal(r) // It holds only strings and numbers.
	return string(data)
}

func pathHash(name string) string {
	sum := sha256.Sum256([]byte(name))
	return base64.RawURLEncoding.EncodeToString(sum[:5])
}

// Verdict says whether what a load lacks was removed on purpose.
type Verdict struct {
	// Broken has an error for each file that had objects, and now is empty or holds something else.
	// Nothing may be applied or deleted.
	Broken Problems
	// Unexplained has an error for each other reason to doubt a removal. It counts only if an object
	// has left and has not moved, and then that object may not be deleted.
	Unexplained Problems
	// Likely holds those of Unexplained that are about a file or folder which looks broken.
	Likely Problems

	// settled is the next Record if no object is missing, and pending the one if some are.
	settled, pending Record
}

// Next returns the Record to store, unless a file is broken. missing says that the inventory still has
// objects which the load lacks.
func (v Verdict) Next(missing bool) Record {
	if missing {
		return v.pending
	}
	return v.settled
}

// settingsName matches the usual names of files that lie beside manifests.
var settingsName = lazy.Regexp(`(?i)(^|[-_./])values([-_./]|$)|(^|/)(chart|renovate|package(-lock)?|tsconfig|helmfile|kustomizeconfig|mkdocs)\.\w+$|\.schema\.json$`)

// Judge is the one rule for whether a removal is an accident.
func (r Record) Judge(now Contents) Verdict {
	var v Verdict
	wasFilled := map[string]bool{}
	for hash := range strings.FieldsSeq(r.Filled) {
		wasFilled[hash] = true
	}
	all, explained := map[string]fileContent{}, map[string]fileContent{}
	for name, file := range now.files {
		recorded := now.recordedPath(name)
		hash := pathHash(recorded)
		all[hash] = file
		before := len(v.Unexplained)
		for _, s := range file.skipped {
			switch position := (Position{name, s.line}); {
			case wasFilled[hash] && file.filled && len(file.skipped) <= r.Skipped[hash]:
			case wasFilled[hash] && file.isInput:
				v.Broken.Errorf(position, "this %s, but had content before; %s", s.cause, file.advice())
			case wasFilled[hash]:
				v.Broken.Errorf(position, "this %s, but the file had objects; %s", s.cause, file.advice())
			case r.Skipped[hash] > 0, s.cause == causeValuesFile:
			case s.suspicious:
				v.Unexplained.Errorf(position, "this %s, and may have had objects that are now missing; %s", s.cause, file.advice())
				v.Likely = append(v.Likely, v.Unexplained[len(v.Unexplained)-1])
			case !r.Complete && !settingsName().MatchString(recorded):
				v.Unexplained.Errorf(position, "this %s, and may have had objects that are now missing; if it never had any, "+
					"put the removed files back for one revision, or delete their objects yourself", s.cause)
			}
		}
		if len(v.Unexplained) == before {
			explained[hash] = file
		}
	}
	if now.objects == 0 && !now.listsNothing {
		v.Unexplained.Errorf(Position{File: now.folder}, "there are no objects left here; to remove them all on purpose, give the folder a kustomization.yaml with \"resources: []\"")
	}
	v.Broken.Sort()
	v.Unexplained.Sort()
	v.Likely.Sort()
	v.settled, v.pending = recordOf(all, true), recordOf(explained, r.Complete)
	return v
}

func recordOf(files map[string]fileContent, complete bool) Record {
	r := Record{Format: recordFormat, Complete: complete, Skipped: map[string]int{}}
	var filled []string
	for _, hash := range slices.Sorted(maps.Keys(files)) {
		if files[hash].filled {
			filled = append(filled, hash)
		}
		if count := len(files[hash].skipped); count > 0 {
			r.Skipped[hash] = count
		}
	}
	r.Filled = strings.Join(filled, " ")
	return r
}
