package source

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

func stamp(text string) map[string]string { return map[string]string{"stamp": text} }

func sshAccess(s *sourcetest.GitServer) Access {
	return Access{SSHIdentity: s.Identity, KnownHosts: s.KnownHosts}
}

func TestGitReferences(t *testing.T) {
	server := sourcetest.NewGitServer(t, sourcetest.Options{})
	repo := server.NewRepo("fleet")
	commits := map[string]string{}
	for _, name := range []string{"old", "v1", "v2", "rc", "master"} {
		commits[name] = repo.Commit("master", stamp(name))
	}
	commits["feature"] = repo.Commit("team/feature", stamp("feature"))
	repo.Tag("v1.0.0", commits["v1"])
	repo.AnnotatedTag("1.10.0", commits["v2"], nil)
	repo.Tag("v2.0.0-rc.1", commits["rc"])
	repo.Tag("2026", commits["rc"])
	repo.SetRef("refs/pull/7/head", commits["feature"])

	for protocol, address := range map[string]string{"HTTP": repo.URL, "SSH": repo.SSHURL} {
		t.Run(protocol, func(t *testing.T) {
			get := func(ref GitRef) (*Artifact, error) {
				ref.URL, ref.Access = address, sshAccess(server)
				return newFetcher(t).Git(t.Context(), ref)
			}
			for _, test := range []struct {
				ref           GitRef
				label, commit string
			}{
				{GitRef{}, "master@", "master"},
				{GitRef{Branch: "team/feature"}, "team/feature@", "feature"},
				{GitRef{Branch: "master", Tag: "v1.0.0"}, "v1.0.0@", "v1"},
				{GitRef{Tag: "1.10.0"}, "1.10.0@", "v2"},
				{GitRef{Tag: "v1.0.0", SemVer: ">=1"}, "1.10.0@", "v2"},
				{GitRef{SemVer: ">=1.0.0-0"}, "v2.0.0-rc.1@", "rc"},
				{GitRef{SemVer: "*", Name: "refs/pull/7/head"}, "refs/pull/7/head@", "feature"},
				{GitRef{Name: "refs/tags/1.10.0"}, "refs/tags/1.10.0@", "v2"},
				{GitRef{Tag: "v1.0.0", Commit: strings.ToUpper(commits["old"])}, "", "old"},
				{GitRef{Commit: commits["v2"]}, "", "v2"},
				{GitRef{Branch: "master", Commit: commits["old"]}, "master@", "old"},
			} {
				a, err := get(test.ref)
				if want := test.label + "sha1:" + commits[test.commit]; err != nil || a.Revision != want || filesOf(a)["stamp"] != test.commit {
					t.Errorf("%+v: got %+v, error %v; want %s", test.ref, a, err, want)
				}
			}
			wantFailure(t, errorOf(get(GitRef{Branch: "main"})), refused, "no refs/heads/main", "master, team/feature")
			wantFailure(t, errorOf(get(GitRef{Tag: "v9"})), refused, "no refs/tags/v9")
			wantFailure(t, errorOf(get(GitRef{SemVer: "3.x"})), refused, "no version matches")
			wantFailure(t, errorOf(get(GitRef{Branch: "master", Commit: commits["feature"]})), refused, "not on the branch master")
			wantFailure(t, errorOf(get(GitRef{Commit: strings.Repeat("1", 40)})), refused, "no commit 1111")

			empty := server.NewRepo("empty" + protocol)
			address = strings.Replace(address, "fleet.git", filepath.Base(empty.Dir), 1)
			wantFailure(t, errorOf(get(GitRef{})), refused, "is empty")
			address = strings.Replace(address, "empty", "absent", 1)
			wantFailure(t, errorOf(get(GitRef{})), refused, "absent"+protocol+".git", "check the")
		})
	}
}

func TestMalformedGitReferences(t *testing.T) {
	const address = "https://ann:" + secret + "@127.0.0.1:1/fleet"
	for _, local := range []string{"file:///srv/fleet", "file://localhost/srv/fleet", "/srv/fleet", "../fleet", `C:\fleet`, "git://127.0.0.1/fleet", "ext::command", ""} {
		wantFailure(t, GitRef{URL: local}.Validate(), permanent, "URL")
	}
	wantFailure(t, GitRef{URL: address, Commit: "abc1234"}.Validate(), permanent, "all 40")
	wantFailure(t, GitRef{URL: address, SemVer: "newest"}.Validate(), permanent, "nor a range")
	wantFailure(t, GitRef{URL: address, SparseCheckout: []string{"../x"}}.Validate(), permanent, "outside")
}

func TestGitFetchesEachCommitOnceAndShallowly(t *testing.T) {
	server, dir := sourcetest.NewGitServer(t, sourcetest.Options{}), t.TempDir()
	repo := server.NewRepo("fleet")
	repo.Commit("master", map[string]string{"history": "gone"})
	first := repo.Commit("master", stamp("one"))
	repo.Tag("v1", first)
	wantFetches := func(want int) {
		t.Helper()
		if got := server.Fetches(); got != want {
			t.Errorf("%d fetches, want %d", got, want)
		}
	}

	f := fetcherAt(dir)
	together(30, func(i int) {
		if _, err := f.Git(t.Context(), []GitRef{{URL: repo.URL}, {URL: repo.URL, Tag: "v1"}, {URL: repo.URL, Ignore: "*.md"}}[i%3]); err != nil {
			t.Error(err)
		}
	})
	before := must.Get(fetcherAt(dir).Git(t.Context(), GitRef{URL: repo.URL}))
	wantFetches(1)
	for _, path := range must.Get(filepath.Glob(filepath.Join(f.cache.dir, "blobs", "*"))) {
		if data := must.Get(os.ReadFile(path)); bytes.HasPrefix(data, []byte("PACK")) && len(must.Get(parsePack(data)).Objects) != 3 {
			t.Error("the pack holds more than one commit, its tree and its file")
		}
	}

	second := repo.Commit("master", stamp("two"))
	if a := must.Get(f.Git(t.Context(), GitRef{URL: repo.URL})); a.Revision != "master@sha1:"+second || filesOf(a)["stamp"] != "two" {
		t.Errorf("after a push: %+v", a)
	}
	wantFetches(2)

	server.Close()
	f = fetcherAt(dir)
	wantFailure(t, errorOf(f.Git(t.Context(), GitRef{URL: repo.URL})), 0, repo.URL, "check the address")
	if a, err := f.Git(t.Context(), GitRef{URL: repo.URL, Commit: first}); err != nil || a.Digest != before.Digest {
		t.Errorf("a cached commit, offline: %+v, error %v", a, err)
	}
	if a, ok := f.CachedArtifact(before.Digest); !ok || filesOf(a)["stamp"] != "one" {
		t.Errorf("by digest: %+v", a)
	}
	for _, digest := range []string{"", "sha256:../records", digestOf(nil)} {
		if _, ok := f.CachedArtifact(digest); ok {
			t.Errorf("%q is cached", digest)
		}
	}
}

func TestCommitDeepInHistory(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	server := sourcetest.NewGitServer(t, sourcetest.Options{})
	repo := server.NewRepo("fleet")
	ref := GitRef{URL: repo.URL, Commit: repo.Commit("main", stamp("first"))}
	for i := range 40 {
		repo.Commit("main", stamp(strings.Repeat("a line that makes deltas worth it\n", 50)+fmt.Sprint(i)))
	}
	for _, test := range []struct {
		byHash  string
		fetches int
	}{{"false", 2}, {"true", 1}} {
		repo.Git("config", "uploadpack.allowReachableSHA1InWant", test.byHash)
		before := server.Fetches()
		if a, err := newFetcher(t).Git(t.Context(), ref); err != nil || filesOf(a)["stamp"] != "first" || server.Fetches()-before != test.fetches {
			t.Errorf("server sends by hash=%s: %d fetches, error %v", test.byHash, server.Fetches()-before, err)
		}
	}
	ref.Commit = strings.Repeat("1", 40)
	wantFailure(t, errorOf(newFetcher(t).Git(t.Context(), ref)), refused, "check that the commit was pushed")
}

func TestGitOverHTTPS(t *testing.T) {
	for name, options := range map[string]sourcetest.Options{
		"basic":  {Username: "ann", Password: secret, ClientCert: true},
		"bearer": {BearerToken: secret, TLS: true},
	} {
		t.Run(name, func(t *testing.T) {
			server, f := sourcetest.NewGitServer(t, options), newFetcher(t)
			repo := server.NewRepo("fleet")
			ref := GitRef{URL: repo.URL, Commit: repo.Commit("main", stamp("one")), Access: Access{
				Username: options.Username, Password: options.Password, BearerToken: options.BearerToken,
				CA: server.CA, ClientCert: server.ClientCert, ClientKey: server.ClientKey,
			}}
			wantFiles(t, must.Get(f.Git(t.Context(), ref)), "stamp")
			ref.Access = ref.Access.withoutLogin()
			wantFailure(t, errorOf(f.Git(t.Context(), ref)), refused, "401")
			ref.Access.CA = nil
			wantFailure(t, errorOf(f.Git(t.Context(), ref)), refused, "CA")
		})
	}
}

func TestGitServerQuirks(t *testing.T) {
	var posts atomic.Int32
	server := sourcetest.NewGitServer(t, sourcetest.Options{Wrap: intercept(func(w http.ResponseWriter, r *http.Request) bool {
		switch {
		case r.URL.Path == "/renamed/info/refs":
			http.Redirect(w, r, "/fleet.git/info/refs?"+r.URL.RawQuery, http.StatusMovedPermanently)
		case r.URL.Path == "/page/info/refs":
			_, _ = w.Write([]byte("<html>welcome</html>"))
		case r.Method == http.MethodPost && posts.Add(1) == 1:
			_, _ = w.Write([]byte("00000008NAK\n0009\x01PACK"))
		default:
			return false
		}
		return true
	})})
	server.NewRepo("fleet").Commit("master", stamp("one"))
	wantFiles(t, must.Get(newFetcher(t).Git(t.Context(), GitRef{URL: "http://" + server.Host + "/renamed/"})), "stamp")
	wantFailure(t, errorOf(newFetcher(t).Git(t.Context(), GitRef{URL: "http://" + server.Host + "/page"})), refused, "not from a Git server")
}

func TestSubmodulesLinksAndSparseCheckout(t *testing.T) {
	var leaked atomic.Bool
	home := sourcetest.NewGitServer(t, sourcetest.Options{Username: "ann", Password: secret})
	away := sourcetest.NewGitServer(t, sourcetest.Options{Wrap: intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		leaked.CompareAndSwap(false, r.Header.Get("Authorization") != "")
		return false
	})})
	module := func(path, address string) string {
		return fmt.Sprintf("[submodule %q]\n\tpath = %s\n\turl = %s\n", path, path, address)
	}
	public, private, repo := away.NewRepo("public"), home.NewRepo("private"), home.NewRepo("fleet")
	publicCommit := public.Commit("main", stamp("public"))
	public.Commit("main", stamp("later"))
	content := map[string]string{
		".gitmodules": module("vendor/private", "../private.git"),
		"vendor/private": sourcetest.Submodule(private.Commit("main", map[string]string{
			"p.yaml":      "",
			".gitmodules": module("web", public.URL) + module("ssh", public.SSHURL),
			"web":         sourcetest.Submodule(publicCommit),
			"ssh":         sourcetest.Submodule(publicCommit),
		})),
		"apps/a/a.yaml": "", "apps/ab/b.yaml": "", "apps/top.yaml": "",
		"apps/a/out": sourcetest.Symlink("../../../outside"),
	}
	repo.Commit("master", content)
	f, access := newFetcher(t), sshAccess(away)
	access.Username, access.Password = "ann", secret
	get := func(recurse bool, sparse ...string) (*Artifact, error) {
		return f.Git(t.Context(), GitRef{URL: repo.URL, RecurseSubmodules: recurse, SparseCheckout: sparse, Access: access})
	}

	wantFiles(t, must.Get(get(false)), "apps/a/a.yaml apps/ab/b.yaml apps/top.yaml")
	wantFiles(t, must.Get(get(true, "./apps/a/")), "apps/a/a.yaml")
	if n := away.Requests(""); n != 0 {
		t.Errorf("%d requests for submodules that were not wanted", n)
	}
	all := must.Get(get(true, "vendor"))
	wantFiles(t, all, "vendor/private/p.yaml vendor/private/web/stamp vendor/private/ssh/stamp")
	if got := filesOf(all)["vendor/private/web/stamp"]; got != "public" || leaked.Load() {
		t.Errorf("the submodule holds %q; credentials leaked: %t", got, leaked.Load())
	}
	wantFailure(t, errorOf(get(false, "apps/c")), refused, "apps/c")

	for want, text := range map[string]string{"URL must start": module("vendor/private", "file://"+filepath.ToSlash(private.Dir)), "gives no URL": ""} {
		content[".gitmodules"] = text
		repo.Commit("master", content)
		wantFailure(t, errorOf(get(true)), permanent, "submodule vendor/private", want)
	}
}

func TestGitLimits(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	repo, f := sourcetest.NewGitServer(t, sourcetest.Options{}).NewRepo("fleet"), newFetcher(t)
	content, blob := stamp("kept"), strings.Repeat("x", 2<<20)
	for i := range MaxUnpackedSize/len(blob) + 1 {
		content[fmt.Sprint("media/", i)] = blob
	}
	repo.Commit("master", content)
	wantFailure(t, errorOf(f.Git(t.Context(), GitRef{URL: repo.URL})), permanent, "100 MiB", ".sourceignore")
	wantFiles(t, must.Get(f.Git(t.Context(), GitRef{URL: repo.URL, Ignore: "media/"})), "stamp")

	repo.Commit("master", map[string]string{"../outside": ""})
	wantFailure(t, errorOf(f.Git(t.Context(), GitRef{URL: repo.URL})), permanent, `".."`)

	// A pack of one delta, whose few bytes promise a result past the limit.
	delta := binary.AppendUvarint([]byte{1}, MaxGitObjectsSize+1)
	pack := bytes.NewBuffer(append([]byte("PACK\x00\x00\x00\x02\x00\x00\x00\x01"), 0x70|byte(len(delta))))
	pack.Write(make([]byte, 20))
	zipped := zlib.NewWriter(pack)
	must.Get(zipped.Write(delta))
	must.Get(0, zipped.Close())
	wantFailure(t, errorOf(parsePack(pack.Bytes())), permanent, "256 MiB")
}

func TestPGP(t *testing.T) {
	server, f := sourcetest.NewGitServer(t, sourcetest.Options{}), newFetcher(t)
	repo, key, stranger := server.NewRepo("fleet"), sourcetest.NewPGPKey(t), sourcetest.NewPGPKey(t)
	signed, unsigned := repo.SignedCommit("main", stamp("signed"), key), repo.Commit("main", stamp("unsigned"))
	foreign := repo.SignedCommit("main", stamp("foreign"), stranger)
	repo.AnnotatedTag("both", signed, key)
	repo.AnnotatedTag("tag-only", unsigned, key)
	repo.AnnotatedTag("commit-only", signed, nil)
	repo.AnnotatedTag("foreign", foreign, stranger)
	repo.Tag("light", signed)
	rings := [][]byte{append(sourcetest.NewPGPKey(t).Public, bytes.ReplaceAll(key.Public, []byte("\n"), []byte("\r\n"))...)}

	for tag, complaints := range map[string][3]string{ // for HEAD, Tag and TagAndHEAD
		"both":        {},
		"tag-only":    {"commit is not signed", "", "commit is not signed"},
		"commit-only": {"", "tag is not signed", "tag is not signed"},
		"light":       {"", "not an annotated", "not an annotated"},
		"foreign":     {"commit has no valid signature", "tag has no valid signature", "tag has no valid signature"},
	} {
		// Cached without verification, and verified with other keys, it must still be checked.
		must.Get(f.Git(t.Context(), GitRef{URL: repo.URL, Tag: tag}))
		_, _ = f.Git(t.Context(), GitRef{URL: repo.URL, Tag: tag, Verify: &GitSigners{Mode: "TagAndHEAD", KeyRings: [][]byte{stranger.Public}}})
		for i, mode := range []string{"HEAD", "Tag", "TagAndHEAD"} {
			a, err := f.Git(t.Context(), GitRef{URL: repo.URL, Tag: tag, Verify: &GitSigners{Mode: mode, KeyRings: rings}})
			if complaints[i] != "" {
				wantFailure(t, err, refused|unverified, complaints[i], tag+"@sha1:")
			} else if err != nil || len(a.SignedBy) != 1+i/2 || a.SignedBy[0] != key.ID {
				t.Errorf("%s in mode %s: got %+v, error %v", tag, mode, a, err)
			}
		}
	}
	for want, policy := range map[string]*GitSigners{
		"needs a tag":     {Mode: "Tag", KeyRings: rings},
		"is not HEAD":     {Mode: "Everything", KeyRings: rings},
		"no PGP or SSH":   {},
		"not an armoured": {KeyRings: [][]byte{[]byte(secret)}},
	} {
		wantFailure(t, GitRef{URL: repo.URL, Branch: "main", Verify: policy}.Validate(), permanent|unverified, want)
	}

	// A server cannot pair a signed tag with other content, or alter a signed commit.
	origin := record{Tag: []byte(repo.Git("cat-file", "tag", "both") + "\n"), Commit: []byte(repo.Git("cat-file", "commit", signed) + "\n")}
	must.Get((&GitSigners{Mode: "TagAndHEAD", KeyRings: rings}).verify(origin))
	origin.Commit = append(origin.Commit, "more\n"...)
	wantFailure(t, errorOf((&GitSigners{Mode: "Tag", KeyRings: rings}).verify(origin)), refused|unverified, "does not point")
	wantFailure(t, errorOf((&GitSigners{KeyRings: rings}).verify(origin)), refused|unverified, "no valid signature")
}
