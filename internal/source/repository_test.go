package source

import (
	"fmt"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

func repositoryWith(t *testing.T, options sourcetest.Options, versions ...string) *sourcetest.Repository {
	repo := sourcetest.NewRepository(t, options)
	for _, version := range versions {
		repo.Add(sourcetest.Chart(t, "app", version, nil))
	}
	return repo
}

func indexNaming(address string) []byte {
	return fmt.Appendf(nil, "apiVersion: v1\nentries:\n  app:\n  - version: 1.0.0\n    urls: [%q]\n", address)
}

func TestVersionsFromRepositoryAndRegistry(t *testing.T) {
	versions := []string{"0.9.0", "1.2.0", "1.10.0", "v1.11.0", "2.0.0+up3", "3.0.0-rc.1"}
	repo, registry := repositoryWith(t, sourcetest.Options{}, versions...), sourcetest.NewRegistry(t, sourcetest.Options{})
	for _, version := range versions {
		registry.PushChart("charts", sourcetest.Chart(t, "app", version, nil))
	}
	registry.PushFiles("charts/app", "2026", nil)
	for name, address := range map[string]string{"classic": repo.URL + "/", "OCI": registry.URL + "/charts/"} {
		t.Run(name, func(t *testing.T) {
			f := newFetcher(t)
			ref := ChartRef{Repo: address, Chart: "app", Access: Access{PlainHTTP: true}}
			for wanted, want := range map[string]string{
				"": "2.0.0+up3", "*": "2.0.0+up3", "1.2.0": "1.2.0", "v1.2.0": "1.2.0", "1.2": "1.2.0", "1.11.0": "v1.11.0", "1.x": "v1.11.0",
				"<1.11": "1.10.0", "2.0.0": "2.0.0+up3", "2.0.0+up3": "2.0.0+up3", ">=2.1.0-0": "3.0.0-rc.1", "3.0.0-rc.1": "3.0.0-rc.1",
			} {
				ref.Version = wanted
				if c, err := f.Chart(t.Context(), ref); err != nil || c.Version != want {
					t.Errorf("version %q: got %+v, error %v; want %s", wanted, c, err, want)
				}
			}
			ref.Version = "4.0.0"
			wantFailure(t, errorOf(f.Chart(t.Context(), ref)), refused, `no version matches "4.0.0"; the newest are 3.0.0-rc.1, 2.0.0+up3`)
			ref.Chart = "absent"
			wantFailure(t, errorOf(f.Chart(t.Context(), ref)), refused, "absent", "127.0.0.1")
		})
	}
}

func TestMalformedChartReferences(t *testing.T) {
	const host = "127.0.0.1:1"
	for want, ref := range map[string]ChartRef{
		"no chart is named":     {Repo: "http://" + host},
		"has no repository":     {Chart: "stable/app"},
		"must start with https": {Repo: host[:9], Chart: "app"},
		"must start with":       {Chart: "file:///charts/app.tgz"},
		"malformed":             {Repo: "http://user:" + secret + "%zz@" + host, Chart: "app"},
		"nor a range":           {Repo: "http://user:" + secret + "@" + host, Chart: "app", Version: "latest"},
		"neither a version":     {Chart: "oci://" + host + "/app", Version: "one"},
		"lower case":            {Chart: "oci://user:" + secret + "@" + host + "/App"},
		"not a digest":          {Chart: "oci://" + host + "/app@sha256:abc"},
		"drop one":              {Chart: "oci://" + host + "/app:1.0.0", Version: "2.0.0"},
	} {
		t.Run(want, func(t *testing.T) {
			wantFailure(t, ref.Validate(), permanent, want)
			wantFailure(t, errorOf(newFetcher(t).Chart(t.Context(), ref)), permanent, want)
		})
	}
}

func TestURLsInAnIndex(t *testing.T) {
	archive := sourcetest.Chart(t, "app", "1.0.0", nil)
	repo, registry := sourcetest.NewRepository(t, sourcetest.Options{}), sourcetest.NewRegistry(t, sourcetest.Options{})
	registry.PushChart("", archive)
	repo.Put("stable/app.tgz", archive)
	ref := ChartRef{Repo: repo.URL + "/stable", Chart: "app", Access: Access{PlainHTTP: true}}
	for _, address := range []string{"app.tgz", "../stable/app.tgz", "/stable/app.tgz", repo.URL + "/stable/app.tgz", registry.URL + "/app:1.0.0"} {
		repo.Put("stable/index.yaml", indexNaming(address))
		if c, err := newFetcher(t).Chart(t.Context(), ref); err != nil || c.Digest != digestOf(archive) {
			t.Errorf("%s: got %+v, error %v", address, c, err)
		}
	}
	repo.Put("stable/index.yaml", indexNaming("file:///app.tgz"))
	wantFailure(t, errorOf(newFetcher(t).Chart(t.Context(), ref)), refused, "file: URL")
}

func TestManyCallersOneFetch(t *testing.T) {
	repo, f := repositoryWith(t, sourcetest.Options{}, "1.0.0", "2.0.0"), newFetcher(t)
	versions := []string{"", "1.0.0", "1.x", "2.0.0", ">=1"}
	together(100, func(i int) {
		if _, err := f.Chart(t.Context(), ChartRef{Repo: repo.URL + strings.Repeat("/", i%2), Chart: "app", Version: versions[i%len(versions)]}); err != nil {
			t.Error(err)
		}
	})
	if indexes, archives := repo.Requests("index.yaml"), repo.Requests(".tgz"); indexes != 1 || archives != 2 {
		t.Errorf("%d index and %d archive requests, want 1 and 2", indexes, archives)
	}
}

// Flux refuses an index of over 50 MiB, which real repositories have. Only the wanted chart is parsed,
// as the malformed entries of the other show.
func TestVeryLargeIndex(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	repo := sourcetest.NewRepository(t, sourcetest.Options{})
	address := repo.Put("app.tgz", sourcetest.Chart(t, "app", "1.0.0", nil))
	other := strings.Repeat("  - version: [malformed\n    description: "+strings.Repeat("x", 1<<10)+"\n", 51<<10)
	repo.Put("index.yaml", []byte("apiVersion: v1\nentries:\n  other:\n"+other+"  app:\n  - version: 1.0.0\n    urls: ['"+address+"']\n"))
	if _, err := newFetcher(t).Chart(t.Context(), ChartRef{Repo: repo.URL, Chart: "app", Version: "1.x"}); err != nil {
		t.Fatal(err)
	}
}

func TestIndexIsReusedUntilRefreshed(t *testing.T) {
	repo, f := repositoryWith(t, sourcetest.Options{}, "1.0.0"), newFetcher(t)
	version := func(wanted string) string {
		return must.Get(f.Chart(t.Context(), ChartRef{Repo: repo.URL, Chart: "app", Version: wanted})).Version
	}
	before := must.Get(f.Index(t.Context(), repo.URL, Access{}))
	if again := must.Get(f.Index(t.Context(), repo.URL, Access{})); again != before {
		t.Errorf("an unchanged index went from %s to %s", before, again)
	}
	repo.Add(sourcetest.Chart(t, "app", "1.1.0", nil))
	if got := version("1.x"); got != "1.0.0" {
		t.Errorf("the index was not reused: got %s", got)
	}
	if must.Get(f.Index(t.Context(), repo.URL, Access{})) == before || version("1.x") != "1.1.0" {
		t.Error("Index did not refresh what Chart uses")
	}
	repo.Add(sourcetest.Chart(t, "app", "2.0.0", nil))
	if got := version("2.0.0"); got != "2.0.0" {
		t.Errorf("a version published a moment ago: got %s", got)
	}
}

func TestUnreachableServer(t *testing.T) {
	repo, dir := repositoryWith(t, sourcetest.Options{}, "1.0.0"), t.TempDir()
	registry := sourcetest.NewRegistry(t, sourcetest.Options{})
	registry.PushChart("", sourcetest.Chart(t, "app", "1.0.0", nil))
	plain := Access{PlainHTTP: true}
	moving := []ChartRef{{Repo: repo.URL, Chart: "app"}, {Chart: repo.URL + "/charts/app-1.0.0.tgz"}, {Chart: registry.URL + "/app", Access: plain}}
	exact := []ChartRef{{Repo: repo.URL, Chart: "app", Version: "1.0.0"}, {Chart: registry.URL + "/app:1.0.0", Access: plain}}
	for _, ref := range moving {
		if _, ok := fetcherAt(dir).CachedChart(ref); ok {
			t.Errorf("%s is cached before it was fetched", ref.Chart)
		}
		must.Get(fetcherAt(dir).Chart(t.Context(), ref))
	}
	repo.Close()
	registry.Close()

	for i, ref := range append(moving, exact...) {
		c, err := fetcherAt(dir).Chart(t.Context(), ref)
		if wantStale := i < len(moving); err != nil || (c.Stale != nil) != wantStale {
			t.Errorf("%s %q: got %+v, error %v; want stale=%t", ref.Chart, ref.Version, c, err, wantStale)
		}
		if _, ok := fetcherAt(dir).CachedChart(ref); !ok {
			t.Errorf("%s %q is not cached", ref.Chart, ref.Version)
		}
		wantFailure(t, errorOf(newFetcher(t).Chart(t.Context(), ref)), 0, "127.0.0.1", "check the address")
	}
}

func TestArchiveURLFollowsTheServer(t *testing.T) {
	repo, f := sourcetest.NewRepository(t, sourcetest.Options{}), newFetcher(t)
	for _, version := range []string{"1.0.0", "1.0.0", "2.0.0"} {
		address := repo.Put("app.tgz", sourcetest.Chart(t, "app", version, nil))
		if got := must.Get(f.Chart(t.Context(), ChartRef{Chart: address, Version: "9.9.9"})).Version; got != version {
			t.Errorf("got %s, want %s", got, version)
		}
	}
	address := repo.Put("app.tgz", []byte("<html>welcome</html>"))
	wantFailure(t, errorOf(f.Chart(t.Context(), ChartRef{Chart: address})), permanent, address, "not a gzipped tar")
}
