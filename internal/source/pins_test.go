package source

import (
	"context"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

// Bundles and clusters have stored these keys.
func TestTheKeysOfPinsStayTheSame(t *testing.T) {
	keys := keyOf(
		ChartRef{Repo: "oci://example.com/charts", Chart: "web", Verify: &Cosign{PublicKeys: [][]byte{[]byte("key")}}}.pinKey(),
		GitRef{URL: "https://example.com/repo", Branch: "main", Verify: &GitSigners{KeyRings: [][]byte{[]byte("key")}}}.pinKey(""),
		OCIRef{URL: "oci://example.com/files", Tag: "1"}.pinKey(),
	)
	if want := "24ecfb695f17cd7efc6cfc66874727dd9c490976af7b6f0c0d9c4fabbfc7c2cb"; keys != want {
		t.Errorf("the keys come to %s, want %s", keys, want)
	}
}

func TestAReplayKeepsToWhatWasRecorded(t *testing.T) {
	server, key := sourcetest.NewGitServer(t, sourcetest.Options{Username: "user", Password: "password"}), sourcetest.NewPGPKey(t)
	repo := server.NewRepo("signed")
	commit := repo.SignedCommit("main", map[string]string{"a.yaml": "a"}, key)
	ref := GitRef{URL: strings.Replace(repo.URL, "://", "://user:password@", 1), Branch: "main", Verify: &GitSigners{KeyRings: [][]byte{key.Public}}}
	recorder := new(Recorder)
	fetched := must.Get(NewFetcher("").Git(WithRecorder(t.Context(), recorder), ref))
	server.Close()
	if pins := recorder.Pins(); len(pins) != 1 || pins[0].Address != repo.URL || !pins[0].Verified {
		t.Fatalf("it has recorded %+v", pins)
	}
	replay := &Replay{Pins: recorder.Pins(), Read: func(_ context.Context, digest string) ([]byte, error) { return recorder.Content(digest), nil }}
	ask := func(change func(*GitRef)) (*Artifact, error) {
		changed := ref
		change(&changed)
		return NewFetcher("").Git(WithReplay(t.Context(), replay), changed)
	}
	for title, change := range map[string]func(*GitRef){
		"without the login":             func(r *GitRef) { r.URL = repo.URL },
		"by its commit, when suspended": func(r *GitRef) { r.Commit, r.Branch = commit, "" },
		"with the CRD's default":        func(r *GitRef) { r.Verify = &GitSigners{Mode: "HEAD", KeyRings: [][]byte{key.Public}} },
	} {
		if got, err := ask(change); err != nil || got.Digest != fetched.Digest || got.Revision != fetched.Revision {
			t.Errorf("%s: got %+v, %v", title, got, err)
		}
	}
	if _, err := ask(func(r *GitRef) { r.Branch, r.Verify = "other", nil }); !IsPermanent(err) || IsUnverified(err) {
		t.Errorf("another branch gives %v", err)
	}
	if _, err := ask(func(r *GitRef) { r.Verify = &GitSigners{KeyRings: [][]byte{sourcetest.NewPGPKey(t).Public}} }); !IsUnverified(err) {
		t.Errorf("another key gives %v", err)
	}
}
