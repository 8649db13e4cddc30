package manifest

import (
	"bytes"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"testing/fstest"

	"github.com/keelson-dev/keelson/internal/object"
)

// Builds shares the results of BuildFS between trees that differ in few files, such as two revisions of
// a repository. It keeps them for as long as it lives. A nil one shares nothing.
type Builds struct{ byRequest sync.Map }

type sharedBuild struct {
	mu     sync.Mutex
	trace  *trace
	result Result
}

// BuildFS is the function of that name. It builds only if the files that an earlier build of the same
// folder and overlay looked at differ.
func (b *Builds) BuildFS(fsys fs.FS, dir string, overlay Overlay, options Options) Result {
	if b == nil || len(options.Remote) > 0 {
		return BuildFS(fsys, dir, overlay, options)
	}
	entry, _ := b.byRequest.LoadOrStore(object.Digest(dir, overlay, options.Incomplete), &sharedBuild{})
	shared := entry.(*sharedBuild)
	shared.mu.Lock()
	defer shared.mu.Unlock()
	if shared.trace != nil && shared.trace.holdsIn(fsys) {
		return shared.result.clone()
	}
	traced := &trace{fsys: fsys, answers: map[lookup][]byte{}}
	decrypt := options.Decrypt
	options.Decrypt = func(at Position, formatName string, data []byte) ([]byte, error) {
		// What a build makes of an encrypted input depends on its keys.
		traced.incomplete = traced.incomplete || bytes.Contains(data, []byte("ENC["))
		if decrypt == nil {
			return data, nil
		}
		return decrypt(at, formatName, data)
	}
	result := BuildFS(traced, dir, overlay, options)
	if !traced.incomplete {
		shared.trace, shared.result = traced, result.clone()
	}
	return result
}

func (r Result) clone() Result {
	r.Objects, r.Problems = slices.Clone(r.Objects), slices.Clone(r.Problems)
	for i := range r.Objects {
		r.Objects[i].Unstructured = r.Objects[i].DeepCopy()
	}
	return r
}

// lookup is one question to a file system.
type lookup struct {
	op   operation
	name string
}

type operation int

const (
	opStat operation = iota
	opRead
	opList
	opLink
)

// answerIn returns all of the answer that a build can depend on.
func (l lookup) answerIn(fsys fs.FS) (answer []byte, err error) {
	switch l.op {
	case opStat:
		var info fs.FileInfo
		if info, err = fs.Lstat(fsys, l.name); err == nil {
			answer = []byte(info.Mode().Type().String())
		}
	case opRead:
		answer, err = fs.ReadFile(fsys, l.name)
	case opList:
		var entries []fs.DirEntry
		entries, err = fs.ReadDir(fsys, l.name)
		for _, entry := range entries {
			answer = fmt.Appendf(answer, "%q %s\n", entry.Name(), entry.Type())
		}
	case opLink:
		var target string
		target, err = fs.ReadLink(fsys, l.name)
		answer = []byte(target)
	}
	if err != nil {
		return []byte("\x00" + err.Error()), err
	}
	return answer, nil
}

// trace is a file system that records its answers.
type trace struct {
	fsys    fs.FS
	answers map[lookup][]byte
	// incomplete is set once the build depends on something that the answers lack.
	incomplete bool
}

func (t *trace) holdsIn(fsys fs.FS) bool {
	for asked, recorded := range t.answers {
		if answer, _ := asked.answerIn(fsys); !bytes.Equal(answer, recorded) {
			return false
		}
	}
	return true
}

func (t *trace) record(op operation, name string) {
	asked := lookup{op, name}
	if _, known := t.answers[asked]; !known {
		t.answers[asked], _ = asked.answerIn(t.fsys)
	}
}

// Open leaves a file that is too large to the loader's refusal.
func (t *trace) Open(name string) (fs.File, error) {
	info, err := t.Stat(name)
	if err != nil || !info.Mode().IsRegular() || info.Size() > MaxFileBytes {
		t.incomplete = true
		return t.fsys.Open(name)
	}
	data, err := lookup{opRead, name}.answerIn(t.fsys)
	t.answers[lookup{opRead, name}] = data
	if err != nil {
		return nil, err
	}
	return fstest.MapFS{name: {Data: data}}.Open(name)
}

func (t *trace) Stat(name string) (fs.FileInfo, error) {
	t.record(opStat, name)
	return fs.Stat(t.fsys, name)
}

func (t *trace) Lstat(name string) (fs.FileInfo, error) {
	t.record(opStat, name)
	return fs.Lstat(t.fsys, name)
}

func (t *trace) ReadDir(name string) ([]fs.DirEntry, error) {
	t.record(opList, name)
	return fs.ReadDir(t.fsys, name)
}

func (t *trace) ReadLink(name string) (string, error) {
	t.record(opLink, name)
	return fs.ReadLink(t.fsys, name)
}
