package scaffold

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/must"
)

const repository = "https://git.example.com/team/addons.git"

func TestURLs(t *testing.T) {
	t.Chdir(t.TempDir())
	for given, want := range map[string]Git{
		repository:                {URL: repository},
		" " + repository + "\r\n": {URL: repository},
		"https://me:hunter2@git.example.com/team/addons":  {URL: "https://git.example.com/team/addons", Secret: DefaultSecret},
		"https://hunter2@git.example.com:8443/addons.git": {URL: "https://git.example.com:8443/addons.git", Secret: DefaultSecret},
		"https://git.example.com/My%20Team/_git/addons":   {URL: "https://git.example.com/My%20Team/_git/addons"},
		"git@git.example.com:team/addons.git":             {URL: "ssh://git@git.example.com/team/addons.git", Secret: DefaultSecret},
		"git@git.example.com:~team/addons":                {URL: "ssh://git@git.example.com/~team/addons", Secret: DefaultSecret},
		"deploy@git.example.com:/srv/addons.git":          {URL: "ssh://deploy@git.example.com/srv/addons.git", Secret: DefaultSecret},
		"ssh://git:hunter2@git.example.com:2222/addons":   {URL: "ssh://git@git.example.com:2222/addons", Secret: DefaultSecret},
	} {
		want.Branch, want.Path = "main", "./addons"
		root, err := NewRoot("addons", Git{URL: given})
		if err != nil || root.Git != want || root.LoginRemoved != strings.Contains(given, "hunter2") {
			t.Errorf("%q: got %+v, %v; want %+v", given, root, err, want)
		}
	}
}

func TestBadSettingsAreRefusedWithoutTheirPassword(t *testing.T) {
	t.Chdir(t.TempDir())
	for given, want := range map[Git]string{
		{URL: ""}:                                            "USER@HOST:PATH",
		{URL: "git.example.com/team/addons"}:                 "must start with https://",
		{URL: "file:///srv/addons"}:                          "must start with https://",
		{URL: "me:hunter2@git.example.com:addons"}:           "must start with https://",
		{URL: "https://git.example.com/"}:                    "the repository's path",
		{URL: "https://me:hunter2%@git.example.com/addons"}:  "malformed",
		{URL: "https://me:1/hunter2@git.example.com/addons"}: "no login",
		{URL: "https://me:1#hunter2@git.example.com/addons"}: "no login",
		{URL: repository + "?token=hunter2"}:                 "query",
		{URL: repository, Secret: "me:hunter2"}:              "the name of a Secret",
		{URL: repository, Branch: "two words"}:               "not a valid branch name",
		{URL: repository, Path: "a/../../b"}:                 "not a path inside a repository",
	} {
		if _, err := NewRoot("addons", given); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v: got %v, want %q", given, err, want)
		}
	}
}

func TestTheCheckoutGivesBranchAndPath(t *testing.T) {
	top := t.TempDir()
	must.Get(git.PlainInitWithOptions(top, &git.PlainInitOptions{InitOptions: git.InitOptions{DefaultBranch: plumbing.NewBranchReferenceName("trunk")}}))
	must.Succeed(t, os.Mkdir(filepath.Join(top, "clusters"), 0o755))
	t.Chdir(filepath.Join(top, "clusters"))
	for dir, want := range map[string]string{"eu/prod/": "./clusters/eu/prod", ".": "./clusters", "..": "./", filepath.Join(top, "new"): "./new"} {
		if root, err := NewRoot(dir, Git{URL: repository}); err != nil || root.Branch != "trunk" || root.Path != want {
			t.Errorf("%s: got %+v, %v; want trunk and %s", dir, root, err, want)
		}
	}
	given := Git{URL: repository, Branch: "release/1", Path: "./elsewhere", Secret: "key"}
	if root, err := NewRoot("prod", given); err != nil || root.Git != given {
		t.Errorf("got %+v, %v; want %+v", root, err, given)
	}
}

func TestSettingsStayText(t *testing.T) {
	for _, text := range []string{"1.10", "yes", "a: b #c", "a\n  prune: false", strings.Repeat("a long name ", 20)} {
		root := &Root{Git: Git{URL: repository, Branch: text, Path: text, Secret: text}, Namespace: "system"}
		objects, problems := manifest.Parse(RootFile, must.Get(root.manifests()))
		must.Succeed(t, problems.Err())
		branch, _, _ := unstructured.NestedString(objects[0].Object, "spec", "ref", "branch")
		secret, _, _ := unstructured.NestedString(objects[0].Object, "spec", "secretRef", "name")
		path, _, _ := unstructured.NestedString(objects[1].Object, "spec", "path")
		if branch != text || secret != text || path != text {
			t.Errorf("%q is read as %q, %q and %q", text, branch, secret, path)
		}
	}
}

func TestTheRootDecryptsWhereSOPSIsUsed(t *testing.T) {
	const encrypted = "kind: Secret\nsops:\n  mac: ENC[AES256_GCM,data:a]\n"
	for _, tc := range []struct{ path, text, want string }{
		{"addons/web/values.yaml", "sops: {}", ""},
		{"other/secret.yaml", encrypted, ""},
		{"addons/web/secret.yaml", encrypted, DecryptionSecret},
		{"addons/web/.env", "a=ENC[AES256_GCM,data:a]\nsops_mac=ENC[AES256_GCM,data:a]\n", DecryptionSecret},
		{"addons/web/.sops.yaml", "creation_rules: []", DecryptionSecret},
		{".sops.yaml", "creation_rules: []", DecryptionSecret},
	} {
		t.Chdir(t.TempDir())
		must.Get(git.PlainInit(".", false))
		must.Succeed(t, os.MkdirAll(filepath.Dir(tc.path), 0o755))
		must.Succeed(t, os.WriteFile(tc.path, []byte(tc.text), 0o644))
		objects, problems := manifest.Parse(RootFile, must.Get(must.Get(NewRoot("addons", Git{URL: repository})).manifests()))
		must.Succeed(t, problems.Err())
		if got, _, _ := unstructured.NestedString(objects[1].Object, "spec", "decryption", "secretRef", "name"); got != tc.want {
			t.Errorf("with %s the key's Secret is %q, want %q", tc.path, got, tc.want)
		}
	}
}

func TestWhatIsWritten(t *testing.T) {
	root := &Root{Git: Git{URL: repository, Branch: "main", Path: "./"}}
	for name, tc := range map[string]struct {
		existing []string
		root     *Root
		want     Result
		refusal  string
	}{
		"an empty folder":       {want: Result{Created: []string{ExampleFile}}},
		"a new repository":      {existing: []string{"README.md", ".github/ci.yaml", ".sops.yaml"}, root: root, want: Result{Created: []string{RootFile, ExampleFile}}},
		"manifests":             {existing: []string{"web/web.YML"}, refusal: "already has manifests"},
		"manifests, and a root": {existing: []string{"web/web.YML", "web/kustomization.yaml"}, root: root, want: Result{Created: []string{RootFile}}},
		"a kustomization":       {existing: []string{"Kustomization"}, root: root, want: Result{Created: []string{RootFile}, KustomizationFile: "Kustomization"}},
		"a second root":         {existing: []string{RootFile}, root: root, refusal: "root.yaml already exists"},
		"the second file fails": {existing: []string{ExampleFile + "/notes"}, root: root, refusal: "example.yaml already exists"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			for _, path := range tc.existing {
				must.Succeed(t, os.MkdirAll(filepath.Dir(path), 0o755))
				must.Succeed(t, os.WriteFile(path, []byte("mine"), 0o644))
			}
			before := len(must.Get(os.ReadDir(".")))
			got, err := Write(".", tc.root)
			if !reflect.DeepEqual(got, tc.want) || (err != nil) != (tc.refusal != "") || (err != nil && !strings.Contains(err.Error(), tc.refusal)) {
				t.Errorf("got %+v, %v; want %+v, %q", got, err, tc.want, tc.refusal)
			}
			if added := len(must.Get(os.ReadDir("."))) - before; added != len(tc.want.Created) {
				t.Errorf("%d files were added", added)
			}
			for _, path := range tc.existing {
				if string(must.Get(os.ReadFile(path))) != "mine" {
					t.Errorf("%s was overwritten", path)
				}
			}
		})
	}
}
