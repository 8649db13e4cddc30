package source

import (
	"cmp"
	"context"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"k8s.io/client-go/util/keyutil"
)

// keepToken is half the life of an installation token.
const keepToken = 30 * time.Minute

// A GitHubApp signs in to GitHub as an installation of an app.
type GitHubApp struct {
	ID string
	// InstallationID names the installation. Without it, that of Owner is looked up.
	InstallationID, Owner string
	// PrivateKey is an RSA key in PEM.
	PrivateKey []byte
	// BaseURL is the API of a GitHub Enterprise server, or empty for github.com.
	BaseURL string
}

// AsGitHubApp returns the access with the login of the app's installation.
func (f *Fetcher) AsGitHubApp(ctx context.Context, app GitHubApp, access Access) (Access, error) {
	if Replays(ctx) {
		return access, nil
	}
	token, err := f.tokens.do(ctx, keyOf(app, access), func(ctx context.Context) (string, error) {
		return f.installationToken(ctx, app, access.withoutLogin())
	})
	if err != nil {
		return access, fmt.Errorf("sign in as GitHub App %s: %w", app.ID, err)
	}
	access.Username, access.Password, access.BearerToken = "x-access-token", token, ""
	return access, nil
}

func (f *Fetcher) installationToken(ctx context.Context, app GitHubApp, access Access) (token string, err error) {
	if access.BearerToken, err = app.assertion(time.Now()); err != nil {
		return "", err
	}
	api, err := parseSite(cmp.Or(app.BaseURL, "https://api.github.com"), access)
	if err != nil {
		return "", err
	}
	var answer struct {
		ID    json.Number `json:"id"`
		Token string      `json:"token"`
	}
	if app.InstallationID == "" {
		for _, kind := range []string{"orgs", "users"} {
			if err = f.call(ctx, api, http.MethodGet, &answer, kind, url.PathEscape(app.Owner), "installation"); !is(err, missing) {
				break
			}
		}
		app.InstallationID = answer.ID.String()
		if err != nil {
			return "", err
		}
	}
	err = f.call(ctx, api, http.MethodPost, &answer, "app", "installations", url.PathEscape(app.InstallationID), "access_tokens")
	if err == nil && answer.Token == "" {
		err = notGitHub(api)
	}
	return answer.Token, err
}

func (f *Fetcher) call(ctx context.Context, api site, method string, answer any, path ...string) error {
	req, err := http.NewRequestWithContext(ctx, method, api.url.JoinPath(path...).String(), nil)
	if err != nil {
		return foreignFailure(err)
	}
	resp, err := f.send(api, req)
	if errors.Is(err, errSignInPage) { // The API has none.
		return notGitHub(api)
	} else if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	data, err := readAtMost(resp.Body, resp.ContentLength, 1<<20, "the answer")
	if err == nil && json.Unmarshal(data, answer) != nil {
		return notGitHub(api)
	}
	return err
}

func notGitHub(api site) error {
	return fail(refused, "%s does not answer as GitHub's API does; check the base URL", display(api.url))
}

// assertion is the JSON Web Token by which the app proves itself. It is dated back for clock skew.
func (app GitHubApp) assertion(now time.Time) (string, error) {
	if app.ID == "" || (app.InstallationID == "") == (app.Owner == "") {
		return "", fail(permanent, "it needs the app's ID, and either the ID or the owner of an installation")
	}
	parsed, _ := keyutil.ParsePrivateKeyPEM(withoutBOM(app.PrivateKey))
	key, isRSA := parsed.(*rsa.PrivateKey)
	if !isRSA {
		return "", fail(permanent, "its private key is not an RSA key in PEM")
	}
	claims, err := json.Marshal(map[string]any{"iss": app.ID, "iat": now.Add(-time.Minute).Unix(), "exp": now.Add(5 * time.Minute).Unix()})
	if err != nil {
		return "", err
	}
	encode := base64.RawURLEncoding.EncodeToString
	signed := encode([]byte(`{"alg":"RS256","typ":"JWT"}`)) + "." + encode(claims)
	sum := sha256.Sum256([]byte(signed))
	signature, err := rsa.SignPKCS1v15(rand.Reader, key, crypto.SHA256, sum[:])
	return signed + "." + encode(signature), err
}
