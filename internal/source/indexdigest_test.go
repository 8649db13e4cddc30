package source

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

func edition(t *testing.T, text string) []byte {
	return sourcetest.Chart(t, "app", "1.0.0", map[string]string{"values.yaml": "edition: " + text})
}

// publish serves an archive as app 1.0.0, under an index that gives the digest.
func publish(repo *sourcetest.Repository, archive []byte, digest string) ChartRef {
	repo.Put("index.yaml", fmt.Appendf(indexNaming(repo.Put("app.tgz", archive)), "    digest: %q\n", hexOf(digest)))
	return ChartRef{Repo: repo.URL, Chart: "app", Version: "1.0.0"}
}

func TestWrongIndexDigestWarns(t *testing.T) {
	repo, dir := sourcetest.NewRepository(t, sourcetest.Options{}), t.TempDir()
	archive, wrong := edition(t, "real"), digestOf([]byte("wrong"))
	ref, f := publish(repo, archive, wrong), fetcherAt(dir)
	check := func(what string, c *Chart) {
		t.Helper()
		if len(c.Mismatches) != 1 || !strings.Contains(c.Mismatches[0], wrong) || !strings.Contains(c.Mismatches[0], digestOf(archive)) {
			t.Errorf("%s: want a warning with both digests, got %q", what, c.Mismatches)
		}
	}
	c, err := f.Chart(t.Context(), ref)
	if err != nil {
		t.Fatal(err)
	}
	check("fetched", c)
	if n := repo.Requests(".tgz"); n != 2 {
		t.Errorf("%d downloads, want one and a second try", n)
	}
	check("under another version", must.Get(c.WithVersion("1.0.0+1")))
	check("with values files", must.Get(c.WithValuesFiles(ValuesFiles{Paths: []string{"values.yaml"}})))
	parent := writeFiles(t, map[string]string{"Chart.yaml": chartYAML("parent", "dependencies: [{name: app, version: 1.0.0, repository: '"+repo.URL+"'}]")})
	check("as a dependency", must.Get(f.ChartFromFolder(t.Context(), parent)))
	cached, _ := fetcherAt(dir).CachedChart(ref)
	check("cached", cached)

	publish(repo, archive, digestOf(archive))
	if c := must.Get(fetcherAt(dir).Chart(t.Context(), ref)); len(c.Mismatches) > 0 {
		t.Errorf("the index was corrected: %q", c.Mismatches)
	}
}

func TestBadDownloadIsRepeated(t *testing.T) {
	archive := edition(t, "new")
	for name, bad := range map[string][]byte{"outdated": edition(t, "old"), "cut short": archive[:40]} {
		t.Run(name, func(t *testing.T) {
			repo := sourcetest.NewRepository(t, sourcetest.Options{Wrap: intercept(func(w http.ResponseWriter, r *http.Request) bool {
				fromProxy := r.URL.Path == "/app.tgz" && r.Header.Get("Cache-Control") != "no-cache"
				if fromProxy {
					_, _ = w.Write(bad)
				}
				return fromProxy
			})})
			c, err := newFetcher(t).Chart(t.Context(), publish(repo, archive, digestOf(archive)))
			if err != nil || c.Digest != digestOf(archive) || len(c.Mismatches) > 0 {
				t.Errorf("got %+v, error %v", c, err)
			}
		})
	}
	repo := sourcetest.NewRepository(t, sourcetest.Options{})
	wantFailure(t, errorOf(newFetcher(t).Chart(t.Context(), publish(repo, archive[:40], digestOf(archive)))), 0, "damaged")
}

func TestOutdatedIndexIsNoMismatch(t *testing.T) {
	repo, f := sourcetest.NewRepository(t, sourcetest.Options{}), newFetcher(t)
	publish(repo, edition(t, "first"), digestOf(edition(t, "first")))
	must.Get(f.Index(t.Context(), repo.URL, Access{}))
	second := edition(t, "second")
	if c, err := f.Chart(t.Context(), publish(repo, second, digestOf(second))); err != nil || c.Digest != digestOf(second) || len(c.Mismatches) > 0 {
		t.Errorf("got %+v, error %v", c, err)
	}
}

func TestAVersionThatIsPublishedAgainIsNoticed(t *testing.T) {
	for name, digest := range map[string]func([]byte) string{
		"right digest": digestOf, "no digest": func([]byte) string { return "" }, "wrong digest": func([]byte) string { return digestOf(nil) },
	} {
		t.Run(name, func(t *testing.T) {
			repo, f := sourcetest.NewRepository(t, sourcetest.Options{}), newFetcher(t)
			for _, text := range []string{"first", "second"} {
				archive := edition(t, text)
				ref := publish(repo, archive, digest(archive))
				must.Get(f.Index(t.Context(), repo.URL, Access{}))
				if got, err := f.Chart(t.Context(), ref); err != nil || got.Digest != digestOf(archive) {
					t.Errorf("it is not the %s one; error %v", text, err)
				}
			}
		})
	}
	t.Run("registry", func(t *testing.T) {
		registry, f := sourcetest.NewRegistry(t, sourcetest.Options{}), newFetcher(t)
		for _, text := range []string{"first", "second"} {
			registry.PushChart("", edition(t, text))
			if got := must.Get(f.Chart(t.Context(), ChartRef{Chart: registry.URL + "/app:1.0.0", Access: Access{PlainHTTP: true}})); got.Digest != digestOf(edition(t, text)) {
				t.Errorf("it is not the %s one", text)
			}
		}
	})
}

func TestCachedVersionIsNamedWhenItsSuccessorCannotBeHad(t *testing.T) {
	var gone atomic.Bool
	repo, dir := sourcetest.NewRepository(t, sourcetest.Options{Wrap: intercept(func(w http.ResponseWriter, r *http.Request) bool {
		refuse := gone.Load() && r.URL.Path == "/app.tgz"
		if refuse {
			http.NotFound(w, r)
		}
		return refuse
	})}), t.TempDir()
	first, second := edition(t, "first"), edition(t, "second")
	must.Get(fetcherAt(dir).Chart(t.Context(), publish(repo, first, digestOf(first))))
	gone.Store(true)
	if c := must.Get(fetcherAt(dir).Chart(t.Context(), publish(repo, second, digestOf(second)))); c.Digest != digestOf(first) || c.Stale == nil {
		t.Errorf("want the first one, marked as stale: %+v", c)
	}
}

func TestCachedVersionDoesNotWaitForASilentServer(t *testing.T) {
	var silent atomic.Bool
	repo, dir := repositoryWith(t, sourcetest.Options{Wrap: intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if silent.Load() {
			<-r.Context().Done()
		}
		return false
	})}, "1.0.0"), t.TempDir()
	ref := ChartRef{Repo: repo.URL, Chart: "app", Version: "1.0.0"}
	must.Get(fetcherAt(dir).Chart(t.Context(), ref))
	silent.Store(true)
	f := fetcherAt(dir)
	f.patience.stall, f.patience.total, f.patience.brief = time.Hour, time.Hour, time.Millisecond
	must.Get(f.Chart(t.Context(), ref))
}

func TestAServerThatHasAnsweredIsWaitedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := NewFetcher("")
		slow, cancelSlow := f.Briefly(t.Context(), "oci://docker.io/team/app")
		defer cancelSlow()
		silent, cancelSilent := f.Briefly(t.Context(), "https://charts.example.test")
		defer cancelSilent()
		f.activity.of("registry-1.docker.io").Add(1)
		time.Sleep(time.Minute)
		if slow.Err() != nil || !IsUnreachable(interrupted(silent)) {
			t.Errorf("the slow one has %v, and the silent one %v", slow.Err(), interrupted(silent))
		}
	})
}
