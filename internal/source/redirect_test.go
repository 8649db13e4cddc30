package source

import (
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

// storage is another host, which redirects once more within itself. It fails the test if it is shown any login.
func storage(t *testing.T, serve http.HandlerFunc) (address string, ca []byte) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.Header.Get("Authorization") != "" || len(r.TLS.PeerCertificates) > 0 || strings.Contains(r.Referer()+r.URL.RawQuery+string(body), secret) {
			t.Errorf("%s %s came with a login: %d certificates, headers %v, body %q", r.Method, r.URL, len(r.TLS.PeerCertificates), r.Header, body)
		}
		if r.Method == http.MethodGet && !strings.HasPrefix(r.URL.Path, "/region/") {
			http.Redirect(w, r, "/region"+r.URL.Path, http.StatusTemporaryRedirect)
			return
		}
		serve(w, r)
	}))
	server.TLS = &tls.Config{ClientAuth: tls.RequestClientCert}
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.URL, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
}

// redirecting sends the requests whose path contains part to address, once they have a login or a body.
func redirecting(part, address string) func(http.Handler) http.Handler {
	return intercept(func(w http.ResponseWriter, r *http.Request) bool {
		moved := strings.Contains(r.URL.Path, part) && (r.Header.Get("Authorization") != "" || r.Method == http.MethodPost)
		if moved {
			http.Redirect(w, r, address+r.URL.Path, http.StatusTemporaryRedirect)
		}
		return moved
	})
}

func TestNoLoginFollowsARedirect(t *testing.T) {
	archive := sourcetest.Chart(t, "app", "1.0.0", nil)
	elsewhere, ca := storage(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.HasSuffix(r.URL.Path, "/info/refs"):
			const line = "1111111111111111111111111111111111111111 refs/heads/master\x00shallow\n"
			fmt.Fprintf(w, "%04x%s0000", len(line)+4, line)
		case r.Method == http.MethodPost:
			w.WriteHeader(http.StatusGone)
		default:
			_, _ = w.Write(archive)
		}
	})
	for name, login := range map[string]Access{"password": {Username: "ann", Password: secret}, "token": {BearerToken: secret}} {
		options := func(part string) sourcetest.Options {
			return sourcetest.Options{Username: login.Username, Password: login.Password, BearerToken: login.BearerToken, ClientCert: true, Wrap: redirecting(part, elsewhere)}
		}
		access := func(server *sourcetest.Server) Access {
			a := login
			a.CA, a.ClientCert, a.ClientKey, a.PassCredentials = slices.Concat(server.CA, ca), server.ClientCert, server.ClientKey, true
			return a
		}
		t.Run(name+" of a repository", func(t *testing.T) {
			repo := repositoryWith(t, options(".tgz"), "1.0.0")
			must.Get(newFetcher(t).Chart(t.Context(), ChartRef{Repo: repo.URL + "?key=" + secret, Chart: "app", Access: access(repo.Server)}))
		})
		t.Run(name+" of a registry", func(t *testing.T) {
			registry := sourcetest.NewRegistry(t, options("/blobs/"))
			registry.PushChart("", archive)
			must.Get(newFetcher(t).Chart(t.Context(), ChartRef{Repo: registry.URL, Chart: "app", Access: access(registry.Server)}))
		})
		t.Run(name+" of a Git server", func(t *testing.T) {
			server := sourcetest.NewGitServer(t, options("/info/refs"))
			wantFailure(t, errorOf(newFetcher(t).Git(t.Context(), GitRef{URL: "https://" + server.Host + "/fleet", Access: access(server.Server)})), refused, "410")
		})
	}
	t.Run("identity token", func(t *testing.T) {
		registry := sourcetest.NewRegistry(t, sourcetest.Options{BearerToken: "access", TLS: true, Wrap: redirecting("/token", elsewhere)})
		access := Access{CA: slices.Concat(registry.CA, ca), DockerConfig: fmt.Appendf(nil, `{"auths": {%q: {"identitytoken": %q}}}`, registry.Host, secret)}
		wantFailure(t, errorOf(newFetcher(t).Chart(t.Context(), ChartRef{Repo: registry.URL, Chart: "app", Access: access})), refused, "credentials are not sent after a redirect")
	})
}

func TestPassCredentialsCoversTheHostsOfAnIndex(t *testing.T) {
	var seen atomic.Value
	mirror := repositoryWith(t, sourcetest.Options{Wrap: intercept(func(w http.ResponseWriter, r *http.Request) bool {
		_, password, _ := r.BasicAuth()
		seen.Store(password)
		if r.URL.Path == "/moved.tgz" {
			http.Redirect(w, r, "/charts/app-1.0.0.tgz", http.StatusFound)
		}
		return r.URL.Path == "/moved.tgz"
	})}, "1.0.0")
	home := sourcetest.NewRepository(t, sourcetest.Options{Username: "ann", Password: secret})
	home.Put("index.yaml", indexNaming(mirror.URL+"/moved.tgz"))
	for pass, want := range map[bool]string{false: "", true: secret} {
		must.Get(newFetcher(t).Chart(t.Context(), ChartRef{Repo: home.URL, Chart: "app", Access: Access{Username: "ann", Password: secret, PassCredentials: pass}}))
		if got := seen.Load(); got != want {
			t.Errorf("with PassCredentials=%t the other host saw %q, want %q", pass, got, want)
		}
	}
}

func TestRedirectsOfARegistryEnd(t *testing.T) {
	registry := sourcetest.NewRegistry(t, sourcetest.Options{Wrap: intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if hops := len(r.URL.RawQuery); hops < 100 {
			http.Redirect(w, r, "?"+strings.Repeat("x", hops+1), http.StatusFound)
		}
		return true
	})})
	wantFailure(t, errorOf(newFetcher(t).OCI(t.Context(), OCIRef{URL: registry.URL + "/app", Access: Access{PlainHTTP: true}})), 0, "redirects")
}

func TestSignInPageIsABadLogin(t *testing.T) {
	page := func(w http.ResponseWriter, status int, text string) {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.WriteHeader(status)
		fmt.Fprintf(w, "\r\n<!DOCTYPE html><html><title>%s</title></html>", text)
	}
	for name, test := range map[string]struct {
		answer http.HandlerFunc
		denied bool
	}{
		"status 203": {func(w http.ResponseWriter, _ *http.Request) { page(w, http.StatusNonAuthoritativeInfo, "Anmelden") }, true},
		"in place":   {func(w http.ResponseWriter, _ *http.Request) { page(w, http.StatusOK, "Sign In") }, true},
		"by redirect": {func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/sso" {
				page(w, http.StatusOK, "Anmelden")
			} else {
				http.Redirect(w, r, "/sso", http.StatusFound)
			}
		}, true},
		"another page": {func(w http.ResponseWriter, _ *http.Request) { page(w, http.StatusOK, "Our charts") }, false},
	} {
		t.Run(name, func(t *testing.T) {
			server, f := httptest.NewServer(test.answer), newFetcher(t)
			defer server.Close()
			for what, err := range map[string]error{
				"Git":      errorOf(f.Git(t.Context(), GitRef{URL: server.URL + "/fleet"})),
				"index":    errorOf(f.Index(t.Context(), server.URL, Access{})),
				"archive":  errorOf(f.Chart(t.Context(), ChartRef{Chart: server.URL + "/app.tgz"})),
				"registry": errorOf(f.OCI(t.Context(), OCIRef{URL: "oci://" + server.Listener.Addr().String() + "/app", Access: Access{PlainHTTP: true}})),
			} {
				if err == nil || IsDenied(err) != test.denied || strings.Contains(err.Error(), "sign-in page") != test.denied {
					t.Errorf("%s: want denied=%t, got %v", what, test.denied, err)
				}
			}
		})
	}
}

// Hosts choose their answer by these headers: a web page, or a release asset's metadata, goes to other clients.
func TestRequestsLookLikeThoseOfGitAndHelm(t *testing.T) {
	demand := func(holds func(*http.Request) bool) sourcetest.Options {
		return sourcetest.Options{Wrap: intercept(func(w http.ResponseWriter, r *http.Request) bool {
			if !holds(r) {
				w.WriteHeader(http.StatusNotAcceptable)
			}
			return !holds(r)
		})}
	}
	git := sourcetest.NewGitServer(t, demand(func(r *http.Request) bool { return strings.HasPrefix(r.UserAgent(), "git/") })).NewRepo("fleet")
	git.Commit("master", stamp("one"))
	if _, err := newFetcher(t).Git(t.Context(), GitRef{URL: git.URL}); err != nil {
		t.Error(err)
	}
	repo := repositoryWith(t, demand(func(r *http.Request) bool {
		return strings.HasSuffix(r.URL.Path, ".tgz") == (r.Header.Get("Accept") == "application/gzip,application/octet-stream")
	}), "1.0.0")
	if _, err := newFetcher(t).Chart(t.Context(), ChartRef{Repo: repo.URL, Chart: "app"}); err != nil {
		t.Error(err)
	}
}

func TestContentThatIsLabelledAsAPage(t *testing.T) {
	repo := repositoryWith(t, sourcetest.Options{Username: "ann", Password: secret, Wrap: intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		w.Header().Set("Content-Type", "text/html")
		return false
	})}, "1.0.0")
	must.Get(newFetcher(t).Chart(t.Context(), ChartRef{Repo: repo.URL, Chart: "app", Access: Access{Username: "ann", Password: secret}}))
}
