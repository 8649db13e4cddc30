package source

import "encoding/json"

// Findings keeps in the cache what is slow to work out from downloads. Any failure is a miss.
type Findings struct{ cache *cache }

// NewFindings uses the cache of the Fetchers that have the same folder.
func NewFindings(cacheDir string) *Findings { return &Findings{newCache(cacheDir, MaxCacheSize)} }

// Get decodes what Put has stored under a key, and reports whether there was any.
func (f *Findings) Get(key string, into any) bool {
	r, _ := f.cache.record(keyOf("finding", key))
	data, found := f.cache.blob(r.Digest)
	return found && json.Unmarshal(data, into) == nil
}

// Put stores a value that holds no secret.
func (f *Findings) Put(key string, value any) {
	if data, err := json.Marshal(value); err == nil {
		f.cache.putRecord(keyOf("finding", key), record{Digest: f.cache.putBlob(data)})
	}
}
