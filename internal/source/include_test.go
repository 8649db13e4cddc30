package source

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

func TestInclude(t *testing.T) {
	type texts = map[string]string
	shared := must.Get(ArtifactFromFiles(map[string][]byte{"deploy/app.yaml": []byte("app"), "deploy/logo.png": []byte("logo"), "deployed": []byte("no"), "notes.md": []byte("notes")}))
	server := sourcetest.NewGitServer(t, sourcetest.Options{})
	repo, f := server.NewRepo("fleet"), newFetcher(t)
	for name, test := range map[string]struct {
		own       texts
		ignore    string
		paths     [][2]string
		want      texts
		complaint string
	}{
		"everything":        {paths: [][2]string{{"", "shared"}}, want: texts{"shared/deploy/app.yaml": "app", "shared/deployed": "no", "shared/notes.md": "notes"}},
		"a folder":          {own: texts{"base/own": "own"}, paths: [][2]string{{"./deploy/", "/base/app"}}, want: texts{"base/own": "own", "base/app/app.yaml": "app"}},
		"a file for a file": {own: texts{"a.yaml": "own"}, paths: [][2]string{{"deploy/app.yaml", "a.yaml"}}, want: texts{"a.yaml": "app"}},
		"one in another":    {paths: [][2]string{{"deploy", "a"}, {"notes.md", "a/b"}}, want: texts{"a/app.yaml": "app", "a/b": "notes"}},
		"above the root":    {paths: [][2]string{{"../../deploy", "../a"}}, want: texts{"a/app.yaml": "app"}},
		"ignore":            {ignore: "*.yaml", paths: [][2]string{{"deploy", "a"}}, want: texts{"a/logo.png": "logo"}},
		"rules that ignore their own file": {
			own: texts{".sourceignore": "/*\n!/a"}, paths: [][2]string{{"deploy", "a"}, {"deploy", "b"}}, want: texts{"a/app.yaml": "app", "a/logo.png": "logo"},
		},
		"absent":             {paths: [][2]string{{"absent", "a"}}, complaint: "has no absent"},
		"onto a folder":      {own: texts{"a/own": ""}, paths: [][2]string{{"deploy", "a"}}, complaint: "has files already"},
		"folder onto a file": {own: texts{"a": ""}, paths: [][2]string{{"deploy", "a"}}, complaint: "has files already"},
		"below a file":       {own: texts{"a": ""}, paths: [][2]string{{"deploy", "a/b"}}, complaint: "has files already"},
		"onto the root":      {paths: [][2]string{{"deploy", "."}}, complaint: "has files already"},
	} {
		t.Run(name, func(t *testing.T) {
			var includes []Include
			for _, paths := range test.paths {
				includes = append(includes, Include{Name: "shared", Files: shared, From: CleanPath(paths[0]), To: CleanPath(paths[1])})
			}
			repo.Commit("master", test.own)
			fetched, err := f.Git(t.Context(), GitRef{URL: repo.URL, Ignore: test.ignore, Include: includes})
			folder := must.Get(OpenFolder(writeFiles(t, test.own), test.ignore))
			if folderErr := folder.Include(includes); test.complaint != "" {
				wantFailure(t, err, refused, "shared", test.complaint)
				wantFailure(t, folderErr, refused, "shared", test.complaint)
				return
			}
			for form, a := range map[string]*Artifact{
				"fetched": must.Get(fetched, err), "on disk": folder.Artifact(), "stored": must.Get(ArtifactFromFolder(must.Get(folder.PackAll()))),
			} {
				if diff := cmp.Diff(test.want, filesOf(a)); diff != "" {
					t.Errorf("%s: %s", form, diff)
				}
			}
		})
	}

	t.Run("an edit of the same length in a local folder", func(t *testing.T) {
		dir := t.TempDir()
		repo.Commit("master", nil)
		for _, text := range []string{"one", "two"} {
			must.Get(0, os.WriteFile(filepath.Join(dir, "file"), []byte(text), 0o600))
			local := must.Get(OpenFolder(dir, "")).Artifact()
			a := must.Get(f.Git(t.Context(), GitRef{URL: repo.URL, Include: []Include{{Files: local, From: ".", To: "a"}}}))
			if got := string(must.Get(fs.ReadFile(a.FS(), "a/file"))); got != text {
				t.Errorf("got %s, want %s", got, text)
			}
		}
	})
	t.Run("a folder that is stored in part", func(t *testing.T) {
		folder := must.Get(OpenFolder(writeFiles(t, texts{"read": "x", "unread": "x"}), ""))
		must.Get(fs.ReadFile(folder, "read"))
		partial := must.Get(ArtifactFromFolder(must.Get(folder.Pack())))
		wantFailure(t, errorOf(f.Git(t.Context(), GitRef{URL: repo.URL, Include: []Include{{Files: partial, From: ".", To: "a"}}})), refused, "not stored in full")
	})
}
