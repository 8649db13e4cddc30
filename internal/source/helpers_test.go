package source

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

// newFetcher has its own cache and hardly pauses between attempts.
func newFetcher(t testing.TB) *Fetcher { return fetcherAt(t.TempDir()) }

func fetcherAt(dir string) *Fetcher {
	f := NewFetcher(dir)
	f.patience.firstPause = time.Millisecond
	return f
}

func errorOf[T any](_ T, err error) error { return err }

// wantFailure checks an error's class, as callers see it, and its words.
func wantFailure(t *testing.T, err error, class trait, words ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error; want one saying %q", words)
	}
	if IsPermanent(err) != (class&permanent != 0) || IsRefused(err) != (class&refused != 0) || IsUnverified(err) != (class&unverified != 0) {
		t.Errorf("permanent=%t refused=%t unverified=%t, want class %b: %v", IsPermanent(err), IsRefused(err), IsUnverified(err), class, err)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("error lacks %q: %v", word, err)
		}
	}
	if strings.Contains(err.Error(), secret) {
		t.Errorf("error shows a secret: %v", err)
	}
}

// secret is the password or token in every test, so that wantFailure can look for it.
const secret = "hunter2"

func writeFiles(t testing.TB, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, filepath.FromSlash(name))
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func symlink(t *testing.T, target, name string) {
	t.Helper()
	if err := os.Symlink(target, name); err != nil {
		t.Skipf("no symbolic links here: %v", err)
	}
}

// intercept lets handle answer a request in the server's place, by returning true.
func intercept(handle func(http.ResponseWriter, *http.Request) bool) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !handle(w, r) {
				next.ServeHTTP(w, r)
			}
		})
	}
}

func together(n int, do func(i int)) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { do(i) })
	}
	wg.Wait()
}

func chartYAML(name, more string) string {
	return "apiVersion: v2\nname: " + name + "\nversion: 1.0.0\n" + more
}
