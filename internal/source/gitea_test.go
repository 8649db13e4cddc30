package source

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

// password is long enough for Gitea, and holds secret for wantFailure to find.
const password = secret + "-and-more"

func TestGitea(t *testing.T) {
	gitea := sourcetest.NewPrograms(t, "gitea", "git").Gitea("ann", password)
	token := gitea.Token()
	t.Run("Git", func(t *testing.T) { testGiteaGit(t, gitea, token) })
	t.Run("chart repository", func(t *testing.T) { testGiteaCharts(t, gitea, token) })
	t.Run("registry", func(t *testing.T) {
		testRealRegistry(t, sourcetest.NewPrograms(t, registryClients...), gitea.Host, Access{PlainHTTP: true})
	})
}

func testGiteaGit(t *testing.T, gitea *sourcetest.Gitea, token string) {
	p := sourcetest.NewPrograms(t, "git")
	p.Write(map[string]string{".gitconfig": fmt.Sprintf("[user]\nname = test\nemail = test@example.test\n[url %q]\ninsteadOf = %s\n",
		"http://ann:"+password+"@"+gitea.Host, gitea.URL)})
	git := func(repo string, args ...string) string {
		return strings.TrimSpace(string(p.Run("git", append([]string{"-C", repo}, args...)...)))
	}
	commit := func(repo, text string) string {
		p.Write(map[string]string{repo + "/stamp": text})
		git(repo, "add", ".")
		git(repo, "commit", "-m", text)
		return git(repo, "rev-parse", "HEAD")
	}
	for _, repo := range []string{"base", "fleet"} {
		p.Run("git", "init", "--initial-branch=main", repo)
		git(repo, "remote", "add", "origin", gitea.URL+"/ann/"+repo+".git")
	}
	commit("base", "base")
	git("base", "push", "origin", "main")
	tagged := commit("fleet", "tagged")
	git("fleet", "tag", "--annotate", "--message=release", "v1.0.0")
	inner := commit("fleet", "inner")
	git("fleet", "submodule", "add", "../base.git", "base")
	tip := commit("fleet", "tip")
	git("fleet", "push", "--follow-tags", "origin", "main")

	login, key := Access{Username: "ann", Password: password}, Access{SSHIdentity: gitea.Identity, KnownHosts: gitea.KnownHosts}
	overHTTP, overSSH := gitea.URL+"/ann/fleet", "ssh://git@"+gitea.SSHHost+"/ann/fleet"
	for address, access := range map[string]Access{overHTTP: login, overSSH + ".git": key} {
		for _, test := range []struct {
			ref             GitRef
			revision, stamp string
		}{
			{GitRef{Branch: "main", RecurseSubmodules: true}, "main@sha1:" + tip, "tip"},
			{GitRef{SemVer: "1.x"}, "v1.0.0@sha1:" + tagged, "tagged"},
			{GitRef{Commit: inner}, "sha1:" + inner, "inner"},
			{GitRef{Commit: inner, Branch: "main"}, "main@sha1:" + inner, "inner"},
		} {
			test.ref.URL, test.ref.Access = address, access
			a, err := newFetcher(t).Git(t.Context(), test.ref)
			if err != nil || a.Revision != test.revision || filesOf(a)["stamp"] != test.stamp || (filesOf(a)["base/stamp"] == "base") != test.ref.RecurseSubmodules {
				t.Errorf("%s at %s: got %+v, error %v", address, test.revision, a, err)
			}
		}
		wantFailure(t, errorOf(newFetcher(t).Git(t.Context(), GitRef{URL: address, Commit: strings.Repeat("1", 40), Access: access})), refused, "pushed")
		wantFailure(t, errorOf(newFetcher(t).Git(t.Context(), GitRef{URL: strings.Replace(address, "fleet", "absent", 1), Access: access})), refused, "check the")
	}
	for name, access := range map[string]Access{"as a password": {Username: "ann", Password: token}, "as a bearer token": {BearerToken: token}} {
		if _, err := newFetcher(t).Git(t.Context(), GitRef{URL: overHTTP + ".git/", Branch: "main", Access: access}); err != nil {
			t.Errorf("a token %s: %v", name, err)
		}
	}
	for name, ref := range map[string]GitRef{
		"no login":       {URL: overHTTP},
		"wrong password": {URL: overHTTP, Access: Access{Username: "ann", Password: secret}},
		"unknown key":    {URL: overSSH, Access: Access{SSHIdentity: sourcetest.NewIdentity(t), KnownHosts: gitea.KnownHosts}},
		"a page's URL":   {URL: overHTTP + "/src/branch/main"},
	} {
		if _, err := newFetcher(t).Git(t.Context(), ref); !IsDenied(err) {
			t.Errorf("%s: want a refused login, got %v", name, err)
		}
	}

	gitea.Call(http.MethodPatch, "/api/v1/repos/ann/fleet", []byte(`{"name": "renamed"}`))
	if a, err := newFetcher(t).Git(t.Context(), GitRef{URL: overHTTP, Branch: "main", Access: login}); err != nil || filesOf(a)["stamp"] != "tip" {
		t.Errorf("under its former name: got %+v, error %v", a, err)
	}
}

func testGiteaCharts(t *testing.T, gitea *sourcetest.Gitea, token string) {
	const api = "/api/packages/ann/helm"
	p, f := sourcetest.NewPrograms(t, "helm"), newFetcher(t)
	for _, version := range []string{"1.0.0", "1.1.0+build"} {
		gitea.Call(http.MethodPost, api+"/api/charts", p.Read(helmPackage(p, "helm", version, "first")))
	}
	ref := ChartRef{Repo: gitea.URL + api, Chart: "app", Version: "1.x", Access: Access{Username: "ann", Password: token}}
	if c, err := f.Chart(t.Context(), ref); err != nil || c.Digest != digestOf(p.Read("app-1.1.0+build.tgz")) || len(c.Mismatches) > 0 {
		t.Errorf("got %+v, error %v", c, err)
	}

	ref.Version = "1.0.0"
	must.Get(f.Chart(t.Context(), ref))
	again := p.Read(helmPackage(p, "helm", "1.0.0", "second"))
	gitea.Call(http.MethodPost, api+"/api/charts", again)
	must.Get(f.Index(t.Context(), ref.Repo, ref.Access))
	if c, err := f.Chart(t.Context(), ref); err != nil || c.Digest != digestOf(again) {
		t.Errorf("published again: got %+v, error %v", c, err)
	}
	for _, address := range []string{ref.Repo, gitea.URL + "/ann/base/raw/branch/main"} {
		if _, err := f.Index(t.Context(), address, Access{}); !IsDenied(err) {
			t.Errorf("%s: want a refused login, got %v", address, err)
		}
	}
}
