package source

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"oras.land/oras-go/v2/registry/remote/auth"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

// useConfigs points helm and docker at files in dir, and returns the variables that do so.
func useConfigs(t *testing.T, dir string) (env []string) {
	for name, path := range map[string]string{"HELM_REPOSITORY_CONFIG": "repositories.yaml", "HELM_REGISTRY_CONFIG": "registry.json", "DOCKER_CONFIG": "docker"} {
		t.Setenv(name, filepath.Join(dir, path))
		env = append(env, name+"="+filepath.Join(dir, path))
	}
	return env
}

func localFetcher(cacheDir string) *Fetcher {
	f := fetcherAt(cacheDir)
	f.UseLocalLogins()
	return f
}

func TestLoginsThatHelmSaved(t *testing.T) {
	p := sourcetest.NewPrograms(t, "helm", "oras", "docker-registry")
	p.Env = append(p.Env, useConfigs(t, p.Dir)...)
	archive := helmPackage(p, "helm", "1.0.0", "private")
	classic := sourcetest.NewRepository(t, sourcetest.Options{Username: "ann", Password: secret, ClientCert: true})
	archiveURL := classic.Add(p.Read(archive))
	p.Write(map[string]string{"ca.crt": string(classic.CA), "tls.crt": string(classic.ClientCert), "tls.key": string(classic.ClientKey)})
	p.Run("helm", "repo", "add", "private", classic.URL+"/", "--username=ann", "--password="+secret,
		"--ca-file="+p.Dir+"/ca.crt", "--cert-file="+p.Dir+"/tls.crt", "--key-file="+p.Dir+"/tls.key")
	host, ca := p.DockerRegistry("ann", secret)
	p.Run("helm", "registry", "login", host, "--username=ann", "--password="+secret)
	p.Run("helm", "push", archive, "oci://"+host+"/ann")
	moved := sourcetest.NewRepository(t, sourcetest.Options{})
	moved.Put("index.yaml", fmt.Appendf(nil, "apiVersion: v1\nentries:\n  app:\n  - {name: app, version: 1.0.0, urls: ['oci://%s/ann/app:1.0.0']}\n", host))

	for name, ref := range map[string]ChartRef{
		"repository":                   {Repo: classic.URL, Chart: "app", Version: "1.0.0"},
		"archive":                      {Chart: archiveURL},
		"registry":                     {Repo: "oci://" + host + "/ann", Chart: "app", Version: "1.x", Access: Access{CA: ca}},
		"registry that an index names": {Repo: moved.URL, Chart: "app", Version: "1.0.0", Access: Access{CA: ca}},
	} {
		cache := t.TempDir()
		if _, err := localFetcher(cache).Chart(t.Context(), ref); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		if _, cached := localFetcher(cache).CachedChart(ref); !cached {
			t.Errorf("%s: a later command does not find the chart in the cache", name)
		}
		if _, err := fetcherAt(cache).Chart(t.Context(), ref); !IsRefused(err) {
			t.Errorf("%s: without local logins, the error is %v", name, err)
		}
	}

	// oras writes Docker's config, which serves although helm's is broken.
	p.Run("oras", "login", host, "--username=ann", "--password="+secret)
	p.Write(map[string]string{"registry.json": "{" + secret})
	f, tree := localFetcher(t.TempDir()), OCIRef{URL: "oci://" + host + "/ann/app", Tag: "1.0.0", Access: Access{CA: ca}}
	if _, err := f.OCI(t.Context(), tree); err != nil {
		t.Error(err)
	}
	if _, cached := f.CachedOCI(tree); !cached {
		t.Error("the artifact is not in the cache")
	}
}

func TestWhichSitesGetARepositoryLogin(t *testing.T) {
	useConfigs(t, writeFiles(t, map[string]string{"repositories.yaml": `repositories:
- null
- {name: public, url: "https://charts.test/team"}
- {name: team, url: "https://charts.test/team", username: ann, password: x}
- {name: all, url: "https://bob:x@all.test", pass_credentials_all: true}
- {name: broken, url: "https://broken.test", username: eve, caFile: /absent}
`}))
	for _, c := range []struct {
		address   string
		isArchive bool
		manifest  Access
		user      string
		passed    bool
	}{
		{address: "https://charts.test/team", user: "ann"},
		{address: "https://CHARTS.test:443/team/", user: "ann"},
		{address: "https://charts.test/team", manifest: Access{PassCredentials: true, InsecureSkipTLSVerify: true, CA: []byte("theirs")}, user: "ann"},
		{address: "https://charts.test/team", manifest: Access{Proxy: "http://proxy.test"}},
		{address: "http://charts.test/team"},
		{address: "https://charts.test:8443/team"},
		{address: "https://charts.test/team/other"},
		{address: "https://charts.test/team?to=other"},
		{address: "https://charts.test"},
		{address: "https://charts.test/team/app.tgz", isArchive: true, user: "ann"},
		{address: "https://charts.test/teams/app.tgz", isArchive: true},
		{address: "https://charts.test/team/%2e%2e/app.tgz", isArchive: true},
		{address: "https://all.test", user: "bob", passed: true},
		{address: "https://all.test/app.tgz", isArchive: true, user: "bob"},
		{address: "https://broken.test"},
	} {
		got, _, _ := newRepositoryLogins().find(site{url: must.Get(url.Parse(c.address)), access: c.manifest, isArchive: c.isArchive})
		if got.Username != c.user || got.PassCredentials != c.passed || got.InsecureSkipTLSVerify || got.CA != nil {
			t.Errorf("%s: user %q, passed on %t, unverified %t, CA %q", c.address, got.Username, got.PassCredentials, got.InsecureSkipTLSVerify, got.CA)
		}
	}
}

func TestWhichRegistriesGetALogin(t *testing.T) {
	const login = `{"username": "%s", "password": "x"}`
	useConfigs(t, writeFiles(t, map[string]string{
		"registry.json":      fmt.Sprintf(`{"auths": {"both.test": `+login+`, "localhost:5000": `+login+`}}`, "helm", "helm"),
		"docker/config.json": fmt.Sprintf(`{"auths": {"both.test": `+login+`, "https://index.docker.io/v1/": `+login+`}}`, "docker", "docker"),
	}))
	for _, c := range []struct {
		host     string
		manifest Access
		user     string
	}{
		{host: "both.test", user: "helm"},
		{host: "docker.io", user: "docker"},
		{host: "registry-1.docker.io", user: "docker"},
		{host: "both.test:5000"},
		{host: "both.test", manifest: Access{Proxy: "http://proxy.test"}},
		{host: "both.test", manifest: Access{PlainHTTP: true}},
		{host: "both.test", manifest: Access{InsecureSkipTLSVerify: true}},
		{host: "localhost:5000", manifest: Access{PlainHTTP: true}, user: "helm"},
	} {
		repo, _, _, _ := parseRegistryURL("oci://"+c.host+"/app", c.manifest)
		if got, _ := newRegistryLogins().find(t.Context(), repo); got.Username != c.user || (c.user == "") != (got == auth.EmptyCredential) {
			t.Errorf("%s: user %q, want %q", c.host, got.Username, c.user)
		}
	}
}

func TestOnlyHelmPassesALocalLoginOn(t *testing.T) {
	other := sourcetest.NewRepository(t, sourcetest.Options{Username: "ann", Password: secret})
	archiveURL := other.Add(sourcetest.Chart(t, "app", "1.0.0", nil))
	home := sourcetest.NewRepository(t, sourcetest.Options{Username: "ann", Password: secret})
	home.Put("index.yaml", fmt.Appendf(nil, "apiVersion: v1\nentries:\n  app:\n  - {name: app, version: 1.0.0, urls: [%q]}\n", archiveURL))
	for _, c := range []struct {
		chart            string
		passAll, fetched bool
	}{{"app", false, false}, {"app", true, true}, {archiveURL, true, false}} {
		useConfigs(t, writeFiles(t, map[string]string{
			"repositories.yaml": fmt.Sprintf("repositories: [{url: %q, username: ann, password: %s, pass_credentials_all: %t}]", home.URL, secret, c.passAll),
		}))
		_, err := localFetcher("").Chart(t.Context(), ChartRef{Repo: home.URL, Chart: c.chart, Access: Access{PassCredentials: true}})
		if (err == nil) != c.fetched {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestCredentialHelpers(t *testing.T) {
	private := sourcetest.NewRegistry(t, sourcetest.Options{Username: "ann", Password: secret, BearerToken: "token"})
	public := sourcetest.NewRegistry(t, sourcetest.Options{Wrap: intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		return r.Header.Get("Authorization") != ""
	})})
	chartIn := func(r *sourcetest.Registry) ChartRef {
		r.PushChart("", sourcetest.Chart(t, "app", "1.0.0", nil))
		return ChartRef{Repo: r.URL, Chart: "app", Access: Access{PlainHTTP: true, Unread: "Secret web/pull"}}
	}
	for _, c := range []struct{ script, says string }{
		{script: `echo '{"Username": "ann", "Secret": "` + secret + `"}'`},
		{script: `echo '{"Username": "ann", "Secret": "expired"}'`, says: "the local login was refused too"},
		{script: "echo " + secret + "; exit 1", says: "credential helper"},
		{script: "echo credentials not found in native keychain; exit 1", says: "to use a local login"},
	} {
		dir := writeFiles(t, map[string]string{"docker/config.json": `{"credsStore": "test"}`})
		useConfigs(t, dir)
		t.Setenv("PATH", dir)
		if err := os.WriteFile(dir+"/docker-credential-test", []byte("#!/bin/sh\necho run >>"+dir+"/runs\n"+c.script), 0o755); err != nil {
			t.Fatal(err)
		}
		f := localFetcher(t.TempDir())
		if _, err := f.Chart(t.Context(), chartIn(public)); err != nil {
			t.Errorf("the public chart: %v", err)
		}
		if _, err := os.Stat(dir + "/runs"); err == nil {
			t.Error("the helper ran for a public chart")
		}
		_, err := f.Chart(t.Context(), chartIn(private))
		if c.says != "" {
			wantFailure(t, err, refused, c.says, "only the cluster has Secret web/pull", "`docker login "+private.Host+"`")
		}
		if fault.IsWait(err) != (c.says != "") || (c.says == "" && err != nil) {
			t.Errorf("%s: %v", c.script, err)
		}
		if runs := strings.Count(string(must.Get(os.ReadFile(dir+"/runs"))), "run"); runs != 1 {
			t.Errorf("%s: the helper ran %d times", c.script, runs)
		}
	}
}
