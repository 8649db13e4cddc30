package kustomization_test

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

func sourceAt(name, url, ref string) string {
	return strings.Replace(gitSource(name, url), "branch: main", ref, 1)
}

func TestApplyDeploysTheRepositoryAndNotTheCheckout(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"app/web.yaml": configMap("web", "released"), "app/db.yaml": configMap("db", "released")})
	checkout(w.Env, w.repo.URL, files{
		"cluster/all.yaml": stream(gitSource("repo", w.repo.URL), kustomization("app")),
		"app/web.yaml":     configMap("web", "half-done"), "keys.txt": "private-key",
	})
	entry := []string{"-f", "cluster", "--name", "NAMESPACE"}
	apply, plan := append([]string{"apply"}, entry...), append([]string{"plan"}, entry...)
	expectText(t, w.OK(plan...).Stdout, []string{"ConfigMap " + w.Namespace + "/db"}, "half-done")
	expectText(t, w.OK(apply...).Stderr, []string{"not this checkout, which differs in app/web.yaml; to deploy the checkout, pass --source repo=."})
	w.awaitReady("app")
	w.config("web").Expect(value, "released")
	w.config("db").Expect(value, "released")
	expectText(t, w.storedContent(), nil, "half-done", "private-key")

	// An edit that does not even parse is no reason to refuse.
	w.Write("app/web.yaml", "kind: [")
	w.OK(append(plan, "--exit-code")...)
}

func TestAFolderThatStandsInIsShown(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"app/web.yaml": configMap("web", "released")})
	w.Write("cluster/all.yaml", stream(gitSource("repo", w.repo.URL), kustomization("app")))
	w.Write("app/web.yaml", configMap("web", "local"))
	apply := []string{"apply", "-f", "cluster", "--name", "NAMESPACE"}
	w.OK(append(apply, "--source", "repo=.")...)
	status := w.OK("status", "-n", "NAMESPACE")
	expectText(t, status.Stdout, []string{"local folder"})
	expectText(t, status.Stderr, []string{"run keelson apply without --source"})

	operator := w.Operator("--http-address", "127.0.0.1:0")
	operator.AwaitOutput(t, "127.0.0.1:")
	address := regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(operator.Stderr())
	awaitMetric := func(value string) {
		want := w.Expand(`keelson_source_local_folder{kind="GitRepository.source.toolkit.fluxcd.io",name="repo",namespace="NAMESPACE"} `) + value
		sandboxtest.Eventually(t, func() error {
			response, err := http.Get("http://" + address + "/metrics")
			if err != nil {
				return err
			}
			defer response.Body.Close()
			if text := string(must.Get(io.ReadAll(response.Body))); !strings.Contains(text, want) {
				return fmt.Errorf("%s is not among the metrics", want)
			}
			return nil
		})
	}
	awaitMetric("1")

	w.OK(apply...)
	w.awaitReady("app")
	awaitMetric("0")
	status = w.OK("status", "-n", "NAMESPACE")
	expectText(t, status.Stdout+status.Stderr, nil, "local folder")
}

func TestOnlyTheFilesInUseAreStored(t *testing.T) {
	w := newWorld(t)
	for name, text := range (files{
		"cluster/all.yaml": stream(gitSource("repo", nowhere), kustomization("app"), document("helm.toolkit.fluxcd.io/v2", "HelmRelease", "web",
			"spec: {interval: 1h, chart: {spec: {chart: ./chart, valuesFiles: [prod.yaml], sourceRef: {kind: GitRepository, name: repo}}}}")),
		"app/kustomization.yaml": "resources: [../base]", "app/unlisted.yaml": "unused-1", "base/kustomization.yaml": "resources: [a.yaml]",
		"base/a.yaml": configMap("a", "1"), "keys.txt": "unused-2", "prod.yaml": "key: from-values",
		"chart/Chart.yaml": "{apiVersion: v2, name: web, version: 1.0.0}", "chart/templates/a.yaml": configMap("web", "{{ .Values.key }}"),
		"other/a.yaml": configMap("other-a", "unused-3"), "other/deep/b.yaml": configMap("other-b", "1"),
	}) {
		w.Write(name, text)
	}
	apply := []string{"apply", "-f", "cluster", "--name", "NAMESPACE", "--source", "repo=.", "--timeout", "1m"}
	w.OK(apply...)
	w.config("a").Expect(value, "1")
	w.config("web").Expect(value, "from-values")
	expectText(t, w.storedContent(), []string{"resources: [../base]"}, "unused", "keys.txt")
	w.Write("keys.txt", "unused and changed")
	w.ExpectNoWrites(func() { w.OK(apply...) })

	// A later user of the source must not take a part of a folder for all of it.
	w.Operator()
	w.Create(kustomization("all", "path: ./"))
	w.ks("all").AwaitContains(message, "is not stored in full")
	w.ks("all").Patch(`{"spec":{"path":"./other"}}`)
	w.OK(apply...)
	w.config("other-b").Await(owner, "all")
}

func TestOfflineTheCheckoutStandsInOnlyForItsOwnBranch(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		// root is the ref of the root source, or "" if nothing defines that.
		root, other string
		want        bool
	}{
		"the root's branch":             {"branch: trunk", "branch: trunk", true},
		"the root's branch, by name":    {"branch: trunk", "name: refs/heads/trunk", true},
		"another branch":                {"branch: trunk", "branch: main", false},
		"a tag":                         {"branch: main", "branch: main, tag: v1", false},
		"a range":                       {"branch: main", "semver: 1.x", false},
		"a commit":                      {"branch: main", "branch: main, commit: " + strings.Repeat("a", 40), false},
		"the default branch, no root":   {"", "branch: main", true},
		"a tenant's branch and no root": {"", "branch: tenant", false},
	} {
		t.Run(name, func(t *testing.T) {
			e := keelsontest.Offline(t)
			entry := kustomization("tenants", fromBootstrap)
			if c.root != "" {
				entry = stream(entry, sourceAt("flux-system", nowhere, c.root))
			}
			checkout(e, nowhere, files{
				"cluster/all.yaml": entry, "tenants/all.yaml": stream(sourceAt("repo", nowhere, c.other), kustomization("app")), "app/a.yaml": configMap("leaf", "1"),
			})
			result := e.OK("render", "-f", "cluster", "--no-charts")
			if strings.Contains(result.Stdout, "name: leaf") != c.want || strings.Contains(result.Stderr, "pass --source repo=DIR") == c.want {
				t.Errorf("the checkout should stand in: %t, but got %s", c.want, result)
			}
		})
	}
}
