package source

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/keelson-dev/keelson/internal/must"
)

func TestACheckoutLeavesOutWhatGitIgnores(t *testing.T) {
	home, main, linked := t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "linked")
	t.Setenv("HOME", home)
	t.Setenv("XDG_CONFIG_HOME", "")
	write := func(dir, name, text string) {
		if err := errors.Join(os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755), os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	for _, args := range []string{"init", "-c user.name=test -c user.email=test@example.com commit --allow-empty -m first", "worktree add " + linked} {
		if output, err := exec.Command("git", append([]string{"-C", main}, strings.Fields(args)...)...).CombinedOutput(); err != nil {
			t.Fatalf("git %s: %v: %s", args, err, output)
		}
	}
	write(home, ".config/git/ignore", "by-default.key")
	write(home, ".gitconfig", "[core]\nexcludesfile = "+filepath.Join(home, "excludes"))
	write(home, "excludes", "configured.key")
	write(main, ".git/info/exclude", "repository.key")
	write(linked, ".gitignore", "tree.key\nbuilt/")
	for _, name := range []string{"apps/app.yaml", "apps/by-default.key", "apps/configured.key", "apps/repository.key", "apps/tree.key", "built/app.yaml"} {
		write(linked, name, "text")
	}
	checkout := must.Get(FindCheckout(linked))
	for _, folder := range []string{"apps", "built"} {
		names := must.Get(fs.Glob(must.Get(checkout.Folder(filepath.Join(checkout.Root, folder), "")), "*"))
		if diff := cmp.Diff([]string{"app.yaml"}, names); diff != "" {
			t.Errorf("%s:\n%s", folder, diff)
		}
	}
}
