package source

import (
	"bytes"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

func TestSSHSignatures(t *testing.T) {
	p, f := sourcetest.NewPrograms(t, "git", "ssh-keygen"), newFetcher(t)
	repo := sourcetest.NewGitServer(t, sourcetest.Options{}).NewRepo("fleet")
	git := func(key string, args ...string) string {
		settings := []string{"-C", "work", "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "gpg.format=ssh", "-c", "user.signingKey=" + p.Dir + "/" + key}
		return string(p.Run("git", append(settings, args...)...))
	}
	p.Write(map[string]string{"work/stamp": "signed"})
	git("", "init", "--initial-branch=main")
	git("", "add", ".")
	all := "\ufeff# Authors\r\n\r\n"
	kinds := []string{"ed25519", "ecdsa", "rsa"}
	for _, kind := range kinds {
		p.Run("ssh-keygen", "-q", "-t", kind, "-N", "", "-f", kind)
		git(kind, "commit", "--allow-empty", "-S", "-m", "Change\n\nIt has a body.")
		git(kind, "tag", "-s", "-m", "Release", kind)
		all += strings.TrimSpace(string(p.Read(kind+".pub"))) + "\r\n"
	}
	git("", "push", "--tags", repo.Dir, "main")

	pgp := sourcetest.NewPGPKey(t)
	signers := &GitSigners{Mode: "TagAndHEAD", KeyRings: [][]byte{pgp.Public}, AuthorizedKeys: [][]byte{[]byte(all)}}
	for i, kind := range kinds {
		fingerprint := strings.Fields(string(p.Run("ssh-keygen", "-l", "-f", kind+".pub")))[1]
		if a, err := f.Git(t.Context(), GitRef{URL: repo.URL, Tag: kind, Verify: signers}); err != nil || strings.Join(a.SignedBy, " ") != fingerprint+" "+fingerprint {
			t.Errorf("%s: got %+v, error %v", kind, a, err)
		}
		for _, mode := range []string{"HEAD", "Tag"} {
			others := &GitSigners{Mode: mode, AuthorizedKeys: [][]byte{p.Read(kinds[(i+1)%len(kinds)] + ".pub")}}
			wantFailure(t, errorOf(f.Git(t.Context(), GitRef{URL: repo.URL, Tag: kind, Verify: others})), refused|unverified, "no valid signature", fingerprint)
		}
	}
	repo.AnnotatedTag("mixed", strings.TrimSpace(git("", "rev-parse", "HEAD")), pgp)
	must.Get(f.Git(t.Context(), GitRef{URL: repo.URL, Tag: "mixed", Verify: signers}))

	origin := record{Tag: []byte(git("", "cat-file", "tag", "rsa")), Commit: []byte(git("", "cat-file", "commit", "HEAD"))}
	altered := record{Tag: bytes.Replace(origin.Tag, []byte("Release"), []byte("Altered"), 1), Commit: origin.Commit}
	wantFailure(t, errorOf(signers.verify(altered)), refused|unverified, "tag has no valid signature")
	unsigned, _, _ := strings.Cut(string(origin.Tag), "-----BEGIN")
	for namespace, valid := range map[string]bool{"git": true, "file": false} {
		p.Write(map[string]string{namespace: unsigned})
		p.Run("ssh-keygen", "-Y", "sign", "-n", namespace, "-f", "rsa", namespace)
		altered.Tag = append([]byte(unsigned), p.Read(namespace+".sig")...)
		if _, err := signers.verify(altered); (err == nil) != valid {
			t.Errorf("signed in the namespace %s: %v", namespace, err)
		}
	}
	signers.Mode, origin.Commit = "HEAD", append(origin.Commit, "more\n"...)
	wantFailure(t, errorOf(signers.verify(origin)), refused|unverified, "commit has no valid signature")

	for text, want := range map[string]string{
		all + secret: "line 6 of SSH key file 1", string(p.Read("rsa")): "not a public key", "# none": "no PGP or SSH key",
		"cert-authority " + string(p.Read("rsa.pub")): "limits the key", `valid-before="20200101" ` + string(p.Read("rsa.pub")): "limits the key",
	} {
		wantFailure(t, GitRef{URL: repo.URL, Verify: &GitSigners{AuthorizedKeys: [][]byte{[]byte(text)}}}.Validate(), permanent|unverified, want)
	}
}
