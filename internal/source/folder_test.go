package source

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/keelson-dev/keelson/internal/must"
)

func wholeFolder(dir string, ignore ...string) (*Artifact, error) {
	folder, err := OpenFolder(dir, append(ignore, "")[0])
	if err != nil {
		return nil, err
	}
	return ArtifactFromFolder(must.Get(folder.PackAll()))
}

func TestAFolderPacksOnlyWhatWasRead(t *testing.T) {
	dir := writeFiles(t, map[string]string{
		"keys.txt": secret, "apps/web/a.yaml": "a", "apps/web/empty.yaml": "", "apps/web/notes.md": secret, "apps/web/old/b.yaml": secret, "apps/db/c.yaml": secret,
		"chart/Chart.yaml": chartYAML("app", ""), "chart/.helmignore": "private.txt", "chart/private.txt": secret, "video": "",
	})
	if err := os.Truncate(filepath.Join(dir, "video"), MaxUnpackedSize+1); err != nil {
		t.Fatal(err)
	}
	folder := must.Get(OpenFolder(dir, ""))
	must.Get(fs.ReadDir(folder, "apps/web"))
	must.Get(fs.ReadFile(folder, "apps/web/a.yaml"))
	must.Get(fs.Stat(folder, "keys.txt"))
	chart := must.Get(ChartFromFS(folder, "chart"))
	wantFailure(t, errorOf(fs.ReadFile(folder, "video")), permanent, "100 MiB")

	packed := must.Get(ArtifactFromFolder(must.Get(folder.Pack())))
	want := map[string]string{
		"apps/web/a.yaml": "a", "apps/web/empty.yaml": "", "chart/Chart.yaml": chartYAML("app", ""), "chart/.helmignore": "private.txt",
		partialMarker: "", "apps/" + partialMarker: "", "apps/web/old/" + partialMarker: "",
	}
	if diff := cmp.Diff(want, filesOf(must.Get(ArtifactFromArchive(packed.Archive(), "")))); diff != "" {
		t.Error(diff)
	}
	if again := must.Get(ChartFromFS(packed.FS(), "chart")); again.ContentDigest != chart.ContentDigest {
		t.Error("the stored chart differs from the one on the disk")
	}
	for name, want := range map[string]error{"apps/web": nil, ".": ErrNotStored, "apps": ErrNotStored, "apps/web/old": ErrNotStored, "apps/db": fs.ErrNotExist} {
		if _, err := fs.ReadDir(packed.FS(), name); !errors.Is(err, want) {
			t.Errorf("listing %s: %v, want %v", name, err, want)
		}
	}

	if changed := folder.Changed(packed.FS()); changed != "" {
		t.Errorf("%s differs from its copy", changed)
	}
	if changed := folder.Changed(os.DirFS(writeFiles(t, map[string]string{"apps/web/a.yaml": "b"}))); changed != "apps/web/a.yaml" {
		t.Errorf("the first changed file is %q", changed)
	}
}
