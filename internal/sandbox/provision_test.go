package sandbox

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// recorder supplies empty files, and then fails if err is set.
type recorder struct {
	name, tool string
	err        error
	calls      [][]string
}

func (r *recorder) folder() string { return r.name }

func (r *recorder) command() string {
	if r.tool != "" {
		return r.tool
	}
	return os.Args[0]
}

func (r *recorder) supply(_ context.Context, scratch string, names []string, _ io.Writer) error {
	r.calls = append(r.calls, names)
	return errors.Join(createPrograms(filepath.Join(scratch, "bin"), names...), r.err)
}

func createPrograms(dir string, names ...string) error {
	err := os.MkdirAll(dir, 0o755)
	for _, name := range names {
		err = errors.Join(err, os.WriteFile(programPath(dir, name), nil, 0o755))
	}
	return err
}

func TestCacheSuppliesEachProgramOnce(t *testing.T) {
	c, s := cache{root: t.TempDir(), progress: io.Discard}, &recorder{name: "only"}
	provide := func(names ...string) {
		found := programs{}
		if err := c.provide(t.Context(), found, names, s); err != nil {
			t.Error(err)
		}
		for _, name := range names {
			if !exists(found[name]) {
				t.Errorf("%s is not at %q", name, found[name])
			}
		}
	}
	var parallel sync.WaitGroup
	for range 4 {
		parallel.Go(func() { provide("a", "b") })
	}
	parallel.Wait()
	provide("b", "c")

	if diff := cmp.Diff([][]string{{"a", "b"}, {"c"}}, s.calls); diff != "" {
		t.Errorf("supplied (-want +got):\n%s", diff)
	}
}

func TestCacheFallsBack(t *testing.T) {
	var progress strings.Builder
	c := cache{root: t.TempDir(), progress: &progress}
	uninstalled := &recorder{name: "uninstalled", tool: "keelson-no-such-tool"}
	broken := &recorder{name: "broken", err: errors.New("the disk is full")}
	working := &recorder{name: "working"}

	if err := c.provide(t.Context(), programs{}, []string{"a"}, uninstalled); err == nil || !strings.Contains(err.Error(), "needs keelson-no-such-tool on PATH") {
		t.Errorf("with no tool: got %v", err)
	}
	for range 2 {
		found := programs{}
		if err := c.provide(t.Context(), found, []string{"a"}, uninstalled, broken, working); err != nil {
			t.Fatal(err)
		}
		if want := programPath(filepath.Join(c.root, "working"), "a"); found["a"] != want {
			t.Errorf("got %s, want %s", found["a"], want)
		}
	}
	if len(broken.calls) != 1 || !strings.Contains(progress.String(), "the disk is full") {
		t.Errorf("want one reported failure; got %d calls and %q", len(broken.calls), progress.String())
	}
	if exists(filepath.Join(c.root, "scratch")) {
		t.Error("the scratch folder is still there")
	}
}

func TestFromAssets(t *testing.T) {
	dir := t.TempDir()
	if _, _, err := fromAssets(dir, etcd, scheduler); err == nil {
		t.Error("a folder with no programs was accepted")
	}
	if err := createPrograms(dir, etcd); err != nil {
		t.Fatal(err)
	}
	found, missing, err := fromAssets(dir, etcd, scheduler)
	if err != nil || !cmp.Equal(found, programs{etcd: programPath(dir, etcd)}) || !cmp.Equal(missing, []string{scheduler}) {
		t.Errorf("got %v, missing %v, %v; want etcd, missing the scheduler", found, missing, err)
	}
}

func TestLinkedVersionMatchesModule(t *testing.T) {
	module := kubernetesModule()
	pinned := regexp.MustCompile(`k8s.io/kubernetes (v\S+)`).FindStringSubmatch(module.mod)[1]
	if !strings.Contains(module.ldflags, ".gitVersion="+pinned+" ") {
		t.Errorf("kubernetes.mod pins %s, but the linker flags are %s", pinned, module.ldflags)
	}
}
