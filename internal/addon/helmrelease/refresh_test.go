package helmrelease_test

import (
	"fmt"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

// Every interval is an hour, and the operator has a cache of its own.
func TestApplyHasTheOperatorFetchWhatWasChecked(t *testing.T) {
	w := newWorld(t)
	keelsontest.New(t).Operator()
	git, registry := sourcetest.NewGitServer(t, sourcetest.Options{}), sourcetest.NewRegistry(t, sourcetest.Options{})
	own, foreign, k3s := git.NewRepo("own"), git.NewRepo("foreign"), sourcetest.NewRepository(t, sourcetest.Options{})
	w.Create(sourceOf("GitRepository", "foreign", "interval: 1h, ref: {branch: main}, url: "+foreign.URL))
	from := func(kind, name, chart string) string {
		return fmt.Sprintf("chart: {spec: {chart: %s, version: 1.x, sourceRef: {kind: %s, name: %s}}}", chart, kind, name)
	}
	manifests := w.repository() + helmRelease("index", fromRepository("1.x")) +
		sourceOf("HelmRepository", "registry", "type: oci, insecure: true, url: "+registry.URL+"/charts") + helmRelease("tags", from("HelmRepository", "registry", "app")) +
		sourceOf("HelmChart", "shared", "interval: 1h, chart: app, version: 1.x, sourceRef: {kind: HelmRepository, name: registry}") +
		helmRelease("shared", "chartRef: {kind: HelmChart, name: shared}") +
		sourceOf("OCIRepository", "oci", "interval: 1h, insecure: true, ref: {semver: 1.x}, url: "+registry.URL+"/charts/app, "+
			"layerSelector: {mediaType: "+sourcetest.ChartMediaType+", operation: copy}") + helmRelease("oci", fromOCI) +
		sourceOf("GitRepository", "git", "interval: 1h, ref: {branch: main}, url: "+own.URL) + helmRelease("git", fromGit("")) +
		helmRelease("outside", from("GitRepository", "foreign", "charts/app")) +
		"---\napiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: plain, namespace: NAMESPACE}\n" +
		"spec: {interval: 1h, prune: true, path: plain, targetNamespace: NAMESPACE, sourceRef: {kind: GitRepository, name: git}}\n"

	for _, version := range []string{"1.0.1", "1.1.0"} {
		archive := chart(t, "app", version, map[string]string{"values.yaml": "message: v" + version})
		w.repo.Add(archive)
		k3s.Add(archive)
		registry.PushChart("charts", archive)
		files := chartFolder(version, "v"+version)
		files["plain/config.yaml"] = w.Expand(configMap("plain", "message: v"+version))
		own.Commit("main", files)
		foreign.Commit("main", files)
		// A k3s HelmChart resolves its range when its values change.
		w.Write("all.yaml", manifests+"---\napiVersion: helm.cattle.io/v1\nkind: HelmChart\nmetadata: {name: k3s, namespace: NAMESPACE}\n"+
			fmt.Sprintf("spec: {repo: %q, chart: app, version: 1.x, set: {round: v%s}}\n", k3s.URL, version))
		w.Apply()
		for _, name := range []string{"index", "tags", "shared", "oci", "git", "outside", "plain", "k3s"} {
			if got := w.config(name).Field("{.data.message}"); got != "v"+version {
				t.Errorf("%s is at %s after an apply of %s", name, got, version)
			}
		}
	}
	w.OK("plan", "-f", ".", "--exit-code")
	w.ExpectNoWrites(func() { w.Apply() })
	w.OK("delete", "-f", ".", "--timeout", "1m")
}
