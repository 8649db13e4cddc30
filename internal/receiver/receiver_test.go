package receiver_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/sha512"
	"fmt"
	"hash"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

func TestMain(m *testing.M) { os.Exit(keelsontest.Main(m)) }

const body = `{"ref":"refs/heads/main"}`

func signature(algorithm func() hash.Hash, token, text string) string {
	mac := hmac.New(algorithm, []byte(token))
	mac.Write([]byte(text))
	return fmt.Sprintf("sha%d=%x", mac.Size()*8, mac.Sum(nil))
}

func TestAPushIsFetchedAtOnce(t *testing.T) {
	e := keelsontest.New(t)
	operator := e.Operator("--apis", "source", "--webhook-address", "127.0.0.1:0")
	address := regexp.MustCompile(`receiving webhooks" address=(\S+)`).FindStringSubmatch(operator.Stderr())[1]
	repo := sourcetest.NewGitServer(t, sourcetest.Options{}).NewRepo("platform")
	commit := repo.Commit("main", map[string]string{"file": "first"})
	for name, secret := range map[string]string{"open": "hook", "closed": "", "lost": "absent", "blank": "blank"} {
		e.Create(fmt.Sprintf(`{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository,
  metadata: {name: %s, annotations: {keelson.dev/webhook-secret: %q}}, spec: {interval: 24h, ref: {branch: main}, url: %q}}`, name, secret, repo.URL))
	}
	e.Create(`{apiVersion: v1, kind: Secret, metadata: {name: hook}, stringData: {token: "s3cret-token\n"}}`)
	e.Create(`{apiVersion: v1, kind: Secret, metadata: {name: blank}, stringData: {token: ""}}`)
	source := e.Object("source.toolkit.fluxcd.io/v1", "GitRepository", "open")
	source.Await("{.status.artifact.revision}", "main@sha1:"+commit)
	post := func(name string, headers ...string) int {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, e.Expand("http://"+address+"/hook/gitrepository/NAMESPACE/"+name), strings.NewReader(body))
		for i := 0; i < len(headers); i += 2 {
			request.Header.Set(headers[i], headers[i+1])
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		return response.StatusCode
	}
	good := signature(sha256.New, "s3cret-token", body)

	for _, refused := range [][]string{
		{"open"},
		{"open", "X-Gitlab-Token", "wrong"},
		{"open", "X-Hub-Signature-256", signature(sha256.New, "wrong", body)},
		{"open", "X-Hub-Signature-256", signature(sha256.New, "s3cret-token", "another body")},
		{"open", "X-Signature", "md5=00"},
		{"open", "X-Signature", "sha256="},
		{"closed", "X-Signature", good},
		{"absent", "X-Signature", good},
		{"lost", "X-Signature", signature(sha256.New, "", body)},
		{"blank", "X-Signature", signature(sha256.New, "", body)},
	} {
		if code := post(refused[0], refused[1:]...); code != http.StatusUnauthorized {
			t.Errorf("%v: got %d", refused, code)
		}
	}
	if code := post("open", "X-Hub-Signature-256", good, "X-GitHub-Event", "ping"); code != http.StatusOK {
		t.Errorf("a ping got %d", code)
	}
	source.Expect(`{.metadata.annotations.reconcile\.fluxcd\.io/requestedAt}`, "")

	for header, value := range map[string]string{"X-Hub-Signature-256": good, "X-Gitlab-Token": "s3cret-token", "X-Signature": signature(sha512.New, "s3cret-token", body)} {
		commit = repo.Commit("main", map[string]string{"file": header})
		if code := post("open", header, value); code != http.StatusAccepted {
			t.Fatalf("%s: got %d", header, code)
		}
		source.Await("{.status.artifact.revision}", "main@sha1:"+commit)
	}
	if strings.Contains(operator.Stderr(), "s3cret-token") {
		t.Error("the token is in the log")
	}
}
