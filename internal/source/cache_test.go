package source

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

func TestDamagedCacheMeansRefetch(t *testing.T) {
	for _, kind := range []string{"blobs", "records"} {
		repo, dir := repositoryWith(t, sourcetest.Options{}, "1.0.0"), t.TempDir()
		ref := ChartRef{Repo: repo.URL, Chart: "app", Version: "1.0.0"}
		want := must.Get(fetcherAt(dir).Chart(t.Context(), ref)).Digest
		for _, path := range must.Get(filepath.Glob(filepath.Join(dir, "sources", "v1", kind, "*"))) {
			data := must.Get(os.ReadFile(path))
			data[len(data)-5] ^= 1
			if err := os.WriteFile(path, data, 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if _, ok := fetcherAt(dir).CachedChart(ref); ok {
			t.Errorf("damaged %s were used", kind)
		}
		if got := must.Get(fetcherAt(dir).Chart(t.Context(), ref)).Digest; got != want {
			t.Errorf("after damage to %s: got %s, want %s", kind, got, want)
		}
		if _, ok := fetcherAt(dir).CachedChart(ref); !ok {
			t.Errorf("damaged %s were not replaced", kind)
		}
	}
}

func TestUnusableCacheOnlyCostsSpeed(t *testing.T) {
	repo := repositoryWith(t, sourcetest.Options{}, "1.0.0")
	notAFolder := filepath.Join(writeFiles(t, map[string]string{"file": ""}), "file")
	for _, dir := range []string{"", notAFolder} {
		f := fetcherAt(dir)
		for range 2 {
			if _, err := f.Chart(t.Context(), ChartRef{Repo: repo.URL, Chart: "app"}); err != nil {
				t.Errorf("cache %q: %v", dir, err)
			}
		}
	}
}

func TestCacheIsPrivateAndShareable(t *testing.T) {
	repo := repositoryWith(t, sourcetest.Options{Username: "ann", Password: secret}, "1.0.0")
	dir := filepath.Join(t.TempDir(), "cache")
	together(16, func(int) {
		if _, err := fetcherAt(dir).Chart(t.Context(), ChartRef{Repo: repo.URL, Chart: "app", Access: Access{Username: "ann", Password: secret}}); err != nil {
			t.Error(err)
		}
	})
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if mode := must.Get(entry.Info()).Mode(); mode&0o077 != 0 && runtime.GOOS != "windows" {
			t.Errorf("%s has mode %s", path, mode)
		}
		if !entry.IsDir() && (len(entry.Name()) != 64 || bytes.Contains(must.Get(os.ReadFile(path)), []byte(secret))) {
			t.Errorf("%s is left over, or holds the password", path)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestCacheDropsTheLeastRecentlyUsed(t *testing.T) {
	const size, limit = 100 << 10, 1 << 20
	c := newCache(t.TempDir(), limit)
	var digests []string
	for i := range 30 {
		digest := c.putBlob(bytes.Repeat([]byte{byte(i)}, size))
		if err := os.Chtimes(filepath.Join(c.dir, "blobs", hexOf(digest)), time.Time{}, time.Unix(int64(1e9+i), 0)); err != nil {
			t.Fatal(err)
		}
		digests = append(digests, digest)
		if _, ok := c.blob(digests[0]); !ok {
			t.Fatalf("the entry in constant use was dropped at write %d", i)
		}
	}
	_, oldKept := c.blob(digests[1])
	_, newKept := c.blob(digests[28])
	if n := len(must.Get(os.ReadDir(filepath.Join(c.dir, "blobs")))); oldKept || !newKept || n*size > limit {
		t.Errorf("old entry kept: %t; recent entry kept: %t; %d entries", oldKept, newKept, n)
	}
}

func TestDefaultCacheDir(t *testing.T) {
	t.Setenv("KEELSON_CACHE_DIR", "elsewhere")
	if got := DefaultCacheDir(); got != "elsewhere" {
		t.Errorf("got %q", got)
	}
	t.Setenv("KEELSON_CACHE_DIR", "")
	if user, err := os.UserCacheDir(); err == nil && DefaultCacheDir() != filepath.Join(user, "keelson") {
		t.Errorf("got %q", DefaultCacheDir())
	}
}
