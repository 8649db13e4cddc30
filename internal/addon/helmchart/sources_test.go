package helmchart_test

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

// sources starts a server of each kind, and returns the fields that reach it, by the chart's version there.
func (s *site) sources() map[string]string {
	login := sourcetest.Options{Username: "user", Password: "opensesame", TLS: true}
	basic, mutual := sourcetest.NewRepository(s.t, login), sourcetest.NewRepository(s.t, sourcetest.Options{ClientCert: true})
	registry, plain := sourcetest.NewRegistry(s.t, login), sourcetest.NewRegistry(s.t, sourcetest.Options{})
	open := sourcetest.NewRepository(s.t, sourcetest.Options{TLS: true})
	for _, version := range []string{"1.0.0", "1.1.0", "2.0.0"} {
		basic.Add(s.pack(version, nil))
	}
	mutual.Add(s.pack("3.0.0", nil))
	mutual.Add(s.pack("3.1.0-rc.1", nil))
	registry.PushChart("charts", s.pack("4.0.0", nil))
	plain.PushChart("charts", s.pack("5.0.0", nil))
	s.Create(stream(
		secret("basic", `username: "user\n", password: "opensesame\n"`), secret("docker", fmt.Sprintf(".dockerconfigjson: %q", registry.DockerConfig)),
		secret("mutual", fmt.Sprintf("tls.crt: %q, tls.key: %q", mutual.ClientCert, mutual.ClientKey)),
		fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: authorities}\ndata: {any: %q}", mutual.CA),
	))
	return map[string]string{
		"1.1.0": fmt.Sprintf("chart: demo, repo: %q, version: 1.x, repoCA: %q, authSecret: {name: basic}", basic.URL, basic.CA),
		"3.0.0": fmt.Sprintf("chart: demo, repo: %q, repoCAConfigMap: {name: authorities}, authSecret: {name: mutual}", mutual.URL),
		"4.0.0": fmt.Sprintf("chart: '%s/charts/demo', repoCA: %q, dockerRegistrySecret: {name: docker}", registry.URL, registry.CA),
		"5.0.0": fmt.Sprintf("chart: '%s/charts/demo', version: 5.0.0, plainHTTP: true", plain.URL),
		"6.0.0": fmt.Sprintf("chart: %q, version: 9.9.9, insecureSkipTLSVerify: true", open.Add(s.pack("6.0.0", nil))),
		"7.0.0": fmt.Sprintf("chart: demo, repo: %q, version: 9.9.9, %s", open.URL, content(s.pack("7.0.0", nil))),
	}
}

func eachKindOfSource(s *site) {
	sources := s.sources()
	sources["0.9.0"] = "chart: stable/demo"
	for version, spec := range sources {
		s.Create(helmChart("v"+version, spec))
	}
	for version := range sources {
		s.Object("helm.cattle.io/v1", "HelmChart", "v"+version).Await(readyMessage, "revision 1 of demo "+version)
	}
	s.put(strings.Replace(sources["6.0.0"], "insecureSkipTLSVerify: true", "insecureSkipTLSVerify: false", 1))
	s.chart.AwaitContains(readyMessage, "certificate")
	// Only k3s serves charts there. A refusal shows that the address was filled in and its CA trusted.
	s.put("chart: 'https://%{KUBERNETES_API}%/static/charts/demo.tgz'")
	s.chart.AwaitContains(readyMessage, s.Cluster.Config.Host+"/static/charts/demo.tgz")
	if message := s.chart.Field(readyMessage); !regexp.MustCompile(`\b40[134]\b`).MatchString(message) {
		s.t.Errorf("the API server was not reached: %s", message)
	}
}

func aRangeIsResolvedOnChange(s *site) {
	repository := sourcetest.NewRepository(s.t, sourcetest.Options{})
	repository.Add(s.pack("1.0.0", templates(showValues)))
	s.put("chart: demo", "repo: "+repository.URL, "version: 1.x")
	s.chart.Await(readyMessage, "revision 1 of demo 1.0.0")
	repository.Add(s.pack("1.1.0", templates(showValues)))
	requests := repository.Requests("")
	s.chart.Patch(`{"spec":{"authSecret":null,"podSecurityContext":{}}}`)
	s.chart.AwaitContains(warningText, "podSecurityContext has no effect")
	if repository.Requests("") != requests {
		s.t.Error("the repository was asked although the request had not changed")
	}
	s.chart.Patch(`{"spec":{"version":"^1.1"}}`)
	s.chart.Await(readyMessage, "revision 2 of demo 1.1.0")
}

func credentialsAreAwaited(s *site) {
	repository := sourcetest.NewRepository(s.t, sourcetest.Options{Username: "user", Password: "opensesame"})
	repository.Add(s.pack("1.0.0", nil))
	s.put("chart: demo", "repo: "+repository.URL, "authSecret: {name: login}")
	s.chart.Await(readyMessage, "waits for Secret NAMESPACE/login, which does not exist")
	s.Create(secret("login", "token: misplaced"))
	s.chart.AwaitContains(warningText, "Secret login has neither username and password")
	s.chart.Await(failedReason, "ChartUnavailable")
	s.Create(secret("login", "username: user, password: opensesame"))
	s.awaitRevision(1)
}

func credentialsStayWithTheRepository(s *site) {
	login := sourcetest.Options{Username: "user", Password: "opensesame"}
	mirror := sourcetest.NewRepository(s.t, login)
	address := mirror.Add(s.pack("1.0.0", nil))
	login.Wrap = func(http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, "apiVersion: v1\nentries:\n  demo:\n  - {apiVersion: v2, name: demo, version: 1.0.0, urls: [%q]}\n", address)
		})
	}
	s.Create(secret("login", "username: user, password: opensesame"))
	s.put("chart: demo", "repo: "+sourcetest.NewRepository(s.t, login).URL, "authSecret: {name: login}")
	s.chart.AwaitContains(readyMessage, "401")
	s.chart.Patch(`{"spec":{"authPassCredentials":true}}`)
	s.awaitRevision(1)
}
