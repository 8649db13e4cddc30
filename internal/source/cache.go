package source

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/keelson-dev/keelson/internal/lazy"
)

// The cache folder holds, under a format version:
//
//	blobs/<sha256>  content, named by its digest
//	records/<key>   what a request was last answered with, after a checksum line
//
// A server cannot name a blob: content is reached only through a record, and a
// record's key covers the credentials and trust settings of the request. Files
// appear by rename and are checked on reading, so processes need no lock, and
// any failure is a miss.
const cacheFormat = "v1"

type cache struct {
	dir   string // empty turns the cache off
	limit int64

	mu   sync.Mutex
	room int64 // bytes that may be written before the next sweep
}

// A record ties a request to content.
type record struct {
	Digest string `json:"digest"`
	ETag   string `json:"etag,omitempty"`
	// Promised is the digest that an index gave for the content.
	Promised string `json:"promised,omitempty"`
	// Commit and Tag are Git's own objects, kept so that every use can check their signatures.
	Commit []byte `json:"commit,omitempty"`
	Tag    []byte `json:"tag,omitempty"`
	// Revision is that of an OCI artifact.
	Revision string `json:"revision,omitempty"`
	// Annotations are those of an OCI manifest.
	Annotations map[string]string `json:"annotations,omitempty"`
}

func newCache(dir string, limit int64) *cache {
	if dir != "" {
		dir = filepath.Join(dir, "sources", cacheFormat)
	}
	return &cache{dir: dir, limit: limit}
}

var digestPattern = lazy.Regexp(`^sha256:[0-9a-f]{64}$`)

func digestOf(data []byte) string {
	sum := sha256.Sum256(data)
	return "sha256:" + hex.EncodeToString(sum[:])
}

func hexOf(digest string) string { return strings.TrimPrefix(digest, "sha256:") }

// keyOf hashes plain data unambiguously.
func keyOf(parts ...any) string {
	data, err := json.Marshal(parts)
	if err != nil {
		panic(err)
	}
	return hexOf(digestOf(data))
}

func (c *cache) blob(digest string) ([]byte, bool) {
	if !digestPattern().MatchString(digest) {
		return nil, false
	}
	data, ok := c.read("blobs", hexOf(digest))
	return data, ok && digestOf(data) == digest
}

func (c *cache) putBlob(data []byte) (digest string) {
	digest = digestOf(data)
	c.write("blobs", hexOf(digest), data)
	return digest
}

func (c *cache) record(key string) (record, bool) {
	data, _ := c.read("records", key)
	sum, body, _ := bytes.Cut(data, []byte("\n"))
	var r record
	if string(sum) != digestOf(body) || json.Unmarshal(body, &r) != nil {
		return record{}, false
	}
	return r, true
}

func (c *cache) putRecord(key string, r record) {
	if body, err := json.Marshal(r); err == nil {
		c.write("records", key, append([]byte(digestOf(body)+"\n"), body...))
	}
}

// read also marks the file as used.
func (c *cache) read(kind, name string) ([]byte, bool) {
	if c.dir == "" {
		return nil, false
	}
	path := filepath.Join(c.dir, kind, name)
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, false
	}
	_ = os.Chtimes(path, time.Time{}, time.Now())
	return data, true
}

func (c *cache) write(kind, name string, data []byte) {
	if old, ok := c.read(kind, name); c.dir == "" || ok && bytes.Equal(old, data) {
		return
	}
	dir := filepath.Join(c.dir, kind)
	if os.MkdirAll(dir, 0o700) != nil {
		return
	}
	c.makeRoom(onDisk(int64(len(data))))
	temp, err := os.CreateTemp(dir, "partial-")
	if err != nil {
		return
	}
	_, err = temp.Write(data)
	if errors.Join(err, temp.Close()) != nil || os.Rename(temp.Name(), filepath.Join(dir, name)) != nil {
		_ = os.Remove(temp.Name())
	}
}

// onDisk rounds up to whole blocks, so that many small records count too.
func onDisk(size int64) int64 { return (size/4096 + 1) * 4096 }

// makeRoom drops the least recently used files, those left by killed writers
// among them. It frees a tenth of the limit ahead, so most writes skip the sweep.
func (c *cache) makeRoom(size int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.room -= size; c.room >= 0 {
		return
	}
	c.room = c.limit / 10

	type file struct {
		path string
		fs.FileInfo
	}
	var files []file
	total := size + c.room
	_ = filepath.WalkDir(c.dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				files = append(files, file{path, info})
				total += onDisk(info.Size())
			}
		}
		return nil
	})
	slices.SortFunc(files, func(a, b file) int { return a.ModTime().Compare(b.ModTime()) })
	for _, f := range files {
		if total <= c.limit {
			return
		}
		_ = os.Remove(f.path)
		total -= onDisk(f.Size())
	}
}
