package source

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/util/keyutil"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

// signedByApp checks a JSON Web Token as GitHub does: the signature, the issuer, and a life of at most ten minutes.
func signedByApp(r *http.Request, key *rsa.PublicKey, id string) bool {
	parts := strings.Split(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), ".")
	if len(parts) != 3 {
		return false
	}
	var claims struct {
		Iss      string
		Iat, Exp int64
	}
	decode := func(part string) []byte { return must.Get(base64.RawURLEncoding.DecodeString(part)) }
	sum, now := sha256.Sum256([]byte(parts[0]+"."+parts[1])), time.Now().Unix()
	return rsa.VerifyPKCS1v15(key, crypto.SHA256, sum[:], decode(parts[2])) == nil && json.Unmarshal(decode(parts[1]), &claims) == nil &&
		claims.Iss == id && claims.Iat <= now && now < claims.Exp && claims.Exp <= now+600
}

func TestGitHubApp(t *testing.T) {
	key := must.Get(rsa.GenerateKey(rand.Reader, 2048))
	var issued atomic.Int32
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch request := r.Method + " " + r.URL.Path; {
		case strings.Contains(request, "/page/"):
			_, _ = io.WriteString(w, "<html>")
		case strings.Contains(request, "/empty/"):
			_, _ = io.WriteString(w, "{}")
		case !signedByApp(r, &key.PublicKey, "7"):
			w.WriteHeader(http.StatusUnauthorized)
		case request == "GET /api/orgs/team/installation", request == "GET /api/users/person/installation":
			_, _ = io.WriteString(w, `{"id": 12345678901}`)
		case request == "POST /api/app/installations/12345678901/access_tokens":
			issued.Add(1)
			w.WriteHeader(http.StatusCreated)
			_, _ = io.WriteString(w, `{"token": "`+secret+`"}`)
		default:
			http.NotFound(w, r)
		}
	}))
	defer api.Close()
	repo := sourcetest.NewGitServer(t, sourcetest.Options{Username: "x-access-token", Password: secret}).NewRepo("fleet")
	repo.Commit("master", stamp("one"))

	for name, test := range map[string]struct {
		change func(*GitHubApp)
		class  trait
		want   string
	}{
		"by installation": {change: func(*GitHubApp) {}},
		"by organisation": {change: func(a *GitHubApp) { a.InstallationID, a.Owner = "", "team" }},
		"by user":         {change: func(a *GitHubApp) { a.InstallationID, a.Owner = "", "person" }},
		"not installed":   {func(a *GitHubApp) { a.InstallationID, a.Owner = "", "nobody" }, refused, "404"},
		"another app":     {func(a *GitHubApp) { a.ID = "8" }, refused, "GitHub App 8"},
		"both":            {func(a *GitHubApp) { a.Owner = "team" }, permanent, "either the ID or the owner"},
		"not a key":       {func(a *GitHubApp) { a.PrivateKey = []byte(secret) }, permanent, "not an RSA key"},
		"not the API":     {func(a *GitHubApp) { a.BaseURL += "/page" }, refused, "check the base URL"},
		"no token":        {func(a *GitHubApp) { a.BaseURL += "/empty" }, refused, "check the base URL"},
	} {
		t.Run(name, func(t *testing.T) {
			app := GitHubApp{ID: "7", InstallationID: "12345678901", PrivateKey: must.Get(keyutil.MarshalPrivateKeyToPEM(key)), BaseURL: api.URL + "/api"}
			test.change(&app)
			f, before := newFetcher(t), issued.Load()
			access, err := f.AsGitHubApp(t.Context(), app, Access{Username: "other", Password: "login"})
			if test.want != "" {
				wantFailure(t, err, test.class, test.want)
				return
			}
			if err == nil {
				_, err = f.Git(t.Context(), GitRef{URL: repo.URL, Access: access})
			}
			if err != nil {
				t.Fatal(err)
			}
			must.Get(f.AsGitHubApp(t.Context(), app, Access{Username: "other", Password: "login"}))
			if issued.Load() != before+1 {
				t.Errorf("got %d tokens for two logins, want one", issued.Load()-before)
			}
		})
	}
}
