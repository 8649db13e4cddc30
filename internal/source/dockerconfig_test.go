package source

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

// configOf has a login under each key, whose user name is that key.
func configOf(keys ...string) []byte {
	var entries []string
	for _, key := range keys {
		entries = append(entries, fmt.Sprintf(`%q: {"username": %[1]q, "password": "x"}`, key))
	}
	return []byte(`{"auths": {"r.example/team/app/empty": {}, ` + strings.Join(entries, ", ") + `}}`)
}

func TestWhichLoginServesARepository(t *testing.T) {
	nested := []string{"r.example", "r.example/team", "https://r.example/v2/team/app/", "r.example:5000/team/app/deep", "other.example/team/app/deep"}
	for _, test := range []struct {
		repository string
		keys       []string
		want       string
	}{
		{"r.example/app", nested, "r.example"},
		{"r.example/team/web", nested, "r.example/team"},
		{"r.example/teammate/app", nested, "r.example"},
		{"r.example/team/app", nested, "https://r.example/v2/team/app/"},
		{"r.example/team/app/deep", nested, "https://r.example/v2/team/app/"},
		{"r.example/team/app/empty", nested, "https://r.example/v2/team/app/"},
		{"r.example/c/app", []string{"r.example/a", "r.example/b"}, ""},
		{"r.example/c/app", []string{"r.example/a", "other.example"}, "r.example/a"},
		{"r.example/app", []string{"https://r.example/v1/", "r.example", "http://r.example"}, "r.example"},
		{"r.example/app", []string{"r.example/v2/", "r.example/team"}, "r.example/v2/"},
		{"r.example/app", []string{"R.example"}, "R.example"},
		{"docker.io/team/app", []string{"https://index.docker.io/v1/"}, "https://index.docker.io/v1/"},
		{"docker.io/team/app", []string{"registry-1.docker.io"}, "registry-1.docker.io"},
		{"docker.io/team/app", []string{"docker.io", "index.docker.io/team"}, "index.docker.io/team"},
		{"registry-1.docker.io/team/app", []string{"docker.io"}, "docker.io"},
		{"registry-1.docker.io/team/app", []string{"docker.io", "registry-1.docker.io"}, "registry-1.docker.io"},
	} {
		repo, _, _, _ := parseRegistryURL("oci://"+test.repository, Access{DockerConfig: configOf(test.keys...)})
		for range 20 { // Maps have no order.
			if got := must.Get(repo.credential(t.Context())).Username; got != test.want {
				t.Errorf("%s among %q: got %q, want %q", test.repository, test.keys, got, test.want)
				break
			}
		}
	}
}

func TestLoginsOfOneHostShareNoToken(t *testing.T) {
	registry := sourcetest.NewRegistry(t, sourcetest.Options{Wrap: intercept(func(w http.ResponseWriter, r *http.Request) bool {
		switch team, _, known := r.BasicAuth(); {
		case !known:
			w.Header().Set("WWW-Authenticate", `Basic realm="teams"`)
			w.WriteHeader(http.StatusUnauthorized)
		case !strings.HasPrefix(r.URL.Path, "/v2/"+team+"/"):
			w.WriteHeader(http.StatusForbidden)
		default:
			return false
		}
		return true
	})})
	config := fmt.Appendf(nil, `{"auths": {"%s/a": {"username": "a", "password": "x"}, "%[1]s/b": {"username": "b", "password": "x"}}}`, registry.Host)
	f := newFetcher(t)
	for _, team := range []string{"a", "b"} {
		registry.PushFiles(team+"/app", "latest", nil)
		if _, err := f.OCI(t.Context(), OCIRef{URL: registry.URL + "/" + team + "/app", Access: Access{DockerConfig: config, PlainHTTP: true}}); err != nil {
			t.Error(err)
		}
	}
}
