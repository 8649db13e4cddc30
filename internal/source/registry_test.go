package source

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

func TestRegistryReferences(t *testing.T) {
	registry, f := sourcetest.NewRegistry(t, sourcetest.Options{}), newFetcher(t)
	first := registry.PushChart("team", sourcetest.Chart(t, "app", "1.0.0+a", nil))
	registry.PushChart("team", sourcetest.Chart(t, "app", "2.0.0", nil))
	registry.PushFiles("team/app", "manifests", nil)
	get := func(suffix string) (*Chart, error) {
		return f.Chart(t.Context(), ChartRef{Chart: registry.URL + "/team/app" + suffix, Access: Access{PlainHTTP: true}})
	}
	for suffix, want := range map[string]string{
		"": "2.0.0", ":1.0.0_a": "1.0.0+a", ":1.0.0+a": "1.0.0+a", "@" + first: "1.0.0+a", ":1.0.0_a@" + first: "1.0.0+a", ":gone@" + first: "1.0.0+a",
	} {
		if c, err := get(suffix); err != nil || c.Version != want {
			t.Errorf("%q: got %+v, error %v; want %s", suffix, c, err, want)
		}
	}
	if n := registry.Requests("/blobs/"); n != 2 {
		t.Errorf("two charts took %d downloads", n)
	}
	for _, version := range []string{"3.0.0", "4.0.0"} {
		registry.Push("team/app", "edge", nil, sourcetest.Layer{MediaType: sourcetest.ChartMediaType, Data: sourcetest.Chart(t, "app", version, nil)})
		if got := must.Get(get(":edge")).Version; got != version {
			t.Errorf("a moving tag gave %s, want %s", got, version)
		}
	}
	wantFailure(t, errorOf(get(":2.0.0@"+first)), refused, "the tag 2.0.0 has the digest")
	wantFailure(t, errorOf(get(":gone")), refused, "gone", "404")
	wantFailure(t, errorOf(get(":manifests")), permanent, "no layer has the media type", sourcetest.FluxMediaType)
	wantFailure(t, errorOf(f.Chart(t.Context(), ChartRef{Chart: registry.URL + "/team/app"})), refused, "plain HTTP")
}

func TestRegistryLogins(t *testing.T) {
	for name, token := range map[string]string{"basic": "", "token": secret + "-token"} {
		t.Run(name, func(t *testing.T) {
			registry, f := sourcetest.NewRegistry(t, sourcetest.Options{Username: "ann", Password: secret, BearerToken: token, TLS: true}), newFetcher(t)
			registry.PushChart("", sourcetest.Chart(t, "app", "1.0.0", nil))
			get := func(access Access) error {
				access.CA = registry.CA
				return errorOf(f.Chart(t.Context(), ChartRef{Repo: registry.URL, Chart: "app", Version: "1.0.0", Access: access}))
			}
			config := func(host, entry string) Access {
				return Access{DockerConfig: fmt.Appendf(nil, `{"credsStore": "absent", "auths": {%q: {%s}}}`, host, entry)}
			}
			login := `"username": "ann", "password": "` + secret + `"`
			for i, access := range []Access{{Username: "ann", Password: secret}, {DockerConfig: registry.DockerConfig}, config("https://"+registry.Host+"/v1/", login)} {
				if err := get(access); err != nil {
					t.Errorf("login %d: %v", i, err)
				}
			}
			wantFailure(t, get(Access{}), refused, registry.URL+"/app", "401")
			wantFailure(t, get(Access{Username: "ann", Password: secret + "!"}), refused, "401")
			wantFailure(t, get(config("other.example", login)), refused, "401")
			wantFailure(t, get(config(registry.Host, `"auth": "`+base64.StdEncoding.EncodeToString([]byte(secret))+`"`)), permanent, "Docker config is malformed")
		})
	}
}

func TestRegistryPagesAndFaults(t *testing.T) {
	var faults atomic.Int32
	var damage atomic.Bool
	archive := sourcetest.Chart(t, "app", "1.2.0", nil)
	registry := sourcetest.NewRegistry(t, sourcetest.Options{Wrap: intercept(func(w http.ResponseWriter, r *http.Request) bool {
		switch isBlob := strings.Contains(r.URL.Path, "/blobs/"); {
		case isBlob && faults.Add(1) == 1:
			w.WriteHeader(http.StatusBadGateway)
		case isBlob && damage.Load():
			_, _ = w.Write(make([]byte, len(archive)))
		case !strings.HasSuffix(r.URL.Path, "/tags/list"):
			return false
		case r.URL.Query().Get("last") == "":
			w.Header().Set("Link", `</v2/app/tags/list?last=1.1.0>; rel="next"`)
			_, _ = w.Write([]byte(`{"tags": ["1.0.0", "1.1.0"]}`))
		default:
			_, _ = w.Write([]byte(`{"tags": ["1.2.0"]}`))
		}
		return true
	})})
	registry.PushChart("", archive)
	ref := ChartRef{Repo: registry.URL, Chart: "app", Version: "^1", Access: Access{PlainHTTP: true}}
	f := newFetcher(t)
	together(20, func(int) {
		if c, err := f.Chart(t.Context(), ref); err != nil || c.Version != "1.2.0" {
			t.Errorf("got %+v, error %v", c, err)
		}
	})
	if n := registry.Requests("/blobs/"); n != 2 {
		t.Errorf("%d layer requests, want the failed one and one more", n)
	}
	damage.Store(true)
	wantFailure(t, errorOf(newFetcher(t).Chart(t.Context(), ref)), 0, "damaged")
}
