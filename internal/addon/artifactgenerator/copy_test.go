package artifactgenerator

import (
	"io/fs"
	"strings"
	"testing"

	watcherv1 "github.com/fluxcd/source-watcher/api/v2/v1beta1"

	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/source"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

func TestCopies(t *testing.T) {
	artifact, err := source.ArtifactFromFiles(map[string][]byte{
		"app/a.yaml": []byte("a: 1"), "app/deep/b.yaml": []byte("b: 2"), "app/notes.md": []byte("text"),
		"pack.tgz": sourcetest.Tarball(t, map[string]string{"inner/c.yaml": "c: 3"}),
	})
	if err != nil {
		t.Fatal(err)
	}
	type copies = []watcherv1.CopyOperation
	for want, operations := range map[string]copies{
		"a.yaml=a: 1, deep/b.yaml=b: 2":          {{From: "@repo/app/**", To: "@artifact/", Exclude: []string{"*.md"}}},
		"x/deep/b.yaml=b: 2":                     {{From: "@repo/app/deep/", To: "@artifact/x/"}},
		"x/a.yaml=a: 1":                          {{From: "@repo/app/a.yaml", To: "@artifact/x/"}},
		"v.yaml=b: 2":                            {{From: "@repo/app/a.yaml", To: "@artifact/v.yaml"}, {From: "@repo/app/deep/b.yaml", To: "@artifact/v.yaml"}},
		"v.yaml=a: 1\nb: 2\n":                    {{From: "@repo/app/a.yaml", To: "@artifact/v.yaml"}, {From: "@repo/app/deep/b.yaml", To: "@artifact/v.yaml", Strategy: "Merge"}},
		"x/inner/c.yaml=c: 3":                    {{From: "@repo/*.tgz", To: "@artifact/x/", Strategy: "Extract"}},
		"error: nothing in":                      {{From: "@repo/absent/**", To: "@artifact/"}},
		"error: has no such file or folder":      {{From: "@repo/../secret", To: "@artifact/"}},
		"error: is not a path within":            {{From: "@repo/app/", To: "@artifact/../"}},
		"error: @other is not among the sources": {{From: "@other/app/", To: "@artifact/"}},
	} {
		files, err := generate(object.Ref{}, watcherv1.OutputArtifact{Copy: operations}, map[string]*flux.Files{"repo": {Artifact: artifact}})
		if cause, fails := strings.CutPrefix(want, "error: "); fails || err != nil {
			if !fails || err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("got %v, want %s", err, want)
			}
			continue
		}
		var got []string
		_ = fs.WalkDir(files.FS(), ".", func(name string, entry fs.DirEntry, _ error) error {
			data, _ := fs.ReadFile(files.FS(), name)
			if !entry.IsDir() {
				got = append(got, name+"="+string(data))
			}
			return nil
		})
		if strings.Join(got, ", ") != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
